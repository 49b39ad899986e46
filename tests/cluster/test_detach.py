"""Jobs that go on without their client."""

import json
import os
import signal

import pytest

import spkdask
from spkdask.store.folder import RunFolder
from tests.cluster.processes import SPKDASK, finish, until

pytestmark = pytest.mark.slow


def reaches(out, state):
    return until(lambda: (now := spkdask.status(out)).state == state and now)


def driver_pid(out, *, start):
    """Lease 1 was the client's."""
    return RunFolder.at(out).read_record(f"store/lease/{1 + start}.json")["pid"]


def test_a_detached_job_shows_progress_and_outlives_its_client(job, out, hosts, trap, check_scores):
    hold = trap("scoring", "hold")
    status, output = finish(*SPKDASK, "run", job, "--out", out, "--detach", *hosts.options)
    assert (status, output) == (0, f"Submitted. Follow it with: spkdask status {out}\n")
    until(lambda: hold.victim and spkdask.status(out).stages["dictionary"].done)
    shown = json.loads(finish(*SPKDASK, "status", out, "--json")[1])
    assert shown["state"] == "running"
    assert shown["stages"]["scoring"]["done"] < shown["stages"]["scoring"]["total"]
    hold.release()
    reaches(out, "finished")
    check_scores(out)


def test_the_status_of_a_detached_job_shows_its_failure(job, out, hosts, trap):
    trap("enrolment", "fail")
    spkdask.submit(job, out, hosts.client)
    assert "failed" in (shown := str(reaches(out, "failed")))
    assert "the trap was sprung" in shown


def test_a_cancelled_job_stops_and_can_be_resumed(job, out, hosts, trap, run, check_scores):
    hold = trap("enrolment", "hold")
    spkdask.submit(job, out, hosts.client)
    until(lambda: hold.victim)
    status, output = finish(*SPKDASK, "cancel", out)
    assert (status, output.split()[0]) == (0, "cancelled")
    hold.release()
    until(lambda: not any(hosts.client.processing().values()))
    assert not (out / "results.zarr").exists()
    run(out)
    check_scores(out)


@pytest.mark.parametrize("how", ["killed", "retired"])
def test_a_detached_job_outlives_its_drivers_worker(how, job, out, hosts, trap, check_scores):
    hold = trap("enrolment", "hold")
    spkdask.submit(job, out, hosts.client)
    until(lambda: hold.victim)
    first = driver_pid(out, start=1)
    if how == "killed":
        os.kill(first, signal.SIGKILL)
    else:
        pids = hosts.client.run(os.getpid)
        hosts.client.restart_workers([address for address in pids if pids[address] == first])
    hold.release()
    assert until(lambda: (state := spkdask.status(out).state) in ("finished", "failed") and state)
    assert spkdask.status(out).state == "finished"
    assert driver_pid(out, start=2) != first
    check_scores(out)
