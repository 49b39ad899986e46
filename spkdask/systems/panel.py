"""A trained system with the background speakers that its claims are judged against.

Score normalisation lives here, once, for every system and for both the pipeline and the verifier.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spkdask.arrays import Array, Arrays, Floats
from spkdask.errors import InputError
from spkdask.systems.base import Model, System
from spkdask.systems.steps import Utterance

SMALLEST_SPREAD = 1e-6
IMPOSTOR_SPREAD = "impostor_spread"  # a model's array: the mean and deviation that Z-norm uses


def uses_cohort(system: System) -> bool:
    """Whether each test is also scored against background models."""
    return system.norm in ("t", "s", "as")


def uses_impostors(system: System) -> bool:
    """Whether each model is also scored against background recordings."""
    return system.norm in ("z", "s", "as")


def describe(system: System, samples: Floats, dictionary: Arrays) -> Arrays | None:
    """One recording's codes or features, or None if it has no usable speech."""
    features = system.features(samples)
    return None if features is None else system.encode(features, dictionary)


def usable_copies(speaker: str, copies: Sequence[Arrays | None]) -> list[Utterance]:
    """A recording followed by its noisy copies. If it has no speech, they hold only noise."""
    if not copies[0]:
        return []
    return [Utterance(speaker, arrays, copy) for copy, arrays in enumerate(copies) if arrays]


def enrol(
    system: System, recordings: Sequence[Sequence[Utterance]], state: Arrays
) -> Arrays | None:
    """One model from recordings, each with its noisy copies; None if there are none.

    Learning depends on the order of its frames, so the order is taken from the content alone.
    """
    ordered = sorted(filter(None, recordings), key=lambda copies: _fingerprint(copies[0].arrays))
    utterances = [utterance for copies in ordered for utterance in copies]
    return system.enrol(utterances, state) if utterances else None


def _fingerprint(arrays: Arrays) -> list[tuple[tuple[int, ...], list[float]]]:
    return [(array.shape, array.ravel()[:16].tolist()) for _, array in sorted(arrays.items())]


@dataclass(frozen=True)
class Panel:
    """Everything needed to score claims of one gender."""

    system: System
    state: Arrays
    cohort: Sequence[Model] = ()
    rivals: Sequence[Model] = ()
    impostors: Sequence[Utterance] = ()

    def impostor_spreads(self, models: Sequence[Model]) -> list[Arrays]:
        """The array to add to each model for Z-, S- and AS-norm."""
        scores = np.array([self.raw_scores(impostor.arrays, models) for impostor in self.impostors])
        return [{IMPOSTOR_SPREAD: self._spread(row)} for row in scores.reshape(-1, len(models)).T]

    def score(self, test: Arrays, models: Sequence[Model]) -> Array:
        """Normalised scores of one test. Under Z-, S- and AS-norm, models carry their spread."""
        scores = self.raw_scores(test, [*models, *self.cohort])
        claims = scores[: len(models)]
        spreads = []
        if uses_cohort(self.system):
            spreads.append(self._spread(scores[len(models) :]))
        if uses_impostors(self.system):
            spreads.append(np.transpose([model.arrays[IMPOSTOR_SPREAD] for model in models]))
        if not spreads:
            return claims
        return np.mean([(claims - mean) / deviation for mean, deviation in spreads], axis=0)

    def raw_scores(self, test: Arrays, models: Sequence[Model]) -> Array:
        if self.system.rival_count and len(self.rivals) < 2:
            raise InputError("the cohort needs usable speech from two speakers; add some")
        scores = np.asarray(self.system.score(test, models, self.state, self.rivals), np.float64)
        if scores.shape != (len(models),) or not np.isfinite(scores).all():
            name = type(self.system).__name__
            raise ValueError(f"{name}.score must give one finite number per model, not {scores}")
        return scores

    def _spread(self, scores: Array) -> Array:
        if len(scores) < 2:
            raise InputError("normalisation needs usable speech from two background speakers")
        if self.system.norm == "as":
            scores = np.sort(scores)[-self.system.norm_top :]
        return np.array([scores.mean(), max(scores.std(), SMALLEST_SPREAD)])
