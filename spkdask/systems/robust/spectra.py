"""Mel band powers, and their loudness."""

import numpy as np

from spkdask.arrays import Floats
from spkdask.frontend.framing import WINDOW_SECONDS, fft_size, frame_sizes, power_spectra
from spkdask.frontend.level import without_offset
from spkdask.frontend.mfcc import mel_filters
from spkdask.frontend.speech import DEAD_AIR_DB

SLOWER = 2  # than the other systems' frames: 40 ms every 20 ms
FRAMES_PER_SECOND = 50
BANDS = 48
LOW_HERTZ = 60.0
ROOT = 5
FLOOR = np.float32(1e-6)  # of the mean power


def band_powers(samples: Floats, *, sample_rate: int) -> Floats:
    """(frames, BANDS), at the recording's own level."""
    stretched_rate = SLOWER * sample_rate
    n_fft = fft_size(frame_sizes(stretched_rate, WINDOW_SECONDS)[0])
    filters = mel_filters(sample_rate, n_fft, BANDS, LOW_HERTZ)
    spectra = power_spectra(without_offset(samples), sample_rate=stretched_rate)
    return np.concatenate([power @ filters for power in spectra])


def loudness(powers: Floats, root: float = ROOT) -> Floats:
    """A root of power. Unlike a logarithm, it makes little of the valleys that noise fills."""
    return (powers + FLOOR) ** np.float32(1 / root)


def clearance(powers: Floats) -> float:
    """How far the mean power stands above the noise, in dB. Noise is a band's 10th percentile."""
    noise = np.sort(live_frames(powers, powers), axis=0)
    return float(10 * np.log10(noise.mean() / (noise[len(noise) // 10].mean() + 1e-30)))


def live_frames(values: Floats, powers: Floats) -> Floats:
    """The rows of `values` whose frames are not padding."""
    energies = powers.sum(axis=1)
    return values[energies >= energies.max() * 10 ** (-DEAD_AIR_DB / 10)]


def sigmoid(values: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * values)
