"""Mel band powers, their loudness, and how far they stand above the noise."""

from functools import cache

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.frontend.framing import fft_size, frame_sizes, power_spectra
from spkdask.frontend.level import without_offset
from spkdask.frontend.mfcc import emphasis, mel_filters
from spkdask.frontend.speech import DEAD_AIR_DB

SLOWER = 2  # than the other systems' frames: 40 ms every 20 ms
FRAMES_PER_SECOND = 50
BANDS = 48
LOW_HERTZ = 60.0
PRE_EMPHASIS = 0.9
ROOT = 5
FLOOR = np.float32(1e-6)  # of the mean power


def band_powers(samples: Floats, *, sample_rate: int) -> Floats:
    """(frames, BANDS), at the recording's own level."""
    spectra = power_spectra(
        without_offset(samples), sample_rate=SLOWER * sample_rate, pre_emphasis=PRE_EMPHASIS
    )
    return np.concatenate([power @ _filters(sample_rate) for power in spectra])


def band_centres(sample_rate: int) -> Array:
    """Each band's middle, in Hz."""
    filters = _filters(sample_rate)
    return np.linspace(0, sample_rate / 2, len(filters)) @ filters / filters.sum(axis=0)


@cache
def _filters(sample_rate: int) -> Floats:
    """Mel filters that undo the pre-emphasis, whose only task is to keep the window's leakage
    from the strong low bands out of the weak high ones."""
    n_fft = fft_size(frame_sizes(SLOWER * sample_rate)[0])
    filters = mel_filters(sample_rate, n_fft, BANDS, LOW_HERTZ)
    return (filters / emphasis(n_fft, PRE_EMPHASIS)).astype(np.float32)


def loudness(powers: Floats, root: float = ROOT) -> Floats:
    """A root of power. Unlike a logarithm, it makes little of the valleys that noise fills."""
    return (powers + FLOOR) ** np.float32(1 / root)


def clearance(powers: Floats) -> float:
    """How far the mean power stands above the noise, in dB. Noise is a band's 10th percentile."""
    ranked = np.sort(powers[is_live(powers)], axis=0)
    return float(10 * np.log10(ranked.mean() / (ranked[len(ranked) // 10].mean() + 1e-30)))


def intactness(heard: Floats, restored: Floats) -> float:
    """How far the loudness stands above what the restorer changed in it, in dB."""
    before, after = loudness(heard / heard.mean()), loudness(restored / heard.mean())
    return float(10 * np.log10(np.square(before).sum() / (np.square(after - before).sum() + 1e-9)))


def is_live(powers: Floats) -> Array:
    """Which frames are part of the recording. Padding would pass for a very low noise."""
    energies = powers.sum(axis=1)
    return energies >= energies.max() * 10 ** (-DEAD_AIR_DB / 10)


def sigmoid(values: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * values)
