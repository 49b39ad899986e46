import json

import numpy as np
import pytest
import soundfile
import xarray as xr

import spkdask
from spkdask.evaluation import closing_text
from tests.pipeline.conftest import by_trial


def test_results_are_labelled_and_every_system_beats_chance(finished_run):
    results = spkdask.open_results(finished_run)
    assert results.score.dims == ("system", "noise", "snr", "trial")
    assert results.snr.values.tolist() == [np.inf, 10, 0]
    assert (results.target == (results.speaker == results.test_speaker)).all()
    clean = results.score.sel(snr=np.inf)
    np.testing.assert_array_equal(clean.sel(noise="white"), clean.sel(noise="crowd"))
    assert (results.eer.sel(snr=np.inf) < 0.4).all()
    assert results.eer.sel(snr=0).mean() > results.eer.sel(snr=np.inf).mean()
    assert json.loads(results.attrs["job"])["systems"]["atbc"]["rho"] == 50
    assert "synthetic" in closing_text(results).lower()


def test_plain_xarray_opens_the_same_results(experiment):
    returned = experiment.run()
    assert returned.noise.values.tolist() == ["none"]
    xr.testing.assert_identical(returned, spkdask.open_results(experiment.out))
    stored = xr.open_zarr(experiment.out / "results.zarr", consolidated=False)
    np.testing.assert_array_equal(stored.score, returned.score)


def test_scores_depend_on_neither_the_order_of_lists_nor_other_tests(experiment):
    experiment.job["noise"] = {"snr": [5], "sources": {"crowd": "babble"}}
    experiment.job["systems"]["enrolled"] = {"kind": "maxpool", "atoms": 32, "cohort": "enrolled"}
    everything = experiment.run()
    trials = everything.trial.values[::-3]
    experiment.rows = experiment.rows.sample(frac=1, random_state=0)
    experiment.add_trials(
        f"{everything.speaker.values[at]} {everything.segment.values[at]}"
        for at in [*trials, trials[0]]
    )
    some = experiment.run(experiment.folder / "afresh")
    assert "eer" not in some
    np.testing.assert_allclose(some.score, everything.score[..., [*trials, trials[0]]], atol=1e-4)


def test_another_seed_draws_other_noise(experiment):
    experiment.job["noise"] = {"snr": [0], "sources": {"white": "white"}}
    experiment.job["systems"] = {"atbc": {}}
    heard = []
    for seed in (0, 1):
        experiment.job["seed"] = seed
        segment = experiment.run().segment.values[0]
        heard.append(spkdask.open_run(experiment.out).audio(segment, noise="white", snr=0))
    assert np.corrcoef(heard)[0, 1] < 0.7


def replace_tests(experiment, edits):
    """Add edited copies of one test, and return its id."""
    original = experiment.rows[experiment.rows.role == "test"].iloc[0]
    samples, rate = soundfile.read(original.path)
    for name, (edit, subtype) in edits.items():
        soundfile.write(experiment.folder / name, edit(samples), rate, subtype)
        row = original.to_dict() | {"id": name, "path": name}
        experiment.rows.loc[len(experiment.rows)] = row
    return original.id


@pytest.fixture(scope="module")
def robust(finished_run, tmp_path_factory):
    """A table for one that is trained already."""
    trained = spkdask.open_run(finished_run).trained("robust")
    return {"trained": spkdask.save(trained, tmp_path_factory.mktemp("robust"))}


def test_one_recording_scores_alike_however_it_is_stored(experiment, robust):
    experiment.job["systems"]["robust"] = robust
    original = replace_tests(
        experiment,
        {
            "same.flac": (lambda x: x, "PCM_24"),
            "same.nist": (lambda x: x, "PCM_16"),
            "same.wav": (lambda x: x, "FLOAT"),
            "tenth.wav": (lambda x: x / 10, "PCM_16"),
            "offset.wav": (lambda x: x / 2 + 0.3, "PCM_16"),
            "padded.wav": (lambda x: np.pad(x, 8000 * 30), "PCM_16"),
            "clipped.wav": (lambda x: np.clip(x, -x.std() * 3, x.std() * 3), "PCM_16"),
        },
    )
    scores = by_trial(experiment.run()).squeeze()
    reference = scores.sel(segment=original, drop=True)
    for name in ("same.flac", "same.nist", "same.wav"):
        np.testing.assert_array_equal(scores.sel(segment=name), reference)
    for name, least in [("tenth", 0.99), ("offset", 0.99), ("padded", 0.9), ("clipped", 0.5)]:
        edited = scores.sel(segment=f"{name}.wav", drop=True)
        assert (xr.corr(edited, reference, "speaker") > least).all(), name


