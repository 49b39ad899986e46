"""What the store holds, what it will hold, and the tasks in between."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from spkdask.arrays import Array
from spkdask.effects import Chain
from spkdask.hashing import digest
from spkdask.pipeline.code import STORE_CODE, UserCode
from spkdask.pipeline.inputs import Part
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
    batches: Sequence[str]
    """Once these are whole, there is nothing left for it to do."""
    priority: int = TRAINING
    inputs: Sequence["Task"] = ()
    part: str = ""
    """Tells apart the tasks that work towards the same batches."""
    resource: str | None = None

    def reads(self) -> set[str]:
        return set(_batches_in(self.arguments))


class Plan:
    def __init__(self, store: Store, code: dict[type, UserCode]) -> None:
        self.store, self.code = store, code
        self.tasks: list[Task] = []
        self.batches: set[str] = set()
        """Every batch that the job uses, stored or to come."""
        self.imports: list[Callable[[], None]] = []
        """Writes that the driver does itself, before any task."""
        self.systems: dict[str, System] = {}
        self.chains: dict[str, Chain] = {}
        self.users: dict[str, tuple[Part, str, int]] = {}
        """For each shelf: the first system to use it, the stage, and how many steps made it."""
        self.reused: Counter[str] = Counter()
        self.computed: Counter[str] = Counter()
        """Items by shelf."""
        self.seconds: dict[str, float] = defaultdict(float)
        """Of audio still to describe, by shelf."""
        self.shelf = cache(lambda name: Shelf(store, name))

    def key(self, owner: object, *recipe: object) -> str:
        """Stands for `recipe`, spkdask's code and the code of the system or effect `owner`."""
        if (kind := type(owner)) not in self.code:
            self.code[kind] = UserCode(kind)
        is_built_in = kind.__module__.startswith("spkdask.")
        users = "" if is_built_in else self.code[kind].key
        return digest(STORE_CODE, users, to_jsonable_python(recipe))

    def name_system(self, system: System) -> str:
        self.systems[name := self.key(system, system.recipe(Stage.SCORING))] = system
        return name

    def name_chain(self, chain: Chain) -> str:
        self.chains[name := digest([self.key(each, each.key) for each in chain.effects])] = chain
        return name

    def missing(self, shelf: str, keys: Array) -> Array:
        """The places in `keys` of the items to compute, which the caller must `reserve`."""
        found = self.shelf(shelf)
        lacking = found.lacks(keys)
        self.computed[shelf] += len(lacking)
        self.reused[shelf] += found.take_stored(keys)
        return lacking

    def reserve(self, shelf: str, keys: Array) -> str:
        self.batches.add(batch := self.shelf(shelf).reserve(keys))
        return batch

    def refs(self, shelf: str, keys: Array) -> Refs:
        self.batches.update((refs := self.shelf(shelf).refs(keys)).batches)
        return refs

    def add(self, task: Task) -> Task:
        self.tasks.append(task)
        return task


def in_lots(items: Array, sizes: Array, limit: float) -> list[Array]:
    """Runs of `items` whose sizes add up to about the same, and at most about `limit`."""
    if not len(items):
        return []
    before = np.cumsum(sizes) - sizes
    even = sizes.sum() / np.ceil(sizes.sum() / limit)
    return np.split(items, np.flatnonzero(np.diff(before // even)) + 1)


def _batches_in(value: object) -> Iterator[str]:
    if isinstance(value, Refs):
        yield from value.batches
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _batches_in(each)
