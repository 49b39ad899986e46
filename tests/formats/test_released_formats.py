import json
import shutil
from pathlib import Path

import pytest

import spkdask
from spkdask.store.folder import FORMAT_VERSION as RUN_FORMAT
from spkdask.systems.saving import FORMAT_VERSION as MODEL_FORMAT
from tests.formats.make_sample import observe

SAMPLES = sorted(Path(__file__).parent.glob("*.zip"))


def test_the_current_formats_have_a_sample():
    assert f"run-{RUN_FORMAT}-model-{MODEL_FORMAT}" in [sample.stem for sample in SAMPLES]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.stem)
def test_what_a_release_stored_opens_whole(sample, tmp_path):
    shutil.unpack_archive(sample, tmp_path)
    found = observe(tmp_path)
    for name, expected in json.loads((tmp_path / "observed.json").read_text()).items():
        assert found[name] == pytest.approx(expected, rel=1e-3, abs=1e-3), name


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.stem)
def test_a_released_model_waits_for_local_voices_and_is_only_read(sample, manifest, tmp_path):
    shutil.unpack_archive(sample, tmp_path)
    database = max(tmp_path.glob("*/speakers.sqlite"))
    released, verifier = database.read_bytes(), spkdask.Verifier(database.parent)
    assert "too few local voices" in verifier.verify("ann", tmp_path / "call.wav").reason
    assert database.read_bytes() == released
    verifier.adapt(manifest[manifest.role == "test"].groupby("speaker").path.first().tolist())
    assert verifier.verify("ann", tmp_path / "call.wav").llr is not None


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    shutil.unpack_archive(SAMPLES[0], tmp_path)
    (tmp_path / "run/store/format.json").write_text('{"version": 99}')
    (tmp_path / "atbc/model.json").write_text('{"format_version": 99}')
    for open_it, name in ((spkdask.open_results, "run"), (spkdask.Verifier, "atbc")):
        with pytest.raises(spkdask.InputError, match="upgrade"):
            open_it(tmp_path / name)
