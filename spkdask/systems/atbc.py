"""Auditory-tuning-based coefficients with a sparse expectation model (Qi)."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
import scipy.sparse
from pydantic import Field

from spkdask.arrays import Array, Arrays, Floats
from spkdask.frontend.framing import frame_energies, frame_sizes, framed
from spkdask.frontend.level import without_offset
from spkdask.frontend.speech import Detector, speech_frames
from spkdask.halves import halved
from spkdask.hashing import random_stream
from spkdask.sparse import Coder, learn_dictionary
from spkdask.systems.base import Model, Stage, System
from spkdask.systems.codes import pack_codes
from spkdask.systems.steps import Utterance

ATOMS_PER_SAMPLE = 171 / 160
LEARNING_FRAMES = 100_000
ROUNDS = 3  # more leave the held-out objective, and the error rates, where they are
BLOCK_FRAMES = 16_384


class Atbc(System):
    """Lasso codes of raw frames on one dictionary, tuned, averaged and compared by cosine."""

    learn_seconds: ClassVar[float] = 1800

    detector: Detector = "energy"
    atoms: Annotated[int | None, Stage.CODES, Field(ge=2, le=4096)] = None
    penalty: Annotated[float, Stage.CODES, Field(gt=0, lt=1)] = 0.1
    rho: Annotated[float, Stage.BACKGROUND, Field(gt=0, allow_inf_nan=True)] = 50.0
    subtract_background: Annotated[bool, Stage.ENROLMENT] = True

    def features(self, samples: Floats) -> Arrays | None:
        energies = frame_energies(samples, sample_rate=self.sample_rate)
        speech = speech_frames(energies, detector=self.detector)
        return None if speech is None else {"samples": without_offset(samples), "speech": speech}

    def learn(self, background: Sequence[Utterance]) -> Arrays:
        rng = random_stream(self.seed, "atbc frames")
        share = LEARNING_FRAMES / sum(len(each.arrays["speech"]) for each in background)
        frames = np.concatenate(
            [
                self._unit_frames(each.arrays, rng.random(len(each.arrays["speech"])) < share)
                for each in background
            ]
        )
        window = frame_sizes(self.sample_rate)[0]
        start = sines_and_cosines(self.atoms or round(window * ATOMS_PER_SAMPLE), window)
        atoms = learn_dictionary(  # eq. 3
            frames,
            n_atoms=len(start),
            penalty=self.penalty,
            seed=self.seed,
            start=start,
            rounds=ROUNDS,
        )
        return {"atoms": atoms}

    def encode(self, features: Arrays, dictionary: Arrays) -> Arrays:
        coder = Coder(dictionary["atoms"], penalty=self.penalty)  # eq. 4
        blocks = [
            coder(self._unit_frames(features, slice(first, first + BLOCK_FRAMES)))
            for first in range(0, len(features["speech"]), BLOCK_FRAMES)
        ]
        codes = pack_codes(scipy.sparse.vstack(blocks) if len(blocks) > 1 else blocks[0])
        return codes | {"code_values": halved(codes["code_values"])}

    @property
    def rounds(self) -> int:
        return 1

    def accumulate(self, background: Sequence[Utterance], state: Arrays) -> Arrays:
        return self._totals([utterance.arrays for utterance in background], state)

    def update(self, state: Arrays, totals: Arrays) -> Arrays:
        return {"background": totals["tuned"] / totals["frames"]}

    def enrol(self, utterances: Sequence[Utterance], state: Arrays) -> Arrays:
        return {"direction": self._direction([each.arrays for each in utterances], state)}

    def score(
        self, test: Arrays, models: Sequence[Model], state: Arrays, rivals: Sequence[Model]
    ) -> Array:
        directions = np.array([model.arrays["direction"] for model in models])
        return directions @ self._direction([test], state)  # eq. 12

    def expectation(self, utterances: Sequence[Arrays], dictionary: Arrays) -> Array:
        """The mean of the tuned codes over all frames (eq. 11): (atoms,)."""
        totals = self._totals(utterances, dictionary)
        return totals["tuned"] / totals["frames"]

    def _unit_frames(self, features: Arrays, which: Array | slice) -> Floats:
        frames = framed(features["samples"], sample_rate=self.sample_rate)[
            features["speech"][which]
        ]
        frames /= np.sqrt(np.einsum("ij,ij->i", frames, frames) + np.float32(1e-30))[:, None]
        return frames

    def _totals(self, utterances: Sequence[Arrays], state: Arrays) -> Arrays:
        tuned = np.zeros(len(state["atoms"]))
        for codes in utterances:
            values = tune(codes["code_values"], rho=self.rho)
            tuned += np.bincount(codes["code_atoms"], values, len(tuned))
        frames = sum(len(codes["code_counts"]) for codes in utterances)
        return {"tuned": tuned, "frames": np.array([frames])}

    def _direction(self, utterances: Sequence[Arrays], state: Arrays) -> Array:
        """The sparse expectation, less the background's, at unit length."""
        expectation = self.expectation(utterances, state)
        if self.subtract_background:
            expectation -= state["background"]
        return expectation / (np.linalg.norm(expectation) or 1)


def tune(values: Floats, *, rho: float) -> Floats:
    """The tuning function (eq. 7) of non-zero codes. With rho = inf each counts 1 (eq. 8)."""
    return np.abs(values) ** np.float32(2 / rho)


def sines_and_cosines(n_atoms: int, window: int) -> Floats:
    """Unit atoms (n_atoms, window) at evenly spaced frequencies from zero to just under Nyquist."""
    sines = n_atoms // 2
    phases = np.pi * np.outer(np.arange(sines + 1), np.arange(window)) / (sines + 1)
    atoms = np.vstack([np.cos(phases[: n_atoms - sines]), np.sin(phases[1:])])
    return (atoms / np.linalg.norm(atoms, axis=1, keepdims=True)).astype(np.float32)
