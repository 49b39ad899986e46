import json

import numpy as np
import pytest
from typer.testing import CliRunner

from spkdask.cli import app
from spkdask.errors import InputError
from spkdask.evaluation import cllr
from tests.evaluation.made_up import make_results, make_trials

TRIALS = make_trials()


def spkdask(*arguments):
    result = CliRunner().invoke(app, [str(part) for part in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


@pytest.fixture
def run(monkeypatch):
    """Made-up results, in place of those of a finished run."""
    results = make_results(TRIALS)
    monkeypatch.setattr("spkdask.open_results", lambda folder: results)
    return results


@pytest.fixture
def worked_example(tmp_path):
    labels = ["nontarget", "target"] * 4
    trials = write(tmp_path / "trials", (f"m t{n} {label}" for n, label in enumerate(labels)))
    scores = write(tmp_path / "scores", (f"m t{n} {n}" for n in reversed(range(8))))
    return "evaluate", "--trials", trials, "--scores", scores


def test_evaluate_gives_the_worked_example(worked_example):
    figures = json.loads(spkdask(*worked_example, "--json"))
    assert [figures[name] for name in ("eer", "rocch_eer", "min_dcf")] == [0.5, 0.375, 0.75]
    assert figures["cllr"] == cllr(range(8), [0, 1] * 4)
    assert figures["calibrated_cllr"] is None
    assert ["ROCCH-EER", "(%)", "37.50"] in map(str.split, spkdask(*worked_example).splitlines())


def test_evaluate_takes_a_cost(worked_example):
    options = "--c-miss", 1, "--c-fa", 2, "--p-target", 0.5
    figures = json.loads(spkdask(*worked_example, *options, "--json"))
    assert figures["act_dcf"] == pytest.approx(2 * 0.75)  # the threshold is ln 2
    with pytest.raises(InputError, match="--p-target"):
        spkdask(*worked_example, "--p-target", 1)


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("scores", ["m t0 1"], "no score for 7"),
        ("scores", [f"m t{n} nan" for n in range(8)], "every score is NaN"),
        ("trials", ["m t0", "m t1"], "both target and non-target"),
        ("trials", ["m t0 target"], "both target and non-target"),
    ],
)
def test_evaluate_refuses_what_it_cannot_measure(worked_example, tmp_path, name, lines, message):
    write(tmp_path / name, lines)
    with pytest.raises(InputError, match=message):
        spkdask(*worked_example)


def test_exported_scores_evaluate_to_the_same_figures(run, tmp_path):
    labels = np.where(TRIALS.target, "target", "nontarget")
    lines = map(" ".join, zip(TRIALS.model, TRIALS.segment, labels, strict=True))
    trials = write(tmp_path / "trials", lines)
    exported = spkdask("scores", "DIR", "--system", "poor", "--noise", "street", "--snr", 0)
    scores = write(tmp_path / "scores", exported.splitlines())
    figures = json.loads(spkdask("evaluate", "--trials", trials, "--scores", scores, "--json"))
    for name in ("eer", "eer_low", "eer_high", "min_dcf", "min_cllr"):
        assert figures[name] == run[name].sel(system="poor", noise="street", snr=0)


def test_a_noise_without_an_snr_is_not_taken_for_clean_speech(run):
    with pytest.raises(InputError, match="needs --snr"):
        spkdask("scores", "DIR", "--system", "poor", "--noise", "street")


def test_table_and_compare_print_the_figures_of_a_run(run):
    table = spkdask("table", "DIR", "--metric", "min_dcf", "--format", "csv")
    assert table.splitlines()[1].startswith(f"good,{run.min_dcf[0, 0, 0]:.3f},")
    assert len(spkdask("table", "DIR", "--by", "speaker", "--format", "csv").splitlines()) == 1 + 12
    assert spkdask("compare", "DIR", "poor", "good").endswith("good is better\n")
    with pytest.raises(InputError, match="no metric 'err'"):
        spkdask("table", "DIR", "--metric", "err")
