"""What surrounds every task: a check that the worker is fit for the job, and one BLAS thread."""

import pickle
import uuid
from functools import cache
from typing import Any, NamedTuple

import spkdask
from spkdask.corpus.paths import exists
from spkdask.errors import InputError
from spkdask.store import RunFolder
from spkdask.threads import one_blas_thread


class Site(NamedTuple):
    """What the driver sees, and each worker must see too."""

    version: str
    folder: RunFolder
    identity: str | None
    audio: tuple[str, ...]


def obstacles(site: Site) -> list[str]:
    """Why this process cannot take part; empty if it can."""
    if spkdask.__version__ != site.version:
        return [f"has spkdask {spkdask.__version__}, not {site.version}; install the same version"]
    found = []
    try:
        if site.folder.identity() != site.identity:
            raise FileNotFoundError("it sees no run there, or another one")
        site.folder.write_bytes(probe := f"store/probe-{uuid.uuid4().hex}", b"")  # fits a full disk
        site.folder.remove(probe)
    except Exception as error:  # each remote file system has exceptions of its own
        found.append(
            f"cannot use the store at {site.folder.url} ({error}); "
            "give --out a shared folder or a URL"
        )
    try:
        if unseen := [path for path in site.audio if not exists(path)]:
            raise FileNotFoundError(unseen[0])
    except Exception as error:
        found.append(f"cannot reach the audio ({error}); put it on a shared folder or at a URL")
    return found


def perform(site: Site, call: bytes, *inputs: Any) -> Any:
    """`call` comes pickled, so that neither the scheduler nor an unfit worker has to load it."""
    _require_fit(site)
    with one_blas_thread():
        return pickle.loads(call)(site.folder, *inputs)


@cache
def _require_fit(site: Site) -> None:
    """For workers that join after the job has started."""
    if found := obstacles(site):
        from distributed import get_worker

        raise InputError(*(f"the worker {get_worker().address} {obstacle}" for obstacle in found))
