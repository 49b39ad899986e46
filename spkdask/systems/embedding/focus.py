"""Two changes to a network's input that keep its attention on the speaker."""

from functools import cache

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from spkdask.arrays import Array, Floats
from spkdask.frontend.filterbank import SAMPLE_RATE

HISS_DB = 50  # under the recording's level
HISS_SECONDS = 10

NOISE_QUANTILE, NOISE_MARGIN = 0.2, 2
LOUDNESS_EXPONENT = np.float32(0.3)
SMOOTHED_FRAMES, WIDENED_FRAMES = 5, 11
DROPPED_SHARE = 0.2
PAUSE_DB = 27  # under the loud frames


def with_hiss(samples: Floats) -> Floats:
    """16 kHz audio with a faint white noise, which is the same every time.

    An empty band, such as that above a telephone's, otherwise holds only what leaks from the
    others. The logarithm magnifies that, and the network takes it for part of the voice.
    """
    return samples + np.resize(_hiss(), len(samples)) * (samples.std() * 10 ** (-HISS_DB / 20))


def clearest_frames(powers: Floats) -> Array:
    """Which frames of band `powers` to keep: neither pauses, nor the fifth with the least speech.

    Between a speaker's words, a network hears whoever is talking in the background.
    """
    smoothed = uniform_filter1d(powers, SMOOTHED_FRAMES, axis=0)
    noise = np.sort(smoothed, axis=0)[int(NOISE_QUANTILE * len(powers))]
    loudness = (np.maximum(smoothed - NOISE_MARGIN * noise, 0) ** LOUDNESS_EXPONENT).sum(axis=1)
    loudness = maximum_filter1d(uniform_filter1d(loudness, SMOOTHED_FRAMES), WIDENED_FRAMES)
    faint, loud = np.quantile(loudness, [DROPPED_SHARE, 0.9])
    return loudness >= max(faint, loud * 10 ** (-PAUSE_DB / 10 * LOUDNESS_EXPONENT))


@cache
def _hiss() -> Floats:
    return np.random.default_rng(0).standard_normal(HISS_SECONDS * SAMPLE_RATE, np.float32)
