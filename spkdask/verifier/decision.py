"""From a score to a likelihood ratio and a decision."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy.special import ndtr, ndtri, stdtr

from spkdask.arrays import Array
from spkdask.errors import InputError
from spkdask.evaluation import Calibration, Cost, fit_calibration

RATES_KEPT = 200
FEWEST_FALSE_ACCEPTS = 3  # a rate that rests on fewer is a guess
HIGHEST_RATE = 0.5
TAIL_FREEDOM = 25  # of the Student distribution that impostors follow among their neighbours
SMALLEST_SPREAD = 1e-6


@dataclass(frozen=True)
class Decision:
    """`llr` and `threshold` are natural logarithms. A claim that cannot be judged has no `llr`."""

    speaker: str
    accept: bool
    llr: float | None
    """After the correction by local voices."""
    score: float | None
    """Before calibration and correction: what the pipeline gives for the same audio."""
    threshold: float
    operating_point: str
    reason: str = ""
    """Why there is no `llr`."""

    @classmethod
    def mean(cls, one: "Decision", other: "Decision") -> "Decision":
        threshold = (one.threshold + other.threshold) / 2
        score, llr = (
            None if a is None or b is None else (a + b) / 2
            for a, b in ((one.score, other.score), (one.llr, other.llr))
        )
        accept, reason = llr is not None and llr >= threshold, max(one.reason, other.reason)
        return replace(one, accept=accept, llr=llr, score=score, threshold=threshold, reason=reason)

    def rank(self) -> tuple[float, float, str]:
        """Sorts the likeliest first."""
        return np.inf if self.llr is None else -self.llr, -(self.score or 0), self.speaker

    def __bool__(self) -> bool:
        return self.accept  # so that `if verifier.verify(...)` cannot let everyone in

    def __str__(self) -> str:
        if self.llr is None:
            return f"reject: {self.reason}"
        evidence = f"llr {self.llr:.2f}, threshold {self.threshold:.2f} ({self.operating_point})"
        return f"{'accept' if self.accept else 'reject'}: {evidence}"


@dataclass(frozen=True)
class Identification:
    speaker: str | None
    """The best match, or None for nobody enrolled."""
    ranking: list[Decision]
    reason: str = ""

    def __bool__(self) -> bool:
        return self.speaker is not None

    def __str__(self) -> str:
        answer = self.speaker or "nobody enrolled" + (f": {self.reason}" if self.reason else "")
        judged = [each for each in self.ranking if each.llr is not None]
        return "\n".join([answer, *(f"{each.llr:8.2f}  {each.speaker}" for each in judged)])


class Thresholds(BaseModel):
    """A calibration, and the likelihood ratios that given shares of impostors reached."""

    calibration: Calibration
    rates: list[float]
    llrs: list[float]
    default: Cost | float

    @classmethod
    def fit(cls, scores: Array, target: Array, default: Cost | float) -> Self:
        """From scores (conditions, trials). The same trial in more noises is no more evidence."""
        labels = np.broadcast_to(target, scores.shape)
        calibration = fit_calibration(scores.ravel(), labels.ravel())
        if calibration.slope <= 0:
            raise InputError("the system did no better than chance on the run; export another")
        lowest = min(FEWEST_FALSE_ACCEPTS / np.count_nonzero(~target), HIGHEST_RATE)
        rates = np.geomspace(lowest, HIGHEST_RATE, RATES_KEPT)
        llrs = np.nanquantile(calibration(scores[~labels]), 1 - rates)
        fitted = cls(
            calibration=calibration, rates=rates.tolist(), llrs=llrs.tolist(), default=default
        )
        fitted.at(default)
        return fitted

    @cached_property
    def impostors(self) -> tuple[float, float]:
        """The median and the spread of the run's impostor scores, from their upper half."""
        llrs = np.interp(np.log([HIGHEST_RATE, ndtr(-1)]), np.log(self.rates), self.llrs)
        median, high = (llrs - self.calibration.offset) / self.calibration.slope
        return float(median), max(float(high - median), SMALLEST_SPREAD)

    def llr_at(self, deviation: float) -> float:
        """The likelihood ratio that was as rare for the run's impostors as this deviation is."""
        rarity = np.copysign(ndtri(max(stdtr(TAIL_FREEDOM, -abs(deviation)), 1e-300)), deviation)
        known = -ndtri(self.rates[::-1])
        beyond = rarity - np.clip(rarity, known[0], known[-1])
        per_spread = self.calibration.slope * self.impostors[1]
        return float(np.interp(rarity, known, self.llrs[::-1]) + beyond * per_spread)

    def at(self, point: Cost | float | None) -> tuple[float, str]:
        """The threshold for a cost or a false-accept rate, and that operating point in words."""
        point = self.default if point is None else point
        if isinstance(point, Cost):
            return point.threshold, str(point)
        if not self.rates[0] <= point <= HIGHEST_RATE:
            raise InputError(
                f"the false-accept rate {point:g} is outside what the run measured; give a "
                f"fraction from {self.rates[0]:.2g} to {HIGHEST_RATE}, or export more trials"
            )
        threshold = np.interp(np.log(point), np.log(self.rates), self.llrs)
        return float(threshold), f"{100 * point:g}% false accepts"


def operating_point(cost: Cost | None, false_accept_rate: float | None) -> Cost | float | None:
    if cost is not None and false_accept_rate is not None:
        raise InputError("give a cost or a false-accept rate, not both")
    return cost or false_accept_rate
