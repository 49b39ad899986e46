"""Choose from the background: training samples, chunks, cohorts and talkers.

Every choice follows the hash of the seed and a speaker's name. None depends on the order of a list
or on any test, and one more speaker displaces at most one other. Rows are the table's index.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from spkdask.arrays import Array, expand_ranges
from spkdask.corpus.clips import Clip
from spkdask.corpus.utterances import clips_of, speakers_of
from spkdask.errors import InputError
from spkdask.hashing import digest
from spkdask.systems.base import System
from spkdask.systems.scorer import uses_cohort, uses_impostors

LONGEST_SECONDS = 60  # longer background recordings count as several, so that samples are even
FEWEST_SPEAKERS = 3  # with fewer of a gender, speakers of any gender stand in
SMALLEST_COHORT = 11  # speakers with too little speech fill a cohort up to this size
SESSIONS_PER_TURN = 3
IMPOSTOR_SECONDS = 3600
CHUNK_SECONDS = 1800  # training copies count too
LONGEST_CHUNK = 8  # times the usual: a speaker with more than this is split
TALKERS, TALKER_SECONDS = 24, 12


@dataclass(frozen=True)
class Enrolments:
    """The recordings that some models are made from."""

    speakers: list[str]
    counts: Array
    """How many of `rows` each model has."""
    rows: Array

    @classmethod
    def of(cls, table: pd.DataFrame, by: str) -> Self:
        """A model for each run of rows that are equal in the column `by`."""
        starts = np.flatnonzero(table[by].ne(table[by].shift()))
        counts = np.diff(starts, append=len(table))
        return cls(table["speaker"].iloc[starts].tolist(), counts, table.index.to_numpy())

    def __iter__(self) -> Iterator[tuple[str, Array]]:
        return zip(self.speakers, np.split(self.rows, self._starts[1:]), strict=False)

    def take(self, chosen: Array) -> Self:
        counts = self.counts[chosen]
        rows = self.rows[expand_ranges(self._starts[chosen], counts)]
        return type(self)([self.speakers[at] for at in chosen], counts, rows)

    def totals(self, by_row: Array) -> Array:
        """Each model's sum of a value that every row of the table has."""
        return np.add.reduceat(by_row[self.rows], self._starts)

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum(self.counts) - self.counts


