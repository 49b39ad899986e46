import pytest

import spkdask


@pytest.fixture
def model(finished_run, tmp_path):
    return spkdask.export(finished_run, "gmm-plp", tmp_path / "model", false_accept_rate=0.1)


@pytest.fixture(scope="session")
def paths(manifest):
    """Recordings by speaker and role."""
    return manifest.groupby(["speaker", "role"]).path.agg(list)
