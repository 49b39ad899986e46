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
from spkdask.pipeline import tasks
from spkdask.pipeline.plan import TRAINING, TRAINING_SPEECH, Plan, Task, in_lots
from spkdask.pipeline.tasks import Hearing, Speech, StepOf
from spkdask.store.batches import Refs
from spkdask.systems import Step

SECONDS_PER_TASK = 900
RECORDINGS_PER_TASK = 1000


class Link(NamedTuple):
    """A step in its place in a chain. Its `key` stands for it and for all the steps before it."""

    step: Step
    of: StepOf
    key: str
    is_stored: bool
    source: "Link | None"
    """The last step before it that transforms. None for the audio itself."""

    def shelf(self, chain: str) -> str:
        return f"features/{digest(self.key, chain)}"

    def stored_links(self) -> list["Link"]:
        return [*(self.source.stored_links() if self.source else ()), *[self] * self.is_stored]


@dataclass
class _Need:
    link: Link
    chain: str
    rows: dict[int, list[Array]] = field(default_factory=lambda: defaultdict(list))
    """By priority."""


class SpeechPlan:
    """Collects every request first, so that one task can serve all the systems and conditions."""

    def __init__(self, plan: Plan, table: pd.DataFrame) -> None:
        self._plan, self._table = plan, table
        self._keys: dict[tuple[bool, bool], Array] = {}
        self._needs: dict[str, _Need] = {}
        self._asked: list[tuple[Refs, Link, str, Array]] = []
        self.sizes = table["seconds"].to_numpy().clip(SECONDS_PER_TASK / RECORDINGS_PER_TASK)
        """Each row's share of a task, in seconds."""

    def keys(self, link: Link, chain: str) -> Array:
        """Of every row."""
        how = self._plan.chains[chain].uses_id, self._plan.systems[link.of.system].hears_audio
        if how not in self._keys:
            self._keys[how] = item_keys(self._table, *how)
        return self._keys[how]

    def want(self, link: Link, chains: Sequence[str], rows: Array, priority: int) -> Speech:
        """What `link` makes of `rows` through each chain. `finish` fills in where that will be."""
        if not link.is_stored:
            return Speech(rows, [Hearing(chain, link.of) for chain in chains])
        for stored in link.stored_links():
            for chain in chains:
                need = self._needs.setdefault(stored.shelf(chain), _Need(stored, chain))
                need.rows[priority].append(rows)
        return self._ask(link, chains, rows)

    def finish(self) -> None:
        from_audio: dict[tuple, dict[str, Array]] = defaultdict(dict)
        for shelf, need in list(self._needs.items()):
            if need.link.source and need.link.source.is_stored:
                continue
            for priority, rows in self._missing(shelf, need):
                lots = from_audio[priority, need.link.step.resource]
                lots[shelf] = np.union1d(lots.get(shelf, rows), rows)
        for (priority, resource), missing in from_audio.items():
            for shelves, rows in self._alike(missing):
                for lot in in_lots(rows, self.sizes[rows], SECONDS_PER_TASK):
                    self._extract(shelves, lot, priority, resource)
        for shelf, need in list(self._needs.items()):
            if (source := need.link.source) and source.is_stored:
                for priority, rows in self._missing(shelf, need):
                    for lot in in_lots(rows, self.sizes[rows], 2 * SECONDS_PER_TASK):
                        self._transform(shelf, need, source, lot, priority)
        for refs, link, chain, rows in self._asked:
            found = self._plan.refs(link.shelf(chain), self.keys(link, chain)[rows])
            vars(refs).update(vars(found))
        for shelf, need in self._needs.items():  # earlier steps' output opens in a notebook too
            rows = np.concatenate([rows for lists in need.rows.values() for rows in lists])
            self._plan.refs(shelf, self.keys(need.link, need.chain)[rows])

    def _ask(self, link: Link, chains: Sequence[str], rows: Array) -> Speech:
        blanks = [(Refs(), link, chain, rows) for chain in chains]
        self._asked += blanks
        return Speech(rows.astype(np.uint32), [blank[0] for blank in blanks])

    def _missing(self, shelf: str, need: _Need) -> Iterator[tuple[int, Array]]:
        """Each row to compute, at the highest priority that anything asks for it."""
        wanted = {level: np.unique(np.concatenate(need.rows[level])) for level in need.rows}
        levels = sorted(wanted, reverse=True)
        rows = np.concatenate([wanted[level] for level in levels])
        level_of = np.repeat(levels, [len(wanted[level]) for level in levels])
        lacking = self._plan.missing(shelf, self.keys(need.link, need.chain)[rows])
        self._plan.seconds[shelf] += self._table["seconds"].to_numpy()[rows[lacking]].sum()
        for level in levels:
            # The first features wait for no dictionary, so that workers have work at the start.
            waits = level == TRAINING and need.link.of.state
            yield TRAINING_SPEECH if waits else level, rows[lacking[level_of[lacking] == level]]

    def _alike(self, missing: dict[str, Array]) -> Iterator[tuple[list[str], Array]]:
        """Groups of rows that the same shelves lack."""
        signatures = np.zeros(len(self._table), np.uint64)
        for key, rows in zip(short_keys(missing), missing.values(), strict=True):
            signatures[rows] += key
        rows = np.flatnonzero(signatures)
        for _, group in pd.Series(rows).groupby(signatures[rows], sort=False):
            yield [shelf for shelf in missing if group.iloc[0] in missing[shelf]], group.to_numpy()

    def _extract(
        self, shelves: list[str], rows: Array, priority: int, resource: str | None
    ) -> None:
        wanted = {}
        for shelf in shelves:
            need = self._needs[shelf]
            batch = self._plan.reserve(shelf, self.keys(need.link, need.chain)[rows])
            wanted[batch] = Hearing(need.chain, need.link.of)
        arguments = {"rows": rows.astype(np.uint32), "wanted": wanted}
        self._plan.add(
            Task("features", tasks.extract, arguments, list(wanted), priority, resource=resource)
        )

    def _transform(self, shelf: str, need: _Need, source: Link, rows: Array, priority: int) -> None:
        keys, step = self.keys(need.link, need.chain)[rows], need.link.step
        speech, batch = self._ask(source, [need.chain], rows), self._plan.reserve(shelf, keys)
        arguments = {"step": need.link.of, "speech": speech, "keys": keys, "batch": batch}
        self._plan.add(
            Task(step.name, tasks.transform, arguments, [batch], priority, resource=step.resource)
        )
