"""Everything a job names, read and checked, in the form that planning takes."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from spkdask.arrays import Array, expand_ranges
from spkdask.corpus.utterances import speakers_of
from spkdask.effects import Chain, Condition
from spkdask.hashing import digest, joined_keys, text_keys
from spkdask.job import Job
from spkdask.systems import System
from spkdask.systems.background import FEWEST_SPEAKERS, Background, Enrolments
from spkdask.systems.trained import Trained


@dataclass(frozen=True, eq=False)
class Part:
    """A system under one seed, or one part of a fusion, with what it is trained on."""

    label: str
    weight: float
    system: System
    background: Background
    copies: list[Chain]
    enrolment_copies: list[Chain]
    saved: Trained | None = None
    saved_key: str = ""


@dataclass(frozen=True)
class Case:
    """One condition under one seed and one pair of lengths."""

    seed: int
    test_seconds: float
    enrol_seconds: float
    condition: Condition

    def labels(self, axes: list[str]) -> dict[str, object]:
        known = vars(self) | vars(self.condition)
        return {axis: known[axis] for axis in [*axes, "noise", "snr"]}


@dataclass(eq=False)
class Inputs:
    job: Job
    table: pd.DataFrame
    """Of utterances: the background by speaker, enrolments by model, and tests by id."""
    listed_trials: pd.DataFrame
    upsample: bool
    is_synthetic: bool
    notes: list[str]
    cases: list[Case] = field(default_factory=list)
    parts: dict[tuple[str, int], dict[str, Part]] = field(default_factory=dict)
    """By label and seed, and then by name. A system that is no fusion has the one part ""."""
    outside: dict[str, Array] = field(default_factory=dict)
    """Other toolkits' scores (cases, trials), NaN in the cases that they did not score."""
    _enrolled: dict[float, Enrolments] = field(default_factory=dict)

    def rows(self, role: str, length: float = math.inf) -> pd.DataFrame:
        """The rows of a role and length are together, so this is a view."""
        found = np.flatnonzero((self.table["role"] == role) & (self.table["length"] == length))
        return self.table.iloc[found[0] : found[-1] + 1] if len(found) else self.table[:0]

    def enrolled(self, length: float) -> Enrolments:
        """Every model, in the order of `models`."""
        if length not in self._enrolled:
            rows = self.rows("enrol", length)
            named = rows["speaker"].where(rows["speaker"] != "", rows["model"])
            self._enrolled[length] = Enrolments.of(rows.assign(speaker=named), "model")
        return self._enrolled[length]

    @cached_property
    def models(self) -> pd.DataFrame:
        """Each one's `model`, `speaker` and `gender`, by name."""
        enrolled = self.enrolled(length := self.job.settings.axes["enrol_seconds"][0])
        firsts = self.rows("enrol", length)[["model", "gender"]].drop_duplicates("model")
        return firsts.assign(speaker=enrolled.speakers).reset_index(drop=True)

    @cached_property
    def claims(self) -> Array:
        """The models that trials claim, as places in `models`."""
        return pd.Index(self.models["model"]).get_indexer(
            self.listed_trials["model"].cat.categories
        )

    @cached_property
    def claim_genders(self) -> Array:
        return self.models["gender"].to_numpy("U1")[self.claims]

    @cached_property
    def trials(self) -> pd.DataFrame:
        speakers = pd.Categorical(self.models["speaker"].iloc[self.claims])
        claimed = speakers.take(self.listed_trials["model"].array.codes)
        return self.listed_trials.assign(claimed_speaker=claimed)

    def enrolled_rivals(self, gender: str, system: System) -> Array:
        """Places in `models`: the first model of each of some speakers, chosen by hash."""
        firsts = self.models.drop_duplicates("speaker")
        if gender and (firsts["gender"] == gender).sum() >= FEWEST_SPEAKERS:
            firsts = firsts[firsts["gender"] == gender]
        order = np.argsort([digest(system.seed, name) for name in firsts["speaker"]])
        return firsts.index.to_numpy()[order[: system.rival_count + 1]]

    def pieces_of_trials(self, length: float) -> tuple[Array, Array]:
        """For each piece of each trial's test: the trial, and the piece's row."""
        tests, segments = self.rows("test", length), self.trials["segment"].array
        starts = np.flatnonzero(tests["piece"] == 0)
        test_of = pd.Index(tests["id"].iloc[starts]).get_indexer(segments.categories)[
            segments.codes
        ]
        counts = np.diff(starts, append=len(tests))[test_of]
        trial_of = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        return trial_of, expand_ranges(tests.index[0] + starts[test_of], counts).astype(np.int32)

    def speech_keys(self, keys: Array) -> Array:
        """Every row's key, joined with its speaker's."""
        return joined_keys(keys, self._speaker_keys)

    @cached_property
    def _speaker_keys(self) -> Array:
        codes, names = pd.factorize(speakers_of(self.table))
        return text_keys(names)[codes]

    def summary(self) -> str:
        lines, axes = ["No problems found."], self.job.settings.axes
        for role in ("background", "enrol", "test"):
            rows = self.rows(role, max(axes.get(f"{role}_seconds", [math.inf])))
            count, hours = (rows["piece"] == 0).sum(), rows["seconds"].sum() / 3600
            speakers = rows["speaker"][rows["speaker"] != ""].nunique()
            lines.append(f"{role}: {count:,} recordings, {speakers:,} speakers, {hours:.2f} hours")
        conditions = [case.condition for case in self.cases]
        noises = (f"{each.noise} {each.snr:g} dB" for each in conditions if each.snr != math.inf)
        lines.append(f"trials: {len(self.trials):,}")
        lines.append(f"sample rate: {self.job.settings.sample_rate} Hz")
        lines.append(f"conditions: {', '.join(['clean', *dict.fromkeys(noises)])}")
        axes["channel"] = list(dict.fromkeys(each.channel for each in conditions))
        lines += [
            f"{axis}: {', '.join(map(str, axes[axis]))}" for axis in self.job.settings.asked_axes
        ]
        lines.append(f"systems: {', '.join([*self.job.systems, *self.outside])}")
        return "\n".join([*lines, *self.notes])
