"""Workers that die, or that are unfit for the job."""

import os
import shutil
import signal
from pathlib import Path

import fsspec
import pytest

import spkdask
from spkdask import InputError, RunError
from spkdask.pipeline import driver
from spkdask.pipeline.site import Site, require_fit
from spkdask.store.folder import Store
from spkdask.systems.maxpool import MaxPool
from tests.cluster.processes import CLUSTER, SPKDASK, Process, finish


def test_two_workers_over_tls_give_the_scores_of_one(job, out, hosts, check_scores):
    status, output = finish(*SPKDASK, "run", job, "--out", out, *hosts.options)
    assert status == 0, output
    assert hosts.address.startswith("tls://")
    check_scores(out)


@pytest.mark.parametrize(
    "stage",
    ["audio", "dictionary", "features", "background", "enrolment", "normalisation", "scoring"],
)
def test_a_worker_killed_in_any_stage_changes_no_score(
    stage, run, out, trap, monkeypatch, check_scores
):
    monkeypatch.setattr(driver, "FILES_WORTH_A_CLUSTER", 1)
    kill = trap(stage, "kill")
    run(out)
    assert kill.victim
    check_scores(out)


@pytest.fixture
def blaming_at_once(hosts):
    """A scheduler that gives a task up at its worker's first death, rather than the fourth."""

    def allow(deaths, dask_scheduler):
        dask_scheduler.allowed_failures = deaths

    hosts.client.run_on_scheduler(allow, 0)
    yield
    hosts.client.run_on_scheduler(allow, 3)


def test_a_task_that_dask_gives_up_on_gets_another_try(
    blaming_at_once, run, out, trap, check_scores
):
    kill = trap("enrolment", "kill")
    run(out)
    assert kill.victim
    check_scores(out)


def test_a_task_that_always_kills_its_worker_ends_the_run(blaming_at_once, run, job, out):
    class Fatal(MaxPool):
        def features(self, samples):
            os.kill(os.getpid(), signal.SIGKILL)

    spkdask.register_system("fatal", Fatal)
    tables = {"corpus": {"manifest": job.parent / "corpus.csv"}, "systems": {"fatal": {}}}
    tables["systems"]["fatal"]["cohort_size"] = 2
    with pytest.raises(RunError, match="features task loses its worker every time"):
        run(out, tables)
    assert spkdask.status(out).state == "failed"


@pytest.mark.parametrize(
    ("file", "edit", "words"),
    [
        ("__init__.py", '__version__ = "0.0.1"', "has spkdask 0.0.1, not"),
        ("systems/cepstral.py", "mfcc = plp", "has another copy of spkdask"),
    ],
)
def test_a_worker_with_other_code_is_named(file, edit, words, run, out, hosts, launch, tmp_path):
    package = Path(spkdask.__file__).parent
    older = shutil.copytree(package, tmp_path / "spkdask", ignore=shutil.ignore_patterns("*.nb?"))
    with (older / file).open("a") as source:
        source.write(f"{edit}\n")
    fit = set(hosts.client.nthreads())
    command = [CLUSTER / "hosts.sh", "workers", hosts.address, "--count", 1, "--tls", hosts.tls]
    with Process(*command, env=launch["env"], cwd=tmp_path) as worker:
        (unfit,) = worker.until(lambda: set(hosts.client.nthreads()) - fit)
        with pytest.raises(InputError) as refusal:
            run(out)
        # A worker that joins later is checked by its first task.
        store = Store.at(out / "store")
        site = Site("late", store, store.identity())
        late = hosts.client.submit(lambda: require_fit(site), workers=[unfit]).exception()
    assert refusal.value.problems == late.problems
    assert str(late).startswith(f"the worker {unfit} {words}")


def test_workers_that_cannot_reach_the_store_or_the_audio_are_named(run, job, hosts):
    """Only this process can see its own memory:// files."""
    memory = fsspec.filesystem("memory")
    memory.put(str(job.parent), "/unshared", recursive=True)
    with pytest.raises(InputError) as refusal:
        run("memory://unshared/out", "memory://unshared/job.toml")
    memory.rm("/unshared", recursive=True)
    for address in hosts.client.nthreads():
        assert f"{address} cannot use the store at memory://unshared/out/store" in str(
            refusal.value
        )
        assert f"{address} cannot reach the audio (memory://unshared/" in str(refusal.value)
