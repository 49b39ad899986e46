import numpy as np
import pandas as pd
import pytest

from spkdask.errors import InputError
from spkdask.evaluation import Cost, compare, format_table, label_scores, summary_table
from tests.evaluation.made_up import crossed_results, flat_scores, make_conditions, make_trials
from tests.evaluation.test_commands import spkdask

TRIALS = make_trials()
CONDITIONS = make_conditions(["white"], [5, 0])


@pytest.fixture(scope="module")
def results():
    return crossed_results(TRIALS, CONDITIONS)


def test_runs_with_the_same_trials_in_any_order_are_paired(results):
    order = np.random.default_rng(0).permutation(len(TRIALS))
    scores = flat_scores(TRIALS, CONDITIONS)[1:, :, order]
    other = label_scores(
        scores, TRIALS.iloc[order], systems=["good"], conditions=CONDITIONS, seed=5
    )
    across = compare({"x": results, "y": other}, "x: good", "y: good")
    within = compare(results, "good", "poor")
    pd.testing.assert_frame_equal(across.drop(columns="verdict"), within.drop(columns="verdict"))


def test_runs_with_other_trials_are_not_paired_and_say_so(results):
    runs = {"x": results, "y": crossed_results(TRIALS[1:], CONDITIONS)}
    found = compare(runs, "x: poor", "y: poor")
    assert not found.attrs["paired"]
    widths = [(run.eer_high - run.eer_low)[1, 0].values for run in runs.values()]
    width = found.difference_high - found.difference_low
    assert width.values[:3] == pytest.approx(np.hypot(*widths), rel=0.15)
    table = format_table(summary_table(runs), "markdown")
    assert "different trials" in table and "**" not in table


def test_means_over_other_conditions_are_never_set_against_each_other(results):
    runs = {"x": results, "y": crossed_results(TRIALS, make_conditions(["white", "car"], [0]))}
    table = summary_table(runs)
    assert list(table)[-3:] == ["car 0 dB", "noisy mean of x", "noisy mean of y"]
    assert table.loc["x: good", "noisy mean of x"] == summary_table(results).iloc[0, -1]
    found = compare(runs, "x: good", "y: good")
    assert found.loc["noisy mean"].tolist() == pytest.approx(found.loc["white 0 dB"].tolist())
    with pytest.raises(InputError, match="no condition in common"):
        compare({"x": results.sel(snr=[5]), "y": runs["y"]}, "x: good", "y: good")


def test_costs_that_differ_do_not_share_a_table(results):
    runs = {"x": results, "y": crossed_results(TRIALS, CONDITIONS, cost=Cost(miss=1))}
    assert len(summary_table(runs)) == 4
    with pytest.raises(InputError, match="costs differ"):
        summary_table(runs, "min_dcf")


def test_commands_tell_folders_of_one_name_apart(results, monkeypatch):
    monkeypatch.setattr("spkdask.open_results", lambda folder: results)
    table = spkdask("table", "a/out", "b/out/", "--condition", "clean", "--format", "csv")
    names = [line.split(",")[0] for line in table.splitlines()[1:]]
    assert names == ["a/out: good", "a/out: poor", "b/out: good", "b/out: poor"]
    assert "b: good is better" in spkdask("compare", "a", "poor", "good", "--with", "b")
