import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from spkdask.errors import InputError
from spkdask.evaluation import compare, eer
from spkdask.evaluation.evaluator import Evaluator, with_all_columns
from spkdask.evaluation.kernels import resampled_eers, resampled_totals
from spkdask.evaluation.metrics import Roc, best_first
from spkdask.evaluation.speakers import Speakers
from tests.evaluation.made_up import clean_results, make_results, make_scores, make_trials


@given(st.integers(0, 1000), st.integers(0, 3))
def test_a_replicate_is_the_eer_of_trials_repeated_by_both_speakers_draws(seed, decimals):
    random = np.random.default_rng(seed)
    speakers = Speakers(make_trials(5, 3, same_gender=False), seed=0)
    target, claimed, true = speakers.target, speakers.claimed, speakers.true
    scores = (random.normal(size=len(target)) + target).round(decimals)
    scores[random.random(len(target)) < 0.1] = np.nan
    draws = random.integers(3, size=(5, 20), dtype=np.uint8)
    order, roc = best_first(scores), Roc.from_scores(scores, target)
    ranked = target[order], claimed[order], true[order]
    totals = resampled_totals(*ranked, draws)
    found = resampled_eers(roc.hits + roc.false_accepts, *ranked, draws, totals)
    repeats = np.where(target, draws[claimed].T, draws[claimed].T * draws[true].T)
    expected = [eer(scores.repeat(times), target.repeat(times)) for times in repeats]
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_intervals_cover_the_truth_among_few_speakers():
    coverage = runpy.run_path(Path(__file__).parents[2] / "jobs/benchmarks/intervals.py")[
        "coverage"
    ]
    assert coverage(10, 2.5, 0.6, tests=10, runs=1000) == pytest.approx([0.95] * 4, abs=0.02)


def test_a_system_without_errors_is_not_called_perfect():
    trials = make_trials(10, 10)
    results = clean_results(trials, trials.target).squeeze()
    wilson = binomtest(0, 100).proportion_ci(method="wilson")
    assert (results.eer_low, results.eer_high) == pytest.approx(wilson, abs=1e-5)


def test_speakers_are_recovered_from_a_list_whose_models_are_utterances():
    trials = make_trials(6, 2)
    twice = trials.loc[trials.index.repeat(2)]
    models = twice.model.astype(str) + np.tile(["/a", "/b"], len(trials))
    bare = Speakers(with_all_columns(twice[["segment", "target"]].assign(model=models)), seed=0)
    named = Speakers(twice, seed=0)
    np.testing.assert_array_equal([bare.claimed, bare.true], [named.claimed, named.true])


def test_more_speakers_than_the_limit_are_drawn_in_groups(monkeypatch):
    trials = make_trials(120, 2)
    scores = make_scores(trials, [2])[0, 0, 0]
    single = Evaluator(trials).measure(scores).eer_replicates
    monkeypatch.setattr("spkdask.evaluation.speakers.MOST_SPEAKERS", 61)
    evaluator = Evaluator(trials)
    assert evaluator.speakers.count == 61
    assert evaluator.measure(scores).eer_replicates.std() == pytest.approx(single.std(), rel=0.25)


def test_a_clear_winner_is_named_whichever_comes_first():
    results = make_results(make_trials(30, 8))
    found = compare(results, "good", "poor")
    assert set(found.verdict) == set(compare(results, "poor", "good").verdict) == {"good is better"}
    good, poor = results.eer.sel(snr=[5, 0]).mean(["noise", "snr"]).values
    mean = found.loc["noisy mean"]
    assert mean.relative_error_reduction == pytest.approx((poor - good) / poor)
    assert mean.difference_low < good - poor < mean.difference_high < 0
    assert mean.ratio_low < good / poor < mean.ratio_high < 1


def test_pairing_finds_a_small_steady_gain_that_separate_intervals_hide():
    trials = make_trials(40, 10)
    scores = make_scores(trials, [2])[0, 0, 0]
    results = clean_results(trials, scores + 0.15 * trials.target, scores, 2 * scores)
    assert results.eer_high.sel(system="a") > results.eer_low.sel(system="b")
    assert compare(results, "a", "b").verdict["clean"] == "a is better"
    assert compare(results, "b", "c").verdict["clean"] == "no clear difference"


def test_no_verdict_without_the_evidence():
    trials = make_trials(2, same_gender=False)
    results = clean_results(trials, trials.target, ~trials.target, [np.nan] * len(trials))
    assert compare(results, "b", "a").verdict["clean"] == "too few speakers"
    assert compare(results, "a", "c").verdict["clean"] == "n/a"
    with pytest.raises(InputError, match="no system 'z': choose from a, b, c"):
        compare(results, "a", "z")
