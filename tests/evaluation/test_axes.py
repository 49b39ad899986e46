import io

import numpy as np
import pytest
import xarray as xr

from spkdask.errors import InputError
from spkdask.evaluation import (
    add_system,
    breakdown_table,
    closing_text,
    compare,
    eer,
    fuse,
    label_scores,
    select_speakers,
    summary_table,
    write_scores,
)
from tests.evaluation.made_up import crossed_results, flat_scores, make_conditions, make_trials

TRIALS = make_trials(12, 4)
CHANNELS = ["none", "office", "mobile"]
CONDITIONS = make_conditions(
    ["white", "cafe"], [5], channel=CHANNELS, test_seconds=[2, np.inf], seed=[4, 7]
)
SCORES = flat_scores(TRIALS, CONDITIONS)
OPTIONS = {"rho": [3, None], "seed": [1, 2], "norm": [None, "t"], "denoise": [True, False]}


@pytest.fixture(scope="module")
def results():
    return crossed_results(TRIALS, CONDITIONS, options=OPTIONS)


def test_every_condition_is_found_under_its_labels_in_any_order_of_rows():
    rows = np.random.default_rng(0).permutation(len(CONDITIONS))
    shuffled = CONDITIONS.iloc[rows]
    results = label_scores(SCORES[:, rows], TRIALS, systems=["a", "b"], conditions=shuffled)
    for row, place in enumerate(CONDITIONS.drop(columns="noise_origin").to_dict("records")):
        found = results.sel(place | {"noise": place["noise"].replace("none", "cafe")})
        np.testing.assert_array_equal(found.score, SCORES[:, row])
        assert found.eer[1] == eer(SCORES[1, row], TRIALS.target)


def test_an_axis_exists_only_when_asked_for():
    plain = crossed_results(TRIALS, make_conditions(["white"], [0]))
    assert plain.score.dims == ("system", "noise", "snr", "trial")
    assert "channel_eer" not in plain
    channels = crossed_results(TRIALS, make_conditions(channel=CHANNELS))
    assert channels.eer.dims == ("system", "channel", "noise", "snr")
    assert list(summary_table(channels)) == ["clean", "office", "mobile", "channel mean"]
    assert summary_table(channels)["channel mean"].str.endswith("]").all()
    assert list(compare(channels, "good", "poor").index) == list(summary_table(channels))
    with pytest.raises(InputError, match="every combination"):
        crossed_results(TRIALS, CONDITIONS[:-1])


def test_each_mean_leaves_out_the_other_kind_of_trouble(results):
    noisy = results.eer.sel(channel="none", snr=5, drop=True).mean("noise")
    channels = results.eer.sel(channel=CHANNELS[1:], noise="white", snr=np.inf, drop=True)
    np.testing.assert_allclose(results.noisy_eer, noisy)
    np.testing.assert_allclose(results.channel_eer, channels.mean("channel"))
    assert (results.channel_eer_low < results.channel_eer).all()
    assert (results.channel_eer < results.channel_eer_high).all()


def test_tables_give_the_mean_and_deviation_over_seeds(results):
    table, poor = summary_table(results), results.sel(system="poor", test_seconds=2)
    for name, seeds in {
        "mobile, cafe 5 dB, 2 s test": 100 * poor.eer.sel(channel="mobile", noise="cafe", snr=5),
        "channel mean, 2 s test": 100 * poor.channel_eer,
    }.items():
        assert table.loc["poor", name] == f"{seeds.mean():.2f} ± {seeds.std(ddof=1):.2f}"
        assert compare(results, "poor", "good").eer_a[name] == pytest.approx(seeds.mean() / 100)
        assert table.loc["poor", name] in closing_text(results)
    assert summary_table(results.sel(seed=7)).stack().str.endswith("]").all()
    assert "poor, channel mean, whole test" in breakdown_table(results, "gender")


def test_a_channel_cannot_take_the_heading_of_clean_speech():
    results = crossed_results(TRIALS, make_conditions(channel=["none", "clean"]))
    assert list(summary_table(results)) == ["clean", "clean channel", "channel mean"]


def test_options_are_coordinates_that_survive_zarr_and_a_new_system(results, tmp_path):
    assert results.option_seed.values.tolist() == [1, 2]
    assert results.seed.values.tolist() == [4, 7]
    results.to_zarr(tmp_path, consolidated=False)
    stored = xr.load_dataset(tmp_path, engine="zarr", consolidated=False)
    xr.testing.assert_identical(stored, results)
    more = add_system(stored, "copy", stored.score.sel(system="good").T)
    np.testing.assert_array_equal(more.rho, [3, np.nan, np.nan])
    assert more.norm.values.tolist() == ["", "t", ""]
    for name in ("eer_low", "channel_eer_high", "score"):
        np.testing.assert_array_equal(more[name][2], more[name][0])


@pytest.mark.parametrize("chosen", [{}, {"channel": "mobile", "seed": 7}, {"snr": [np.inf]}])
def test_selections_can_be_measured_again_and_fused(results, chosen):
    part = results.sel(test_seconds=[2], **chosen)
    again = select_speakers(part, TRIALS.model.unique())
    xr.testing.assert_identical(
        again[["eer", "eer_low", "score"]], part[["eer", "eer_low", "score"]]
    )
    fused = fuse(part, ["good", "poor"], "both").score
    assert np.corrcoef(fused[0].values.ravel(), fused[2].values.ravel())[0, 1] > 0.7


def test_outside_scores_go_only_where_they_belong(results):
    added = add_system(results.sel(test_seconds=2), "outside", SCORES[0, 0]).eer[2]
    assert (added.notnull() == ((added.channel == "none") & (added.snr == np.inf))).all()
    with pytest.raises(InputError, match="test_seconds"):
        add_system(results, "outside", SCORES[0, 0])


def test_an_export_needs_each_axis_that_is_not_plain(results):
    file, place = io.StringIO(), {"system": "poor", "channel": "mobile", "test_seconds": 2}
    write_scores(results, file, seed=7, **place)
    found = [np.float32(line.split()[2]) for line in file.getvalue().splitlines()]
    np.testing.assert_array_equal(found, results.score.sel(seed=7, **place)[0, 0])
    with pytest.raises(InputError, match=r"which seed\? Choose from 4, 7"):
        write_scores(results, file, **place)
    with pytest.raises(InputError, match="no enrol_seconds axis"):
        write_scores(results, file, seed=7, enrol_seconds=5, **place)
