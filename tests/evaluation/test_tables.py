import csv
import io
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from spkdask.corpus import read_scores
from spkdask.errors import InputError
from spkdask.evaluation import (
    breakdown_table,
    closing_text,
    comparison_table,
    format_table,
    summary_table,
    write_scores,
)
from tests.evaluation.made_up import AWKWARD_NAMES, make_results, make_scores, make_trials

TRIALS = make_trials()
AWKWARD_TABLE = pd.DataFrame({"=A1": -1.5}, index=[*AWKWARD_NAMES, "[a](b)", "*x*", "\\&%"])


@pytest.fixture(scope="module")
def results():
    return make_results(TRIALS)


def test_the_summary_has_clean_once_and_the_noisy_mean(results):
    table = summary_table(results)
    noisy = ["white 5 dB", "white 0 dB", "street 5 dB", "street 0 dB"]
    assert list(table) == ["clean", *noisy, "noisy mean"]
    cell = 100 * results.sel(system="poor", noise="street", snr=0)[["eer", "eer_low", "eer_high"]]
    assert table.loc["poor", "street 0 dB"] == "{:.2f} [{:.2f}, {:.2f}]".format(*cell.values())
    assert table["noisy mean"].str.contains("[", regex=False).all()
    plain = summary_table(results, intervals=False).astype(float)
    assert plain["noisy mean"].values == pytest.approx(plain[noisy].mean(axis=1).values, abs=0.01)


def test_a_selection_of_conditions_does_not_borrow_the_interval_of_all(results):
    means = summary_table(results.sel(snr=[0]))["noisy mean"]
    assert means.tolist() == [f"{100 * m:.2f}" for m in results.eer.sel(snr=0).mean("noise").values]
    with pytest.raises(InputError, match=r"sel\(snr=\[...\]\)"):
        summary_table(results.sel(snr=0))


@pytest.mark.parametrize(
    ("trained", "names"),
    [
        (False, ["white 0 dB", "car 0 dB (simulated)", "cafe 0 dB"]),
        (
            True,
            [
                "white 0 dB (kind seen in training)",
                "car 0 dB (simulated, kind seen in training)",
                "cafe 0 dB",
            ],
        ),
    ],
)
def test_noises_are_named_for_what_they_are(trained, names):
    results = make_results(TRIALS, noises=["white", "car", "cafe"]).assign_coords(
        noise_origin=("noise", ["generated", "simulated", "recorded"]),
        noise_trained=("system", [trained, False]),
    )
    assert list(summary_table(results))[2::2] == names


@pytest.mark.parametrize("form", ["text", "csv", "markdown", "latex"])
def test_every_format_says_when_voices_are_synthetic(results, form):
    assert "synthetic" not in format_table(summary_table(results), form)
    marked = results.assign_attrs(synthetic=1)
    for table in (summary_table(marked, "min_dcf"), breakdown_table(marked, "speaker")):
        assert "synthetic" in format_table(table, form)


def test_closing_text_gives_each_figure_and_silent_test_within_the_line():
    systems = [f"atbc/rho={rho}" for rho in range(12)]
    scores = make_scores(TRIALS, np.linspace(1, 3, 12))
    scores[..., TRIALS.segment == "s03-1"] = np.nan
    results = make_results(TRIALS, scores, systems=systems)
    text = closing_text(results)
    for metric in ("eer", "min_dcf"):
        assert all(cell in text for cell in summary_table(results, metric).values.flat)
    assert "s03-1: every system; every condition" in text
    assert max(map(len, text.splitlines())) <= 120
    unlabelled = make_results(TRIALS.drop(columns="target"), scores, systems=systems)
    assert "s03-1" in closing_text(unlabelled)
    with pytest.raises(InputError, match="no labels"):
        summary_table(unlabelled)


def test_csv_holds_no_formula_and_keeps_numbers():
    rows = list(csv.reader(io.StringIO(format_table(AWKWARD_TABLE, "csv"))))
    assert rows[0][1] == "'=A1"
    assert [row[0] for row in rows[1:5]] == ["<script>", "'=1+1", "$x_{", "a|b"]
    assert rows[1][1] == "-1.5"


