import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from spkdask.errors import InputError
from spkdask.evaluation import fit_calibration, fuse
from spkdask.evaluation.calibration import held_out_llrs
from spkdask.evaluation.speakers import Speakers
from tests.evaluation.made_up import clean_results, make_results, make_scores, make_trials

TARGET = np.arange(200_000) < 20_000
# Unit Gaussians 2 apart, whose true log-likelihood ratio is 2 * score - 2.
SCORES = np.random.default_rng(0).normal(size=(2, len(TARGET))) + 2 * TARGET


@pytest.mark.parametrize("prior", [0.5, 0.05])
@pytest.mark.parametrize("scale", [1, 1e-6, 1e6])
def test_the_true_llr_is_recovered_at_any_prior_and_scale(prior, scale):
    calibration = fit_calibration(scale * SCORES[0], TARGET, prior=prior)
    assert (calibration.slope * scale, calibration.offset) == pytest.approx((2, -2), abs=0.05)


def test_condensed_scores_fit_as_all_scores_do():
    skewed = np.exp(SCORES[0] / 2)
    plain = LogisticRegression(C=1e9, class_weight="balanced", tol=1e-8)
    plain.fit(skewed[:, None], TARGET)
    calibration = fit_calibration(skewed, TARGET)
    expected = plain.coef_.item(), plain.intercept_.item()
    assert (calibration.slope, calibration.offset) == pytest.approx(expected, rel=0.002)


@settings(max_examples=25)
@given(st.integers(0, 1000), st.sampled_from([0, 2, 30]), st.integers(2, 4))
def test_the_fit_is_that_of_scikit_learn(seed, separation, systems):
    target = np.arange(60) < 30
    scores = np.random.default_rng(seed).standard_t(2, (60, systems)) + separation * target[:, None]
    standard = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    peer = LogisticRegression(C=10, solver="newton-cholesky", tol=1e-10).fit(standard, target)
    found = fit_calibration(scores, target)(scores)
    np.testing.assert_allclose(found, peer.decision_function(standard), atol=1e-5)


def test_independent_systems_add_their_llrs():
    calibration = fit_calibration(SCORES.T, TARGET)
    assert (*calibration.weights, calibration.offset) == pytest.approx((2, 2, -4), abs=0.15)


@pytest.mark.filterwarnings("error")
def test_separable_constant_and_missing_scores_are_safe():
    target = [False, False, True, True, True]
    llrs = fit_calibration([0, 1, 10, 11, np.nan], target)([0, 11, np.nan])
    assert -10 < llrs[0] < 0 < llrs[1] < 10
    assert np.isnan(llrs[2])
    assert fit_calibration([3] * 5, target)(3) == pytest.approx(0, abs=1e-6)
    with pytest.raises(InputError, match="target and non-target"):
        fit_calibration([0, 1, np.nan, np.nan, np.nan], target)


@pytest.mark.parametrize("n_folds", [3, 5])
def test_an_llr_owes_nothing_to_other_trials_of_its_speakers(n_folds):
    trials = make_trials(20)
    target, folds = trials.target.to_numpy(), Speakers(trials, seed=0).folds(n_folds)
    scores = make_scores(trials, [2])[0, 0, 0]
    before = held_out_llrs(scores, target, folds)
    for trial in range(0, len(trials), 171):
        pair = [trials.model[trial], trials.test_speaker[trial]]
        related = (trials.model.isin(pair) | trials.test_speaker.isin(pair)).to_numpy()
        changed = np.where(related & (trials.index != trial), scores + 1, scores)
        after = held_out_llrs(changed, target, folds)
        assert after[trial] == before[trial]
        assert (after[~related] != before[~related]).any()


def test_reported_costs_ignore_the_scale_of_raw_scores_and_are_near_their_minima():
    trials = make_trials(60, 10)
    scores = make_scores(trials, [2.5])[0, 0, 0]
    results = clean_results(trials, scores, scores / 100 + 7).squeeze()
    assert results.cllr[0].item() == pytest.approx(results.cllr[1].item(), rel=1e-3)
    assert results.cllr.values == pytest.approx(results.min_cllr.values, abs=0.03)
    assert results.act_dcf.values == pytest.approx(results.min_dcf.values, abs=0.05)


def test_fusion_beats_independent_systems_in_any_order_of_trials():
    trials = make_trials(30, 10)
    scores = make_scores(trials, [2, 2])
    scores[0, ..., 7] = np.nan
    results = make_results(trials, scores).assign_coords(noise_trained=("system", [False, True]))
    fused = fuse(results, ["good", "poor"], "both")
    assert (fused.eer.sel(system="both") < results.eer.min("system")).all()
    assert (fused.score.sel(system="both").isnull() == (np.arange(len(trials)) == 7)).all()
    assert fused.noise_trained.sel(system="both")
    backwards = fuse(results.isel(trial=slice(None, None, -1)), ["good", "poor"], "both")
    np.testing.assert_array_equal(backwards.score[..., ::-1], fused.score)


def test_fusion_refuses_too_few_speakers():
    with pytest.raises(InputError, match="too few speakers"):
        fuse(make_results(make_trials(2, same_gender=False)), ["good", "poor"], "both")
