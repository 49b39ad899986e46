"""Keeps a run's status up to date, and notices when the run should stop."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Self

from spkdask.errors import InputError, RunError
from spkdask.store.folder import RunFolder
from spkdask.store.lease import Lease
from spkdask.store.status import StageProgress, Status, is_cancelled, write_status

REPORT_SECONDS = 1.0

Watcher = Callable[[Status], None]


class CancelledError(RunError):
    pass


class ClusterLostError(RunError):
    def __str__(self) -> str:
        return "the scheduler has gone, or has dropped the job; run the job again to resume"


class Monitor:
    """Inside `with`, holds the folder's lease. On leaving, records how the run ended."""

    def __init__(self, folder: RunFolder, token: str, watcher: Watcher | None = None) -> None:
        self._folder, self._watcher = folder, watcher or (lambda status: None)
        self._lease = Lease(folder, token)
        self._status = Status(state="running", token=token)
        self._started = self._reported = time.monotonic()

    def __enter__(self) -> Self:
        self._lease.__enter__()
        self._report()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        status = self._status
        status.waiting = False
        if isinstance(error, CancelledError | KeyboardInterrupt):
            status.state = "cancelled"
        elif isinstance(error, ClusterLostError):
            status.state = "stopped"
        elif error:
            status.state = "failed"
            status.error = str(error) if isinstance(error, InputError | RunError) else repr(error)
        elif status.state == "running":
            status.state = "finished"
        if not self._lease.is_lost():
            self._report()
        self._lease.__exit__()

    def queue(self) -> None:
        """Show the run as queued, until a driver on the cluster takes the lease over."""
        self._status.state = "queued"
        self._report()

    def is_taken_over(self) -> bool:
        return self._lease.is_lost()

    def expect(self, tasks: Mapping[str, int]) -> None:
        """Add to the tasks done so far the number that each stage has still to do."""
        stages = self._status.stages
        for name in tasks:
            stage = stages.setdefault(name, StageProgress())
            stage.total = stage.done + tasks[name]
        self._report()

    def note(self, text: str) -> None:
        if text not in self._status.notes:
            self._status.notes.append(text)
            self._report()

    def advance(self, stage: str) -> None:
        self._status.stages[stage].done += 1
        self._status.waiting = False
        self._watcher(self._status)

    def note_workers(self, count: int) -> None:
        self._status.waiting = not count

    def check(self) -> None:
        """Raise if the run has been cancelled or replaced. Cheap enough to call at every turn."""
        self._lease.check()
        if time.monotonic() - self._reported >= REPORT_SECONDS:
            self.stop_if_cancelled()
            self._report()

    def stop_if_cancelled(self) -> None:
        if is_cancelled(self._folder, self._status.token):
            raise CancelledError("the run was cancelled; run the job again to resume")

    def _report(self) -> None:
        self._reported = time.monotonic()
        self._status.seconds = self._reported - self._started
        self._watcher(self._status)
        with suppress(Exception):  # a failing store is reported by the work that meets it
            write_status(self._folder, self._status)