def test_silent_and_very_short_tests_are_listed_rejections(experiment, robust):
    experiment.job["noise"] = {"snr": [0], "sources": {"white": "white"}}
    experiment.job["systems"]["robust"] = robust
    edits = {
        "silent.wav": lambda x: 0 * x,
        "short.wav": lambda x: x[8000:8800],
        "one.wav": lambda x: x[:1],
    }
    replace_tests(experiment, {name: (edit, "PCM_16") for name, edit in edits.items()})
    results = experiment.run()
    assert (results.score.isnull() == results.segment.isin(list(edits))).all()
    assert (results.failure_to_acquire > 0).all()
    assert all(name in closing_text(results) for name in edits)


def test_an_unusable_enrolment_is_a_listed_rejection_unless_all_are(experiment):
    experiment.job["systems"]["gmm-mfcc"]["norm"] = "s"
    soundfile.write(experiment.folder / "hush.wav", np.zeros(16000), 8000)
    row = {"id": "hush", "path": "hush.wav", "speaker": "mute", "role": "enrol", "gender": "f"}
    experiment.rows.loc[len(experiment.rows)] = row
    results = experiment.run()
    assert (results.score.isnull() == (results.speaker == "mute")).all()
    assert "mute" in closing_text(results)
    experiment.rows = experiment.rows.query("role != 'enrol' or speaker == 'mute'")
    with pytest.raises(spkdask.InputError, match="no model has a usable enrolment"):
        experiment.run()


def test_a_long_test_scores_the_mean_of_its_pieces(experiment):
    experiment.job["systems"] = {"gmm-mfcc": experiment.job["systems"]["gmm-mfcc"]}
    first, second = experiment.rows[experiment.rows.role == "test"].path.iloc[:2]
    halves = [np.resize(soundfile.read(path)[0], 301 * 8000) for path in (first, second)]
    edits = {"a.wav": halves[0], "b.wav": halves[1], "long.wav": np.concatenate(halves)}
    replace_tests(experiment, {name: (lambda _, x=x: x, "PCM_16") for name, x in edits.items()})
    scores = by_trial(experiment.run()).squeeze()
    a, b, whole = (scores.sel(segment=name, drop=True) for name in edits)
    np.testing.assert_allclose(whole, (a + b) / 2, atol=1e-5)
    trial = spkdask.open_run(experiment.out).trial("gmm-mfcc", whole.speaker.values[0], "long.wav")
    assert trial.score == pytest.approx(whole.values[0], abs=1e-5)


def test_two_speakers_without_genders_and_with_3_s_of_enrolment_are_scored(experiment):
    rows = experiment.rows.drop(columns="gender")
    experiment.rows = rows[(rows.role == "background") | rows.speaker.isin(["spk0000", "spk0001"])]
    experiment.job["corpus"]["enrol_seconds"] = 3
    experiment.job["systems"] = {kind: {} for kind in ("maxpool", "atbc", "gmm-plp")}
    experiment.job["systems"]["robust"] = {"augment": 1, "restore": False}
    results = experiment.run()
    assert np.isfinite(results.score).all()
    assert (results.eer <= 0.25).all()


def test_without_a_background_only_an_enrolled_cohort_runs(experiment):
    experiment.rows = experiment.rows[experiment.rows.role != "background"]
    with pytest.raises(spkdask.InputError, match="needs background speakers") as raised:
        experiment.run()
    assert len(raised.value.problems) == 3
    experiment.job["systems"] = {"maxpool": {"cohort": "enrolled", "atoms": 32}}
    assert experiment.run().eer < 0.4


def test_outside_scores_join_as_one_more_system(experiment):
    experiment.job["noise"] = {"snr": [5], "sources": {"white": "white"}}
    experiment.job["systems"] = {"atbc": {}}
    results = experiment.run()
    columns = results.speaker.values, results.segment.values, results.target.values
    lines = [
        f"{speaker} {segment} {int(same)}" for speaker, segment, same in zip(*columns, strict=True)
    ]
    for name in ("clean.txt", "white_5.txt"):
        (experiment.folder / name).write_text("\n".join(lines[::-1]))
    files = {
        "clean": experiment.folder / "clean.txt",
        "noisy": experiment.folder / "{noise}_{snr}.txt",
    }
    experiment.job["scores"] = {"oracle": files}
    assert (experiment.run().eer.sel(system="oracle") == 0).all()
    (experiment.folder / "white_5.txt").write_text("\n".join(lines[1:]))
    with pytest.raises(spkdask.InputError, match=r"scores\.oracle: .*white_5\.txt"):
        experiment.run()
