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
from spkdask.systems.base import Model, Stage, System, Utterance
from spkdask.systems.robust.denoiser import HIDDEN, denoise, learn_denoiser
from spkdask.systems.robust.nuisance import Nuisance, discriminants, learn_nuisance
from spkdask.systems.robust.pooling import cell_moments, pool, residual_vectors, unit
from spkdask.systems.robust.spectra import FRAMES_PER_SECOND, band_powers, clearance
from spkdask.systems.robust.views import VIEWS, Speech, View, speech_weights

LAYER_NAMES = [f"denoiser_{depth}" for depth in range(len(HIDDEN) + 1)]
PIECE_FRAMES = 5 * FRAMES_PER_SECOND  # of speech: about as much as a test has
MOST_TRAINING_VALUES = 60_000_000
DICTIONARY_RECORDINGS = 400
MOMENT_RECORDINGS = 1000


class Robust(System):
    """Lasso codes of denoised spectra, pooled by atom and compared along noise-proof directions."""

    version: ClassVar[int] = 3
    learn_seconds: ClassVar[float] = 3000
    train_seconds: ClassVar[float] = 10_800
    enrols_copies: ClassVar[bool] = False

    augment: Annotated[int, Stage.SCORING, Field(ge=0, le=6)] = 3
    by_gender: Annotated[bool, Stage.SCORING] = True
    denoise: Annotated[bool, Stage.CODES] = True
    atoms: Annotated[int, Stage.CODES, Field(ge=2, le=256)] = 64
    penalty: Annotated[float, Stage.CODES, Field(gt=0, le=0.5)] = 0.22
    within_rank: Annotated[int, Stage.BACKGROUND, Field(ge=0, le=1000)] = 300
    between_rank: Annotated[int, Stage.BACKGROUND, Field(ge=0, le=1000)] = 70
    without: Annotated[Literal["plain", "equalised", "coarse"] | None, Stage.ENROLMENT] = None
    quiet_db: Annotated[float, Stage.SCORING] = 20.0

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
        speech = _speech(features, dictionary)
        codes = {"weights": speech.weights, "clearance": np.array([clearance(speech.heard)])}
        for view in VIEWS:
            codes |= view.encode(speech, dictionary, penalty=self.penalty)
        return codes

    def train(self, background: Sequence[Utterance]) -> Arrays:
        state: Arrays = {}
        for view in VIEWS:
            rng = random_stream(self.seed, "robust background", view.name)
            sample = rng.permutation(len(background))[:MOMENT_RECORDINGS]
            state[view.key("means")], state[view.key("deviations")] = cell_moments(
                (view.decode(background[at].arrays) for at in sample), n_atoms=self.atoms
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
        # Noisy copies teach the denoiser and the nuisance directions. In a model they only blur.
        recordings = [utterance.arrays for utterance in utterances if not utterance.copy]
        parts = []
        for view in self._views:
            total, weight = np.zeros_like(state[view.key("origin")]), 0.0
            for codes in recordings:
                vectors = self._vectors(view, codes, state, _pieces(codes))
                trust = float(codes["weights"].sum() / len(vectors)) ** 0.5
                total += trust * vectors.sum(axis=0)
                weight += trust * len(vectors)
            nuisance = Nuisance(*(state[view.key(name)] for name in Nuisance._fields))
            parts.append(discriminants(total / weight, nuisance))
        return dict(zip(("noisy", "quiet"), np.hstack(parts), strict=True))

    def score(
        self, test: Arrays, models: Sequence[Model], state: Arrays, rivals: Sequence[Model]
    ) -> Array:
        offsets = [
            unit(self._vectors(view, test, state, 1)[0] - state[view.key("origin")])
            for view in self._views
        ]
        vector = np.concatenate(offsets)
        # Microphones cause most errors in quiet. In noise, the directions they share with
        # speakers are too much of what is left to give up.
        setting = "quiet" if test["clearance"][0] >= self.quiet_db else "noisy"
        return np.array([model.arrays[setting] @ vector for model in models])

    @property
    def _views(self) -> list[View]:
        return [view for view in VIEWS if view.name != self.without]

    def _vectors(self, view: View, codes: Arrays, state: Arrays, pieces: int) -> Floats:
        sums = pool(view.decode(codes), n_atoms=self.atoms, pieces=pieces)
        return residual_vectors(sums, state[view.key("means")], state[view.key("deviations")])

    def _training_vectors(
        self, view: View, background: Sequence[Utterance], state: Arrays, rng: np.random.Generator
    ) -> tuple[Floats, Array]:
        """A vector for each piece of speech, and its speaker, for as many speakers as fit."""
        voices = [list(own) for _, own in groupby(background, lambda each: each.speaker)]

        def labelled() -> Iterator[tuple[Floats, int]]:
            for speaker in rng.permutation(len(voices)):
                for each in voices[speaker]:
                    for vector in self._vectors(view, each.arrays, state, _pieces(each.arrays)):
                        yield vector, speaker

        size = state[view.key("means")].size
        rows = min(sum(_pieces(each.arrays) for each in background), MOST_TRAINING_VALUES // size)
        vectors, speakers = np.empty((rows, size), np.float32), np.empty(rows, int)
        for row, pair in zip(range(rows), labelled(), strict=False):
            vectors[row], speakers[row] = pair
        return vectors, speakers


def _with_originals(background: Sequence[Utterance]) -> list[tuple[Floats, Floats]]:
    """Each recording's band powers beside those of its copy 0, which comes first."""
    pairs = []
    for utterance in background:
        if not utterance.copy:
            original = utterance.arrays["powers"]
        pairs.append((utterance.arrays["powers"], original))
    return pairs


def _speech(features: Arrays, dictionary: Arrays) -> Speech:
    heard = denoised = features["powers"]
    if LAYER_NAMES[0] in dictionary:
        denoised = denoise(heard, [dictionary[name] for name in LAYER_NAMES])
    return Speech(heard, denoised, speech_weights(denoised))


def _pieces(codes: Arrays) -> int:
    return max(1, round(np.count_nonzero(codes["weights"]) / PIECE_FRAMES))
