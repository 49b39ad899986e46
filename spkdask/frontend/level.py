"""The speech level that a signal-to-noise ratio refers to."""

from typing import Literal

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.jit import kernel

SnrDefinition = Literal["p56", "whole-file"]

SMOOTHING_SECONDS = 0.03
HANGOVER_SECONDS = 0.2
MARGIN_DB = 15.9
THRESHOLDS = 2.0 ** np.arange(-15, 0)


def without_offset(samples: Floats) -> Floats:
    """The samples less their DC offset."""
    return samples - np.float32(samples.mean(dtype=np.float64)) if len(samples) else samples


def rms(samples: Floats) -> float:
    return float(np.sqrt(np.square(samples).mean(dtype=np.float64))) if len(samples) else 0.0


def speech_level(samples: Floats, *, sample_rate: int, definition: SnrDefinition = "p56") -> float:
    """RMS amplitude of the speech, without its DC offset; 0 for silence."""
    samples = without_offset(samples)
    return active_level(samples, sample_rate=sample_rate) if definition == "p56" else rms(samples)


def active_level(samples: Floats, *, sample_rate: int) -> float:
    """RMS amplitude while speech is active, by ITU-T P.56 method B.

    The thresholds are taken relative to the peak, so the level scales exactly with the signal.
    """
    overall = rms(samples)
    if overall == 0:
        return 0.0
    thresholds = THRESHOLDS * float(np.abs(samples).max())
    step = sample_rate // 1000  # the envelope is smooth enough to look at once a millisecond
    envelope = _envelope(samples, np.exp(-1 / (SMOOTHING_SECONDS * sample_rate)), step)
    counts = _count_active(envelope, thresholds, round(HANGOVER_SECONDS * sample_rate / step))
    reached = counts > 0
    if not reached.any():
        return overall
    levels = 20 * np.log10(overall) + 10 * np.log10(len(envelope) / counts[reached])
    margins = levels - 20 * np.log10(thresholds[reached])
    # The margin shrinks as the threshold rises; interpolate where it first crosses MARGIN_DB.
    level = np.interp(-MARGIN_DB, np.maximum.accumulate(-margins), levels)
    return float(10 ** (level / 20))


@kernel
def _envelope(samples: Floats, decay: float, step: int) -> Array:
    envelope = np.empty(len(samples) // step)
    once = twice = 0.0
    for t in range(len(envelope)):
        for i in range(t * step, (t + 1) * step):
            once = decay * once + (1 - decay) * abs(samples[i])
            twice = decay * twice + (1 - decay) * once
        envelope[t] = twice
    return envelope


@kernel
def _count_active(envelope: Array, thresholds: Array, hangover: int) -> Array:
    counts = np.zeros(len(thresholds), np.int64)
    for j in range(len(thresholds)):
        active_until = count = 0
        for t in range(len(envelope)):
            if envelope[t] >= thresholds[j]:
                active_until = t + hangover + 1
            count += t < active_until
        counts[j] = count
    return counts
