"""Three descriptions of the same spectra, each coded on its own dictionary.

A recording's long-term spectrum tells of its speaker, and also of its microphone and room. One
view keeps it and two divide it out; one of those also does without the denoiser. They make
different errors, so their sum is better than any of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spkdask.arrays import Array, Arrays, Floats
from spkdask.frontend.mfcc import cosine_transform
from spkdask.jit import kernel
from spkdask.sparse import lasso, learn_dictionary
from spkdask.systems.codes import CODE_ARRAYS, pack_codes
from spkdask.systems.robust.pooling import Coded, unit
from spkdask.systems.robust.spectra import BANDS, loudness, sigmoid

HALF_WEIGHT_DB, WEIGHT_SLOPE_DB = -20, 3  # against the mean energy
LEAST_WEIGHT = 0.1
DELTAS, DOUBLE_DELTAS = 16, 12
EMPTY_BAND = np.float32(1e-5)  # of the mean power: equalising must not raise a stop band
LEARNING_FRAMES = 30_000
LEARNING_ROUNDS = 6


class Speech(NamedTuple):
    """Band powers (frames, BANDS) before and after denoising, and how much each frame counts."""

    heard: Floats
    denoised: Floats
    weights: Floats


def speech_weights(powers: Floats) -> Floats:
    """Near 1 for frames of speech, and exactly 0 for pauses."""
    energies = powers.sum(axis=1)
    decibels = 10 * np.log10(energies / energies.mean() + np.float32(1e-9))
    weights = sigmoid((decibels - HALF_WEIGHT_DB) / WEIGHT_SLOPE_DB)
    return weights * (weights > LEAST_WEIGHT)


@dataclass(frozen=True)
class View:
    """Its arrays, in codes and in the state, have names that begin with its own."""

    name: str
    denoised: bool
    equalised: bool
    root: float
    cepstra: int
    whitening: float
    """Before coding, each dimension is divided by this power of its deviation."""

    def key(self, array: str) -> str:
        return f"{self.name}_{array}"

    def describe(self, speech: Speech) -> Floats:
        """Cepstra (frames, cepstra) of the loudness."""
        powers = speech.denoised if self.denoised else speech.heard
        shares = speech.weights / speech.weights.sum()
        spectrum = shares @ powers
        reference = spectrum + EMPTY_BAND * spectrum.mean() if self.equalised else spectrum.mean()
        cepstra = loudness(powers / reference, self.root) @ cosine_transform(BANDS, self.cepstra)
        return cepstra - shares @ cepstra if self.equalised else cepstra

    def learn(
        self, recordings: Sequence[Speech], *, atoms: int, penalty: float, rng: np.random.Generator
    ) -> Arrays:
        share = LEARNING_FRAMES / sum(speech.weights.sum() for speech in recordings)
        samples = []
        for speech in recordings:
            chosen = rng.random(len(speech.weights)) < share * speech.weights
            samples.append(with_motion(self.describe(speech), np.flatnonzero(chosen)))
        frames = np.concatenate(samples)
        centre, scale = frames.mean(axis=0), (frames.std(axis=0) + 1e-6) ** -self.whitening
        learned = learn_dictionary(
            unit((frames - centre) * scale),
            n_atoms=atoms,
            penalty=penalty,
            seed=int(rng.integers(2**31)),
            rounds=LEARNING_ROUNDS,
        )
        return {self.key("atoms"): learned, self.key("centre"): centre, self.key("scale"): scale}

    def encode(self, speech: Speech, dictionary: Arrays, *, penalty: float) -> Arrays:
        """Every frame's cepstra, and the lasso codes of the frames that have weight."""
        atoms, centre, scale = (dictionary[self.key(name)] for name in ("atoms", "centre", "scale"))
        cepstra = self.describe(speech)
        frames = with_motion(cepstra, np.flatnonzero(speech.weights))
        # At unit length, one penalty gives loud and quiet frames about as many atoms.
        codes = lasso(unit((frames - centre) * scale), atoms, penalty=penalty)
        arrays = {"cepstra": cepstra} | pack_codes(codes)
        return {self.key(name): array for name, array in arrays.items()}

    def decode(self, arrays: Arrays) -> Coded:
        chosen = np.flatnonzero(arrays["weights"])
        frames = with_motion(arrays[self.key("cepstra")], chosen)
        codes = (arrays[self.key(name)] for name in CODE_ARRAYS)
        return Coded(frames, arrays["weights"][chosen], *codes)


VIEWS = (
    View("plain", denoised=True, equalised=False, root=5, cepstra=24, whitening=0.5),
    View("equalised", denoised=True, equalised=True, root=5, cepstra=18, whitening=1),
    View("coarse", denoised=False, equalised=True, root=8, cepstra=12, whitening=1),
)


@kernel
def with_motion(cepstra: Floats, chosen: Array) -> Floats:
    """The `chosen` frames' cepstra, then first and second central differences of the lower ones.

    The first and last frames repeat past the ends.
    """
    last, statics = len(cepstra) - 1, cepstra.shape[1]
    deltas, doubles = min(DELTAS, statics), min(DOUBLE_DELTAS, statics)
    frames = np.empty((len(chosen), statics + deltas + doubles), np.float32)
    for row, t in enumerate(chosen):
        for i in range(statics):
            frames[row, i] = cepstra[t, i]
        for i in range(deltas):
            frames[row, statics + i] = cepstra[min(t + 1, last), i] - cepstra[max(t - 1, 0), i]
        for i in range(doubles):
            rise = cepstra[min(t + 2, last), i] - cepstra[t, i]
            frames[row, statics + deltas + i] = rise - (cepstra[t, i] - cepstra[max(t - 2, 0), i])
    return frames
