import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import spkdask
from spkdask import InputError, Verifier
from spkdask.evaluation import Cost
from spkdask.frontend import noise
from spkdask.verifier import EnrolmentWarning
from spkdask.verifier.exported import read_exported


@pytest.mark.parametrize("system", ["maxpool", "atbc", "gmm-mfcc", "gmm-plp", "robust"])
def test_the_score_is_the_pipelines(system, finished_run, paths, tmp_path):
    run = spkdask.open_run(finished_run)
    verifier = Verifier(spkdask.export(finished_run, system, tmp_path / "model"))
    first, *rest = paths["spk0002", "enrol"]
    verifier.enrol("anyone", rest, gender="female")
    verifier.enrol("anyone", first)
    scores = run.results.score.sel(system=system, noise="white", snr=10)
    for cell in scores[scores.speaker == "spk0002"][:6]:
        audio = run.audio(cell.segment.item(), noise="white", snr=10).values
        score = verifier.verify("anyone", audio, sample_rate=8000).score
        assert score == pytest.approx(cell.item(), abs=1e-4)


def test_a_model_holds_no_evaluated_speaker_even_from_an_enrolled_cohort(
    voices, local_cluster, tmp_path
):
    systems = {"maxpool": {"cohort": "enrolled", "atoms": 32}}
    job = {"corpus": {"manifest": voices / "corpus.csv"}, "systems": systems}
    results = spkdask.run(job, tmp_path / "run", local_cluster, progress=False)
    model = spkdask.export(tmp_path / "run", "maxpool", tmp_path / "model")
    run, held = (
        spkdask.open_run(tmp_path / "run"),
        b"".join(f.read_bytes() for f in model.iterdir()),
    )
    assert run.results.identical(results)
    assert b"spk00" not in held
    assert not any(atoms[0].tobytes() in held for atoms in run.dictionary("maxpool").values)
    assert Verifier(model).system.cohort == "background"


def test_thresholds_follow_the_operating_point(model, finished_run, paths):
    verifier = Verifier(model)
    verifier.enrol("ann", paths["spk0000", "enrol"])
    test = paths["spk0000", "test"][0]
    by_cost = verifier.verify("ann", test, cost=Cost(miss=1, false_accept=1, p_target=0.2))
    assert by_cost.threshold == pytest.approx(np.log(4))
    thresholds = read_exported(model).policy.for_tests()
    scores = spkdask.open_results(finished_run).score.sel(system="gmm-plp")
    pooled = np.concatenate([scores[0, :1], *scores[:, 1:]])[:, ~scores.target]
    passing = thresholds.calibration(pooled) >= verifier.verify("ann", test).threshold
    assert passing.mean() == pytest.approx(0.1, abs=0.01)
    with pytest.raises(InputError, match="more trials"):
        verifier.verify("ann", test, false_accept_rate=1e-4)


def test_nothing_but_speech_is_accepted_even_when_any_score_would_be(model, paths):
    verifier, anything = Verifier(model), Cost(miss=1e30, false_accept=1, p_target=0.5)
    verifier.enrol("ann", paths["spk0000", "enrol"])
    speech, rate = soundfile.read(paths["spk0000", "test"][0])
    assert verifier.verify("ann", speech, sample_rate=rate, cost=anything)
    hiss = noise.pink(len(speech), rate, np.random.default_rng(0))
    for audio in (0 * speech, speech[:0], speech[8000:12000], np.sin(np.arange(30000) / 3), hiss):
        decision = verifier.verify("ann", audio, sample_rate=rate, cost=anything)
        assert not decision
        assert decision.llr is None
        assert verifier.identify(audio, sample_rate=rate, cost=anything).speaker is None
        with pytest.raises(InputError, match="Nothing was changed"):
            verifier.enrol("bob", audio, sample_rate=rate)
    assert list(verifier.speakers()) == ["ann"]


def test_scraps_and_noise_among_good_recordings_do_not_stop_an_enrolment(model, paths):
    speech, rate = soundfile.read(paths["spk0000", "enrol"][0])
    verifier = Verifier(model)
    hiss = noise.pink(len(speech), rate, np.random.default_rng(0))
    with pytest.warns(EnrolmentWarning) as notes:
        verifier.enrol("ann", [speech, speech[8000:12000], np.zeros(100), hiss], sample_rate=rate)
    left_out, little = (str(note.message) for note in notes)
    assert left_out == "recording 4: no voice can be heard; it was left out"
    assert little.startswith("ann has too little speech")
    assert verifier.verify("ann", speech, sample_rate=rate)


def test_a_manifest_enrols_all_who_can_be_as_one_by_one_would(model, manifest, paths, tmp_path):
    rows = manifest[manifest.speaker.isin(["spk0000", "spk0001", "spk0002"])]
    lost = rows.path.where(rows.speaker != "spk0001", "lost.wav")
    rows.assign(path=lost).to_csv(tmp_path / "list.csv", index=False)
    verifier, test = Verifier(model), paths["spk0000", "test"][0]
    with pytest.raises(InputError, match=r"(?s)spk0001 was not enrolled.*lost.wav.*other 2 were"):
        verifier.enrol_manifest(tmp_path / "list.csv")
    assert list(verifier.speakers()) == ["spk0000", "spk0002"]
    verifier.enrol("alone", paths["spk0000", "enrol"], gender="f")
    assert verifier.verify("spk0000", test).score == verifier.verify("alone", test).score


