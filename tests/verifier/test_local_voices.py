import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import spkdask
from spkdask import InputError, Verifier
from spkdask.corpus import read_audio
from spkdask.effects import Band, Chain, Codec, Recording
from spkdask.evaluation import Cost
from spkdask.verifier import population

ANYTHING = Cost(miss=1e30, false_accept=1, p_target=0.5)


def test_real_telephone_callers_are_told_apart_by_a_model_of_generated_voices(
    finished_run, shared_corpus, tmp_path
):
    def telephone(path):
        samples = read_audio(shared_corpus / path, sample_rate=8000)[:80000]
        return Chain((Band(low=300, high=3400), Codec(name="gsm")))(Recording(samples, 8000))

    rows = pd.read_csv(shared_corpus / "corpus.csv").query("gender == 'm' and role != 'background'")
    files = rows.groupby(["role", "speaker"]).path.agg(list)
    enrolled, strangers = files["enrol"].index[:8], files["enrol"].index[8:28]
    model = spkdask.export(finished_run, "robust", tmp_path / "m", false_accept_rate=0.04)
    verifier = Verifier(model)
    for name in enrolled:
        audio = [telephone(path) for path in files["enrol", name][:6]]
        verifier.enrol(str(name), audio, sample_rate=8000, gender="m")

    def claims(names, call):
        return [verifier.verify(str(name), call, sample_rate=8000) for name in names]

    false = [d for name in strangers for d in claims(enrolled, telephone(files["test", name][0]))]
    true = [claims([name], telephone(files["enrol", name][-1]))[0] for name in enrolled]
    run_impostors = spkdask.open_results(finished_run).sel(system="robust")
    run_threshold = np.nanquantile(run_impostors.score[..., ~run_impostors.target], 0.96)
    assert np.mean([each.score > run_threshold for each in false]) > 0.5
    assert np.mean([each.accept for each in false]) <= 0.08  # set for 4%, on only 160 claims
    assert np.mean([each.accept for each in true]) >= 0.75


def test_with_too_few_local_voices_nobody_is_accepted(bare_model, paths):
    verifier, own = Verifier(bare_model), paths["spk0000", "enrol"]
    verifier.enrol("ann", own)
    verifier.adapt([paths[f"spk000{n}", "test"][0] for n in (1, 2, 3)])
    assert verifier.voices_lacking() == 1
    for answer in (
        verifier.verify("ann", own[0], cost=ANYTHING),
        verifier.identify(own[0], cost=ANYTHING),
        verifier.same(*own, cost=ANYTHING),
    ):
        assert not answer
        assert "enrol 1 more, or give `adapt`" in answer.reason
    verifier.enrol("bob", paths["spk0004", "enrol"])
    assert verifier.verify("ann", own[0])
    verifier.adapt([], replace=True)
    assert not verifier.verify("ann", own[0])
    assert list(verifier.speakers()) == ["ann", "bob"]


def test_copies_of_one_recording_are_one_voice(bare_model, paths):
    verifier, own = Verifier(bare_model), paths["spk0000", "enrol"]
    verifier.enrol("ann", own)
    other = read_audio(paths["spk0001", "test"][0], sample_rate=8000)
    assert verifier.adapt([other / n for n in range(1, 7)], sample_rate=8000) == 6
    assert "enrol 3 more" in verifier.verify("ann", own[0]).reason


def test_a_caller_is_not_held_back_by_their_own_recordings_or_another_name(model, paths):
    verifier, (first, second) = Verifier(model), paths["spk0000", "enrol"]
    *other_calls, call = np.array_split(read_audio(second, sample_rate=8000), 4)
    verifier.enrol("ann", first)
    before = verifier.verify("ann", call, sample_rate=8000)
    verifier.adapt([call, *other_calls], sample_rate=8000)
    verifier.enrol("annie", first)
    assert before
    assert verifier.verify("ann", call, sample_rate=8000).llr == pytest.approx(before.llr)


def test_only_a_run_of_real_voices_can_stand_in_for_local_ones(
    finished_run, bare_model, paths, tmp_path
):
    with pytest.raises(InputError, match="generated voices"):
        spkdask.export(finished_run, "gmm-plp", tmp_path / "trusting", like_run=True)
    settings = bare_model / "model.json"
    settings.write_text(settings.read_text().replace('"like_run": false', '"like_run": true'))
    verifier = Verifier(bare_model)
    verifier.enrol("ann", paths["spk0000", "enrol"])
    assert verifier.verify("ann", paths["spk0000", "enrol"][0])
    assert not verifier.verify("ann", paths["spk0001", "enrol"][0])


def test_same_is_symmetric_and_stores_nothing(model, paths):
    verifier, stored = Verifier(model), (model / "speakers.sqlite").read_bytes()
    (one, again), other = paths["spk0000", "enrol"], paths["spk0001", "enrol"][0]
    assert verifier.same(one, again)
    assert not verifier.same(one, other)
    assert verifier.same(one, other) == verifier.same(other, one)
    assert verifier.same(one, np.zeros(9000), sample_rate=8000).reason.startswith("recording 2")
    assert (model / "speakers.sqlite").read_bytes() == stored


def test_stored_scores_equal_fresh_ones_however_speakers_came_and_went(
    bare_model, paths, monkeypatch, tmp_path
):
    monkeypatch.setattr(population, "SAMPLED_SPEAKERS", 5)
    verifier, call = Verifier(bare_model), paths["spk0000", "test"][0]
    for n in range(8):
        verifier.enrol(f"spk000{n}", paths[f"spk000{n}", "enrol"][0])
    verifier.remove("spk0003")
    verifier.enrol("spk0001", paths["spk0001", "enrol"][1], replace=True)
    verifier.enrol("spk0002", paths["spk0002", "test"][0])
    afresh = shutil.copytree(bare_model, tmp_path / "afresh")
    with closing(sqlite3.connect(afresh / "speakers.sqlite")) as database, database:
        assert database.execute("DELETE FROM probe_scores").rowcount == 7
    for name in verifier.speakers():
        expected = Verifier(afresh).verify(name, call).llr
        assert verifier.verify(name, call).llr == pytest.approx(expected, abs=1e-4)
