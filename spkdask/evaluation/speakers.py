"""Who speaks on each side of a trial: what the bootstrap draws and cross-validation holds out."""

from functools import cached_property

import numpy as np
import pandas as pd

from spkdask.arrays import Array
from spkdask.evaluation.kernels import resampled_eers, resampled_totals
from spkdask.evaluation.metrics import Roc, best_first
from spkdask.hashing import random_stream

REPLICATES = 1000
CONFIDENCE, NORMAL_QUANTILE = 0.95, 1.96
FEWEST_SPEAKERS = 3  # two can be drawn in only one way that leaves a non-target trial
MOST_REGRESSED = 200  # with more speakers, the bootstrap's own variance is within about 1%
# Errors gather on a few speakers, so a variance is less sure than that of as many normal values.
# `jobs/benchmarks/intervals.py` measures the coverage that this gives.
FREEDOM_PER_SPEAKER = 0.7
MOST_SPEAKERS = 10_000  # more are drawn in groups, which bounds memory and keeps the variance


class Speakers:
    """The claimed and the true speaker of each labelled trial, numbered in order of name."""

    def __init__(self, trials: pd.DataFrame, *, seed: int) -> None:
        self.seed = seed
        self.target = np.array(trials["target"], bool)
        self.claimed, self.true = _number_speakers(trials, self.target)
        self.count = int(max(self.claimed.max(initial=0), self.true.max(initial=0))) + 1
        self._is_female = np.asarray(trials["gender"] == "f")

    def replicate_eers(self, order: Array, roc: Roc) -> Array:
        """The EER in each bootstrap replicate, for the trials that `order` ranks into `roc`.

        Every call uses the same draws, so replicates of two systems or conditions are paired.
        """
        if self.count < FEWEST_SPEAKERS:
            return np.full(REPLICATES, np.nan)
        ranked = self.target[order], self.claimed[order], self.true[order]
        return resampled_eers(roc.hits + roc.false_accepts, *ranked, self._draws, self._totals)

    def resample(self, scores: Array) -> Array:
        """The EER of scores (trials,), followed by its replicates. Without scores, all are NaN."""
        if np.isnan(scores).all():
            return np.full(1 + REPLICATES, np.nan)
        order = best_first(scores)
        roc = Roc.from_ranked(scores[order], self.target[order])
        return np.append(roc.eer(), self.replicate_eers(order, roc))

    def margin(self, replicates: Array) -> Array:
        """Half the width of the 95% interval of any figure, from its (..., replicate).

        Drawing both sides of a trial overstates the variance among few speakers. So only the part
        that is linear in the draws is kept, as in the infinitesimal jackknife.
        """
        from scipy.special import stdtrit

        centred = np.ma.masked_invalid(replicates)  # a draw may lack one class of trial
        centred = (centred - centred.mean(axis=-1, keepdims=True)).filled(0)
        variance = np.mean(centred**2, axis=-1)
        if self.count <= MOST_REGRESSED:
            explained = np.sum((centred @ self._directions) ** 2, axis=-1) / REPLICATES
            by_chance = (variance - explained) * self.count / (REPLICATES - self.count)
            variance = np.maximum(explained - by_chance, 0)
        n = max(len(np.unique(self.claimed[self.target])), FEWEST_SPEAKERS)
        quantile = stdtrit(FREEDOM_PER_SPEAKER * (n - 1), (1 + CONFIDENCE) / 2)
        margin = quantile * np.sqrt(variance * n / (n - 1))
        return np.where(np.isnan(replicates).all(axis=-1), np.nan, margin)

    def interval(self, rates: Array, replicates: Array) -> tuple[Array, Array]:
        """The 95% interval of error rates (...), from their (..., replicate).

        It is Wilson's, for as many independent trials as would give the same margin.
        """
        margin, spread = self.margin(replicates), rates * (1 - rates)
        with np.errstate(divide="ignore", invalid="ignore"):
            without_errors = np.where(margin >= 0, NORMAL_QUANTILE**2 / self.target.sum(), np.nan)
            pull = np.where(spread > 0, margin**2 / spread, without_errors)
        middle, reach = rates + pull / 2, np.sqrt(pull * spread + pull**2 / 4)
        return (middle - reach) / (1 + pull), (middle + reach) / (1 + pull)

    def folds(self, n_folds: int) -> Array:
        """For each trial, a byte with the bits of its speakers' folds set.

        Speakers with target trials, and each gender, are dealt evenly among the folds.
        """
        has_targets, is_female = np.zeros((2, self.count), bool)
        has_targets[self.claimed[self.target]] = True
        is_female[self.claimed[self._is_female]] = True
        chance = random_stream(self.seed, "folds").random(self.count)
        place = np.argsort(np.lexsort([chance, is_female, has_targets]))
        bits = (1 << place % n_folds).astype(np.uint8)
        return bits[self.claimed] | bits[self.true]

    @cached_property
    def _draws(self) -> Array:
        random = random_stream(self.seed, "bootstrap")
        draws = np.empty((self.count, REPLICATES), np.uint8)
        for replicate in draws.T:
            drawn = random.integers(self.count, size=self.count)
            replicate[:] = np.bincount(drawn, minlength=self.count)
        return draws

    @cached_property
    def _directions(self) -> Array:
        """An orthonormal basis (replicate, speaker) of whatever is linear in the draws."""
        draws = self._draws[1:].T  # the first speaker's follow from the others'
        return np.linalg.qr(draws - draws.mean(axis=0)).Q

    @cached_property
    def _totals(self) -> Array:
        return resampled_totals(self.target, self.claimed, self.true, self._draws)


def sorted_codes(column: pd.Series) -> tuple[Array, Array]:
    """Each row's place among the column's sorted distinct names, and those names."""
    values = column.astype("category").array
    names = np.asarray(values.categories, object)
    used = np.flatnonzero(np.bincount(values.codes, minlength=len(names)))
    used = used[np.argsort(names[used], kind="stable")]  # linear when they are sorted already
    places = np.empty(len(names), np.int32)
    places[used] = np.arange(len(used))
    return places[values.codes], names[used]


def _number_speakers(trials: pd.DataFrame, target: Array) -> tuple[Array, Array]:
    """Join names that a target trial shows to be one speaker.

    A bare trial list names no speakers, yet this recovers them, even where each model is one
    utterance. A test with no speaker and no target trial counts as a speaker of its own.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    claimed, claimed_names = sorted_codes(trials["claimed_speaker"])
    true, true_names = sorted_codes(trials["test_speaker"])
    segments, segment_names = sorted_codes(trials["segment"])
    # The graph's nodes are the claimed speakers, the other named speakers, and the tests.
    named = len(claimed_names) + len(true_names)
    is_unknown = (true_names == "")[true]
    place = np.searchsorted(claimed_names, true_names)
    is_claimed = claimed_names.take(place, mode="clip") == true_names
    node = np.where(is_claimed, place, np.arange(len(claimed_names), named)).astype(np.int32)
    true = np.where(is_unknown, named + segments, node[true])

    size = named + len(segment_names)
    links = coo_array((target[target], (claimed[target], true[target])), shape=(size, size))
    _, speaker = connected_components(links, directed=False)
    in_trials = np.zeros(size, bool)
    in_trials[speaker[claimed]] = in_trials[speaker[true]] = True
    number = ((np.cumsum(in_trials) - 1) % MOST_SPEAKERS).astype(np.int16)[speaker]
    return number[claimed], number[true]
