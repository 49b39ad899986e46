"""One tiny job, its undisturbed scores, and one TLS cluster, as processes start slowly."""

import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import spkdask
from spkdask.corpus import synthesize
from spkdask.pipeline.clusters import scheduler_client
from tests.cluster import traps
from tests.cluster.processes import CLUSTER, SPKDASK, Process, finish, scheduler_address, until

JOB = """
[corpus]
manifest = "corpus.csv"
trials = "trials.txt"

[noise]
snr = [5]
sources = { white = "white" }

[systems.maxpool]
atoms = 16
cohort_size = 2

[systems.atbc]
atoms = 32
penalty = 0.3

[systems.gmm-mfcc]
components = 8
iterations = 2
norm = "s"
"""


class Hosts(NamedTuple):
    address: str
    tls: Path
    processes: list
    client: object

    @property
    def options(self):
        return scheduler_options(self.address, self.tls)


def scheduler_options(address, tls):
    files = {"ca-file": "ca.pem", "cert": "client.pem", "key": "client.key"}
    return [f"--scheduler={address}", *(f"--tls-{k}={tls}/{name}" for k, name in files.items())]


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    sizes = {"enrol_seconds": 6, "test_seconds": 2, "background_seconds": 4}
    path = synthesize(folder, speakers=4, background_speakers=8, tests=8, **sizes)
    path.write_text(JOB)
    return path


@pytest.fixture(scope="session")
def launch(tmp_path_factory):
    """Options for a process whose workers can be trapped."""
    environment = os.environ | {
        "PYTHON": sys.executable,
        "TRAPS": str(tmp_path_factory.mktemp("traps")),
        "DASK_DISTRIBUTED__WORKER__PRELOAD": repr([traps.__file__]),
        "DASK_TEMPORARY_DIRECTORY": str(tmp_path_factory.mktemp("dask")),
    }
    return {"env": environment, "cwd": tmp_path_factory.mktemp("cwd")}


@pytest.fixture
def trap(launch):
    laid = []

    def lay(stage, action):
        laid.append(traps.Trap(launch["env"]["TRAPS"], stage, action))
        return laid[-1]

    yield lay
    for each in laid:
        each.release()


@pytest.fixture(scope="session")
def reference(job, tmp_path_factory):
    """The folder of a run on one worker that nothing disturbed."""
    out = tmp_path_factory.mktemp("reference")
    status, output = finish(*SPKDASK, "run", job, "--out", out, "--workers", 1)
    assert status == 0, output
    return out


@pytest.fixture(scope="session")
def check_scores(reference):
    expected = spkdask.open_results(reference).score
    assert np.isfinite(expected).all()
    assert (expected.std("trial") > 0).all()

    def check(out):
        np.testing.assert_allclose(spkdask.open_results(out).score, expected, rtol=1e-5, atol=1e-6)

    return check


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def finished(reference, out):
    return shutil.copytree(reference, out)


@pytest.fixture(scope="package")
def running_hosts(launch, tmp_path_factory):
    tls, script = tmp_path_factory.mktemp("hosts") / "tls", CLUSTER / "hosts.sh"
    assert finish(CLUSTER / "certificates.sh", tls) == (0, "")
    with Process(script, "scheduler", "--port", 0, "--tls", tls, **launch) as scheduler:
        address = scheduler_address(scheduler)
        files = {
            "ca_file": f"{tls}/ca.pem",
            "cert": f"{tls}/client.pem",
            "key": f"{tls}/client.key",
        }
        with (
            Process(script, "workers", address, "--count", 2, "--tls", tls, **launch) as workers,
            scheduler_client(address, **files) as client,
        ):
            yield Hosts(address, tls, [scheduler, workers], client)


@pytest.fixture
def hosts(running_hosts):
    """A scheduler and two workers from cluster/hosts.sh, with any that was killed back again."""
    until(lambda: len(running_hosts.client.nthreads()) == 2)
    return running_hosts


@pytest.fixture
def run(job, hosts):
    def run_on_hosts(out, job=job):
        return spkdask.run(job, out, hosts.client, progress=False)

    return run_on_hosts
