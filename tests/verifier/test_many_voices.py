import zipfile

import numpy as np
import pytest

import spkdask
from spkdask.verifier import shortlist
from spkdask.verifier.packing import pack_model, unpack_model


def test_models_come_back_exactly_but_for_long_vectors_and_damage_is_noticed():
    rng = np.random.default_rng(0)
    exact = {"short": rng.random(192, np.float32), "table": rng.random((3000, 2)).T}
    exact |= {"zeros": np.zeros(3000, np.float32), "none": np.empty((0, 3), int)}
    long = rng.standard_normal(20_000, np.float32)
    content = pack_model(exact | {"long": long})
    found = unpack_model(content)
    np.testing.assert_allclose(found.pop("long"), long, atol=1e-4, rtol=0)
    np.testing.assert_equal(found, exact)
    assert len(pack_model({"long": long})) < 0.51 * long.nbytes
    with pytest.raises(zipfile.BadZipFile):
        unpack_model(content[:-9] + b"?" + content[-8:])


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
