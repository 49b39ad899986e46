"""Score adapted mixtures on each frame's best components (Reynolds, Quatieri and Dunn, 2000).

Each speaker takes one lane of a vector, so a frame meets many speakers in one pass. Lanes do not
mix: a score is the same whichever speakers are beside it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spkdask.arrays import Array, Arrays, Floats
from spkdask.jit import kernel
from spkdask.simd import WIDTH, broadcast, load, store, where_greater
from spkdask.sparse.products import combine, multiply, pack
from spkdask.systems.mixture import moment_blocks, ordered_bits

SMALLEST_LOG_RATIO = np.float32(-40)  # keeps exponentials clear of slow, denormal numbers
BLOCK_FRAMES = 2048


class _Alignment(NamedTuple):
    """Some frames, and their best components under the background model."""

    extended: Floats  # (frames, 1 + d): [1, x]
    components: Array  # (top, frames)
    log_posteriors: Floats  # (top, frames)
    order: Array  # of those, by component, so that the speakers' shifts are read once


def log_density_shifts(means: Floats, mixture: Arrays) -> Floats:
    """How new means change each component's log density: a row times [1, x]. (components, 1 + d)"""
    slopes = (means - mixture["means"]) / mixture["variances"]
    return np.column_stack([-0.5 * (slopes * (means + mixture["means"])).sum(axis=1), slopes])


def log_likelihood_ratios(
    tests: Sequence[Floats], speakers: Sequence[Sequence[Floats]], mixture: Arrays, *, top: int
) -> list[Array]:
    """For each test's frames, its own speakers' mean log-likelihood ratios to `mixture`.

    A speaker is given by their `log_density_shifts`.
    """
    natural, size = pack(mixture["natural"]), len(mixture["weights"])
    alignments = [
        [
            _align(frames[first : first + BLOCK_FRAMES], natural, size, min(top, size))
            for first in range(0, len(frames), BLOCK_FRAMES)
        ]
        for frames in tests
    ]
    distinct = {id(shifts): shifts for own in speakers for shifts in own}
    numbers, everyone = {key: at for at, key in enumerate(distinct)}, list(distinct.values())
    seats = [np.array([numbers[id(shifts)] for shifts in own], int) for own in speakers]
    totals = [np.zeros(len(own)) for own in speakers]
    for first in range(0, len(everyone), WIDTH):
        rows = np.array([shifts.ravel() for shifts in everyone[first : first + WIDTH]], np.float32)
        panels = pack(rows).reshape(size, -1, WIDTH)
        for blocks, own, total in zip(alignments, seats, totals, strict=True):
            if (here := own // WIDTH == first // WIDTH).any():
                total[here] = sum(_summed(block, panels)[own[here] - first] for block in blocks)
    return [total / len(frames) for total, frames in zip(totals, tests, strict=True)]


def _align(frames: Floats, natural: Floats, size: int, top: int) -> _Alignment:
    best = []
    for moments in moment_blocks(frames, size):
        log_densities = np.empty((len(moments), len(natural) * WIDTH), np.float32)
        multiply(moments, natural, log_densities)
        best.append(_best_components(log_densities, size, top))
    components, logs = (np.hstack(part) for part in zip(*best, strict=True))
    logs -= logs.max(axis=0)
    logs -= np.log(np.exp(logs).sum(axis=0))
    extended = np.hstack([np.ones((len(frames), 1), np.float32), frames])
    return _Alignment(extended, components, logs, components.ravel().argsort(kind="stable"))


def _summed(block: _Alignment, panels: Floats) -> Array:
    """The log-likelihood ratio of all the frames, for the speaker in each lane."""
    ratios, peaks = _shifted(*block, panels)
    return (np.log(np.exp(ratios, out=ratios).sum(axis=0)) + peaks).sum(axis=0, dtype=np.float64)


@kernel
def _best_components(values: Floats, columns: int, top: int) -> tuple[Array, Floats]:
    """The places and values, each (top, rows), of the `top` largest in each row's first `columns`.

    The column rides in the low bits of an integer key, so values within 0.03% may swap places.
    """
    rows = len(values)
    low_bits = np.int32((1 << int(np.ceil(np.log2(columns)))) - 1)
    bits = values.view(np.int32)
    keys = np.empty(columns, np.int32)
    best, best_values = np.empty((top, rows), np.uint16), np.empty((top, rows), np.float32)
    for t in range(rows):
        for k in range(columns):
            keys[k] = (ordered_bits(bits[t, k]) & ~low_bits) | k
        for rank in range(top):
            highest = np.int32(-(2**31))
            for k in range(columns):
                highest = max(highest, keys[k])
            column = highest & low_bits
            best[rank, t], best_values[rank, t] = column, values[t, column]
            keys[column] = -(2**31)
    return best, best_values


@kernel
def _shifted(
    extended: Floats, components: Array, log_posteriors: Floats, order: Array, panels: Floats
) -> tuple[Floats, Floats]:
    """Log posteriors plus each lane's shifts, less their peak in each frame; and those peaks."""
    top, count = components.shape
    ratios, peaks = np.empty((top, count, WIDTH), np.float32), np.empty((count, WIDTH), np.float32)
    for at in order:
        rank, t = divmod(at, count)
        start, panel = broadcast(log_posteriors[rank, t]), panels[components[rank, t]]
        store(ratios, (rank, t, 0), combine(start, extended[t], panel, len(panel)))
    for t in range(count):
        peak = load(ratios, (0, t, 0))
        for rank in range(1, top):
            lanes = load(ratios, (rank, t, 0))
            peak = where_greater(lanes, peak, lanes, peak)
        for rank in range(top):
            lanes = load(ratios, (rank, t, 0)) - peak
            floored = where_greater(lanes, SMALLEST_LOG_RATIO, lanes, SMALLEST_LOG_RATIO)
            store(ratios, (rank, t, 0), floored)
        store(peaks, (t, 0), peak)
    return ratios, peaks
