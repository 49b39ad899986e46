import base64
import io
import json
import re
import shutil
from xml.etree import ElementTree

import fsspec
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright
from scipy.stats import norm

from spkdask.errors import InputError
from spkdask.evaluation import add_system, is_report, plots, write_report
from tests.evaluation.made_up import (
    AWKWARD_NAMES,
    clean_results,
    crossed_results,
    make_conditions,
    make_results,
    make_scores,
    make_trials,
)

SYSTEMS = [*AWKWARD_NAMES, "$a$ 话"]
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    trials = make_trials([*AWKWARD_NAMES, *"cdefgh"])
    scores = make_scores(trials, [3, 2.5, 2, 1], noises=1)
    scores[..., trials.segment == "<script>-0"] = np.nan
    results = make_results(trials, scores, systems=SYSTEMS[:4], noises=["<b>$n$"])
    results = add_system(results, SYSTEMS[4], scores[0, 0, 0])
    results.attrs |= {"synthetic": 1, "job": json.dumps({"trials": "</pre><script>"})}
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("report") / "report.html"
    dictionaries = {"<script>": random.normal(size=(20, 160)), "$x_{$": random.normal(size=(9, 34))}
    pooled = xr.DataArray(
        random.random((5, 16)), {"speaker": SYSTEMS}, ("speaker", "atom"), attrs={"title": '"><b>'}
    )
    write_report(results, path, dictionaries=dictionaries, pooled=pooled)
    return path


def test_a_browser_shows_names_as_text_and_fetches_nothing(report):
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=OFFLINE).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert page.locator("script, b").count() == 0
        assert set(SYSTEMS) <= set(page.locator("thead th").all_text_contents())
        assert set(AWKWARD_NAMES) <= set(page.locator("tbody th").all_text_contents())
        assert "<script>-0" in page.locator("li").inner_text()
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 7
        assert requests == [report.as_uri()]


def test_plots_show_names_as_text_and_say_synthetic(report):
    images = re.findall(r'base64,([^"]+)"', report.read_text("utf-8"))
    texts = [set(ElementTree.fromstring(base64.b64decode(image)).itertext()) for image in images]
    assert all(any("synthetic voices" in text for text in plot) for plot in texts)
    assert [set(SYSTEMS) <= plot for plot in texts] == [True] * 4 + [False] * 2 + [True]


@pytest.mark.parametrize("rows", ["model == model", "target", "not target"])
@pytest.mark.filterwarnings("error")
def test_tiny_and_one_sided_results_have_a_report(rows):
    trials = make_trials(2, 2, same_gender=False).query(rows)
    write_report(clean_results(trials, trials.target, np.zeros(len(trials))), "memory://r.html")
    assert b"Detection error trade-off" in fsspec.filesystem("memory").cat("r.html")


def test_unlabelled_results_have_a_report_but_no_plots(tmp_path):
    trials = make_trials(2, 2).drop(columns="target")
    results = clean_results(trials, np.zeros(len(trials)))
    write_report(results, tmp_path / "report.html")
    assert "4 trials without labels" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(InputError, match="no labels"):
        plots.det(results)


def test_the_det_curve_of_gaussians_is_a_line_through_the_eer():
    trials = make_trials(20, 200)
    results = clean_results(trials, make_scores(trials, [2])[0, 0, 0])
    figure = plots.det(results)
    x, y = figure.axes[0].lines[-1].get_data()
    middle = (x > -2) & (x < 0)
    assert x[middle] + y[middle] == pytest.approx(-2, abs=0.1)
    assert norm.cdf(np.interp(0, x - y, x)) == pytest.approx(results.eer.item(), abs=0.002)
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_eer_is_plotted_with_its_interval_from_clean_to_the_lowest_snr():
    results = make_results(make_trials())
    street = plots.eer_against_snr(results.isel(snr=[2, 0, 1])).axes[1]
    assert [label.get_text() for label in street.get_xticklabels()] == ["clean", "5", "0"]
    assert street.lines[1].get_ydata() == pytest.approx(100 * results.eer.values[1, 1])
    bars = np.array(street.collections[1].get_segments())
    assert bars[:, 1, 1] == pytest.approx(100 * results.eer_high.values[1, 1])


def test_channels_and_lengths_are_plotted_with_the_deviation_over_seeds():
    conditions = make_conditions(channel=["none", "gsm"], enrol_seconds=[np.inf, 8], seed=[0, 1])
    results = crossed_results(make_trials(), conditions)
    seeds = 100 * results.channel_eer.sel(system="poor", enrol_seconds=[8, np.inf])
    panel = plots.eer_against_duration(results).axes[1]
    assert panel.get_title() == "channel mean"
    assert [label.get_text() for label in panel.get_xticklabels()] == ["8", "whole"]
    assert panel.lines[1].get_ydata() == pytest.approx(seeds.mean("seed").values)
    bars = np.array(panel.collections[1].get_segments())[..., 1]
    assert np.ptp(bars, axis=1) == pytest.approx(2 * seeds.std("seed", ddof=1).values)
    by_channel = plots.eer_by_channel(results.sel(enrol_seconds=8)).axes[0]
    assert by_channel.lines[1].get_ydata()[1] == pytest.approx(seeds[0].mean().item())
    with pytest.raises(InputError, match="no test_seconds axis"):
        plots.eer_against_duration(results, "test_seconds")


def test_plots_go_on_the_callers_axes_and_embed_true_type():
    results, figure = make_results(make_trials()).assign_attrs(synthetic=1), Figure()
    axes = figure.subplots(1, 3)
    assert plots.det(results, conditions=["clean"], ax=axes[0]) is figure
    plots.eer_against_snr(results, ax=axes[1:])
    assert figure.axes == list(axes)
    assert all(panel.lines and "synthetic" in panel.get_title() for panel in axes)
    figure.savefig(pdf := io.BytesIO(), format="pdf")
    assert b"/FontFile2" in pdf.getvalue() and b"/Type3" not in pdf.getvalue()
    with pytest.raises(InputError, match="5 panels"):
        plots.det(results, ax=axes[0])


def test_a_report_of_two_runs_names_each_and_its_origin(tmp_path):
    trials = make_trials()
    job = json.dumps({"sample_rate": 16000, "corpus": {"manifest": "voices.csv"}})
    new = crossed_results(trials, make_conditions(channel=["none", "gsm"], seed=[0, 1]))
    new.attrs |= {
        "job": job,
        "job_file": "j.toml",
        "date": "2031",
        "libraries": '{"spkdask": "9.9"}',
    }
    write_report({"old": clean_results(trials, trials.target), "new": new}, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    for fact in ("voices.csv", "16,000 Hz", "j.toml", "2031", "9.9", "0, 1"):
        assert f"<dd>{fact}</dd>" in page
    assert "old: a against new: poor: old: a is better" in page


def test_a_report_replaces_an_earlier_one_but_no_other_file(tmp_path):
    trials = make_trials(list("abcd"))
    results, path = clean_results(trials, trials.target), tmp_path / "page.html"
    assert not is_report(path)
    write_report(results, path)
    assert is_report(path)
    write_report(results, path)
    path.write_text("my notes")
    assert not is_report(path) and not is_report(tmp_path)
    with pytest.raises(InputError, match="is not a report"):
        write_report(results, path)
    assert path.read_text() == "my notes"
