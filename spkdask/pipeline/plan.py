"""What the store holds, what it will hold, and the tasks in between."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from spkdask.arrays import Array
from spkdask.effects import Chain
from spkdask.hashing import digest
from spkdask.job.inputs import Inputs, Part
from spkdask.pipeline.code import STORE_CODE, UserCode
from spkdask.store.batches import Refs
from spkdask.store.folder import Store
from spkdask.store.shelves import Shelf
from spkdask.systems import Stage, System

# Training comes first, as it is a chain of tasks; scoring last, as it fills any gap.
SCORING, TESTS, ENROLMENT, TRAINING_SPEECH, TRAINING = range(5)


@dataclass(eq=False)
class Task:
    stage: str
    call: Callable[..., Any]
    """Takes the site, then the values of `inputs`, then `arguments`."""
    arguments: dict[str, Any]
    priority: int = TRAINING
    batches: Sequence[str] = ()
    """Once these are whole, there is nothing left for it to do."""
    keys: Array | None = None
    """If given, `call` returns the items that have these keys, to be written as the one batch."""
    inputs: Sequence["Task"] = ()
    part: str = ""
    """Tells apart the tasks that work towards the same batches."""
    resource: str | None = None

    def reads(self) -> set[str]:
        return set(_batches_in(self.arguments))


class Plan:
    def __init__(self, inputs: Inputs, store: Store, code: dict[type, UserCode]) -> None:
        """`code` holds that of each class of system and effect, and is filled as they are met."""
        self.inputs, self.store, self.code = inputs, store, code
        self.tasks: list[Task] = []
        self.imports: list[Callable[[], None]] = []
        """Writes that the driver does itself, before any task."""
        self.systems: dict[str, System] = {}
        self.chains: dict[str, Chain] = {}
        self.shelves: dict[str, Shelf] = {}
        self.users: dict[str, tuple[Part, str, int]] = {}
        """For each shelf: the first system to use it, the stage, and how many steps made it."""
        self.seconds: dict[str, float] = defaultdict(float)
        """Of audio still to describe, by shelf."""

    def key(self, owner: object, *recipe: object) -> str:
        """Stands for `recipe`, spkdask's code and the code of the system or effect `owner`."""
        if (kind := type(owner)) not in self.code:
            self.code[kind] = UserCode(kind)
        users = "" if kind.__module__.startswith("spkdask.") else self.code[kind].key
        return digest(STORE_CODE, users, to_jsonable_python(recipe))

    def name_system(self, system: System) -> str:
        self.systems[name := self.key(system, system.recipe(Stage.SCORING))] = system
        return name

    def name_chain(self, chain: Chain) -> str:
        self.chains[name := digest([self.key(each, each.key) for each in chain.effects])] = chain
        return name

    def shelf(self, name: str, part: Part, stage: str, steps: int = 0) -> Shelf:
        if name not in self.shelves:
            self.shelves[name], self.users[name] = Shelf(self.store, name), (part, stage, steps)
        return self.shelves[name]

    def make(
        self,
        shelf: Shelf,
        keys: Array,
        task: Callable[[Array], Task],
        shares: Array | float = 0,
    ) -> Refs:
        """Where the items under `keys` are, or will be.

        Those that are missing go in lots to `task`, as places in `keys`. Each item is so much work,
        in `shares` of a task.
        """
        for lot in in_lots(shelf.lacks(keys), np.broadcast_to(shares, len(keys))):
            self.add(task(lot), shelf, keys[lot])
        return shelf.refs(keys)

    def add(self, task: Task, shelf: Shelf, keys: Array, count: int = 0) -> None:
        task.batches, task.keys = [shelf.reserve(keys, count)], keys
        self.tasks.append(task)


def in_lots(places: Array, shares: Array) -> list[Array]:
    """Runs of `places` whose `shares` add up to about the same, and to at most about 1."""
    before, total = np.cumsum(shares[places]) - shares[places], shares[places].sum()
    if total <= 1:
        return [places] if len(places) else []
    return np.split(places, np.flatnonzero(np.diff(before // (total / math.ceil(total)))) + 1)


def _batches_in(value: object) -> Iterator[str]:
    if isinstance(value, Refs):
        yield from value.batches
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _batches_in(each)
