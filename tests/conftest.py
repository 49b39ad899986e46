from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

import spkdask
from spkdask.corpus import synthesize
from spkdask.pipeline.clusters import local_client

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a cluster go to one process, so that it and its runs are made once."""
    for item in items:
        group = "local" if "local_cluster" in item.fixturenames else item.path.stem
        group = "hosts" if item.path.parent.name == "cluster" else group
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def shared_corpus():
    folder = Path(__file__).parents[2] / "shared" / "corpus"
    if not folder.is_dir():
        pytest.skip("the development corpus of real speech is not at ../shared/corpus")
    return folder


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    """The folder of a small generated corpus."""
    folder = tmp_path_factory.mktemp("voices")
    sizes = {"enrol_seconds": 32, "test_seconds": 4, "background_seconds": 12}
    synthesize(folder, speakers=8, background_speakers=16, tests=32, **sizes)
    return folder


@pytest.fixture(scope="session")
def manifest(voices):
    """That corpus's rows, with absolute paths."""
    rows = pd.read_csv(voices / "corpus.csv")
    return rows.assign(path=[str(voices / path) for path in rows.path])


@pytest.fixture(scope="session")
def local_cluster():
    with local_client(2) as client:
        yield client


@pytest.fixture(scope="session")
def finished_run(voices, local_cluster, tmp_path_factory):
    """The folder of a run of every kind of system, which tests must leave as it is."""
    job = {
        "corpus": {"manifest": voices / "corpus.csv"},
        "noise": {"snr": [10, 0], "sources": {"white": "white", "crowd": "babble"}},
        "systems": {
            "maxpool": {"atoms": 64},
            "atbc": {},
            "gmm-mfcc": {"components": 32, "norm": "s", "by_gender": True},
            "gmm-plp": {"components": 32, "augment": 1},
            "robust": {},
        },
    }
    folder = tmp_path_factory.mktemp("finished") / "run"
    spkdask.run(job, folder, local_cluster, progress=False)
    return folder
