"""Clients that are killed or interrupted, and the clusters that they start."""

import dataclasses
import os
import re
import signal
import sys
import urllib.request

import dask
import psutil
import pytest
from distributed import Client, Scheduler, SpecCluster, Worker, get_worker

import spkdask
from spkdask import InputError
from spkdask.pipeline.clusters import ClusterFile, scheduler_client
from spkdask.systems.maxpool import MaxPool
from tests.cluster.processes import (
    CLUSTER,
    SPKDASK,
    Process,
    finish,
    is_alive,
    listening_beyond_loopback,
    scheduler_address,
    until,
)

LOCAL_CLUSTER = """
class = "distributed.LocalCluster"
workers = 1
arguments = { n_workers = 0, threads_per_worker = 1 }
"""


@pytest.mark.slow
def test_a_killed_client_leaves_no_process_and_its_job_resumes(
    job, out, launch, trap, run, check_scores
):
    hold = trap("scoring", "hold")
    with Process(*SPKDASK, "run", job, "--out", out, "--workers", 1, **launch) as client:
        client.until(lambda: hold.victim)
        family = client.family()
        os.kill(client.pid, signal.SIGKILL)
        client.wait()
        until(lambda: not any(map(is_alive, family)))
    assert spkdask.status(out).state == "stopped"
    run(out)
    assert "dictionary" not in spkdask.status(out).stages
    check_scores(out)


@pytest.mark.slow
def test_ctrl_c_stops_a_default_run_which_listens_only_on_loopback(
    job, out, launch, trap, run, check_scores
):
    hold = trap("enrolment", "hold")  # never released: the client must not wait for the task
    with Process(*SPKDASK, "run", job, "--out", out, "--workers", 2, **launch) as client:
        client.until(lambda: hold.victim)
        family = client.family()
        assert not listening_beyond_loopback(family)
        os.killpg(client.pid, signal.SIGINT)
        assert client.wait() == 130
        until(lambda: not any(map(is_alive, family)))
        messages = [line for line in client.output.splitlines() if " tasks" not in line]
        assert messages == ["Interrupted. What was finished is kept."]
    assert spkdask.status(out).state == "cancelled"
    run(out)
    check_scores(out)


@pytest.mark.slow
def test_ctrl_c_while_workers_start_shows_no_traceback(job, out, launch):
    with Process(*SPKDASK, "run", job, "--out", out, "--workers", 1, **launch) as client:
        client.until(lambda: len(client.family()) > 3)
        family = client.family()
        os.killpg(client.pid, signal.SIGINT)
        assert client.wait() == 130
        until(lambda: not any(map(is_alive, family)))
        assert client.output == "Interrupted. What was finished is kept.\n"


@pytest.mark.slow
def test_a_cluster_file_listens_only_on_loopback_and_refuses_a_second_run(
    job, out, launch, trap, run, tmp_path, check_scores
):
    (file := tmp_path / "local.toml").write_text(LOCAL_CLUSTER)
    hold = trap("scoring", "hold")
    with Process(*SPKDASK, "run", job, "--out", out, "--cluster", file, **launch) as first:
        first.until(lambda: hold.victim)
        assert not listening_beyond_loopback(first.family())
        with pytest.raises(InputError, match="is in use by a run on"):
            run(out)
        assert spkdask.status(out).state == "running"
        hold.release()
        assert first.wait() == 0
    check_scores(out)


@pytest.mark.slow
def test_an_adaptive_cluster_that_starts_with_no_worker_scales_to_the_job(
    job, out, tmp_path, check_scores
):
    (file := tmp_path / "adaptive.toml").write_text(f"adaptive = true{LOCAL_CLUSTER}")
    with ClusterFile.read(str(file)).client() as client:
        assert not client.nthreads()
        spkdask.run(job, out, client, progress=False)
    check_scores(out)


@pytest.mark.slow
def test_the_dashboard_shows_the_whole_job_by_stage_on_loopback(job, out, launch, trap):
    pytest.importorskip("bokeh")
    hold = trap("dictionary", "hold")
    command = [*SPKDASK, "run", job, "--out", out, "--workers", 1, "--dashboard"]
    with Process(*command, **launch) as client:
        client.until(lambda: hold.victim)
        address = re.search(r"Dashboard: (http://127\.0\.0\.1:\d+)/status", client.output)[1]
        fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
        assert b"Bokeh" in fetch(f"{address}/status").read()
        assert not listening_beyond_loopback(client.family())
        page = fetch(f"{address}/info/main/workers.html").read().decode()
        scheduler = re.search(r"Scheduler (tcp://\S+)", page)[1]
        with scheduler_client(scheduler) as other:
            stages = other.run_on_scheduler(
                lambda dask_scheduler: list(dask_scheduler.task_prefixes)
            )
        assert {"dictionary", "features", "background", "enrolment", "scoring"} <= set(stages)


