"""The kinds of system that a job can name."""

from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name

from spkdask.errors import InputError
from spkdask.systems.base import System

ENTRY_POINT_GROUP = "spkdask.systems"

BUILT_IN = {
    "maxpool": "spkdask.systems.maxpool:MaxPool",
    "atbc": "spkdask.systems.atbc:Atbc",
    "gmm-mfcc": "spkdask.systems.gmm:GmmMfcc",
    "gmm-plp": "spkdask.systems.gmm:GmmPlp",
    "robust": "spkdask.systems.robust:Robust",
    "ivector": "spkdask.systems.ivector:Ivector",
    "imported": "spkdask.systems.imported:Imported",
    "embedding": "spkdask.systems.embedding:Embedding",
    "hybrid": "spkdask.systems.hybrid:Hybrid",
}

_registered: dict[str, type[System]] = {}


def register_system(kind: str, system: type[System]) -> None:
    """Let jobs run from this process name `system` as `kind`. It travels with their tasks."""
    if kind in BUILT_IN:
        raise InputError(f"the kind {kind!r} is built in; register yours under another name")
    _registered[kind] = system


def system_class(kind: str) -> type[System]:
    if kind in BUILT_IN:
        return resolve_name(BUILT_IN[kind])
    if kind in _registered:
        return _registered[kind]
    installed: dict[str, EntryPoint] = {e.name: e for e in entry_points(group=ENTRY_POINT_GROUP)}
    if kind in installed:
        return installed[kind].load()
    known = ", ".join([*BUILT_IN, *_registered, *installed])
    raise InputError(
        f"there is no kind of system called {kind!r}; set kind to one of {known}, "
        "or add your own with spkdask.register_system"
    )
