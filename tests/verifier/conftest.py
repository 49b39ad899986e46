import shutil
import warnings

import pytest

import spkdask
from spkdask.verifier import EnrolmentWarning


@pytest.fixture(scope="session")
def paths(manifest):
    """Recordings by speaker and role."""
    return manifest.groupby(["speaker", "role"]).path.agg(list)


@pytest.fixture(scope="session")
def exported(finished_run, paths, tmp_path_factory):
    """Models for 10% false accepts: with nobody enrolled, and with four local voices."""
    folder = tmp_path_factory.mktemp("models")
    spkdask.export(finished_run, "gmm-plp", folder / "bare", false_accept_rate=0.1)
    adapted = spkdask.Verifier(shutil.copytree(folder / "bare", folder / "adapted"))
    adapted.adapt([paths[f"spk000{n}", "enrol"][0] for n in range(4, 8)])
    return folder


@pytest.fixture
def bare_model(exported, tmp_path):
    return shutil.copytree(exported / "bare", tmp_path / "bare")


@pytest.fixture
def model(exported, tmp_path):
    return shutil.copytree(exported / "adapted", tmp_path / "model")


@pytest.fixture(autouse=True)
def short_enrolments_go_unremarked():
    warnings.simplefilter("ignore", EnrolmentWarning)
