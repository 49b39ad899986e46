import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import spkdask
from spkdask.corpus.utterances import clips_of
from spkdask.effects import Recording
from spkdask.frontend.level import rms, speech_level

JOBS = Path(__file__).parents[2] / "jobs"


def hiss(*shape):
    return np.random.default_rng(shape).uniform(-0.5, 0.5, shape)


def checked(voices, **tables):
    return spkdask.check(
        {"corpus": {"manifest": voices / "corpus.csv"}, "systems": {"atbc": {}}} | tables
    )


def test_problems_of_the_corpus_and_of_each_noise_come_together(experiment):
    experiment.rows.loc[0, "path"] = "gone.wav"
    sounds = {
        "silent": (np.zeros(9000), 8000),
        "slow": (hiss(9000), 6000),
        "two": (hiss(9000, 2), 8000),
    }
    for name, sound in sounds.items():
        soundfile.write(experiment.folder / f"{name}.wav", *sound)
    sources = {name: experiment.folder / f"{name}.wav" for name in sounds}
    experiment.job["noise"] = {"snr": [0], "sources": sources | {"car": "car"}}
    with pytest.raises(spkdask.InputError) as raised:
        experiment.run()
    expected = ["gone.wav", "is silent", "6000 Hz", "channel = 0", "simulated-car"]
    for words, problem in zip(expected, raised.value.problems, strict=True):
        assert words in problem


def test_a_test_meets_one_piece_of_a_folder_of_noises_at_each_stated_snr(voices, tmp_path):
    soundfile.write(tmp_path / "short.wav", hiss(3000), 16000)
    soundfile.write(tmp_path / "gappy.flac", np.pad(hiss(4000), 80000), 8000)
    inputs = checked(voices, noise={"snr": [10, -5], "sources": {"folder": tmp_path}})
    for clip in clips_of(inputs.rows("test")):
        recording = Recording(clip, 8000)
        added = [case.condition.test(recording) - recording.samples for case in inputs.cases[1:]]
        level = speech_level(recording.samples, sample_rate=8000)
        assert [20 * np.log10(level / rms(each)) for each in added] == pytest.approx(
            [10, -5], abs=0.01
        )
        assert np.corrcoef(added)[0, 1] > 0.9999


def test_training_and_test_babble_share_no_speaker_and_use_no_evaluated_one(voices):
    noise, systems = {"snr": [0], "sources": {"crowd": "babble"}}, {"robust": {}}
    inputs = checked(voices, noise=noise, systems=systems)
    heard_in_tests = {clip.speaker for clip in inputs.cases[1].condition.test.clips}
    trained_on = {clip.speaker for clip in inputs.parts["robust", 0][""].copies[0].clips}
    assert len(heard_in_tests) == len(trained_on) == 8
    assert heard_in_tests | trained_on == set(inputs.rows("background").speaker)


def test_cohorts_are_background_speakers_of_the_claims_gender(finished_run, manifest):
    genders = manifest[manifest.role == "background"].groupby("gender").speaker.agg(set)
    scorers = spkdask.open_run(finished_run).trained("atbc").scorers
    assert {key: {m.speaker for m in each.cohort} for key, each in scorers.items()} == dict(genders)


def test_a_noise_folder_may_not_hold_a_lossless_copy_of_evaluated_speech(
    voices, manifest, tmp_path
):
    row = manifest[manifest.role == "enrol"].iloc[0]
    soundfile.write(tmp_path / "crowd.flac", *soundfile.read(row.path, dtype="int16"))
    with pytest.raises(spkdask.InputError, match=rf"crowd\.flac: .* enrol row '{row.id}'"):
        checked(voices, noise={"snr": [0], "sources": {"crowd": tmp_path}})


@pytest.mark.parametrize(
    "name", ["wang-nist2003", "wang-chinese863", "qi-nist2003", "qi-chinese863", "librispeech"]
)
def test_each_shipped_job_runs_on_stand_in_data(name, manifest, voices, tmp_path, local_cluster):
    (jobs := tmp_path / "jobs").mkdir()
    shutil.copy(JOBS / f"{name}.toml", jobs)
    job = spkdask.load_job(jobs / f"{name}.toml")
    (lists := Path(job.settings.corpus.manifest).parent).mkdir(parents=True)
    is_first_half = manifest.speaker.str[-2:] < "08"
    sets = np.where(
        manifest.role == "background", np.where(is_first_half, "timit", "nist2002"), "synthetic"
    )
    manifest.assign(set=sets).to_csv(lists / "corpus.csv", index=False)
    shutil.copy(voices / "trials.txt", lists)
    (noises := jobs / "data" / "noisex92").mkdir(parents=True)
    for noise in ("white", "volvo", "street"):
        soundfile.write(noises / f"{noise}.wav", hiss(19980), 19980)  # NOISEX-92's odd rate
    results = spkdask.run(job, tmp_path / "run", local_cluster, progress=False)
    assert results.system.values.tolist() == list(job.systems)
    assert np.isfinite(results.eer).all()
    assert results.eer.sel(snr=np.inf).min() < 0.3
