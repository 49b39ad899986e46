import zipfile

import numpy as np
import pytest

import spkdask
from spkdask.halves import halved
from spkdask.verifier import shortlist
from spkdask.verifier.packing import pack, unpack


def test_arrays_come_back_exactly_in_fewer_bytes_and_damage_is_noticed():
    rng = np.random.default_rng(0)
    mixed = {"short": 1e9 * rng.random(192, np.float32), "table": rng.random((30, 2)).T}
    half = {"long": halved(rng.standard_normal(20_000)), "none": np.empty((0, 3), int)}
    content = pack([mixed, None, half])
    np.testing.assert_equal(unpack(content), [mixed, {}, half])
    assert unpack(content)[2]["long"].dtype == np.float32
    assert len(content) < 0.55 * half["long"].nbytes
    with pytest.raises(zipfile.BadZipFile):
        unpack(content[:-9] + b"?" + content[-8:])


def test_the_short_list_finds_the_best_speakers_and_follows_changes(
    finished_run, manifest, paths, tmp_path, monkeypatch
):
    monkeypatch.setattr(shortlist, "RESCORED", 1)
    verifier = spkdask.Verifier(spkdask.export(finished_run, "robust", tmp_path / "model"))
    tests = manifest[manifest.role == "test"]
    tests.assign(role="enrol", speaker=tests.id).to_csv(tmp_path / "list.csv", index=False)
    names, call = verifier.enrol_manifest(tmp_path / "list.csv"), paths["spk0003", "enrol"][0]
    (found,) = verifier.identify(call, top=1).ranking
    best = verifier.identify(call, top=len(names)).ranking[0]
    assert (found.speaker, found.llr) == (best.speaker, best.llr)
    other = spkdask.Verifier(verifier.path)
    other.remove(best.speaker)
    other.enrol(names[0], call, replace=True)
    assert verifier.identify(call, top=1).ranking[0].speaker == names[0]
