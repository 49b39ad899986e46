"""Perceptual linear prediction (Hermansky, 1990)."""

from functools import cache

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.frontend.framing import fft_size, frame_sizes, power_spectra
from spkdask.jit import kernel

POWER_FLOOR = np.float32(1e-10)  # keeps digital silence finite


def plp(
    samples: Floats,
    *,
    sample_rate: int,
    n_cepstra: int = 12,
    n_bands: int = 40,
    low_hertz: float = 100.0,
) -> Floats:
    """Cepstra c0 to c`n_cepstra` of an all-pole model of that order: (frames, n_cepstra + 1)."""
    filters = bark_filters(sample_rate, fft_size(frame_sizes(sample_rate)[0]), n_bands, low_hertz)
    to_autocorrelation = _inverse_transform(n_bands, n_cepstra + 1)
    blocks = []
    for power in power_spectra(samples, sample_rate=sample_rate):
        loudness = np.cbrt(power @ filters + POWER_FLOOR)
        blocks.append(all_pole_cepstra(to_autocorrelation @ loudness.T).T.astype(np.float32))
    return np.concatenate([np.empty((0, n_cepstra + 1), np.float32), *blocks])


@cache
def bark_filters(sample_rate: int, n_fft: int, n_bands: int, low_hertz: float) -> Floats:
    """Critical-band masking curves times the equal-loudness curve, as a matrix (bins, bands).

    Each curve is scaled to the bands' spacing, so about one band a Bark gives Hermansky's own.
    """
    barks = 6 * np.arcsinh(np.fft.rfftfreq(n_fft, 1 / sample_rate) / 600)
    centres = np.linspace(6 * np.arcsinh(low_hertz / 600), barks[-1], n_bands + 2)[1:-1]
    distance = (centres - barks[:, None]) / (centres[1] - centres[0])
    masking = 10 ** np.minimum(0, np.minimum(2.5 * (distance + 0.5), 0.5 - distance))
    masking *= (distance >= -1.3) & (distance <= 2.5)
    squared = (2 * np.pi * 600 * np.sinh(centres / 6)) ** 2
    equal_loudness = (squared + 56.8e6) * squared**2 / ((squared + 6.3e6) ** 2 * (squared + 0.38e9))
    return (masking * equal_loudness).astype(np.float32)


@cache
def _inverse_transform(n_bands: int, n_lags: int) -> Array:
    """From band loudness to autocorrelation. The two edge bands repeat their neighbours."""
    with_edges = np.pad(np.eye(n_bands), ((1, 1), (0, 0)), mode="edge")
    return np.fft.irfft(with_edges, axis=0)[:n_lags].copy()


@kernel
def all_pole_cepstra(autocorrelation: Array) -> Array:
    """Cepstra (lags, frames) by Levinson's recursion. Frames are the inner loop, to vectorise."""
    lags, count = autocorrelation.shape
    poles = np.zeros((lags, count))
    error = autocorrelation[0].copy()
    for order in range(1, lags):
        reflection = poles[order]
        for t in range(count):
            reflection[t] = autocorrelation[order, t]
        for k in range(1, order):
            for t in range(count):
                reflection[t] -= poles[k, t] * autocorrelation[order - k, t]
        for t in range(count):
            reflection[t] /= error[t]
            error[t] *= 1 - reflection[t] ** 2
        previous = poles[:order].copy()
        for k in range(1, order):
            for t in range(count):
                poles[k, t] -= reflection[t] * previous[order - k, t]
    cepstra = poles.copy()
    for t in range(count):
        cepstra[0, t] = np.log(error[t])
    for n in range(2, lags):
        for k in range(1, n):
            for t in range(count):
                cepstra[n, t] += k / n * cepstra[k, t] * poles[n - k, t]
    return cepstra