class Background:
    """`table` has `speaker`, `gender`, `session` and `seconds`, in order of id."""

    def __init__(self, table: pd.DataFrame, seed: int) -> None:
        self._seed = seed
        if "rank" not in table:
            codes, names = pd.factorize(table["speaker"], sort=True)
            ranks = np.argsort(np.argsort([digest(seed, name) for name in names]))
            table = table[["speaker", "gender", "session", "seconds"]].assign(
                number=codes.astype(np.int32), rank=ranks.astype(np.int32)[codes]
            )
            table = table.iloc[np.argsort(codes, kind="stable")]
        self._table = table
        self._alike: dict[str, Self] = {}

    @property
    def rows(self) -> Array:
        return self._table.index.to_numpy()

    @cached_property
    def speakers(self) -> int:
        return self._table["number"].nunique()

    def of_gender(self, gender: str) -> Self:
        if gender not in self._alike:
            self._alike[gender] = type(self)(
                self._table[self._table["gender"] == gender], self._seed
            )
        alike = self._alike[gender]
        return alike if gender and alike.speakers >= FEWEST_SPEAKERS else self

    def sample(self, seconds: float, most: int | None = None) -> Array:
        """Speakers take turns until there is enough, each giving a few of their sessions a turn."""
        if not seconds:
            return self.rows[:0]
        turns = self._turns
        taken = turns.index[: np.searchsorted(turns["seconds"].cumsum(), seconds) + 1][:most]
        return self.rows[self._table.index.isin(taken)]

    def chunks(self, copies: int) -> list[Array]:
        """All the rows, in runs of whole speakers that one call can hold with their copies."""
        limit = CHUNK_SECONDS / (1 + copies)
        by_speaker = self._table.groupby("number")["seconds"]
        share = by_speaker.cumsum() // (LONGEST_CHUNK * limit)
        starts = np.flatnonzero((self._table["number"].diff() != 0) | (share.diff() != 0))
        before = (self._table["seconds"].cumsum() - self._table["seconds"]).to_numpy()[starts]
        return np.split(self.rows, starts[1:][np.diff(before // limit) > 0])

    def cohort(self, system: System, enrol_seconds: float) -> Enrolments:
        return self._enrolments(system, enrol_seconds, system.norm_cohort * uses_cohort(system))

    def rivals(self, system: System, enrol_seconds: float) -> Enrolments:
        """One more than a claim meets, as the claimed speaker may be among them."""
        count = system.rival_count
        return self._enrolments(system, enrol_seconds, count + 1 if count else 0)

    def impostors(self, system: System) -> Array:
        return self.sample(IMPOSTOR_SECONDS * uses_impostors(system), system.norm_cohort)

    def talkers(self) -> tuple[Array, Array]:
        """Some speakers' longest recordings for test noise, and other speakers' for training."""
        longest = self._table.groupby("rank")["seconds"].idxmax().to_numpy()
        return longest[0 : 2 * TALKERS : 2], longest[1 : 2 * TALKERS : 2]

    def require_enough_for(self, system: System) -> None:
        needs = ["to train on"] if any(step.learns for step in system.steps()) else []
        if system.norm != "none":
            needs.append(f'for norm = "{system.norm}"')
        if system.rival_count and not system.rivals_are_enrolled:
            needs.append('as rivals (cohort = "enrolled" does without)')
        if needs and self.speakers < FEWEST_SPEAKERS:
            raise InputError(
                f"needs background speakers {' and '.join(needs)}, and the corpus has "
                f"{self.speakers}; add at least {FEWEST_SPEAKERS}, and dozens for good results"
            )

    @cached_property
    def _turns(self) -> pd.DataFrame:
        table = self._table
        # A recording that names no session counts as one of its own.
        session = np.where(
            table["session"] == "", -1 - self.rows, pd.factorize(table["session"])[0]
        )
        place = table.groupby([table["number"].to_numpy(), session]).cumcount()
        table = table.assign(place=place).sort_values(["rank", "place"], kind="stable")
        sessions = (table["place"] == 0).groupby(table["rank"]).transform("sum")
        turn = table.groupby("rank").cumcount() // sessions.clip(upper=SESSIONS_PER_TURN)
        return table[["seconds"]].iloc[np.argsort(turn.to_numpy(), kind="stable")]

    def _enrolments(self, system: System, usual: float, most: int) -> Enrolments:
        """Speakers with enough speech, or else the longest, each cut to about the usual."""
        totals = self._table.groupby("rank")["seconds"].sum()
        fewest = max(SMALLEST_COHORT, system.rival_count + 1)
        enough = min([usual * system.cohort_share, *totals.nlargest(fewest)])
        chosen = self._table[self._table["rank"].isin(totals.index[totals >= enough][:most])]
        before = chosen.groupby("rank")["seconds"].cumsum() - chosen["seconds"]
        return Enrolments.of(chosen[before < usual].sort_values("rank", kind="stable"), "rank")


def background_of(
    rows: pd.DataFrame, seed: int, part: str | None = None, in_pieces: bool = True
) -> Background:
    """From a job's background rows: all, or those of the set `part`."""
    table = rows[["gender", "session", "seconds"]].assign(speaker=speakers_of(rows))
    if part is None and in_pieces:
        return Background(table, seed)
    if part is not None and not (rows["set"] == part).any():
        known = ", ".join(sorted(set(rows["set"].unique()) - {""})) or "none"
        raise InputError(f"no background row has the set {part!r}; the corpus has: {known}")
    chosen = ((rows["set"] == part) | (part is None)) & ((rows["piece"] == 0) | in_pieces)
    return Background(table[chosen], seed)


def talkers_of(rows: pd.DataFrame, seed: int) -> list[tuple[Clip, ...]]:
    """The speech that babble is made from: for tests, and for training."""
    return [
        tuple(clip.shortened(TALKER_SECONDS) for clip in clips_of(rows.loc[chosen]))
        for chosen in background_of(rows, seed).talkers()
    ]


def usual_seconds(lengths: Array) -> float:
    """The median enrolment, to the nearest power of two so that new speakers seldom move it."""
    return 2.0 ** round(math.log2(max(float(np.median(lengths)), 1)))
