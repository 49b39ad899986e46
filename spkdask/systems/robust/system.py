"""The `robust` system's options and stages."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from spkdask.arrays import Array, Arrays, Floats
from spkdask.frontend.framing import frame_energies
from spkdask.frontend.speech import speech_frames
from spkdask.hashing import random_stream
from spkdask.systems.base import Stage
from spkdask.systems.robust.denoiser import HIDDEN, denoise, learn_denoiser
from spkdask.systems.robust.nuisance import Nuisance, discriminants, learn_nuisance
from spkdask.systems.robust.pooling import cell_moments, pool, residual_vectors, unit
from spkdask.systems.robust.spectra import FRAMES_PER_SECOND, band_powers, clearance
from spkdask.systems.robust.views import VIEWS, View, speech_weights
from spkdask.systems.steps import Utterance
from spkdask.systems.vectors import VectorSystem

LAYER_NAMES = [f"denoiser_{depth}" for depth in range(len(HIDDEN) + 1)]
PIECE_FRAMES = 5 * FRAMES_PER_SECOND  # of speech: about as much as a test has
MOMENT_RECORDINGS = 600
MOST_TRAINING_VALUES = 60_000_000


class Robust(VectorSystem):
    """Lasso codes of denoised spectra, pooled by atom and compared along noise-proof directions."""

    version: ClassVar[int] = 5
    learn_seconds: ClassVar[float] = 3000
    train_seconds: ClassVar[float] = 7200
    enrols_copies: ClassVar[bool] = False  # in a model they cost more in quiet than they gain

    augment: Annotated[int, Stage.SCORING, Field(ge=0, le=6)] = 3
    by_gender: Annotated[bool, Stage.SCORING] = True
    denoise: Annotated[bool, Stage.CODES] = True
    atoms: Annotated[int, Stage.BACKGROUND, Field(ge=2, le=256)] = 64
    penalty: Annotated[float, Stage.BACKGROUND, Field(gt=0, le=0.5)] = 0.22
    warp: Annotated[float, Stage.BACKGROUND, Field(ge=0, le=0.3)] = 0.12
    within_rank: Annotated[int, Stage.BACKGROUND, Field(ge=0, le=1000)] = 400
    between_rank: Annotated[int, Stage.BACKGROUND, Field(ge=0, le=1000)] = 140
    without: Annotated[Literal["plain", "equalised", "coarse"] | None, Stage.ENROLMENT] = None
    quiet_db: Annotated[float, Stage.SCORING] = 20.0

    def features(self, samples: Floats) -> Arrays | None:
        if speech_frames(frame_energies(samples, sample_rate=self.sample_rate)) is None:
            return None
        return {"powers": band_powers(samples, sample_rate=self.sample_rate)}

    def learn(self, background: Sequence[Utterance]) -> Arrays:
        if not (self.denoise and any(utterance.copy for utterance in background)):
            return {}
        layers = learn_denoiser(_with_originals(background), random_stream(self.seed, "denoiser"))
        return dict(zip(LAYER_NAMES, layers, strict=True))

    def encode(self, features: Arrays, dictionary: Arrays) -> Arrays:
        """Each view's cepstra. Sparse codes come later, on the claim's gender's dictionaries."""
        heard = denoised = features["powers"]
        if LAYER_NAMES[0] in dictionary:
            denoised = denoise(heard, [dictionary[name] for name in LAYER_NAMES])
        weights = speech_weights(denoised)
        return {"weights": weights, "clearance": np.array([clearance(heard)])} | {
            view.name: view.describe(denoised if view.denoised else heard, weights)
            for view in VIEWS
        }

    def train(self, background: Sequence[Utterance]) -> Arrays:
        utterances = [each.arrays for each in background]
        state: Arrays = {}
        for view in VIEWS:
            rng = random_stream(self.seed, "robust background", view.name)
            state |= view.learn(utterances, atoms=self.atoms, penalty=self.penalty, rng=rng)
            sample = rng.permutation(len(utterances))[:MOMENT_RECORDINGS]
            state[view.key("means")], state[view.key("deviations")] = cell_moments(
                view.code(utterances[at], state, penalty=self.penalty) for at in sample
            )
            nuisance = learn_nuisance(
                *self._training_vectors(view, background, state, rng),
                within_rank=self.within_rank,
                between_rank=self.between_rank,
                seed=int(rng.integers(2**31)),
            )
            state |= {view.key(name): array for name, array in nuisance._asdict().items()}
        return state

    def enrol(self, utterances: Sequence[Utterance], state: Arrays) -> Arrays:
        parts = []
        for view in self._views:
            total, weight = np.zeros_like(state[view.key("origin")]), 0.0
            for each in utterances:
                vectors = self._vectors(view, each.arrays, state, _pieces(each.arrays))
                trust = float(each.arrays["weights"].sum() / len(vectors)) ** 0.5
                total += trust * vectors.sum(axis=0)
                weight += trust * len(vectors)
            nuisance = Nuisance(*(state[view.key(name)] for name in Nuisance._fields))
            parts.append(discriminants(total / weight, nuisance))
        return dict(zip(("noisy", "quiet"), np.hstack(parts), strict=True))

    def vector(self, test: Arrays, state: Arrays) -> Floats:
        return np.concatenate(
            [
                unit(self._vectors(view, test, state, 1)[0] - state[view.key("origin")])
                for view in self._views
            ]
        )

    def model_array(self, test: Arrays) -> str:
        return self.setting(test)

    def setting(self, test: Arrays) -> str:
        # Microphones cause most errors in quiet. In noise, the directions they share with
        # speakers are too much of what is left to give up.
        return "quiet" if test["clearance"][0] >= self.quiet_db else "noisy"

    @property
    def _views(self) -> list[View]:
        return [view for view in VIEWS if view.name != self.without]

    def _vectors(self, view: View, utterance: Arrays, state: Arrays, pieces: int) -> Floats:
        sums = pool(view.code(utterance, state, penalty=self.penalty), pieces=pieces)
        return residual_vectors(sums, state[view.key("means")], state[view.key("deviations")])

    def _training_vectors(
        self, view: View, background: Sequence[Utterance], state: Arrays, rng: np.random.Generator
    ) -> tuple[Floats, Array]:
        """A vector for each piece of speech, and its voice's number, for as many as fit."""
        size = state[view.key("means")].size
        vectors = np.empty((MOST_TRAINING_VALUES // size, size), np.float32)
        voices: list[int] = []
        labelled = (
            (voice, vector)
            for voice, utterances in enumerate(self._voices(view, background, rng))
            for each in utterances
            for vector in self._vectors(view, each, state, _pieces(each))
        )
        for row, (voice, vector) in zip(vectors, labelled, strict=False):
            row[:] = vector
            voices.append(voice)
        return vectors[: len(voices)], np.array(voices)

    def _voices(
        self, view: View, background: Sequence[Utterance], rng: np.random.Generator
    ) -> Iterator[list[Arrays]]:
        """Each speaker's utterances, then the first of them in two voices that nobody has."""
        speakers = [list(own) for _, own in groupby(background, lambda each: each.speaker)]
        for at in rng.permutation(len(speakers)):
            utterances = [each.arrays for each in speakers[at]]
            yield utterances
            first = utterances[: 1 + self.augment]
            for factor in (1 - self.warp, 1 + self.warp) if self.warp else ():
                yield [view.warped(each, factor, sample_rate=self.sample_rate) for each in first]


def _with_originals(background: Sequence[Utterance]) -> list[tuple[Floats, Floats]]:
    """Each recording's band powers beside those of its copy 0, which comes first."""
    pairs = []
    for utterance in background:
        if not utterance.copy:
            original = utterance.arrays["powers"]
        pairs.append((utterance.arrays["powers"], original))
    return pairs


def _pieces(utterance: Arrays) -> int:
    return max(1, round(np.count_nonzero(utterance["weights"]) / PIECE_FRAMES))
