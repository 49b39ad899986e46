"""How far a run has got, and the request that it stop: both readable from any machine."""

from typing import Literal

from pydantic import BaseModel

from spkdask.store.folder import STATUS_RECORD, RunFolder
from spkdask.store.lease import is_held

CANCEL = "store/cancel.json"

State = Literal["queued", "running", "finished", "failed", "cancelled", "stopped"]


class StageProgress(BaseModel):
    done: int = 0
    total: int = 0


class Status(BaseModel):
    """`stopped` means that the driver died or lost its cluster. Running again resumes it."""

    state: State
    token: str
    stages: dict[str, StageProgress] = {}
    seconds: float = 0
    waiting: bool = False
    """Whether the cluster has no worker at present."""
    error: str = ""
    notes: list[str] = []
    """What the run has to say: that it replaces another job's results, and what it reused."""

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")

    def __str__(self) -> str:
        notes = {
            "running": ", waiting for a worker" if self.waiting else "",
            "failed": f": {self.error}",
            "stopped": ": its driver died or lost its cluster; run the job again to resume",
        }
        lines = [f"{self.state} ({self.seconds:.0f} s){notes.get(self.state, '')}"]
        lines += [f"  {name}: {s.done} of {s.total} tasks" for name, s in self.stages.items()]
        return "\n".join([*lines, *self.notes])


def write_status(folder: RunFolder, status: Status) -> None:
    folder.write_record(STATUS_RECORD, status.model_dump())


def read_status(folder: RunFolder) -> Status:
    held = is_held(folder)  # first: a driver writes its last status before it lets go
    status = Status(**(folder.read_record(STATUS_RECORD) or {"state": "running", "token": ""}))
    if status.is_active and not held:
        status.state = "cancelled" if is_cancelled(folder, status.token) else "stopped"
    return status


def request_cancel(folder: RunFolder, token: str) -> None:
    folder.write_record(CANCEL, token)


def is_cancelled(folder: RunFolder, token: str) -> bool:
    return folder.read_record(CANCEL) == token
