"""What a room, a microphone or a line does to speech, keeping its length and its timing."""

from functools import lru_cache

import numpy as np

from spkdask.arrays import Floats
from spkdask.frontend.level import rms, without_offset

DIRECT_SHARE = 0.25  # of the peak; a cluster of reflections can be louder than the direct sound
FIRST_REFLECTION_SECONDS = 0.002
EDGE_HERTZ = 100
STOP_BAND_DB = 60


def convolved(samples: Floats, response: Floats, *, delay: int) -> Floats:
    """The convolution from `delay` on, as long as `samples`."""
    from scipy.signal import oaconvolve

    return oaconvolve(samples, response)[delay : delay + len(samples)]


def heard_through(samples: Floats, response: Floats, *, sample_rate: int) -> Floats:
    """`samples` through an impulse response, at their own RMS and in time with its direct sound."""
    samples = without_offset(samples)
    heard = convolved(samples, response, delay=direct_sound(response, sample_rate=sample_rate))
    return heard * np.float32(rms(samples) / (rms(heard) or 1))


def direct_sound(response: Floats, *, sample_rate: int) -> int:
    """Where the first strong peak of an impulse response is."""
    sizes = np.abs(response)
    onset = int(np.argmax(sizes >= DIRECT_SHARE * sizes.max()))
    return onset + int(np.argmax(sizes[onset : onset + sample_rate // 1000]))


def simulated_response(
    rt60: float, drr: float, sample_rate: int, rng: np.random.Generator
) -> Floats:
    """Polack's model of a room: a direct sound, then noise that falls by 60 dB in `rt60` seconds.

    The direct sound has `drr` dB more energy than the rest.
    """
    seconds = np.arange(round(rt60 * sample_rate), dtype=np.float32) / sample_rate
    response = rng.standard_normal(len(seconds), np.float32) * 1000 ** (-seconds / rt60)
    response[seconds < FIRST_REFLECTION_SECONDS] = 0
    response[0] = np.linalg.norm(response) * 10 ** (drr / 20)
    return response.astype(np.float32, copy=False)


def band_limited(samples: Floats, low: float, high: float, *, sample_rate: int) -> Floats:
    """`samples` through a filter of linear phase that is 6 dB down at `low` and `high` Hz."""
    taps = _band_taps(low, high, sample_rate)
    return convolved(samples, taps, delay=len(taps) // 2)


@lru_cache(32)
def _band_taps(low: float, high: float, sample_rate: int) -> Floats:
    from scipy.signal import firwin, kaiserord

    edges = [edge for edge in (low, high) if 0 < edge < sample_rate / 2]
    if not edges:
        return np.ones(1, np.float32)
    count, beta = kaiserord(STOP_BAND_DB, 2 * min(EDGE_HERTZ, *edges) / sample_rate)
    taps = firwin(count | 1, edges, window=("kaiser", beta), pass_zero=not low, fs=sample_rate)
    return taps.astype(np.float32)
