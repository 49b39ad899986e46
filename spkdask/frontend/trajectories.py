"""What is done to features along time: deltas and warping."""

from functools import lru_cache

import numpy as np
import scipy.special

from spkdask.arrays import Floats
from spkdask.jit import kernel


def with_deltas(frames: Floats, *, orders: int) -> Floats:
    """The frames, then their deltas, then those deltas' deltas: (frames, (orders + 1) × d)."""
    parts = [frames]
    for _ in range(orders):
        parts.append(deltas(parts[-1]))
    return np.hstack(parts)


@kernel
def deltas(frames: Floats) -> Floats:
    """The slope of a line through five frames. The first and last frames repeat past the ends."""
    slopes = np.empty_like(frames)
    last = len(frames) - 1
    for t in range(len(frames)):
        far_before, before = frames[max(t - 2, 0)], frames[max(t - 1, 0)]
        after, far_after = frames[min(t + 1, last)], frames[min(t + 2, last)]
        for i in range(frames.shape[1]):
            rise = after[i] - before[i] + np.float32(2) * (far_after[i] - far_before[i])
            slopes[t, i] = rise * np.float32(0.1)
    return slopes


def warp(frames: Floats, *, window: int) -> Floats:
    """Replace each value by the normal quantile of its rank among `window` frames around it.

    This is feature warping (Pelecanos and Sridharan, 2001). Near either end the window stops
    sliding rather than shrinks. Tied values share their mean rank.
    """
    quantiles = _normal_quantiles(min(window, len(frames)))
    return _warp(np.ascontiguousarray(frames.T), quantiles)


@lru_cache(maxsize=512)
def _normal_quantiles(window: int) -> Floats:
    return scipy.special.ndtri(np.arange(1, 2 * window) / (2 * window)).astype(np.float32)


@kernel
def _warp(tracks: Floats, quantiles: Floats) -> Floats:
    window = (len(quantiles) + 1) // 2
    count = tracks.shape[1]
    warped = np.empty((count, len(tracks)), np.float32)
    for i in range(len(tracks)):
        track = tracks[i]
        for t in range(count):
            start = min(max(t - window // 2, 0), count - window)
            around, value = track[start : start + window], track[t]
            balance = np.int32(0)
            for k in range(window):
                balance = np.int32(balance + (around[k] < value) - (around[k] > value))
            warped[t, i] = quantiles[window - 1 + balance]
    return warped
