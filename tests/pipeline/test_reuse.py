"""A second run computes only what depends on the change, and gives what a fresh run would."""

import os

import numpy as np
import pytest
import soundfile
import xarray as xr

import spkdask
from spkdask.store.batches import contents
from spkdask.store.folder import Store
from tests.pipeline.conftest import by_trial


def stored(experiment, kind):
    """How many items of a kind the store holds."""
    store = experiment.out / "store"
    batches = (str(batch.relative_to(store)) for batch in store.glob(f"{kind}/*/*"))
    return sum(len(contents(Store.at(store), batch).keys) for batch in batches)


def assert_as_if_fresh(experiment, results):
    xr.testing.assert_allclose(
        by_trial(results), by_trial(experiment.run(experiment.folder / "fresh")), atol=1e-4
    )


def test_a_finished_job_runs_no_task(experiment):
    first = experiment.run()
    xr.testing.assert_identical(experiment.run(), first)
    assert experiment.stages_run() == set()


def test_each_option_reruns_its_own_stage_and_those_after_it(experiment):
    experiment.run()
    for system, option, value, stages in [
        ("atbc", "rho", [3, np.inf], {"background", "enrolment", "scoring"}),
        ("gmm-mfcc", "relevance", 8, {"enrolment", "scoring"}),
        ("gmm-mfcc", "norm", "as", {"normalisation", "scoring"}),
        ("maxpool", "coding", "separate", {"scoring"}),
        ("maxpool", "warp_seconds", 0, {"features", "enrolment", "scoring"}),
    ]:
        experiment.job["systems"][system][option] = value
        results = experiment.run()
        assert experiment.stages_run() == stages, option
    assert_as_if_fresh(experiment, results)


def test_systems_with_one_front_end_share_its_features(experiment):
    del experiment.job["systems"]["maxpool"]
    experiment.run()
    experiment.job["systems"]["maxpool"] = {"atoms": 32}
    experiment.run()
    assert experiment.stages_run() == {"enrolment", "scoring"}


def test_one_more_noise_touches_only_the_tests(experiment):
    experiment.run()
    before = stored(experiment, "features")
    experiment.job["noise"] = {"snr": [5], "sources": {"pink": "pink"}}
    experiment.run()
    assert experiment.stages_run() == {"features", "scoring"}
    assert stored(experiment, "features") - before == 2 * (experiment.rows.role == "test").sum()


def test_one_more_speaker_adds_only_their_recordings_and_models(experiment, manifest):
    newcomer = manifest.speaker == "spk0003"
    experiment.rows = manifest[~newcomer]
    experiment.run()
    before = stored(experiment, "features"), stored(experiment, "models")
    experiment.rows = manifest
    results = experiment.run()
    assert stored(experiment, "features") - before[0] == 2 * newcomer.sum()
    assert stored(experiment, "models") - before[1] == len(experiment.job["systems"])
    assert_as_if_fresh(experiment, results)


def test_a_file_replaced_with_its_size_and_time_kept_changes_only_its_own_scores(experiment):
    at = experiment.rows.index[experiment.rows.role == "test"][0]
    samples, rate = soundfile.read(experiment.rows.path[at])
    experiment.rows.loc[at, "path"] = path = str(experiment.folder / "edited.wav")
    soundfile.write(path, samples, rate)
    before = experiment.run()
    time = os.stat(path).st_mtime_ns  # noqa: PTH116
    soundfile.write(path, samples[::-1], rate)
    os.utime(path, ns=(time, time))
    after = experiment.run()
    assert experiment.stages_run() == {"features", "scoring"}
    assert ((after.score != before.score) == (after.segment == experiment.rows.id[at])).all()


def test_corrected_labels_change_the_metrics_without_any_task(experiment):
    results = experiment.run()
    columns = results.speaker.values, results.segment.values, ~results.target.values
    experiment.add_trials(f"{a} {b} {int(c)}" for a, b, c in zip(*columns, strict=True))
    experiment.rows.loc[experiment.rows.role == "test", "speaker"] = ""
    np.testing.assert_allclose(experiment.run().eer, 1 - results.eer, atol=1e-6)
    assert experiment.stages_run() == set()


def test_audio_that_changes_after_its_check_is_never_stored(experiment, monkeypatch):
    at = experiment.rows.index[experiment.rows.role == "test"][0]
    samples, rate = soundfile.read(experiment.rows.path[at])
    experiment.rows.loc[at, "path"] = path = str(experiment.folder / "edited.wav")
    soundfile.write(path, samples, rate)
    with monkeypatch.context() as patch, pytest.raises(spkdask.RunError, match="has changed since"):
        patch.setattr(
            "spkdask.pipeline.driver.record_needs",
            lambda *_: soundfile.write(path, samples[::-1], rate),
        )
        experiment.run()
    soundfile.write(path, samples, rate)
    assert_as_if_fresh(experiment, experiment.run())
