"""One driver at a time in a run's folder.

The holder rewrites `lease/N.json` every second. A newcomer who sees no rewrite for long enough
creates `N + 1`, which only one can do; a holder who finds a higher number has been replaced.
Watching for change, rather than comparing times, makes this safe between clocks that disagree.
"""

import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from spkdask.errors import InputError, RunError
from spkdask.store.files import DISK_FULL
from spkdask.store.folder import RunFolder

LEASES = "store/lease"
BEAT_SECONDS = 1.0
LAPSE_SECONDS = 30.0

Holding = tuple[int, dict[str, Any]]
"""A lease's number, and what its holder last wrote."""


class LeaseLostError(RunError):
    pass


class Lease:
    """Held inside `with`. A driver that restarts with the same `token` takes over at once."""

    def __init__(self, folder: RunFolder, token: str) -> None:
        self._folder, self._token = folder, token
        self._number = 0
        self._lost = False
        self._ended = threading.Event()
        self._beating = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        number, holder = _latest(self._folder)
        if number and holder.get("token") != self._token and not holder.get("released"):
            self._wait_for_lapse(number, holder)
        self._number = number + 1
        try:
            self._folder.write_record(_name(self._number), self._record(), exclusive=True)
        except FileExistsError:
            raise self._in_use(_latest(self._folder)[1]) from None
        except OSError as error:
            # Even an empty file claims the number, so a full disk can still be cleaned.
            if error.errno not in DISK_FULL or _latest(self._folder)[0] != self._number:
                raise
        for name in self._folder.find(LEASES):
            if _number_of(name) in range(1, number):
                self._folder.remove(name)
        self._beating.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ended.set()
        self._beating.join()
        if not self._lost:
            self._write(released=True)

    def check(self) -> None:
        if self._lost:
            raise LeaseLostError(f"{self._folder.url}: another run has taken this folder over")

    def is_lost(self) -> bool:
        """Look now, rather than trust the last beat."""
        with suppress(Exception):  # an unreachable store is reported by the work that meets it
            self._lost = self._lost or _latest(self._folder)[0] > self._number
        return self._lost

    def _wait_for_lapse(self, number: int, holder: dict[str, Any]) -> None:
        seconds = max(_seconds_left(holder), 3 * BEAT_SECONDS)
        latest = _watch(self._folder, (number, holder), seconds)
        if latest and not (latest[1].get("released") and latest[0] == number):
            raise self._in_use(latest[1])

    def _beat(self) -> None:
        while not self._ended.wait(BEAT_SECONDS) and not self.is_lost():
            self._write(released=False)

    def _write(self, *, released: bool) -> None:
        with suppress(Exception):  # the next beat may get through; if none does, the lease lapses
            self._folder.write_record(_name(self._number), self._record() | {"released": released})

    def _record(self) -> dict[str, Any]:
        return {"token": self._token, **_machine(), "pid": os.getpid(), "time": time.time()}

    def _in_use(self, holder: dict[str, Any]) -> InputError:
        return InputError(
            f"{self._folder.url}: is in use by a run on {holder.get('host', 'another host')}; "
            "wait for it, stop it with `spkdask cancel`, or give --out another folder"
        )


def is_held(folder: RunFolder) -> bool:
    """Whether a driver seems to be alive in the folder."""
    number, holder = _latest(folder)
    if not number or holder.get("released") or _has_died_here(holder):
        return False
    if abs(time.time() - holder.get("time", 0)) < LAPSE_SECONDS:
        return True
    # Its clock may be wrong, or ours, so only watching can tell.
    latest = _watch(folder, (number, holder), 3 * BEAT_SECONDS)
    return latest is not None and not latest[1].get("released")


def _watch(folder: RunFolder, known: Holding, seconds: float) -> Holding | None:
    """The lease as soon as it changes, or None if it stays as it is for `seconds`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 4)
        if (latest := _latest(folder)) != known:
            return latest
    return None


def _seconds_left(holder: dict[str, Any]) -> float:
    if _has_died_here(holder):
        return 0
    return min(LAPSE_SECONDS, holder.get("time", 0) + LAPSE_SECONDS - time.time())


def _has_died_here(holder: dict[str, Any]) -> bool:
    return _machine().items() <= holder.items() and not _is_running(holder["pid"])


def _machine() -> dict[str, str]:
    """Where a process id means the same. Containers can share a host's name, but not its ids."""
    return {"host": socket.gethostname(), "namespace": _process_namespace()}


def _process_namespace() -> str:
    with suppress(OSError):
        return str(Path("/proc/self/ns/pid").readlink())
    return ""


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _latest(folder: RunFolder) -> Holding:
    number = max(map(_number_of, folder.find(LEASES)), default=0)
    return number, folder.read_record(_name(number)) or {}


def _number_of(name: str) -> int:
    stem = name.rpartition("/")[2].removesuffix(".json")
    return int(stem) if stem.isdigit() else 0


def _name(number: int) -> str:
    return f"{LEASES}/{number}.json"
