"""The kinds of system that a job can name."""

from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any

from spkdask.errors import InputError
from spkdask.systems.base import JOB_WIDE_OPTIONS, System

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


def own_systems() -> dict[str, type[System]]:
    return dict(_registered)


def kind_of(system: System) -> str:
    """The name by which a job, or a saved system, finds its class."""
    name = f"{type(system).__module__}:{type(system).__qualname__}"
    is_ours = name.startswith("spkdask.")
    kinds = [
        k for k, each in BUILT_IN.items() if is_ours and each.endswith(name[name.index(":") :])
    ]
    kinds += [kind for kind, each in _registered.items() if each is type(system)]
    kinds = kinds or [
        e.name for e in entry_points(group=ENTRY_POINT_GROUP) if e.load() is type(system)
    ]
    if not kinds:
        raise InputError(f"{name} is not a known kind; add it with spkdask.register_system")
    return kinds[0]


def restored(kind: str, version: int, options: dict[str, Any]) -> System:
    """The system that `options` described when its class had `version`."""
    return _upgraded(system_class(kind), kind, version, options)


def part_record(weight: float, part: System) -> dict[str, Any]:
    """What a part of a fusion is today, so that it still works once its defaults have changed."""
    options = {name: value for name, value in part.table().items() if name not in part.files()}
    return {"weight": weight, "version": part.version, "options": options}


def restored_parts(fusion: System, records: dict[str, Any]) -> dict[str, tuple[float, System]]:
    parts = {}
    for name, (_, part) in fusion.parts().items():
        given = {key: getattr(part, key) for key in [*JOB_WIDE_OPTIONS, *part.files()]}
        version, options = records[name]["version"], records[name]["options"] | given
        parts[name] = records[name]["weight"], _upgraded(type(part), name, version, options)
    return parts


def _upgraded(schema: type[System], kind: str, version: int, options: dict[str, Any]) -> System:
    if (current := schema.upgraded(options, version)) is None:
        raise InputError(
            f"was made by version {version} of {kind}, and this is version {schema.version}; "
            "install the same, or train it again"
        )
    return schema.model_validate(current)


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
