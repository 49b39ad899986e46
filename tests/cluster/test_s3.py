"""The store and the audio on a local S3 server."""

import os
from contextlib import contextmanager
from unittest import mock

import fsspec
import pytest

import spkdask
from spkdask import InputError
from spkdask.corpus import read_trials
from spkdask.store.cleaning import clean
from spkdask.store.folder import RunFolder
from spkdask.store.lease import Lease
from spkdask.store.results import write_results
from tests.cluster.processes import CLUSTER, SPKDASK, finish, holding

s3fs = pytest.importorskip("s3fs")
pytest.importorskip("moto")

pytestmark = pytest.mark.slow

JOB = "s3://spkdask/corpus/job.toml"


@pytest.fixture(scope="module")
def s3(launch, job):
    """The file system. This process and its children see only the rig's AWS settings."""
    with (
        holding(CLUSTER / "rigs/s3.sh", **launch) as (_, environment),
        mock.patch.dict(os.environ, environment, clear=True),
    ):
        s3fs.S3FileSystem.clear_instance_cache()
        files = fsspec.filesystem("s3")
        files.put(str(job.parent), "spkdask/corpus", recursive=True)
        yield files
        s3fs.S3FileSystem.clear_instance_cache()


def test_a_job_runs_repairs_and_replaces_its_results_on_s3(s3, check_scores):
    out, neighbour = "s3://spkdask/r[1] é*", "spkdask/r1 é/results.zarr/theirs"
    s3.pipe_file(neighbour, b"matches the run's folder as a glob")
    command = [*SPKDASK, "run", JOB, "--out", out, "--workers", 1]
    assert finish(*command, "--set", "systems.atbc.rho=3")[0] == 0
    folder = RunFolder.at(out)
    lost = next(name for name in folder.find("store/features") if name.endswith("c.0.0"))
    s3.rm_file(folder.path(lost))
    assert finish(*command)[0] == 0
    assert "dictionary" not in spkdask.status(out).stages
    assert folder.find(lost)
    check_scores(out)
    assert clean(folder).unused_batches
    spkdask.run(JOB, out, progress=False)
    assert not spkdask.status(out).stages
    assert not folder.find("store/results.draft")
    assert s3.cat_file(neighbour)


def test_what_another_machine_rewrites_on_s3_is_seen_afresh(s3, reference):
    """The second file system shares no cache with this process's own."""
    other, results = (
        fsspec.filesystem("s3", skip_instance_cache=True),
        spkdask.open_results(reference),
    )
    folder = RunFolder.create("s3://spkdask/rewritten")
    write_results(folder, results[["score"]].drop_vars("target"))
    assert "eer" not in spkdask.open_results(folder.url)
    other.put(f"{reference}/results.zarr/", "spkdask/rewritten/results.zarr", recursive=True)
    assert spkdask.open_results(folder.url).identical(results)
    for lines in (b"a x target\n", b"a x target\nb x nontarget\n"):
        other.pipe_file("spkdask/lists/trials.txt", lines)
        assert len(read_trials("s3://spkdask/lists/trials.txt")) == lines.count(b"\n")
        s3.ls("spkdask/lists")


def test_only_one_run_holds_a_folder_on_s3(s3):
    folder = RunFolder.create("s3://spkdask/leased")
    with Lease(folder, "first"):
        with pytest.raises(InputError, match="is in use"), Lease(folder, "second"):
            pass
        with pytest.raises(FileExistsError):  # what decides between two who arrive together
            folder.write_record("store/lease/1.json", {}, exclusive=True)
    with Lease(folder, "second") as lease:
        assert not lease.is_lost()


def test_a_missing_bucket_is_bad_input(s3, job):
    with pytest.raises(InputError, match="s3://absent/run/store: cannot be made"):
        spkdask.run(job, "s3://absent/run")


@contextmanager
def checking_credentials():
    """moto accepts any key until it is told not to."""
    import requests

    switch = f"{os.environ['AWS_ENDPOINT_URL']}/moto-api/reset-auth"
    requests.post(switch, data=b"0").raise_for_status()
    try:
        yield
    finally:
        requests.post(switch, data=b"inf").raise_for_status()


@pytest.mark.parametrize(
    ("where", "fault"),
    [("store", "absent"), ("store", "wrong"), ("audio", "absent"), ("job", "wrong")],
)
def test_bad_credentials_get_a_plain_message(where, fault, s3, job, out):
    arguments = {
        "store": [job, "--out", "s3://spkdask/locked"],
        "audio": [job, "--out", out, "--set", "corpus.manifest=s3://spkdask/corpus/corpus.csv"],
        "job": [JOB, "--out", out],
    }
    environment = {k: v for k, v in os.environ.items() if fault == "wrong" or "ACCESS_KEY" not in k}
    with checking_credentials():
        status, output = finish(*SPKDASK, "run", *arguments[where], env=environment)
    assert status == 2, output
    assert len(output.splitlines()) == 1
    assert "credentials" in output or "Access Key" in output or "Forbidden" in output
