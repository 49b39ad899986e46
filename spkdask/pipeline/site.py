"""What surrounds every task: the job as a worker sees it, and a check that the worker is fit."""

import importlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import spkdask
from spkdask.corpus.paths import exists
from spkdask.effects import Chain
from spkdask.errors import InputError
from spkdask.pipeline import code
from spkdask.store.batches import is_whole, write_batch
from spkdask.store.folder import Store
from spkdask.systems import System
from spkdask.threads import one_blas_thread

_imported: dict[str, str] = {}


@dataclass(frozen=True)
class Site:
    """What the driver sees, and each worker must see too."""

    key: str
    store: Store
    identity: str | None
    utterances: str = ""
    sample_rate: int = 0
    upsample: bool = False
    audio: tuple[str, ...] = ()
    modules: Mapping[str, str] = field(default_factory=dict, compare=False)
    files: Mapping[tuple[str, str], str] = field(default_factory=dict, compare=False)
    """The key of each (system, option) that names a file."""
    methods: bytes = field(default=pickle.dumps(({}, {})), compare=False)
    """The systems and the chains of effects, pickled, as the scheduler may lack users' code."""
    version: str = field(default_factory=lambda: spkdask.__version__)
    own_code: str = field(default_factory=lambda: code.TASK_CODE)
    driver: int = field(default_factory=os.getpid)

    def system(self, name: str) -> System:
        return _methods(self)[0][name]

    def chain(self, key: str) -> Chain:
        return _methods(self)[1][key]


def perform(
    call: Callable[..., Any],
    batches: Sequence[str],
    keys: Any,
    inputs: int,
    site: Site,
    *earlier: Any,
) -> Any:
    """Do a `Task`. Of the earlier tasks' values the first are its `inputs`; the rest give order."""
    require_fit(site)
    if batches and all(is_whole(site.store, batch) for batch in batches):
        return None
    with one_blas_thread():
        value = call(site, *earlier[:inputs])
    return value if keys is None else write_batch(site.store, batches[0], keys, value)


def obstacles(site: Site) -> list[str]:
    """Why this process cannot take part; empty if it can."""
    if spkdask.__version__ != site.version:
        return [f"has spkdask {spkdask.__version__}, not {site.version}; install the same version"]
    if site.own_code != code.TASK_CODE:
        return [f"has another copy of spkdask {site.version}; install the same, and restart it"]
    found = [
        f"has another copy of the module {name}; give it the same one"
        for name, expected in site.modules.items()
        if code.source_digest(name) not in ("", expected)
    ]
    try:
        if site.store.identity() != site.identity:
            raise FileNotFoundError("it sees no store there, or another one")
        site.store.write_bytes(probe := f"probe-{uuid.uuid4().hex}", b"")  # fits a full disk
        site.store.remove(probe)
    except Exception as error:  # each remote file system has exceptions of its own
        found.append(
            f"cannot use the store at {site.store.url} ({error}); put it on a shared folder or "
            "at a URL"
        )
    try:
        if unseen := [path for path in site.audio if not exists(path)]:
            raise FileNotFoundError(unseen[0])
    except Exception as error:
        found.append(f"cannot reach the audio ({error}); put it on a shared folder or at a URL")
    return found or _method_obstacles(site)


def _method_obstacles(site: Site) -> list[str]:
    try:
        _methods(site)
        return [
            f"has another file for {option}; give it the same one"
            for (name, option), key in site.files.items()
            if site.system(name).file_key(option) != key
        ]
    except (ImportError, AttributeError, InputError) as error:
        return [f"cannot load the job's systems ({error}); install what they need there"]


@lru_cache(maxsize=4)
def _methods(site: Site) -> tuple[dict[str, System], dict[str, Chain]]:
    if site.driver != os.getpid():
        _forget_edited_modules(site.modules)
    return pickle.loads(site.methods)


def _forget_edited_modules(modules: Mapping[str, str]) -> None:
    """A worker that outlives an edit would go on running what it had imported."""
    paths = {name: path for name in modules if (path := code.source_of(name))}
    installed = {name for name, path in paths.items() if code.is_installed(path)}
    # An installed package is taken to be fresh when first met, as some cannot be imported twice.
    known = {name: modules[name] for name in installed} | _imported
    if edited := {name for name in paths if known.get(name) != modules[name]}:
        for name in list(sys.modules):
            if name in paths.keys() - installed or name.partition(".")[0] in edited & installed:
                del sys.modules[name]
    importlib.invalidate_caches()
    _imported.update(modules)


@lru_cache(maxsize=4)
def require_fit(site: Site) -> None:
    """For workers that join after the job has started."""
    if found := obstacles(site):
        from distributed import get_worker

        raise InputError(*(f"the worker {get_worker().address} {obstacle}" for obstacle in found))
