"""Who speaks on each side of a trial: what the bootstrap draws and cross-validation holds out."""

from functools import cached_property

import numpy as np
import pandas as pd

from spkdask.arrays import Array
from spkdask.evaluation.kernels import resampled_eers, resampled_totals
from spkdask.evaluation.metrics import Roc
from spkdask.hashing import random_stream

REPLICATES = 1000
CONFIDENCE = 0.95
FEWEST_SPEAKERS = 3  # two can be drawn in only one way that leaves a non-target trial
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
    def _totals(self) -> Array:
        return resampled_totals(self.target, self.claimed, self.true, self._draws)


def interval(replicates: Array) -> tuple[float, float]:
    """The percentile interval of the replicates that have a value."""
    values = replicates[~np.isnan(replicates)]
    if not len(values):
        return np.nan, np.nan
    tail = (1 - CONFIDENCE) / 2
    low = np.quantile(values, tail, method="lower")
    return float(low), float(np.quantile(values, 1 - tail, method="higher"))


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
