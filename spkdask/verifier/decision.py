"""From a score to a likelihood ratio and a decision."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel

from spkdask.arrays import Array
from spkdask.errors import InputError
from spkdask.evaluation import Calibration, Cost, fit_calibration

RATES_KEPT = 200
FEWEST_FALSE_ACCEPTS = 3  # a rate that rests on fewer is a guess
HIGHEST_RATE = 0.5


@dataclass(frozen=True)
class Decision:
    """`llr` and `threshold` are natural logarithms. Without enough speech the scores are None."""

    speaker: str
    accept: bool
    llr: float | None
    score: float | None
    """Before calibration: what the pipeline gives for the same audio."""
    threshold: float
    operating_point: str
    reason: str = ""
    """Why the audio was not scored."""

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
        return "\n".join([answer, *(f"{each.llr:8.2f}  {each.speaker}" for each in self.ranking)])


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
