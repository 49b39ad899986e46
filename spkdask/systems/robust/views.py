"""Two descriptions of the same spectra, each coded on its own dictionary.

A recording's long-term spectrum tells of its speaker, and also of its microphone and room. One
view keeps it and the other divides it out. They make different errors, so their sum beats both.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from spkdask.arrays import Array, Arrays, Floats
from spkdask.frontend.mfcc import cosine_transform
from spkdask.sparse import lasso, learn_dictionary
from spkdask.systems.codes import CODE_ARRAYS, pack_codes, unpack_codes
from spkdask.systems.robust.spectra import BANDS, loudness, sigmoid

HALF_WEIGHT_DB, WEIGHT_SLOPE_DB = -20, 3  # against the mean energy
LEAST_WEIGHT = 0.1
DELTAS, DOUBLE_DELTAS = 16, 12
EMPTY_BAND = np.float32(1e-5)  # of the mean power: equalising must not raise a stop band
LEARNING_FRAMES = 30_000
LEARNING_ROUNDS = 6


def speech_weights(powers: Floats) -> Floats:
    """How much each denoised frame counts: near 1 for speech, and exactly 0 for pauses."""
    energies = powers.sum(axis=1)
    decibels = 10 * np.log10(energies / energies.mean() + np.float32(1e-9))
    weights = sigmoid((decibels - HALF_WEIGHT_DB) / WEIGHT_SLOPE_DB)
    return weights * (weights > LEAST_WEIGHT)


@dataclass(frozen=True)
class View:
    """Its arrays, in codes and in the state, have names that begin with its own."""

    name: str
    equalised: bool
    cepstra: int
    whitening: float
    """Before coding, each dimension is divided by this power of its deviation."""

    @property
    def dimensions(self) -> int:
        return self.cepstra + DELTAS + DOUBLE_DELTAS

    def key(self, array: str) -> str:
        return f"{self.name}_{array}"

    def describe(self, powers: Floats, weights: Floats) -> Array:
        """Cepstra (frames, cepstra) of the loudness, in half precision."""
        shares = weights / weights.sum()
        spectrum = shares @ powers
        reference = spectrum + EMPTY_BAND * spectrum.mean() if self.equalised else spectrum.mean()
        cepstra = loudness(powers / reference) @ cosine_transform(BANDS, self.cepstra)
        if self.equalised:
            cepstra -= shares @ cepstra
        return cepstra.astype(np.float16)

    def learn(
        self,
        speech: Sequence[tuple[Floats, Floats]],
        *,
        atoms: int,
        penalty: float,
        rng: np.random.Generator,
    ) -> Arrays:
        """The dictionary, from recordings' (powers, weights)."""
        share = LEARNING_FRAMES / sum(weights.sum() for _, weights in speech)
        frames = np.concatenate(
            [
                _with_motion(
                    self.describe(powers, weights), rng.random(len(weights)) < share * weights
                )
                for powers, weights in speech
            ]
        )
        centre, scale = frames.mean(axis=0), (frames.std(axis=0) + 1e-6) ** -self.whitening
        learned = learn_dictionary(
            _directions(frames, centre, scale),
            n_atoms=atoms,
            penalty=penalty,
            seed=int(rng.integers(2**31)),
            rounds=LEARNING_ROUNDS,
        )
        return {self.key("atoms"): learned, self.key("centre"): centre, self.key("scale"): scale}

    def encode(
        self, powers: Floats, weights: Floats, dictionary: Arrays, *, penalty: float
    ) -> Arrays:
        """Every frame's cepstra, and the lasso codes of the frames that have weight."""
        atoms, centre, scale = (dictionary[self.key(name)] for name in ("atoms", "centre", "scale"))
        cepstra = self.describe(powers, weights)
        directions = _directions(_with_motion(cepstra, weights > 0), centre, scale)
        arrays = {"cepstra": cepstra} | pack_codes(lasso(directions, atoms, penalty=penalty))
        return {self.key(name): array for name, array in arrays.items()}

    def decode(self, arrays: Arrays, *, atoms: int) -> tuple[Floats, csr_array, Floats]:
        """The speech frames (n, dimensions), their codes (n, atoms) and their weights (n)."""
        speech = arrays["weights"] > 0
        codes = unpack_codes({name: arrays[self.key(name)] for name in CODE_ARRAYS}, n_atoms=atoms)
        return _with_motion(arrays[self.key("cepstra")], speech), codes, arrays["weights"][speech]


VIEWS = (
    View("plain", equalised=False, cepstra=20, whitening=0.5),
    View("equalised", equalised=True, cepstra=16, whitening=1.0),
)


def _with_motion(cepstra: Array, chosen: Array) -> Floats:
    """The `chosen` frames' cepstra, with the first and second differences of the lower ones."""
    statics = cepstra.astype(np.float32)
    deltas = _differences(statics[:, :DELTAS])
    return np.hstack([statics, deltas, _differences(deltas[:, :DOUBLE_DELTAS])])[chosen]


def _differences(frames: Floats) -> Floats:
    padded = np.concatenate([frames[:1], frames, frames[-1:]])
    return padded[2:] - padded[:-2]


def _directions(frames: Floats, centre: Floats, scale: Floats) -> Floats:
    """Unit vectors, so that one penalty gives loud and quiet frames about as many atoms."""
    scaled = (frames - centre) * scale
    return scaled / np.sqrt(np.einsum("ij,ij->i", scaled, scaled) + np.float32(1e-30))[:, None]
