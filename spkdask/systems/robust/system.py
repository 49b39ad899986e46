"""The `robust` system's options and stages."""

from collections.abc import Sequence
from itertools import groupby
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from spkdask.arrays import Array, Arrays, Floats
from spkdask.frontend.framing import frame_energies
from spkdask.frontend.speech import speech_frames
from spkdask.hashing import random_stream
from spkdask.systems.base import Model, Stage, System, Utterance
from spkdask.systems.robust.denoiser import HIDDEN, denoise, learn_denoiser
from spkdask.systems.robust.nuisance import discriminant, learn_nuisance
from spkdask.systems.robust.pooling import cell_moments, pool, residual_vectors, unit
from spkdask.systems.robust.spectra import FRAMES_PER_SECOND, band_powers
from spkdask.systems.robust.views import VIEWS, View, speech_weights

LAYER_NAMES = [f"denoiser_{depth}" for depth in range(len(HIDDEN) + 1)]
PIECE_FRAMES = 5 * FRAMES_PER_SECOND  # of speech: about as much as a test has
MOST_TRAINING_VALUES = 60_000_000
DICTIONARY_RECORDINGS = 400
MOMENT_RECORDINGS = 1000


class Robust(System):
    """Lasso codes of denoised spectra, pooled by atom and compared along noise-proof directions."""

    learn_seconds: ClassVar[float] = 3000
    train_seconds: ClassVar[float] = 10_800

    augment: Annotated[int, Stage.SCORING, Field(ge=0, le=6)] = 3
    denoise: Annotated[bool, Stage.CODES] = True
    atoms: Annotated[int, Stage.CODES, Field(ge=2, le=256)] = 64
    penalty: Annotated[float, Stage.CODES, Field(gt=0, le=0.5)] = 0.22
    relevance: Annotated[float, Stage.BACKGROUND, Field(gt=0)] = 2.0
    nuisance_rank: Annotated[int, Stage.BACKGROUND, Field(ge=0, le=1000)] = 400
    view: Annotated[Literal["both", "plain", "equalised"], Stage.ENROLMENT] = "both"

    def features(self, samples: Floats) -> Arrays | None:
        if speech_frames(frame_energies(samples, sample_rate=self.sample_rate)) is None:
            return None
        return {"powers": band_powers(samples, sample_rate=self.sample_rate)}

    def learn(self, background: Sequence[Utterance]) -> Arrays:
        rng = random_stream(self.seed, "robust dictionaries")
        learned: Arrays = {}
        if self.denoise and any(utterance.copy for utterance in background):
            layers = learn_denoiser(_with_originals(background), rng)
            learned |= dict(zip(LAYER_NAMES, layers, strict=True))
        sample = rng.permutation(len(background))[:DICTIONARY_RECORDINGS]
        speech = [_speech(background[at].arrays, learned) for at in sample]
        for view in VIEWS:
            learned |= view.learn(speech, atoms=self.atoms, penalty=self.penalty, rng=rng)
        return learned

    def encode(self, features: Arrays, dictionary: Arrays) -> Arrays:
        powers, weights = _speech(features, dictionary)
        codes = {"weights": weights}
        for view in VIEWS:
            codes |= view.encode(powers, weights, dictionary, penalty=self.penalty)
        return codes

    def train(self, background: Sequence[Utterance]) -> Arrays:
        state: Arrays = {}
        for view in VIEWS:
            state |= self._train_view(view, background)
        return state

    def enrol(self, utterances: Sequence[Utterance], state: Arrays) -> Arrays:
        # Noisy copies teach the denoiser and the nuisance directions. In a model they only blur.
        recordings = [utterance.arrays for utterance in utterances if not utterance.copy]
        parts = []
        for view in self._views:
            pieces = [self._vectors(view, codes, state, _pieces(codes)) for codes in recordings]
            lengths = [
                np.sqrt(codes["weights"].sum() / len(vectors))
                for codes, vectors in zip(recordings, pieces, strict=True)
            ]
            mean = np.average(
                np.concatenate(pieces), axis=0, weights=np.repeat(lengths, [len(p) for p in pieces])
            )
            offset = mean.astype(np.float32) - state[view.key("origin")]
            parts.append(discriminant(offset, state[view.key("nuisance")]))
        return {"discriminant": np.concatenate(parts)}

    def score(
        self, test: Arrays, models: Sequence[Model], state: Arrays, rivals: Sequence[Model]
    ) -> Array:
        vector = np.concatenate(
            [
                unit(self._vectors(view, test, state, 1)[0] - state[view.key("origin")])
                for view in self._views
            ]
        )
        return np.array([model.arrays["discriminant"] @ vector for model in models])

    @property
    def _views(self) -> list[View]:
        return [view for view in VIEWS if self.view in ("both", view.name)]

    def _train_view(self, view: View, background: Sequence[Utterance]) -> Arrays:
        rng = random_stream(self.seed, "robust background", view.name)
        sample = rng.permutation(len(background))[:MOMENT_RECORDINGS]
        means, deviations = cell_moments(
            view.decode(background[at].arrays, atoms=self.atoms) for at in sample
        )
        state = {view.key("means"): means, view.key("deviations"): deviations}

        rows = min(
            sum(_pieces(each.arrays) for each in background), MOST_TRAINING_VALUES // means.size
        )
        vectors, speakers = np.empty((rows, means.size), np.float32), np.empty(rows, int)
        by_speaker = [list(own) for _, own in groupby(background, lambda each: each.speaker)]
        each_vector = (
            (speaker, vector)
            for speaker, at in enumerate(rng.permutation(len(by_speaker)))
            for each in by_speaker[at]
            for vector in self._vectors(view, each.arrays, state, _pieces(each.arrays))
        )
        for row in range(rows):
            speakers[row], vectors[row] = next(each_vector)
        origin, nuisance = learn_nuisance(
            vectors, speakers, rank=self.nuisance_rank, seed=int(rng.integers(2**31))
        )
        return state | {view.key("origin"): origin, view.key("nuisance"): nuisance}

    def _vectors(self, view: View, codes: Arrays, state: Arrays, pieces: int) -> Floats:
        sums = pool(view.decode(codes, atoms=self.atoms), pieces=pieces)
        means, deviations = state[view.key("means")], state[view.key("deviations")]
        return residual_vectors(sums, means, deviations, relevance=self.relevance)


def _with_originals(background: Sequence[Utterance]) -> list[tuple[Floats, Floats]]:
    """Each recording's band powers beside those of its copy 0, which comes first."""
    pairs = []
    for utterance in background:
        if not utterance.copy:
            original = utterance.arrays["powers"]
        pairs.append((utterance.arrays["powers"], original))
    return pairs


def _speech(features: Arrays, dictionary: Arrays) -> tuple[Floats, Floats]:
    """Band powers, denoised if a denoiser was learned, and each frame's weight."""
    powers = features["powers"]
    if LAYER_NAMES[0] in dictionary:
        powers = denoise(powers, [dictionary[name] for name in LAYER_NAMES])
    return powers, speech_weights(powers)


def _pieces(codes: Arrays) -> int:
    return max(1, round(np.count_nonzero(codes["weights"]) / PIECE_FRAMES))
