"""Three descriptions of the same spectra, each coded on its own dictionary.

A recording's long-term spectrum tells of its speaker, and also of its microphone and room. One
view keeps it and two divide it out; one of those also does without the networks. They make
different errors, so their sum is better than any of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from spkdask.arrays import Array, Arrays, Floats
from spkdask.frontend.mfcc import cosine_transform
from spkdask.jit import kernel
from spkdask.sparse import lasso, learn_dictionary
from spkdask.systems.robust.pooling import Coded, unit
from spkdask.systems.robust.spectra import BANDS, band_centres, loudness, sigmoid

HALF_WEIGHT_DB, WEIGHT_SLOPE_DB = -20, 3  # against the mean energy
LEAST_WEIGHT = 0.1
DELTAS, DOUBLE_DELTAS = 16, 12
EMPTY_BAND = np.float32(1e-5)  # of the mean power: equalising must not raise a stop band
LEARNING_FRAMES = 30_000
LEARNING_ROUNDS = 6


def speech_weights(powers: Floats) -> Floats:
    """Near 1 for frames of speech, and exactly 0 for pauses."""
    energies = powers.sum(axis=1)
    decibels = 10 * np.log10(energies / energies.mean() + np.float32(1e-9))
    weights = sigmoid((decibels - HALF_WEIGHT_DB) / WEIGHT_SLOPE_DB)
    return weights * (weights > LEAST_WEIGHT)


@dataclass(frozen=True)
class View:
    """An utterance holds its cepstra under its name. Its arrays in the state begin with that."""

    name: str
    spectra: Literal["heard", "denoised", "restored"]
    equalised: bool
    root: float
    cepstra: int
    whitening: float
    """Before coding, each dimension is divided by this power of its deviation."""
    outline: float | None = None
    """Cepstra above about this order fade out of the coding, though not out of the pooling.

    Atoms then stand for sounds of speech, whatever their pitch, and the finer detail is compared
    between frames of the same sound.
    """
    weight: float = 1.0

    def key(self, array: str) -> str:
        return f"{self.name}_{array}"

    def describe(self, powers: Floats, weights: Floats) -> Floats:
        """Cepstra (frames, cepstra) of the loudness of band powers (frames, BANDS)."""
        shares = weights / weights.sum()
        spectrum = shares @ powers
        reference = spectrum + EMPTY_BAND * spectrum.mean() if self.equalised else spectrum.mean()
        cepstra = loudness(powers / reference, self.root) @ cosine_transform(BANDS, self.cepstra)
        return cepstra - shares @ cepstra if self.equalised else cepstra

    def warped(self, utterance: Arrays, factor: float, *, sample_rate: int) -> Arrays:
        """The utterance as if by a vocal tract `factor` times as long."""
        warp = _cepstral_warp(self.cepstra, factor, sample_rate)
        return utterance | {self.name: utterance[self.name] @ warp}

    def learn(
        self, utterances: Sequence[Arrays], *, atoms: int, penalty: float, rng: np.random.Generator
    ) -> Arrays:
        """The dictionary, and the centre and scale that frames get before coding."""
        share = LEARNING_FRAMES / sum(each["weights"].sum() for each in utterances)
        samples = []
        for each in utterances:
            chosen = rng.random(len(each["weights"])) < share * each["weights"]
            samples.append(with_motion(each[self.name], np.flatnonzero(chosen)))
        frames = np.concatenate(samples)
        centre, scale = frames.mean(axis=0), (frames.std(axis=0) + 1e-6) ** -self.whitening
        if self.outline:
            scale *= _fading(self.cepstra, self.outline)
        learned = learn_dictionary(
            unit((frames - centre) * scale),
            n_atoms=atoms,
            penalty=penalty,
            seed=int(rng.integers(2**31)),
            rounds=LEARNING_ROUNDS,
        )
        return {self.key("atoms"): learned, self.key("centre"): centre, self.key("scale"): scale}

    def code(self, utterance: Arrays, state: Arrays, *, penalty: float) -> Coded:
        """The lasso codes of the frames that have weight."""
        atoms, centre, scale = (state[self.key(name)] for name in ("atoms", "centre", "scale"))
        chosen = np.flatnonzero(utterance["weights"])
        frames = with_motion(utterance[self.name], chosen)
        # At unit length, one penalty gives loud and quiet frames about as many atoms.
        codes = lasso(unit((frames - centre) * scale), atoms, penalty=penalty)
        return Coded(frames, utterance["weights"][chosen], codes)


PLAIN = View("plain", "denoised", equalised=False, root=5, cepstra=24, whitening=0.5)
VIEWS = {
    "fine": (
        PLAIN,
        View("equalised", "restored", equalised=True, root=5, cepstra=32, whitening=1, outline=11),
        View(
            "coarse",
            "heard",
            equalised=True,
            root=8,
            cepstra=16,
            whitening=1,
            outline=9,
            weight=0.7,
        ),
    ),
    "basic": (
        PLAIN,
        View("equalised", "restored", equalised=True, root=5, cepstra=18, whitening=1),
        View("coarse", "heard", equalised=True, root=8, cepstra=12, whitening=1),
    ),
}


def _fading(cepstra: int, outline: float) -> Floats:
    """A factor for each value of `with_motion`. Differences fade sooner, as they are noisier."""
    parts = [
        (cepstra, 1, 1),
        (min(DELTAS, cepstra), 0.85, 1),
        (min(DOUBLE_DELTAS, cepstra), 0.7, 0.8),
    ]
    factors = [top / (1 + (np.arange(n) / (share * outline)) ** 4) for n, share, top in parts]
    return np.concatenate(factors, dtype=np.float32)


@cache
def _cepstral_warp(cepstra: int, factor: float, sample_rate: int) -> Floats:
    """The matrix that divides every frequency in a spectrum by `factor`, acting on its cepstra."""
    hertz, cosines = band_centres(sample_rate), cosine_transform(BANDS, cepstra)
    moved = [np.interp(factor * hertz, hertz, cosine) for cosine in cosines.T]
    return np.array(moved, np.float32) @ cosines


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
