"""Plan the features, codes and vectors that the other tasks ask for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from spkdask.arrays import Array
from spkdask.corpus.utterances import item_keys
from spkdask.hashing import digest, short_keys
from spkdask.job.inputs import Part
from spkdask.pipeline import tasks
from spkdask.pipeline.plan import TRAINING, TRAINING_SPEECH, Plan, Task, in_lots
from spkdask.pipeline.tasks import Hearing, Speech, StepOf
from spkdask.store.batches import Refs
from spkdask.store.shelves import Shelf
from spkdask.systems import Step

SECONDS_PER_TASK = 900
RECORDINGS_PER_TASK = 1000


class Link(NamedTuple):
    """A step in its place in a chain. Its `key` stands for it and for all the steps before it."""

    part: Part
    step: Step
    of: StepOf
    key: str
    is_stored: bool = False
    source: "Link | None" = None
    """The last step before it that transforms. None for the audio itself."""

    def shelf(self, chain: str) -> str:
        return f"features/{digest(self.key, chain)}"

    def stored_links(self) -> list["Link"]:
        return [*(self.source.stored_links() if self.source else ()), *[self] * self.is_stored]


@dataclass(eq=False)
class _Need:
    link: Link
    chain: str
    shelf: Shelf
    keys: Array
    """Of every row."""
    rows: dict[int, list[Array]] = field(default_factory=lambda: defaultdict(list))
    """By priority."""
    blanks: list[tuple[Refs, Array]] = field(default_factory=list)
    """To be filled in with where those rows are."""


class SpeechPlan:
    """Collects every request first, so that one task can serve all the systems and conditions."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._seconds = plan, plan.inputs.table["seconds"].to_numpy()
        self._keys: dict[tuple[bool, bool], Array] = {}
        self._needs: dict[str, _Need] = {}
        self.shares = (self._seconds / SECONDS_PER_TASK).clip(1 / RECORDINGS_PER_TASK)
        """Each row's share of a task."""

    def keys(self, link: Link, chain: str) -> Array:
        """Of every row."""
        how = self._plan.chains[chain].uses_id, link.part.system.hears_audio
        if how not in self._keys:
            self._keys[how] = item_keys(self._plan.inputs.table, *how)
        return self._keys[how]

    def want(self, link: Link, chains: Sequence[str], rows: Array, priority: int) -> Speech:
        """What `link` makes of `rows` through each chain. `finish` fills in where that will be."""
        if not link.is_stored:
            return Speech(rows, [Hearing(chain, link.of) for chain in chains])
        for stored in link.stored_links():
            for chain in chains:
                self._need(stored, chain).rows[priority].append(rows)
        return self._blank(link, chains, rows)

    def finish(self) -> None:
        from_audio: dict[tuple, dict[_Need, Array]] = defaultdict(dict)
        for need in self._needs.values():
            for priority, rows in self._missing(need):
                if (source := need.link.source) and source.is_stored:
                    self._transform(need, source, rows, priority)
                else:
                    lots = from_audio[priority, need.link.step.resource]
                    lots[need] = np.union1d(lots.get(need, rows), rows)
        for (priority, resource), missing in from_audio.items():
            for needs, rows in self._alike(missing):
                for lot in in_lots(rows, self.shares):
                    self._extract(needs, lot, priority, resource)
        for need in self._needs.values():
            for refs, rows in need.blanks:
                vars(refs).update(vars(need.shelf.refs(need.keys[rows])))
            # What no task reads is kept too, as it opens in a notebook.
            need.shelf.refs(need.keys[np.concatenate([*map(np.concatenate, need.rows.values())])])

    def _need(self, link: Link, chain: str) -> _Need:
        if (name := link.shelf(chain)) not in self._needs:
            shelf = self._plan.shelf(name, link.part, "features", link.of.at + 1)
            self._needs[name] = _Need(link, chain, shelf, self.keys(link, chain))
        return self._needs[name]

    def _blank(self, link: Link, chains: Sequence[str], rows: Array) -> Speech:
        blanks = [Refs() for _ in chains]
        for refs, chain in zip(blanks, chains, strict=True):
            self._need(link, chain).blanks.append((refs, rows))
        return Speech(rows.astype(np.uint32), blanks)

    def _missing(self, need: _Need) -> Iterator[tuple[int, Array]]:
        """Each row to compute, at the highest priority that anything asks for it."""
        levels = sorted(need.rows, reverse=True)
        wanted = [np.unique(np.concatenate(need.rows[level])) for level in levels]
        rows, level_of = np.concatenate(wanted), np.repeat(levels, list(map(len, wanted)))
        lacking = need.shelf.lacks(need.keys[rows])
        self._plan.seconds[need.shelf.name] += self._seconds[rows[lacking]].sum()
        for level in levels:
            # The first features wait for no dictionary, so that workers have work at the start.
            waits = level == TRAINING and need.link.of.state
            yield TRAINING_SPEECH if waits else level, rows[lacking[level_of[lacking] == level]]

    def _alike(self, missing: dict[_Need, Array]) -> Iterator[tuple[list[_Need], Array]]:
        """Groups of rows that the same shelves lack."""
        signatures = np.zeros(len(self._seconds), np.uint64)
        for key, rows in zip(short_keys(range(len(missing))), missing.values(), strict=True):
            signatures[rows] += key
        rows = np.flatnonzero(signatures)
        for _, group in pd.Series(rows).groupby(signatures[rows], sort=False):
            yield [need for need in missing if group.iloc[0] in missing[need]], group.to_numpy()

    def _extract(
        self, needs: list[_Need], rows: Array, priority: int, resource: str | None
    ) -> None:
        wanted = {n.shelf.reserve(n.keys[rows]): Hearing(n.chain, n.link.of) for n in needs}
        arguments = {"rows": rows.astype(np.uint32), "wanted": wanted}
        self._plan.tasks.append(
            Task("features", tasks.extract, arguments, priority, list(wanted), resource=resource)
        )

    def _transform(self, need: _Need, source: Link, rows: Array, priority: int) -> None:
        step = need.link.step
        for lot in in_lots(rows, self.shares / 2):
            arguments = {"step": need.link.of, "speech": self._blank(source, [need.chain], lot)}
            task = Task(step.name, tasks.transform, arguments, priority, resource=step.resource)
            self._plan.add(task, need.shelf, need.keys[lot])
