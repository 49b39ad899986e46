import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llreval.quick_eval import tarnon_2_eer_cllr_mincllr
from pydantic import ValidationError
from scipy.optimize import brentq
from sklearn.metrics import roc_curve

from spkdask.errors import InputError
from spkdask.evaluation import Cost, act_dcf, cllr, eer, min_cllr, min_dcf, rocch_eer

METRICS = (eer, rocch_eer, min_dcf, act_dcf, cllr, min_cllr)
tied_scores = st.lists(st.integers(-6, 6).map(lambda n: n / 2), min_size=1, max_size=40)


def joined(targets, nontargets):
    scores = np.array([*targets, *nontargets], float)
    return scores, np.arange(len(scores)) < len(targets)


@pytest.mark.parametrize(
    ("targets", "nontargets", "expected"),
    [
        ([3, 4, 5, 6], [-1, 0, 1, 2], (0, 0, 0)),
        ([0, 0, 0, 0], [0, 0, 0, 0], (0.5, 0.5, 1)),
        ([1, 3, 5, 7], [0, 2, 4, 6], (0.5, 0.375, 0.75)),
        ([1, 1, 1, 0], [0, 0, 0, 1], (0.25, 0.25, 1)),
        ([0, 1, 2, 3], [4, 5, 6, 7], (1, 0.5, 1)),
    ],
)
def test_worked_examples(targets, nontargets, expected):
    trials = joined(targets, nontargets)
    assert (eer(*trials), rocch_eer(*trials), min_dcf(*trials)) == pytest.approx(expected)


@given(tied_scores, tied_scores)
def test_hull_and_cllr_match_llreval(targets, nontargets):
    expected = tarnon_2_eer_cllr_mincllr(np.array(targets), np.array(nontargets))
    trials = joined(targets, nontargets)
    found = rocch_eer(*trials), cllr(*trials), min_cllr(*trials)
    assert found == pytest.approx(expected, abs=1e-5)


@given(tied_scores, tied_scores, st.sampled_from([0.001, 0.01, 0.5, 0.9]))
def test_eer_and_min_dcf_match_the_roc_of_scikit_learn(targets, nontargets, prior):
    scores, target = joined(targets, nontargets)
    false_accepts, hits, _ = roc_curve(target, scores, drop_intermediate=False)
    along = np.arange(len(hits))
    place = brentq(lambda at: np.interp(at, along, false_accepts + hits - 1), 0, along[-1])
    assert eer(scores, target) == pytest.approx(np.interp(place, along, false_accepts), abs=1e-9)
    costs = 10 * prior * (1 - hits) + (1 - prior) * false_accepts
    expected = costs.min() / min(10 * prior, 1 - prior)
    assert min_dcf(scores, target, cost=Cost(p_target=prior)) == pytest.approx(expected)


def test_actual_dcf_decides_at_the_bayes_threshold():
    # The default threshold is ln 9.9 = 2.29: one miss in two, one false accept in four.
    assert act_dcf(*joined([2.2, 2.4], [-1, 0, 2.2, 2.4])) == pytest.approx(0.5 + 9.9 / 4)


@given(tied_scores, tied_scores, st.integers(0, 9), st.integers(0, 9))
def test_a_nan_is_a_rejection_that_costs_one_bit(targets, nontargets, lost, lost_nontargets):
    scores, target = joined(targets + [np.nan] * lost, nontargets + [np.nan] * lost_nontargets)
    for metric in (eer, rocch_eer, min_dcf, act_dcf):
        expected = metric(np.nan_to_num(scores, nan=-99), target)
        assert metric(scores, target) == pytest.approx(expected)
    assert cllr(scores, target) == cllr(np.nan_to_num(scores, nan=0), target)
    assert min_cllr(scores, target) <= cllr(scores, target) + 1e-12


def test_minimum_cllr_charges_only_the_unscored_when_the_rest_are_separable():
    assert min_cllr(*joined([5, np.nan], [0, 1, 2, np.nan])) == pytest.approx((1 / 2 + 1 / 4) / 2)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("classes", [([1, 2], []), ([], [1, 2]), ([], [])])
def test_one_class_has_no_metric(metric, classes):
    assert np.isnan(metric(*joined(*classes)))


@pytest.mark.parametrize("labels", [[True], ["target", "nontarget"], [1, -1]])
def test_bad_labels_are_refused(labels):
    with pytest.raises(InputError, match="label"):
        eer([1.0, 0.0], labels)


@pytest.mark.parametrize("options", [{"p_target": 1}, {"miss": 0}, {"miss": np.inf}, {"fa": 1}])
def test_a_senseless_cost_is_refused(options):
    with pytest.raises(ValidationError):
        Cost(**options)
