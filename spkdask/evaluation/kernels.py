"""Many equal error rates from one pass over trials ranked best first.

Each kernel counts in integers, so its answer is exact and the same in any order of tied trials.
It returns the counts accepted just before and just after the two error rates cross, as
(before or after, non-targets or targets, curve), and `_interpolate` finishes the work.
"""

import numpy as np

from spkdask.arrays import Array
from spkdask.evaluation.metrics import crossing
from spkdask.jit import kernel


def grouped_eers(scores: Array, target: Array, groups: Array, totals: Array) -> Array:
    """The EER within each group, (groups,). `totals` counts (non-targets or targets, group)."""
    bracket = np.zeros((2, *totals.shape), np.int64)
    previous = np.full(totals.shape[1], np.inf)
    _bracket_groups(scores, target.view(np.uint8), groups, totals, previous, bracket)
    return _interpolate(bracket, totals)


def resampled_totals(target: Array, claimed: Array, true: Array, draws: Array) -> Array:
    """The size of each replicate, (non-targets or targets, replicate).

    `draws` (speakers, replicates) says how often each speaker was drawn.
    """
    totals = np.zeros((2, draws.shape[1]), np.int32)
    _count_draws(0, len(target), target.view(np.uint8), claimed, true, draws, totals)
    return totals


def resampled_eers(
    cuts: Array, target: Array, claimed: Array, true: Array, draws: Array, totals: Array
) -> Array:
    """The EER of each replicate. `cuts` counts the trials accepted at each corner of the ROC."""
    bracket = np.zeros((2, *totals.shape), np.int32)
    counts = np.zeros_like(totals)
    _bracket_replicates(cuts, target.view(np.uint8), claimed, true, draws, totals, counts, bracket)
    return _interpolate(bracket, totals)


def _interpolate(bracket: Array, totals: Array) -> Array:
    with np.errstate(invalid="ignore"):  # a curve with one class only is 0/0
        accepted = bracket / totals
        return crossing(1 - accepted[:, 1], accepted[:, 0])


@kernel
def _has_crossed(counts: Array, totals: Array, curve: int) -> bool:
    """Whether the false-accept rate has reached the miss rate."""
    misses = np.int64(totals[1, curve] - counts[1, curve])
    return np.int64(counts[0, curve]) * totals[1, curve] >= misses * totals[0, curve]


@kernel
def _bracket_groups(
    scores: Array, target: Array, groups: Array, totals: Array, previous: Array, bracket: Array
) -> None:
    before, after = bracket[0], bracket[1]
    for trial in range(len(scores)):
        group = groups[trial]
        score = scores[trial]
        is_tied = score == previous[group] or np.isnan(previous[group])
        if not is_tied:
            if _has_crossed(after, totals, group):
                continue
            before[0, group], before[1, group] = after[0, group], after[1, group]
            previous[group] = score
        after[target[trial], group] += 1


@kernel
def _count_draws(
    start: int, stop: int, target: Array, claimed: Array, true: Array, draws: Array, counts: Array
) -> None:
    """Count a trial once per draw of its speaker, or once per pair of draws of its two."""
    for trial in range(start, stop):
        row, first, second = counts[target[trial]], draws[claimed[trial]], draws[true[trial]]
        if claimed[trial] == true[trial]:
            for replicate in range(len(row)):
                row[replicate] += first[replicate]
        else:
            for replicate in range(len(row)):
                row[replicate] += np.int32(first[replicate]) * np.int32(second[replicate])


@kernel
def _bracket_replicates(
    cuts: Array,
    target: Array,
    claimed: Array,
    true: Array,
    draws: Array,
    totals: Array,
    counts: Array,
    bracket: Array,
) -> None:
    """Lower the threshold for all replicates at once, and stop when the last has crossed."""
    before, after = bracket[0], bracket[1]
    for corner in range(1, len(cuts)):
        _count_draws(cuts[corner - 1], cuts[corner], target, claimed, true, draws, counts)
        moved = 0
        for replicate in range(draws.shape[1]):
            if not _has_crossed(after, totals, replicate):
                moved += 1
                for label in range(2):
                    before[label, replicate] = after[label, replicate]
                    after[label, replicate] = counts[label, replicate]
        if moved == 0:
            return
