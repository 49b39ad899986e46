"""What the store holds, what it will hold, and the tasks in between."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from spkdask.store import Ref, RunFolder
from spkdask.store.batches import batch_name, list_shelf

STAGES = ("audio", "dictionary", "features", "background", "enrolment", "normalisation", "scoring")

Item = TypeVar("Item")


@dataclass(eq=False)
class Task:
    stage: str
    call: Callable[..., Any]
    """Takes the run's folder, then the values of `inputs`."""
    inputs: Sequence["Task"] = ()
    after: set["Task"] = field(default_factory=set)
    urgent: bool = False
    """Whether a chain of other tasks waits for it, so that it should go first."""


class Plan:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.tasks: list[Task] = []
        self.batches: set[str] = set()
        """Every batch that the job uses, stored or to come."""
        self._shelves: dict[str, dict[str, Ref]] = {}
        self._writers: dict[str, Task] = {}

    def shelf(self, name: str) -> dict[str, Ref]:
        """The items that are on a shelf or have been given a place there."""
        if name not in self._shelves:
            self._shelves[name] = list_shelf(self.folder, name)
        return self._shelves[name]

    def find(self, shelf: str, key: str) -> Ref | None:
        if ref := self.shelf(shelf).get(key):
            self.batches.add(ref.batch)
        return ref

    def ref(self, shelf: str, key: str) -> Ref:
        ref = self.shelf(shelf)[key]
        self.batches.add(ref.batch)
        return ref

    def reserve(self, shelf: str, keys: Sequence[str]) -> str:
        """Name the batch that will hold `keys`."""
        batch = batch_name(shelf, keys)
        self.shelf(shelf).update({key: Ref(batch, at) for at, key in enumerate(keys)})
        self.batches.add(batch)
        return batch

    def add(self, task: Task, *, reads: Iterable[Ref] = (), writes: Iterable[str] = ()) -> Task:
        """Add a task, to follow the ones that write what it reads."""
        batches = {ref.batch for ref in reads}
        task.after.update(task.inputs, (self._writers[b] for b in batches if b in self._writers))
        self._writers.update(dict.fromkeys(writes, task))
        self.tasks.append(task)
        return task


def in_lots(
    items: Iterable[Item], size: Callable[[Item], float], limit: float
) -> Iterator[list[Item]]:
    """Consecutive lists of items, each closed once its sizes add up to `limit`."""
    lot: list[Item] = []
    total = 0.0
    for item in items:
        lot.append(item)
        if (total := total + size(item)) >= limit:
            yield lot
            lot, total = [], 0.0
    if lot:
        yield lot
