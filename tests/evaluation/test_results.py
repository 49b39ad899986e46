import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from spkdask.errors import InputError
from spkdask.evaluation import (
    Cost,
    add_system,
    closing_text,
    eer,
    min_dcf,
    select_speakers,
    unusable_models,
    unusable_tests,
)
from tests.evaluation.made_up import clean_results, make_results, make_scores, make_trials

TRIALS = make_trials()
SCORES = make_scores(TRIALS, [3, 1.5])


@pytest.fixture(scope="module")
def results():
    return make_results(TRIALS, SCORES)


def test_metrics_select_by_label_and_trials_keep_their_order(results):
    found = results.eer.sel(system="poor", noise="street", snr=0)
    assert found == eer(SCORES[1, 1, 2], TRIALS.target)
    assert results.speaker.values.tolist() == TRIALS.model.tolist()
    assert results.segment.values.tolist() == TRIALS.segment.tolist()
    assert (results.eer.sel(snr=np.inf).std("noise") == 0).all()


def test_shuffled_trials_give_identical_measures():
    scores = SCORES.round(1)
    scores[..., TRIALS.segment == "s03-1"] = np.nan
    order = np.random.default_rng(1).permutation(len(TRIALS))
    shuffled = make_results(TRIALS.iloc[order].astype({"model": str}), scores[..., order])
    expected = make_results(TRIALS, scores)
    assert expected.cllr.notnull().all()
    xr.testing.assert_identical(shuffled.drop_dims("trial"), expected.drop_dims("trial"))


@given(st.integers(0, 1000), st.sampled_from([0, 0.1, 0.8]))
def test_breakdowns_equal_the_eer_of_each_part(seed, unscored):
    random = np.random.default_rng(seed)
    trials = make_trials(4, 3, same_gender=False)
    scores = (random.normal(size=len(trials)) + trials.target.to_numpy()).round()
    scores[1:][random.random(len(trials) - 1) < unscored] = np.nan
    results = clean_results(trials, scores).squeeze()
    for column, found in [("model", results.eer_by_speaker), ("gender", results.eer_by_gender)]:
        parts = trials.assign(score=scores).groupby(column)
        assert found.values == pytest.approx([eer(part.score, part.target) for _, part in parts])


def test_identification_needs_a_closed_set_and_a_strict_winner():
    trials = make_trials(3, 1, same_gender=False)
    scores = np.ravel([[5, 1, 0], [0, 1, 3], [np.nan, 0, 4]])  # models by tests: right, tied, right
    assert clean_results(trials, scores).identification_accuracy == pytest.approx(2 / 3)
    open_set = clean_results(trials.drop(index=2), np.delete(scores, 2))
    assert open_set.identification_accuracy.isnull().all()


def test_silent_tests_are_counted_and_listed():
    scores = SCORES.copy()
    scores[0, 1, 2, TRIALS.segment == "s03-1"] = np.nan
    scores[1, 0, 1] = np.nan
    results = make_results(TRIALS, scores)
    assert results.failure_to_acquire[0, 1, 2] == pytest.approx(1 / 72)
    assert unusable_tests(results).values.tolist() == [["s03-1", "good", "street 0 dB"]]
    not_scored = results.drop_dims("trial").isel(system=1, noise=0, snr=1)
    assert all(values.isnull().all() for values in not_scored.values())


def test_unusable_models_and_tests_are_not_taken_for_each_other():
    pairs = ["mute a", "mute only-mute", "ann a", "ann hush", "only-hush hush", "lone alone"]
    trials = pd.DataFrame(map(str.split, pairs), columns=["model", "segment"])
    scores = np.where(trials.index == 2, 1, np.nan)
    results = clean_results(trials.assign(target=trials.index < 3), scores)
    assert unusable_models(results).values.tolist() == [["mute", "a", "clean"]]
    assert unusable_tests(results).segment.tolist() == ["hush"]
    assert results.failure_to_acquire == 2 / 4  # hush, and perhaps alone
    listed = re.findall(r"^  (.*): every system", closing_text(results), re.MULTILINE)
    assert listed == ["mute", "hush", "lone against alone"]


def test_two_speakers_have_an_eer_but_no_interval_or_calibration():
    results = make_results(make_trials(2, same_gender=False))
    assert results.eer.notnull().all()
    assert results.eer_low.isnull().all()
    assert results.cllr.isnull().all()


@pytest.mark.parametrize("kept", [True, False])
def test_one_class_gives_nan(kept):
    results = make_results(TRIALS[TRIALS.target == kept])
    for name in ("eer", "eer_low", "min_dcf", "cllr", "identification_accuracy", "eer_by_speaker"):
        assert results[name].isnull().all()


def test_unlabelled_trials_have_scores_only():
    results = make_results(TRIALS.drop(columns="target"), SCORES)
    assert list(results.data_vars) == ["score"]
    assert "target" not in results.coords


def test_results_survive_zarr_and_can_be_measured_again(results, tmp_path):
    json.dumps(results.attrs, allow_nan=False)
    results.to_zarr(tmp_path, consolidated=False)
    stored = xr.load_dataset(tmp_path, engine="zarr", consolidated=False)
    xr.testing.assert_identical(stored, results)
    xr.testing.assert_identical(select_speakers(stored, TRIALS.model.unique()), results)


def test_selected_speakers_are_on_both_sides_and_keep_the_cost():
    chosen, cost = ["s00", "s02", "s04", "s05"], Cost(miss=1, p_target=0.3)
    results = clean_results(TRIALS, SCORES[1, 0, 0], cost=cost)
    selected = select_speakers(results.assign_coords(noise_trained=("system", [True])), chosen)
    kept = TRIALS.model.isin(chosen) & TRIALS.test_speaker.isin(chosen)
    assert selected.min_dcf == min_dcf(SCORES[1, 0, 0, kept], TRIALS.target[kept], cost=cost)
    assert selected.noise_trained.all()
    with pytest.raises(InputError, match="no speaker 'nobody'"):
        select_speakers(results, ["nobody"])


def test_an_added_system_is_measured_like_the_others(results):
    marked = results.assign_coords(noise_origin=("noise", ["generated", "recorded"]))
    reordered = results.score.sel(system="good", noise=["street", "white"]).T
    more = add_system(marked.assign_attrs(synthetic=1), "copy", reordered, noise_trained=True)
    xr.testing.assert_equal(more.sel(system="copy", drop=True), more.sel(system="good", drop=True))
    assert more.noise_trained.values.tolist() == [False, False, True]
    assert more.noise_origin.dims == ("noise",)
    assert more.attrs["synthetic"] == 1


def test_clean_scores_alone_leave_the_noisy_conditions_empty(results):
    added = add_system(results, "outside", SCORES[0, 0, 0]).eer.sel(system="outside")
    assert (added.sel(snr=np.inf) == results.eer[0, 0, 0].item()).all()
    assert added.sel(snr=[5, 0]).isnull().all()
    with pytest.raises(InputError, match="shape"):
        add_system(results, "outside", SCORES[0, 0, 0, 1:])
    with pytest.raises(InputError, match="already"):
        add_system(results, "good", SCORES[0])


def test_a_verifier_gets_cost_and_calibration_without_a_heavy_library():
    heavy = {"pandas", "xarray", "sklearn", "scipy", "numba", "matplotlib"}
    code = "import sys; from spkdask.evaluation import Calibration, Cost; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