def test_markdown_renders_names_as_they_are():
    page = MarkdownIt().enable("table").render(format_table(AWKWARD_TABLE, "markdown"))
    cells = re.findall(r'<td style="text-align:left">([^<]*)</td>', page)
    assert [unescape(cell) for cell in cells] == list(AWKWARD_TABLE.index)


def test_latex_escapes_every_special_character():
    rows = format_table(AWKWARD_TABLE, "latex").splitlines()[4:-2]
    assert [row.removesuffix(r" & $-$1.5 \\") for row in rows] == [
        r"\textless{}script\textgreater{}",
        "=1+1",
        r"\$x\_\{",
        r"a\textbar{}b",
        "{}[a](b)",
        "{}*x*",
        r"\textbackslash{}\&\%",
    ]


def test_the_best_figures_are_bold_and_remarks_are_footnotes(results):
    marked = results.assign_coords(noise_origin=("noise", ["simulated", "recorded"]))
    for transpose in (False, True):
        table = summary_table(marked, ["eer", "identification_accuracy"], transpose=transpose)
        text = format_table(table, "markdown")
        bold = re.findall(r"\*\*(.*?)\*\*", text)
        good = summary_table(marked, ["eer", "identification_accuracy"], intervals=False).loc[
            "good"
        ]
        assert sorted(bold) == sorted(good)
        assert "white 0 dB†" in text and text.endswith("† Simulated noise.\n")
    assert "white 0 dB (simulated)" in format_table(table, "csv")


def test_latex_compiles_within_the_page(tmp_path):
    if shutil.which("pdflatex") is None:
        pytest.skip("pdflatex is not on PATH")
    results = make_results(TRIALS, systems=AWKWARD_NAMES, noises=["white", "a_b", "50%"])
    results = results.assign_coords(noise_origin=("noise", ["simulated"] * 3))
    tables = summary_table(results, ["eer", "min_dcf"]), comparison_table(results, "=1+1", "a|b")
    body = "\n\\newpage\n".join(format_table(table, "latex") for table in tables)
    start = r"\documentclass{article}\usepackage{booktabs}\textwidth6.5in\parindent0pt"
    (tmp_path / "t.tex").write_text(rf"{start}\begin{{document}}{body}\end{{document}}")
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, text=True)
    assert "Output written" in log and "Overfull" not in log


@pytest.mark.parametrize("names", [AWKWARD_NAMES, ["Zoë B", "007", "NA", "a,b"], list("abcd")])
def test_kaldi_scores_read_back_bit_for_bit(names, tmp_path):
    trials = make_trials(names)
    scores = make_scores(trials, [3, 1])
    scores[..., 5] = np.nan
    with (tmp_path / "scores").open("w", encoding="utf-8") as file:
        write_scores(make_results(trials, scores), file, system="poor", noise="street", snr=5)
    found = read_scores(tmp_path / "scores", trials).astype(np.float32)
    np.testing.assert_array_equal(found, scores[1, 1, 1])


def test_csv_scores_are_safe_in_a_spreadsheet():
    results, file = make_results(make_trials(AWKWARD_NAMES)), io.StringIO()
    write_scores(results, file, system="good", format="csv")
    rows = list(csv.DictReader(io.StringIO(file.getvalue())))
    assert {row["model"] for row in rows} == {"<script>", "'=1+1", "$x_{", "a|b"}
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    np.testing.assert_array_equal(
        [np.float32(row["score"]) for row in rows], results.score[0, 0, 0]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "which system"),
        ({"system": "good", "snr": 5}, "which noise"),
        ({"system": "good", "noise": "rain"}, "no noise 'rain': choose from white, street"),
        ({"system": "good", "noise": "white", "snr": 7}, "no SNR 7: choose from inf, 5, 0"),
    ],
)
def test_an_unclear_export_lists_the_choices(results, options, message):
    with pytest.raises(InputError, match=message):
        write_scores(results, io.StringIO(), **options)
