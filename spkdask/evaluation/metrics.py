"""Detection metrics on plain arrays.

Every function takes `scores` (trials,), where higher means the same speaker, and a boolean
`target` (trials,). Rates are fractions. Tied scores move together. A NaN score is a rejection
that carries no evidence. With no targets or no non-targets, a metric is NaN.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field

from spkdask.arrays import Array
from spkdask.errors import InputError


class Cost(BaseModel):
    """The operating point of the detection cost. The default is that of NIST SRE 2003."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    miss: float = Field(default=10.0, gt=0)
    false_accept: float = Field(default=1.0, gt=0)
    p_target: float = Field(default=0.01, gt=0, lt=1)

    @property
    def threshold(self) -> float:
        """The natural-log likelihood ratio from which accepting costs less than rejecting."""
        return float(np.log(self.false_accept * (1 - self.p_target) / (self.miss * self.p_target)))

    def dcf(self, p_miss: Array, p_false_accept: Array) -> Array:
        """The expected cost, scaled so that the better of two fixed answers costs 1."""
        odds = np.exp(self.threshold)
        return (p_miss + odds * p_false_accept) / min(1, odds)

    def __str__(self) -> str:
        return f"Cmiss {self.miss:g}, Cfa {self.false_accept:g}, Ptarget {self.p_target:g}"


DEFAULT_COST = Cost()


@dataclass(frozen=True)
class Roc:
    """The corners of the ROC, as counts of trials accepted, from none to all."""

    hits: Array
    false_accepts: Array
    unscored_targets: int = 0
    unscored_nontargets: int = 0

    @classmethod
    def from_scores(cls, scores: ArrayLike, target: ArrayLike) -> Self:
        scores, target = labelled_scores(scores, target)
        order = best_first(scores)
        return cls.from_ranked(scores[order], target[order])

    @classmethod
    def from_ranked(cls, scores: Array, target: Array) -> Self:
        """From trials that are already in `best_first` order."""
        unscored = np.isnan(scores)
        is_cut = np.ones(len(scores) + 1, bool)
        is_cut[1:-1] = (scores[1:] != scores[:-1]) & ~unscored[:-1]
        # A cut between two untied trials of one class lies on a straight stretch of the curve.
        untied = is_cut[1:] & is_cut[:-1]
        is_cut[1:-1] &= ~(untied[1:] & untied[:-1] & (target[1:] == target[:-1]))
        accepted = np.flatnonzero(is_cut)
        hits = np.searchsorted(np.flatnonzero(target), accepted)
        lost = int(target[unscored].sum())
        return cls(hits, accepted - hits, lost, int(unscored.sum()) - lost)

    @property
    def has_both_classes(self) -> bool:
        return bool(self.hits[-1] and self.false_accepts[-1])

    @property
    def p_miss(self) -> Array:
        return 1 - self.hits / self.hits[-1]

    @property
    def p_false_accept(self) -> Array:
        return self.false_accepts / self.false_accepts[-1]

    def eer(self) -> float:
        if not self.has_both_classes:
            return np.nan
        p_miss, p_false_accept = self.p_miss, self.p_false_accept
        past = int(np.argmax(p_false_accept >= p_miss))
        return float(crossing(p_miss[past - 1 : past + 1], p_false_accept[past - 1 : past + 1]))

    def convex_hull(self) -> "Roc":
        if not self.has_both_classes:
            return self
        corners = _hull_corners(self.hits, self.false_accepts)
        return Roc(self.hits[corners], self.false_accepts[corners])

    def min_dcf(self, cost: Cost) -> float:
        if not self.has_both_classes:
            return np.nan
        return float(cost.dcf(self.p_miss, self.p_false_accept).min())

    def min_cllr(self) -> float:
        if not self.has_both_classes:
            return np.nan
        n_targets, n_nontargets = self.hits[-1], self.false_accepts[-1]
        hits = np.minimum(self.hits, n_targets - self.unscored_targets)
        false_accepts = np.minimum(self.false_accepts, n_nontargets - self.unscored_nontargets)
        corners = _hull_corners(hits, false_accepts)
        # Along each side of the hull, the best likelihood ratio is the side's slope.
        shares = np.diff([hits[corners] / n_targets, false_accepts[corners] / n_nontargets])
        totals = np.broadcast_to(shares.sum(axis=0), shares.shape)
        used = shares > 0
        bits = shares[used] @ np.log2(totals[used] / shares[used])
        bits += self.unscored_targets / n_targets + self.unscored_nontargets / n_nontargets
        return float(bits / 2)


