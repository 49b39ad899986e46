"""Workers that die, or that are unfit for the job."""

import os
import pickle
import shutil
import signal
from pathlib import Path

import fsspec
import pytest

import spkdask
from spkdask import InputError, RunError
from spkdask.pipeline import workers
from spkdask.pipeline.plan import STAGES
from spkdask.pipeline.worksite import Site, perform
from spkdask.store import RunFolder
from spkdask.systems.maxpool import MaxPool
from tests.cluster.processes import CLUSTER, SPKDASK, Process, finish


def test_two_workers_over_tls_give_the_scores_of_one(job, out, hosts, check_scores):
    status, output = finish(*SPKDASK, "run", job, "--out", out, *hosts.options)
    assert status == 0, output
    assert hosts.address.startswith("tls://")
    check_scores(out)


@pytest.mark.parametrize("stage", [stage for stage in STAGES if stage != "audio"])
def test_a_worker_killed_in_any_stage_changes_no_score(stage, run, out, trap, check_scores):
    kill = trap(stage, "kill")
    run(out)
    assert kill.victim
    check_scores(out)


def test_a_worker_killed_while_inspecting_audio_changes_no_score(
    run, out, tmp_path, monkeypatch, check_scores
):

    inspect_files = pickle.dumps(workers._inspect_files)
    (first_time := tmp_path / "first time").touch()

    def die_once(folder, *, paths):
        if first_time.exists():
            first_time.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return pickle.loads(inspect_files)(folder, paths=paths)

    monkeypatch.setattr(workers, "FILES_WORTH_A_CLUSTER", 1)
    monkeypatch.setattr(workers, "_inspect_files", die_once)
    run(out)
    assert not first_time.exists()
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


def test_a_worker_with_another_version_is_named(run, out, hosts, launch, tmp_path):
    package = Path(spkdask.__file__).parent
    older = shutil.copytree(package, tmp_path / "spkdask", ignore=shutil.ignore_patterns("*.nb?"))
    with (older / "__init__.py").open("a") as file:
        file.write('__version__ = "0.0.1"\n')
    fit = set(hosts.client.nthreads())
    command = [CLUSTER / "hosts.sh", "workers", hosts.address, "--count", 1, "--tls", hosts.tls]
    with Process(*command, env=launch["env"], cwd=tmp_path) as worker:
        (unfit,) = worker.until(lambda: set(hosts.client.nthreads()) - fit)
        with pytest.raises(InputError) as refusal:
            run(out)
        # A worker that joins later is checked by its first task.
        folder = RunFolder.at(out)
        site = Site(spkdask.__version__, folder, folder.identity(), ())
        late = hosts.client.submit(lambda: perform(site, b""), workers=[unfit]).exception()
    problem = f"the worker {unfit} has spkdask 0.0.1, not {spkdask.__version__}; install the same"
    assert refusal.value.problems == late.problems == (f"{problem} version",)


def test_workers_that_cannot_reach_the_store_or_the_audio_are_named(run, job, hosts):
    """Only this process can see its own memory:// files."""
    memory = fsspec.filesystem("memory")
    memory.put(str(job.parent), "/unshared", recursive=True)
    with pytest.raises(InputError) as refusal:
        run("memory://unshared/out", "memory://unshared/job.toml")
    memory.rm("/unshared", recursive=True)
    for address in hosts.client.nthreads():
        assert f"{address} cannot use the store at memory://unshared/out" in str(refusal.value)
        assert f"{address} cannot reach the audio (memory://unshared/" in str(refusal.value)
