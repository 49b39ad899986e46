"""What is done to features along time: deltas and warping."""

from functools import lru_cache

import numpy as np
import scipy.special

from spkdask.arrays import Floats
from spkdask.jit import kernel
from spkdask.simd import WIDTH, broadcast, load, store, where_greater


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
    return _warp(np.ascontiguousarray(frames, np.float32), quantiles)


@lru_cache(maxsize=512)
def _normal_quantiles(window: int) -> Floats:
    return scipy.special.ndtri(np.arange(1, 2 * window) / (2 * window)).astype(np.float32)


@kernel
def _warp(frames: Floats, quantiles: Floats) -> Floats:
    count, window = len(frames), (len(quantiles) + 1) // 2
    half, last_start = window // 2, count - window
    track, balances = np.zeros(count + WIDTH, np.float32), np.empty(count + WIDTH, np.float32)
    warped = np.empty_like(frames)
    for i in range(frames.shape[1]):
        for t in range(count):
            track[t] = frames[t, i]
        # In this order, each stretch overwrites the lanes that the one before spilled into it.
        _balance(track, 0, half, 0, False, window, balances)
        _balance(track, half, half + last_start, 0, True, window, balances)
        _balance(track, half + last_start, count, last_start, False, window, balances)
        for t in range(count):
            warped[t, i] = quantiles[window - 1 + int(balances[t])]
    return warped


@kernel
def _balance(
    track: Floats, first: int, end: int, start: int, slides: bool, window: int, balances: Floats
) -> None:
    """How many more in its window are below each value than above. `start` is `first`'s window."""
    for t in range(first, end, WIDTH):
        values, below, above = load(track, (t,)), broadcast(0), broadcast(0)
        for k in range(start, start + window):
            others = load(track, (k + t - first,)) if slides else broadcast(track[k])
            below = where_greater(values, others, below + 1, below)
            above = where_greater(others, values, above + 1, above)
        store(balances, (t,), below - above)