def test_identify_names_the_enrolled_and_turns_strangers_away(model, paths):
    verifier = Verifier(model)
    assert verifier.identify(paths["spk0000", "test"][0]).speaker is None
    for speaker in ("spk0000", "spk0001", "spk0002"):
        verifier.enrol(speaker, paths[speaker, "enrol"])
    answer = verifier.identify(paths["spk0001", "enrol"][0])
    assert answer.speaker == "spk0001"
    assert [each.llr for each in answer.ranking] == sorted(
        (e.llr for e in answer.ranking), reverse=True
    )
    strangers = [verifier.identify(paths[f"spk000{n}", "test"][0]) for n in range(3, 8)]
    assert sum(map(bool, strangers)) <= 1
    assert verifier.identify(paths["spk0001", "enrol"][0], top=2).ranking == answer.ranking[:2]


def test_audio_in_any_form_scores_like_its_file(model, paths):
    verifier, path = Verifier(model), paths["spk0000", "test"][0]
    verifier.enrol("ann", paths["spk0000", "enrol"])
    integers, rate = soundfile.read(path, dtype="int16")
    expected, content = verifier.verify("ann", path), Path(path).read_bytes()
    tracks = np.array([integers[::-1], integers])
    assert verifier.verify("ann", tracks, sample_rate=rate, channel="B") == expected
    for audio in (integers, content, bytearray(content), io.BytesIO(content)):
        assert verifier.verify("ann", audio, sample_rate=rate) == expected
    for options, words in [({}, "pass sample_rate"), ({"sample_rate": 4000}, "4000 Hz")]:
        with pytest.raises(InputError, match=words):
            verifier.verify("ann", integers, **options)


def test_export_overwrites_no_model_and_damage_is_noticed(model, finished_run):
    with pytest.raises(InputError, match="new folder"):
        spkdask.export(finished_run, "atbc", model)
    content = bytearray((model / "arrays.npz").read_bytes())
    content[len(content) // 2] ^= 1
    (model / "arrays.npz").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        Verifier(model)


def test_the_commands_exit_0_to_accept_1_to_reject_and_2_for_bad_input(
    finished_run, paths, tmp_path
):
    def command(*words, stdin=None):
        line = [sys.executable, "-m", "spkdask", *map(str, words)]
        return subprocess.run(line, stdin=stdin, capture_output=True, text=True, cwd=tmp_path)

    run = shutil.copytree(finished_run, tmp_path / "moved")
    assert command("export", run, "--system", "gmm-plp", "--to", "model").returncode == 0
    shutil.rmtree(run)
    own = paths["spk0000", "enrol"]
    enrolled = command("enrol", "model", "../ann", *own)
    assert enrolled.returncode == 0
    assert "nobody is accepted yet" in enrolled.stderr
    others = [paths[f"spk000{n}", "enrol"][0] for n in range(4, 8)]
    assert command("adapt", "model", *others).stdout == "adapted to 4 recording(s)\n"
    assert command("same", "model", *own, "--cost", "1,1,0.5").returncode == 0
    with Path(own[0]).open("rb") as call:
        words = "verify", "model", "../ann", "-", "--json", "--cost", "1,1,0.5"
        accepted = command(*words, stdin=call)
    assert (accepted.returncode, json.loads(accepted.stdout)["accept"]) == (0, True)
    assert command("verify", "model", "../ann", paths["spk0001", "test"][0]).returncode == 1
    assert json.loads(command("identify", "model", own[0], "--json").stdout)["ranking"]
    assert command("remove", "model", "../ann").returncode == 0
    assert command("speakers", "model").stdout == "nobody enrolled\n"
    unknown = command("verify", "model", "../ann", own[0])
    assert unknown.returncode == 2
    assert "enrol them first" in unknown.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_robust_meets_its_false_accept_rate_in_quiet_and_in_noise_alike(
    finished_run, paths, tmp_path
):
    run = spkdask.open_run(finished_run)
    verifier = Verifier(
        spkdask.export(finished_run, "robust", tmp_path / "m", false_accept_rate=0.2)
    )
    verifier.enrol("ann", paths["spk0000", "enrol"])
    impostors = run.results.score.sel(system="robust")[..., ~run.results.target]
    for setting, noise_name, snr, scores in [
        ("quiet", None, np.inf, impostors[0, 0]),
        ("noisy", "white", 10, impostors[:, 1:]),
    ]:
        audio = run.audio("spk0000-test000", noise=noise_name, snr=snr).values
        threshold = verifier.verify("ann", audio, sample_rate=8000).threshold
        llrs = read_exported(verifier.path).policy.thresholds[setting].calibration(scores)
        assert (llrs >= threshold).mean() == pytest.approx(0.2, abs=0.04)
