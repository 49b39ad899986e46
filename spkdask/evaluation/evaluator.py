"""Every metric of one condition's scores, from one sort."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from spkdask.arrays import Array
from spkdask.errors import InputError
from spkdask.evaluation.calibration import held_out_llrs
from spkdask.evaluation.kernels import grouped_eers
from spkdask.evaluation.metrics import DEFAULT_COST, Cost, Roc, act_dcf, best_first, cllr
from spkdask.evaluation.speakers import REPLICATES, Speakers, sorted_codes
from spkdask.evaluation.unusable import find_unusable

CALIBRATION_FOLDS = 3


@dataclass(frozen=True)
class Metric:
    title: str
    is_rate: bool = False
    higher_is_better: bool = False

    @property
    def heading(self) -> str:
        return f"{self.title} (%)" if self.is_rate else self.title


METRICS = {
    "eer": Metric("EER", is_rate=True),
    "eer_low": Metric("EER, low end of 95% interval", is_rate=True),
    "eer_high": Metric("EER, high end of 95% interval", is_rate=True),
    "rocch_eer": Metric("ROCCH-EER", is_rate=True),
    "min_dcf": Metric("minDCF"),
    "act_dcf": Metric("Actual DCF"),
    "cllr": Metric("Cllr"),
    "min_cllr": Metric("Minimum Cllr"),
    "failure_to_acquire": Metric("Failure to acquire", is_rate=True),
    "identification_accuracy": Metric(
        "Identification accuracy", is_rate=True, higher_is_better=True
    ),
}


@dataclass(frozen=True)
class Measures:
    metrics: dict[str, float]
    eer_by_speaker: Array
    eer_by_gender: Array
    eer_replicates: Array


class Evaluator:
    """Measures any number of score vectors against one labelled trial list.

    `trials` has the columns model, segment and target, and where they are known claimed_speaker,
    test_speaker and gender.
    """

    def __init__(self, trials: pd.DataFrame, *, cost: Cost = DEFAULT_COST, seed: int = 0) -> None:
        trials = with_all_columns(trials)
        self.cost = cost
        self.speakers = Speakers(trials, seed=seed)
        self.target = self.speakers.target
        self.by_speaker = _Groups(trials["claimed_speaker"], self.target)
        self.by_gender = _Groups(trials["gender"], self.target)
        self._folds = self.speakers.folds(CALIBRATION_FOLDS)
        self._tests, names = sorted_codes(trials["segment"])
        self._n_tests = len(names)
        self._models, _ = sorted_codes(trials["model"])
        self._identifiable = self._closed_set_tests()

    def measure(self, scores: Array) -> Measures:
        """Measure scores (trials,). If all are NaN, so is every measure."""
        metrics = dict.fromkeys(METRICS, np.nan)
        if np.isnan(scores).all():
            sizes = len(self.by_speaker.names), len(self.by_gender.names), REPLICATES
            return Measures(metrics, *(np.full(size, np.nan) for size in sizes))
        order = best_first(scores)
        ranked_scores, ranked_target = scores[order], self.target[order]
        roc = Roc.from_ranked(ranked_scores, ranked_target)
        replicates = self.speakers.replicate_eers(order, roc)
        metrics["eer"] = roc.eer()
        bounds = self.speakers.interval(np.array(metrics["eer"]), replicates)
        metrics["eer_low"], metrics["eer_high"] = map(float, bounds)
        metrics["rocch_eer"] = roc.convex_hull().eer()
        metrics["min_dcf"] = roc.min_dcf(self.cost)
        metrics["min_cllr"] = roc.min_cllr()
        with suppress(InputError):  # too few speakers to hold any out
            llrs = held_out_llrs(scores, self.target, self._folds)
            metrics["act_dcf"] = act_dcf(llrs, self.target, cost=self.cost)
            metrics["cllr"] = cllr(llrs, self.target)
        _, tests, undecided = find_unusable(scores, self._models, self._tests)
        failed = np.union1d(tests, self._tests[undecided])
        metrics["failure_to_acquire"] = len(failed) / self._n_tests
        metrics["identification_accuracy"] = self._identification_accuracy(scores)
        by_speaker, by_gender = (
            grouped_eers(ranked_scores, ranked_target, groups.codes[order], groups.totals)
            for groups in (self.by_speaker, self.by_gender)
        )
        return Measures(metrics, by_speaker, by_gender, replicates)

    def _closed_set_tests(self) -> Array:
        """The tests of enrolled speakers, if each meets every model of the genders it meets."""
        genders, n_genders = self.by_gender.codes, len(self.by_gender.names)
        gender_of_model = np.zeros(self._models.max(initial=0) + 1, int)
        gender_of_model[self._models] = genders
        meets = np.zeros((self._n_tests, n_genders), bool)
        meets[self._tests, genders] = True
        candidates = meets @ np.bincount(gender_of_model, minlength=n_genders)
        tests = np.unique(self._tests[self.target])
        is_closed = (np.bincount(self._tests) == candidates) & (candidates > 1)
        return tests if is_closed[tests].all() else tests[:0]

    def _identification_accuracy(self, scores: Array) -> float:
        """The share of tests whose own speaker scores higher than every other."""
        if not len(self._identifiable):
            return np.nan
        best = np.full(2 * self._n_tests, -np.inf, scores.dtype)
        np.fmax.at(best, 2 * self._tests + self.target, scores)
        others, own = best.reshape(-1, 2)[self._identifiable].T
        return float(np.mean(own > others))


class _Groups:
    """A split of the trials by name, with each part's count of non-targets and targets."""

    def __init__(self, column: pd.Series, target: Array) -> None:
        self.codes, self.names = sorted_codes(column)
        classes = self.codes[~target], self.codes[target]
        self.totals = np.array([np.bincount(part, minlength=len(self.names)) for part in classes])


def with_all_columns(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials, with what a bare list leaves out: each model is a speaker, the rest unknown."""
    unknown = pd.Categorical.from_codes(np.zeros(len(trials), np.int8), [""])
    defaults = {"claimed_speaker": trials["model"], "test_speaker": unknown, "gender": unknown}
    return trials.assign(**{name: value for name, value in defaults.items() if name not in trials})
