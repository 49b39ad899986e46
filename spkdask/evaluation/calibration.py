"""Turn the scores of one system, or several, into log-likelihood ratios."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from spkdask.arrays import Array
from spkdask.errors import InputError
from spkdask.evaluation.metrics import labelled_scores

# Weak enough to move a fit by a fraction of its standard error, yet separable scores stay finite.
INVERSE_PENALTY = 10.0
POINTS_PER_CLASS = 512
FUSION_POINTS_PER_CLASS = 20_000
MOST_STEPS, LEAST_GAIN = 100, 1e-10


@dataclass(frozen=True)
class Calibration:
    """llr = weights · scores + offset, in natural logarithms, with one weight per system."""

    weights: tuple[float, ...]
    offset: float

    @property
    def slope(self) -> float:
        """The weight of a calibration of one system."""
        (slope,) = self.weights
        return slope

    def __call__(self, scores: ArrayLike) -> Array:
        """Scores of any shape for one system, or (..., systems) for several. NaN stays NaN."""
        scores = np.asarray(scores, float)
        weighted = scores * self.slope if len(self.weights) == 1 else scores @ self.weights
        return weighted + self.offset


def fit_calibration(scores: ArrayLike, target: ArrayLike, *, prior: float = 0.5) -> Calibration:
    """Fit logistic regression to scores (trials,), or (trials, systems) to fuse them.

    The classes are weighted to `prior`, the operating point that the fit serves best. Its log odds
    are taken out again, so the result is a likelihood ratio whatever the share of targets.
    Trials with a score that is not finite are left out.
    """
    if not 0 < prior < 1:
        raise InputError(f"the calibration's prior is {prior}: give a value between 0 and 1")
    scores, target = labelled_scores(scores, target)
    rows = scores[:, None] if scores.ndim == 1 else scores
    scored = np.isfinite(rows).all(axis=1)
    classes = rows[scored & ~target], rows[scored & target]
    rarer = min(map(len, classes))
    if not rarer:
        raise InputError("calibration needs scored target and non-target trials: add trials")
    (nontargets, nontarget_shares), (targets, target_shares) = map(_condense, classes)
    points = np.concatenate([nontargets, targets])
    shares = np.concatenate([(1 - prior) * nontarget_shares, prior * target_shares])
    centre = shares @ points
    spread = np.sqrt(shares @ (points - centre) ** 2)
    spread[np.ptp(points, axis=0) == 0] = np.inf  # a constant score gets no weight
    signs = np.repeat([-1, 1], [len(nontargets), len(targets)])
    *slopes, intercept = _logistic_regression((points - centre) / spread, signs, 2 * rarer * shares)
    weights = slopes / spread
    offset = intercept - weights @ centre - np.log(prior / (1 - prior))
    return Calibration(tuple(weights.tolist()), float(offset))


def held_out_llrs(scores: Array, target: Array, folds: Array) -> Array:
    """Each trial's LLR, from a calibration that met neither of its speakers.

    `scores` is (trials,) or (trials, systems). `folds` (trials,) has one bit set for the fold of
    each of the trial's speakers. Raises InputError when a fit is left with one class only.
    """
    llrs = np.empty(len(target))
    for held_out in np.flatnonzero(np.bincount(folds)).astype(folds.dtype):
        training, testing = (folds & held_out) == 0, folds == held_out
        llrs[testing] = fit_calibration(scores[training], target[training])(scores[testing]).ravel()
    return llrs


def _logistic_regression(points: Array, signs: Array, counts: Array) -> Array:
    """The slopes and then the intercept, by Newton's method.

    This is scikit-learn's fit, whose import and checks cost more than all of a run's other metrics.
    """
    signed = np.vstack([points.T, np.ones(len(points))]) * signs
    penalty = np.diag([1 / INVERSE_PENALTY] * points.shape[1] + [0])

    def loss(fit: Array) -> tuple[float, Array]:
        nats = np.logaddexp(0, -fit @ signed)
        return counts @ nats + fit @ penalty @ fit / 2, -np.expm1(-nats)

    fit = np.zeros(len(signed))
    current, p_wrong = loss(fit)
    for _ in range(MOST_STEPS):
        descent = signed @ (counts * p_wrong) - penalty @ fit
        curvature = (signed * (counts * p_wrong * (1 - p_wrong))) @ signed.T + penalty
        step = np.linalg.solve(curvature, descent)
        if descent @ step <= LEAST_GAIN * current:
            return fit + step
        while (tried := loss(fit + step))[0] > current:
            step /= 2
        fit, (current, p_wrong) = fit + step, tried
    return fit


def _condense(rows: Array) -> tuple[Array, Array]:
    """A bounded number of points, and their shares, that stand for the rows in any order."""
    if rows.shape[1] > 1:
        stride = -(-len(rows) // FUSION_POINTS_PER_CLASS)
        points = rows[np.lexsort(rows.T)[::stride]].astype(float)
        return points, np.full(len(points), 1 / len(points))
    # Means of neighbouring scores, with the shortest runs in the tails, where the loss is.
    quantiles = (1 - np.cos(np.linspace(0, np.pi, POINTS_PER_CLASS + 1))) / 2
    edges = np.unique(np.rint(quantiles * len(rows)).astype(int))
    sizes = np.diff(edges)
    means = np.add.reduceat(np.sort(rows[:, 0]), edges[:-1], dtype=float) / sizes
    return means[:, None], sizes / len(rows)