def test_a_step_runs_only_on_workers_that_have_its_resource(job, out):
    class Accelerated(MaxPool):
        def steps(self):
            return [dataclasses.replace(step, resource="GPU") for step in super().steps()]

        def features(self, samples):
            assert get_worker().state.total_resources
            return super().features(samples)

    spkdask.register_system("accelerated", Accelerated)
    table = {"atoms": 8, "cohort_size": 2}
    tables = {"corpus": {"manifest": job.parent / "corpus.csv"}, "systems": {"accelerated": table}}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    workers = {
        name: {"cls": Worker, "options": loopback | {"nthreads": 1, "resources": resources}}
        for name, resources in {"a": {}, "b": {}, "c": {"GPU": 1}}.items()
    }
    scheduler = {"cls": Scheduler, "options": loopback | {"dashboard": False}}
    with (
        SpecCluster(workers, scheduler) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        assert spkdask.run(tables, out, client, progress=False).score.notnull().all()


@pytest.mark.slow
def test_a_client_whose_scheduler_dies_says_so(job, out, launch):
    with Process(CLUSTER / "hosts.sh", "scheduler", "--port", 0, **launch) as scheduler:
        address = scheduler_address(scheduler)
        impatient = launch["env"] | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s"}
        command = [*SPKDASK, "run", job, "--out", out, "--scheduler", address]
        with Process(*command, env=impatient) as client:
            client.until(lambda: "Waiting for the cluster" in client.output)
            assert "waiting for a worker" in str(spkdask.status(out))
            os.kill(scheduler.pid, signal.SIGKILL)
            assert client.wait() == 3
            assert "the scheduler has gone" in client.output
            assert "Traceback" not in client.output
    assert spkdask.status(out).state == "stopped"


@pytest.mark.slow
def test_a_script_needs_no_main_guard(job, out, tmp_path, check_scores):
    (script := tmp_path / "script.py").write_text(
        f"import spkdask\nprint('ran')\nspkdask.run({str(job)!r}, {str(out)!r}, workers=1, "
        "progress=False)\n"
    )
    assert finish(sys.executable, script) == (0, "ran\n")
    check_scores(out)


def test_the_hosts_script_listens_only_on_loopback_unless_given_an_address_and_tls(hosts, launch):
    assert not listening_beyond_loopback([p for each in hosts.processes for p in each.family()])
    status, output = finish(CLUSTER / "hosts.sh", "scheduler", "--listen", "127.0.0.2", **launch)
    assert status == 2
    assert "add --tls" in output


def test_a_certificate_of_another_authority_is_refused(hosts, tmp_path):
    finish(CLUSTER / "certificates.sh", other := tmp_path / "other")
    files = {"cert": f"{other}/client.pem", "key": f"{other}/client.key"}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        pytest.raises(InputError, match=r"cannot connect.*--tls-\* files"),
        scheduler_client(hosts.address, ca_file=f"{hosts.tls}/ca.pem", **files),
    ):
        pass


def test_tls_files_that_are_missing_are_named(hosts):
    with pytest.raises(InputError, match="needs --tls-ca-file"), scheduler_client(hosts.address):
        pass
    with (
        pytest.raises(InputError, match=r"absent\.key: no such file"),
        scheduler_client(hosts.address, key="absent.key"),
    ):
        pass


@pytest.mark.parametrize("named_in", ["file", "jobqueue.yaml"])
def test_an_interface_that_the_user_names_is_passed_to_slurm_workers(named_in):
    pytest.importorskip("dask_jobqueue")
    loopback = next(name for name in psutil.net_if_addrs() if name.startswith("lo"))
    arguments = {"cores": 1, "memory": "1GB"} | (
        {"interface": loopback} if named_in == "file" else {}
    )
    file = ClusterFile(**{"class": "dask_jobqueue.SLURMCluster", "arguments": arguments})
    site = {} if named_in == "file" else {"jobqueue.slurm.interface": loopback}
    with dask.config.set(site), file.client() as client:
        script = client.cluster.job_script()
    assert f"--interface {loopback}" in script
    assert "--host" not in script
    assert "--dashboard-address=127.0.0.1:0" in script


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('class = "no_such_package.Cluster"', "install its package"),
        ('class = "distributed.LocalCluster"\nworker = 2', "did you mean workers"),
        ('class = "dask_jobqueue.SLURMCluster"', "cores and memory"),
    ],
)
def test_a_bad_cluster_file_is_named_as_bad_input(text, complaint, tmp_path):
    (file := tmp_path / "cluster.toml").write_text(text)
    with pytest.raises(InputError, match=complaint), ClusterFile.read(str(file)).client():
        pass
