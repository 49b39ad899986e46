"""Which frames hold speech, judged by their energy."""

from typing import Literal

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.jit import kernel

Detector = Literal["energy", "three-gaussian", "none"]

MIN_SPEECH_FRAMES = 25
SILENCE_ENERGY = 1e-8  # −80 dB of full scale: about three steps of 16-bit audio
DEAD_AIR_DB = 75  # frames this far under the loudest are padding, not the recording's own noise
DYNAMIC_RANGE_DB = 28
RISE_OVER_FLOOR = 0.35


def speech_frames(energies: Floats, *, detector: Detector = "energy") -> Array | None:
    """Indexes of the speech frames, or None when there are too few to use.

    Apart from the test for silence, the choice does not depend on the recording's level.
    """
    if not len(energies) or energies.max() < SILENCE_ENERGY:
        return None
    live = np.flatnonzero(energies > energies.max() * 10 ** (-DEAD_AIR_DB / 10))
    decibels = 10 * np.log10(energies[live])
    if detector == "energy":
        live = live[decibels >= _leaving_enough(_energy_threshold(decibels), decibels)]
    elif detector == "three-gaussian":
        live = live[decibels >= _leaving_enough(_three_gaussian_threshold(decibels), decibels)]
    return live if len(live) >= MIN_SPEECH_FRAMES else None


def _leaving_enough(threshold: float, decibels: Floats) -> float:
    """In heavy noise only a syllable or two may stand out; the test is still worth a score."""
    if len(decibels) < 4 * MIN_SPEECH_FRAMES:
        return threshold
    just_enough = np.partition(decibels, -MIN_SPEECH_FRAMES)[-MIN_SPEECH_FRAMES]
    return min(threshold, max(just_enough, decibels.max() - DYNAMIC_RANGE_DB))


def _energy_threshold(decibels: Floats) -> float:
    """Part of the way from the noise floor to the loud frames, and never far under those."""
    ranks = [len(decibels) // 20, len(decibels) * 49 // 50]
    floor, loud = np.partition(decibels, ranks)[ranks]
    return max(floor + RISE_OVER_FLOOR * (loud - floor), loud - DYNAMIC_RANGE_DB)


def _three_gaussian_threshold(decibels: Floats) -> float:
    """Where the quietest of three Gaussians fitted to the log energies gives way to the next."""
    counts, edges = np.histogram(decibels, bins=128)
    centres = (edges[:-1] + edges[1:]).astype(np.float64) / 2
    means, shares = fit_three_gaussians(centres, counts.astype(np.float64))
    quietest = np.argmin(means)
    louder = (shares[:, quietest] < 0.5) & (centres > means[quietest])
    return min(edges[np.argmax(louder)], np.median(means))


@kernel
def fit_three_gaussians(values: Array, counts: Array) -> tuple[Array, Array]:
    """EM on a histogram: the three means, and each value's share (values, 3) in each Gaussian."""
    span = values[-1] - values[0]
    means = np.array([values[0] + span * 0.2, values[0] + span * 0.5, values[0] + span * 0.8])
    variances = np.full(3, (span / 6) ** 2)
    weights = np.ones(3)
    shares = np.empty((len(values), 3))
    for _ in range(20):
        for i in range(len(values)):
            total = 0.0
            for k in range(3):
                exponent = max(-0.5 * (values[i] - means[k]) ** 2 / variances[k], -500)
                shares[i, k] = weights[k] * np.exp(exponent) / np.sqrt(variances[k])
                total += shares[i, k]
            for k in range(3):
                shares[i, k] /= total
        for k in range(3):
            mass = first = second = 1e-12
            for i in range(len(values)):
                mass += counts[i] * shares[i, k]
                first += counts[i] * shares[i, k] * values[i]
                second += counts[i] * shares[i, k] * values[i] ** 2
            weights[k], means[k] = mass, first / mass
            variances[k] = max(second / mass - means[k] ** 2, (span / 50) ** 2)
    return means, shares
