"""Train a system in this process, by the steps and choices that a job makes on a cluster."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from spkdask.arrays import Array, Arrays, Floats
from spkdask.corpus.audio import Audio, as_samples
from spkdask.corpus.rows import parse_gender
from spkdask.errors import InputError
from spkdask.frontend.noise import babble_track
from spkdask.systems.background import LONGEST_SECONDS, TALKER_SECONDS, Background, Enrolments
from spkdask.systems.base import Model, System
from spkdask.systems.scorer import Copies, Scorer
from spkdask.systems.steps import Step, Utterance, add_up, describing, require_speech, usable_copies
from spkdask.systems.trained import Trained, speaker_digests, training_copies
from spkdask.threads import one_blas_thread


@one_blas_thread()
def fit(
    system: System,
    recordings: Iterable[Audio],
    speakers: Sequence[str],
    *,
    genders: Sequence[str] | None = None,
    sessions: Sequence[str] | None = None,
    enrol_seconds: float = 128,
) -> Trained:
    """Train on background `recordings`: files, or arrays at the system's `sample_rate`.

    `speakers`, `genders` and `sessions` have one value for each. The cohort's models are made from
    about `enrol_seconds` of speech. All the audio is held in memory.
    """
    system.check()
    recordings = list(recordings)
    if system.parts():
        labels = {"genders": genders, "sessions": sessions, "enrol_seconds": enrol_seconds}
        parts = system.parts().items()
        fitted = {n: (w, fit(part, recordings, speakers, **labels)) for n, (w, part) in parts}  # type: ignore[arg-type]
        return Trained.fused(system, fitted)
    training = Training(system, recordings, speakers, genders, sessions)
    training.background.require_enough_for(system)
    known = sorted({parse_gender(gender) for gender in training.genders} - {""})
    scorers = {gender: training.scorer(gender, enrol_seconds) for gender in known or [""]}
    babble = training.babble if system.enrolment_copies else np.empty(0, np.float32)
    seen = {"speakers": speaker_digests(sorted(set(map(str, speakers))))}
    return Trained(system, training.state, scorers, babble, seen)


class Training:
    """A background in memory, and what a system's steps make of it."""

    def __init__(
        self,
        system: System,
        recordings: Sequence[Audio],
        speakers: Sequence[str],
        genders: Sequence[str] | None = None,
        sessions: Sequence[str] | None = None,
    ) -> None:
        self._system, self._steps = system, system.steps()
        unknown, rate = [""] * len(recordings), system.sample_rate
        self.genders = unknown if genders is None else genders
        labels = [speakers, self.genders, unknown if sessions is None else sessions]
        if any(len(values) != len(recordings) for values in labels):
            raise InputError("give one speaker, gender and session for each recording")
        self._samples, rows = [], []
        for audio, speaker, gender, session in zip(recordings, *labels, strict=True):
            given = rate if isinstance(audio, np.ndarray) else None
            upsample = system.preferred_rate is not None
            samples = as_samples(audio, sample_rate=rate, rate=given, upsample=upsample)
            for piece in np.array_split(
                samples, math.ceil(len(samples) / rate / LONGEST_SECONDS) or 1
            ):
                self._samples.append(piece)
                rows.append((str(speaker), parse_gender(gender), str(session), len(piece) / rate))
        self._speakers = [row[0] for row in rows]
        table = pd.DataFrame(rows, columns=["speaker", "gender", "session", "seconds"])
        self.background = Background(table, system.seed)
        self._described: dict[tuple[int, int, int], Arrays | None] = {}
        self._states: dict[int, Arrays] = {}

    @cached_property
    def babble(self) -> Floats:
        rate = self._system.sample_rate
        talkers = [self._samples[row] for row in self.background.talkers()[1]]
        return babble_track([each[: TALKER_SECONDS * rate] for each in talkers], sample_rate=rate)

    @cached_property
    def _copy_makers(self) -> list[Callable[[Floats], Floats]]:
        return training_copies(self._system, self.babble)

    @cached_property
    def state(self) -> Arrays:
        """What the steps that describe a recording learn."""
        state: Arrays = {}
        for at in range(len(describing(self._steps))):
            self._states[at] = state = state | self._learn(at, self.background, state)
        return state

    def scorer(self, gender: str, enrol_seconds: float) -> Scorer:
        system, alike, end = self._system, self.background.of_gender(gender), len(self._steps)
        state = self._last_state(alike) if system.by_gender else self._common_state

        def models(enrolments: Enrolments) -> list[Model]:
            speech = [
                (name, [self._copies(end, row, system.enrolment_copies) for row in rows])
                for name, rows in enrolments
            ]
            made = zip(enrolments.speakers, Scorer(system, state).enrol_all(speech), strict=True)
            return [Model(speaker, arrays) for speaker, arrays in made if arrays]

        return Scorer(
            system,
            state,
            cohort=models(alike.cohort(system, enrol_seconds)),
            rivals=models(alike.rivals(system, enrol_seconds)),
            impostors=self._utterances(end, alike.impostors(system), 0),
        )

    @cached_property
    def _common_state(self) -> Arrays:
        return self._last_state(self.background)

    def _last_state(self, background: Background) -> Arrays:
        state = self.state
        for at in range(len(describing(self._steps)), len(self._steps)):
            state = state | self._learn(at, background, state)
        return state

    def _learn(self, at: int, background: Background, state: Arrays) -> Arrays:
        step: Step = self._steps[at]
        copies, learned = self._system.augment * step.augmented, {}
        if step.seconds:
            require_speech(sample := self._utterances(at, background.sample(step.seconds), copies))
            learned = step.fit(sample, state)
        for _ in range(step.rounds):
            chunks = (self._utterances(at, rows, copies) for rows in background.chunks(copies))
            totals = add_up(step.accumulate(chunk, state | learned) for chunk in chunks if chunk)
            require_speech(totals)
            learned = step.update(state | learned, totals)
        return learned

    def _utterances(self, steps: int, rows: Array, copies: int) -> list[Utterance]:
        return [
            utterance
            for row in rows
            for utterance in usable_copies(self._speakers[row], self._copies(steps, row, copies))
        ]

    def _copies(self, steps: int, row: int, copies: int) -> Copies:
        return [self._after(steps, row, copy) for copy in range(1 + copies)]

    def _after(self, steps: int, row: int, copy: int) -> Arrays | None:
        """A recording as the first `steps` steps leave it."""
        if not steps:
            samples = self._samples[row]
            if copy:
                samples = self._copy_makers[copy - 1](samples)
            return {"samples": samples}
        if (steps, row, copy) in self._described:
            return self._described[steps, row, copy]
        step, arrays = self._steps[steps - 1], self._after(steps - 1, row, copy)
        if step.transform and arrays is not None:
            arrays = step.transform(arrays, self._states[steps - 1])
        if step.stored:
            self._described[steps, row, copy] = arrays
        return arrays