def eer(scores: ArrayLike, target: ArrayLike) -> float:
    """The equal error rate, on the ROC with straight lines between its corners."""
    return Roc.from_scores(scores, target).eer()


def rocch_eer(scores: ArrayLike, target: ArrayLike) -> float:
    """The equal error rate on the ROC's convex hull."""
    return Roc.from_scores(scores, target).convex_hull().eer()


def min_dcf(scores: ArrayLike, target: ArrayLike, *, cost: Cost = DEFAULT_COST) -> float:
    """The normalised detection cost at the best threshold."""
    return Roc.from_scores(scores, target).min_dcf(cost)


def min_cllr(scores: ArrayLike, target: ArrayLike) -> float:
    """Cllr, in bits, after the best calibration that keeps the scores' order."""
    return Roc.from_scores(scores, target).min_cllr()


def act_dcf(llrs: ArrayLike, target: ArrayLike, *, cost: Cost = DEFAULT_COST) -> float:
    """The normalised detection cost of natural-log likelihood ratios at the Bayes threshold."""
    llrs, target = labelled_scores(llrs, target)
    if target.all() or not target.any():
        return np.nan
    accepted = llrs >= cost.threshold
    return float(cost.dcf(1 - accepted[target].mean(), accepted[~target].mean()))


def cllr(llrs: ArrayLike, target: ArrayLike) -> float:
    """The cost of natural-log likelihood ratios, in bits. A NaN costs one bit, as 0 does."""
    llrs, target = labelled_scores(llrs, target)
    if target.all() or not target.any():
        return np.nan
    llrs = np.where(np.isnan(llrs), np.float64(0), llrs)
    # Sorted, so that not even the sum's rounding depends on the order of the trials.
    nats = sum(np.logaddexp(0, np.sort(wrong)).mean() for wrong in (-llrs[target], llrs[~target]))
    return float(nats / np.log(4))


def labelled_scores(scores: ArrayLike, target: ArrayLike) -> tuple[Array, Array]:
    """Both as arrays, checked to hold one label for each trial's scores."""
    scores, target = np.asarray(scores), np.asarray(target)
    if target.ndim != 1 or scores.shape[:1] != target.shape:
        raise InputError(
            f"scores of shape {scores.shape} do not match labels of shape {target.shape}: "
            "give one label per trial"
        )
    if target.dtype != bool and not np.isin(target, (0, 1)).all():
        raise InputError("labels must be True or 1 for a target, and False or 0 otherwise")
    floats = scores if scores.dtype.kind == "f" else scores.astype(float)
    return floats, target.astype(bool, copy=False)


def best_first(scores: Array) -> Array:
    """The order from the highest score to the lowest, and then the NaNs."""
    return np.argsort(-scores)


def crossing(p_miss: Array, p_false_accept: Array) -> Array:
    """The error rate where the line between two ROC points, (2, ...), has equal errors."""
    before, after = p_miss - p_false_accept
    return p_miss[0] + (p_miss[1] - p_miss[0]) * before / (before - after)


def _hull_corners(hits: Array, false_accepts: Array) -> Array:
    """Which ROC corners are on the convex hull, by pooling adjacent violators."""
    from scipy.optimize import isotonic_regression

    accepted, distinct = np.unique(hits + false_accepts, return_index=True)
    if len(distinct) == 1:
        return distinct
    sizes = np.diff(accepted)
    fit = isotonic_regression(np.diff(hits[distinct]) / sizes, weights=sizes, increasing=False)
    return distinct[fit.blocks]
