"""What judges the claims of one gender: a system, its state and its background speakers.

Enrolment and score normalisation live here, once, for the pipeline and the verifier alike.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spkdask.arrays import Array, Arrays
from spkdask.errors import InputError
from spkdask.systems.base import Model, System
from spkdask.systems.steps import Utterance, usable_copies

SMALLEST_SPREAD = 1e-6
IMPOSTOR_SPREAD = "impostor_spread"  # a model's array: the mean and deviation that Z-norm uses
TESTS_AT_ONCE = 128

Copies = Sequence[Arrays | None]
"""A described recording, then each of its training copies."""


def uses_cohort(system: System) -> bool:
    """Whether each test is also scored against background models."""
    return system.norm in ("t", "s", "as")


def uses_impostors(system: System) -> bool:
    """Whether each model is also scored against background recordings."""
    return system.norm in ("z", "s", "as")


@dataclass(frozen=True)
class Scorer:
    system: System
    state: Arrays
    cohort: Sequence[Model] = ()
    rivals: Sequence[Model] = ()
    impostors: Sequence[Utterance] = ()

    def enrol(self, recordings: Sequence[Copies], speaker: str = "") -> Arrays | None:
        """A model that is ready to score, or None if no recording has usable speech."""
        (arrays,) = self.enrol_all([(speaker, recordings)])
        if arrays is None or not self.impostors:
            return arrays
        return arrays | self.impostor_spreads([Model(speaker, arrays)])[0]

    def enrol_all(self, speakers: Sequence[tuple[str, Sequence[Copies]]]) -> list[Arrays | None]:
        """A model of each (speaker, recordings), as yet without its impostor spread."""
        speech = [list(_in_order(*each)) for each in speakers]
        models = iter(self.system.enrol_all(list(filter(None, speech)), self.state))
        return [next(models) if utterances else None for utterances in speech]

    def impostor_spreads(self, models: Sequence[Model]) -> list[Arrays]:
        """The array to add to each model for Z-, S- and AS-norm."""
        tests = [impostor.arrays for impostor in self.impostors]
        scores = np.array(self.raw_scores(tests, [models] * len(tests)))
        return [{IMPOSTOR_SPREAD: self._spread(row)} for row in scores.reshape(-1, len(models)).T]

    def score(self, test: Arrays, models: Sequence[Model]) -> Array:
        """The normalised score of one test against each model."""
        return self.score_all([test], [models])[0]

    def score_all(self, tests: Sequence[Arrays], claims: Sequence[Sequence[Model]]) -> list[Array]:
        """`score` for each test and its own claims."""
        return list(map(self._normalised, self.raw_scores(tests, claims, self.cohort), claims))

    def raw_scores(
        self,
        tests: Sequence[Arrays],
        claims: Sequence[Sequence[Model]],
        cohort: Sequence[Model] = (),
    ) -> list[Array]:
        """Each test's scores before normalisation: its claims', then the cohort's."""
        if self.system.rival_count and len(self.rivals) < 2:
            raise InputError("the cohort needs usable speech from two speakers; add some")
        rows = []
        for first in range(0, len(tests), TESTS_AT_ONCE):
            lot = slice(first, first + TESTS_AT_ONCE)
            rows += self.system.score_all(tests[lot], claims[lot], cohort, self.state, self.rivals)
        rows = [np.asarray(row, np.float64) for row in rows]
        for row, models in zip(rows, claims, strict=True):
            if row.shape != (len(models) + len(cohort),) or not np.isfinite(row).all():
                name = type(self.system).__name__
                raise ValueError(f"{name}.score must give one finite number per model, not {row}")
        return rows

    def _normalised(self, scores: Array, models: Sequence[Model]) -> Array:
        claims = scores[: len(models)]
        spreads = []
        if uses_cohort(self.system):
            spreads.append(self._spread(scores[len(models) :]))
        if uses_impostors(self.system):
            spreads.append(np.transpose([model.arrays[IMPOSTOR_SPREAD] for model in models]))
        if not spreads:
            return claims
        normalised = [(claims - mean) / deviation for mean, deviation in spreads]
        return (normalised[0] + normalised[-1]) / 2

    def _spread(self, scores: Array) -> Array:
        if len(scores) < 2:
            raise InputError("normalisation needs usable speech from two background speakers")
        if self.system.norm == "as":
            scores = np.sort(scores)[-self.system.norm_top :]
        return np.array([scores.mean(), max(scores.std(), SMALLEST_SPREAD)])


def score_trials(
    scorers: Mapping[str, Scorer],
    models: Sequence[Model | None],
    genders: Sequence[str] | Array,
    tests: Sequence[Arrays | None],
    trials: Array,
) -> Array:
    """The score of each row (test, model) of `trials`; NaN where either had no usable speech.

    Each model is judged by the scorer of its gender, and a test meets all its claims at once.
    """
    scores = np.full(len(trials), np.nan)
    test_of, model_of = trials.T
    usable = np.array([test is not None for test in tests])[test_of]
    usable &= np.array([model is not None for model in models])[model_of]
    for gender, scorer in scorers.items():
        chosen = np.flatnonzero(usable & (np.asarray(genders) == gender)[model_of])
        if len(chosen):
            chosen = chosen[np.argsort(test_of[chosen], kind="stable")]
            heard, starts = np.unique(test_of[chosen], return_index=True)
            claims: list[Any] = [
                [models[at] for at in part.tolist()]
                for part in np.split(model_of[chosen], starts[1:])
            ]
            described: list[Any] = [tests[at] for at in heard]
            scores[chosen] = np.concatenate(scorer.score_all(described, claims))
    return scores


def _in_order(speaker: str, recordings: Sequence[Copies]) -> Iterator[Utterance]:
    """Learning depends on the order of its frames, so the order is taken from the content alone."""
    usable = filter(None, (usable_copies(speaker, copies) for copies in recordings))
    for copies in sorted(usable, key=lambda copies: _opening(copies[0].arrays)):
        yield from copies


def _opening(arrays: Arrays) -> list[tuple[tuple[int, ...], list[float]]]:
    return [(array.shape, array.ravel()[:16].tolist()) for _, array in sorted(arrays.items())]
