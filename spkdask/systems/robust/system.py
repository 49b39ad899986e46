"""The `robust` system's options and stages."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from spkdask.arrays import Array, Arrays, Floats
from spkdask.effects import CopyKind, copy_recipes
from spkdask.frontend.framing import frame_energies
from spkdask.frontend.speech import speech_frames
from spkdask.halves import halved
from spkdask.hashing import random_stream
from spkdask.systems.base import Stage
from spkdask.systems.robust.enhancers import DENOISER, RESTORER, channel_gains
from spkdask.systems.robust.nuisance import Nuisance, discriminants, learn_nuisance
from spkdask.systems.robust.pooling import cell_moments, pool, residual_vectors, unit
from spkdask.systems.robust.spectra import FRAMES_PER_SECOND, band_powers, clearance, intactness
from spkdask.systems.robust.views import VIEWS, View, speech_weights
from spkdask.systems.steps import Utterance
from spkdask.systems.vectors import VectorSystem

PIECE_FRAMES = 5 * FRAMES_PER_SECOND  # of speech: about as much as a test has
MOMENT_RECORDINGS = 600
MOST_TRAINING_VALUES = 75_000_000
INTACT_MARGIN_DB = 3  # puts `intactness` on the scale of `clearance`

VERSION_5 = {"augment_with": "noise", "restore": False, "views": "basic", "ridge": 1.5}


class Robust(VectorSystem):
    """Lasso codes of cleaned spectra, pooled by atom and compared along robust directions."""

    version: ClassVar[int] = 6
    learn_seconds: ClassVar[float] = 3000
    train_seconds: ClassVar[float] = 5000
    enrols_copies: ClassVar[bool] = False  # in a model they cost as much as they gain

    augment: Annotated[int, Stage.SCORING, Field(ge=0, le=6)] = 6
    augment_with: Annotated[CopyKind, Stage.CODES] = "channels"
    by_gender: Annotated[bool, Stage.SCORING] = True
    denoise: Annotated[bool, Stage.CODES] = True
    restore: Annotated[bool, Stage.CODES] = True
    views: Annotated[Literal["fine", "basic"], Stage.CODES] = "fine"
    atoms: Annotated[int, Stage.BACKGROUND, Field(ge=2, le=256)] = 64
    penalty: Annotated[float, Stage.BACKGROUND, Field(gt=0, le=0.5)] = 0.22
    warp: Annotated[float, Stage.BACKGROUND, Field(ge=0, le=0.3)] = 0.12
    ridge: Annotated[float, Stage.BACKGROUND, Field(gt=0)] = 3.0
    within_rank: Annotated[int, Stage.BACKGROUND, Field(ge=0, le=1000)] = 400
    between_rank: Annotated[int, Stage.BACKGROUND, Field(ge=0, le=1000)] = 140
    without: Annotated[Literal["plain", "equalised", "coarse"] | None, Stage.ENROLMENT] = None
    quiet_db: Annotated[float, Stage.SCORING] = 20.0

    @classmethod
    def upgraded(cls, options: dict[str, Any], version: int) -> dict[str, Any] | None:
        return options | VERSION_5 if version == 5 else super().upgraded(options, version)

    def features(self, samples: Floats) -> Arrays | None:
        if speech_frames(frame_energies(samples, sample_rate=self.sample_rate)) is None:
            return None
        return {"powers": band_powers(samples, sample_rate=self.sample_rate)}

    def learn(self, background: Sequence[Utterance]) -> Arrays:
        recipes = ["", *copy_recipes(self.augment, self.augment_with)]
        state: Arrays = {}
        for enhancer, wanted, undone in (
            (DENOISER, self.denoise, {"", "noise"}),
            (RESTORER, self.restore, set(recipes)),
        ):
            if wanted and any(utterance.copy for utterance in background):
                pairs = [
                    (heard, clean, channel_gains(heard, clean, recipes[copy]))
                    for copy, heard, clean in _with_originals(background)
                    if recipes[copy] in undone
                ]
                state |= enhancer.learn(pairs, random_stream(self.seed, enhancer.name))
        return state

    def encode(self, features: Arrays, dictionary: Arrays) -> Arrays:
        """Each view's cepstra. Sparse codes come later, on the claim's gender's dictionaries."""
        heard = features["powers"]
        decibels = clearance(heard)
        restored = denoised = DENOISER(heard, dictionary) if DENOISER.is_in(dictionary) else heard
        if RESTORER.is_in(dictionary):
            restored = RESTORER(heard, dictionary)
            decibels = min(decibels, intactness(heard, restored) + INTACT_MARGIN_DB)
        spectra = {"heard": heard, "denoised": denoised, "restored": restored}
        weights = speech_weights(restored)
        return {"weights": self._kept(weights), "clearance": np.array([decibels])} | {
            view.name: self._kept(view.describe(spectra[view.spectra], weights))
            for view in VIEWS[self.views]
        }

    def train(self, background: Sequence[Utterance]) -> Arrays:
        utterances = [each.arrays for each in background]
        state: Arrays = {}
        for view in VIEWS[self.views]:
            rng = random_stream(self.seed, "robust background", view.name)
            state |= view.learn(utterances, atoms=self.atoms, penalty=self.penalty, rng=rng)
            sample = rng.permutation(len(utterances))[:MOMENT_RECORDINGS]
            state[view.key("means")], state[view.key("deviations")] = cell_moments(
                view.code(utterances[at], state, penalty=self.penalty) for at in sample
            )
            nuisance = learn_nuisance(
                *self._training_vectors(view, background, state, rng),
                ridge=self.ridge,
                within_rank=self.within_rank,
                between_rank=self.between_rank,
                seed=int(rng.integers(2**31)),
            )
            state |= {view.key(name): array for name, array in nuisance._asdict().items()}
        return state

    def enrol(self, utterances: Sequence[Utterance], state: Arrays) -> Arrays:
        return self.enrol_all([utterances], state)[0]

    def enrol_all(self, speakers: Sequence[Sequence[Utterance]], state: Arrays) -> list[Arrays]:
        if not speakers:
            return []
        parts = []
        for view in self._views:
            means = np.array([self._mean_vector(view, own, state) for own in speakers])
            nuisance = Nuisance(*(state[view.key(name)] for name in Nuisance._fields))
            parts.append(self._kept(view.weight * discriminants(means, nuisance)))
        noisy, quiet = np.concatenate(parts, axis=-1)
        return [{"noisy": one, "quiet": other} for one, other in zip(noisy, quiet, strict=True)]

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
        # Microphones cause most errors in quiet. In noise, rooms and lines, the directions they
        # share with speakers are too much of what is left to give up.
        return "quiet" if test["clearance"][0] >= self.quiet_db else "noisy"

    @property
    def _views(self) -> list[View]:
        return [view for view in VIEWS[self.views] if view.name != self.without]

    def _kept(self, values: Floats) -> Floats:
        """Basic views stay in full precision, so that version 5's models score as they did."""
        return values if self.views == "basic" else halved(values)

    def _mean_vector(self, view: View, utterances: Sequence[Utterance], state: Arrays) -> Floats:
        total, weight = np.zeros_like(state[view.key("origin")]), 0.0
        for each in utterances:
            vectors = self._vectors(view, each.arrays, state, _pieces(each.arrays))
            trust = float(each.arrays["weights"].sum() / len(vectors)) ** 0.5
            total += trust * vectors.sum(axis=0)
            weight += trust * len(vectors)
        return np.divide(total, weight, dtype=np.float32)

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


def _with_originals(background: Sequence[Utterance]) -> Iterator[tuple[int, Floats, Floats]]:
    """Each copy's number and band powers, and those of its copy 0, which comes first."""
    for utterance in background:
        if not utterance.copy:
            original = utterance.arrays["powers"]
        yield utterance.copy, utterance.arrays["powers"], original


def _pieces(utterance: Arrays) -> int:
    return max(1, round(np.count_nonzero(utterance["weights"]) / PIECE_FRAMES))
