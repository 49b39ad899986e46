"""Mel-frequency cepstral coefficients."""

from functools import cache

import numpy as np
import scipy.fft

from spkdask.arrays import Array, Floats
from spkdask.frontend.framing import fft_size, frame_sizes, power_spectra

# About 60 dB under the loud frames, at the level that systems analyse at. What lies below that is
# the room and the coder, and noise replaces it first.
POWER_FLOOR = np.float32(1e-6)

# The mel scale is linear up to a knee, and then rises by 27 mels for each factor of 6.4.
KNEE_HERTZ, KNEE_MELS = 1000.0, 15.0
LOG_STEP = np.log(6.4) / 27


def mfcc(
    samples: Floats,
    *,
    sample_rate: int,
    n_cepstra: int = 16,
    n_bands: int = 40,
    low_hertz: float = 100.0,
    pre_emphasis: float = 0.97,
) -> Floats:
    """Cepstra c0 to c`n_cepstra` of the natural log of mel band powers: (frames, n_cepstra + 1)."""
    n_fft = fft_size(frame_sizes(sample_rate)[0])
    filters = mel_filters(sample_rate, n_fft, n_bands, low_hertz)
    filters = np.multiply(filters, emphasis(n_fft, pre_emphasis), dtype=np.float32)
    cosines = cosine_transform(n_bands, n_cepstra + 1)
    blocks = [
        np.log(power @ filters + POWER_FLOOR) @ cosines
        for power in power_spectra(samples, sample_rate=sample_rate)
    ]
    return np.concatenate([np.empty((0, n_cepstra + 1), np.float32), *blocks])


@cache
def mel_filters(sample_rate: int, n_fft: int, n_bands: int, low_hertz: float) -> Floats:
    """Triangles of equal area on Slaney's mel scale, as a matrix (bins, bands).

    They equal librosa's, which takes longer to import than a verifier takes to do everything else.
    """
    mels = np.linspace(_mel(low_hertz), _mel(sample_rate / 2), n_bands + 2)
    above_knee = KNEE_HERTZ * np.exp((mels - KNEE_MELS) * LOG_STEP)
    edges = np.where(mels < KNEE_MELS, mels * KNEE_HERTZ / KNEE_MELS, above_knee)
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(n_fft, 1 / sample_rate)[:, None]
    triangles = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)).clip(0)
    return (triangles.astype(np.float32) * (2 / (high - low))).astype(np.float32)


def _mel(hertz: float) -> float:
    if hertz < KNEE_HERTZ:
        return hertz * KNEE_MELS / KNEE_HERTZ
    return KNEE_MELS + np.log(hertz / KNEE_HERTZ) / LOG_STEP


@cache
def emphasis(n_fft: int, coefficient: float) -> Array:
    """The power response (bins, 1) of the filter x[n] − coefficient · x[n − 1]."""
    return np.abs(np.fft.rfft([1, -coefficient], n_fft))[:, None] ** 2


@cache
def cosine_transform(n_bands: int, n_coefficients: int) -> Floats:
    """The first columns (bands, coefficients) of the orthonormal DCT-II."""
    transform = scipy.fft.dct(np.eye(n_bands, dtype=np.float32), norm="ortho")
    return np.ascontiguousarray(transform[:, :n_coefficients])
