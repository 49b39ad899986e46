"""A real small disk, real network links and a real Slurm, each private to the test."""

import shutil
import subprocess
from pathlib import Path

import pytest

import spkdask
from spkdask import RunError
from spkdask.job import load_job
from spkdask.store.cleaning import clean
from spkdask.store.folder import RunFolder
from tests.cluster.conftest import scheduler_options
from tests.cluster.processes import CLUSTER, SPKDASK, Process, finish, holding, until

pytestmark = pytest.mark.system


def require(*programs):
    if missing := [program for program in ("unshare", *programs) if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}; the scripts in cluster/rigs install them")
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs root, to make namespaces")


def inside(holder):
    return ["nsenter", f"--target={holder.pid}", "--net", "--mount", "--pid", "--wd"]


@pytest.fixture
def small_disk(tmp_path):
    require()
    mount = 'mount -t tmpfs -o size=4m tmpfs "$0" && exec "$@"'
    with holding("unshare", "--mount", "sh", "-c", mount, tmp_path) as (holder, _):
        yield Path(f"/proc/{holder.pid}/root{tmp_path}")


def fill(disk, *, leaving):
    (ballast := disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - leaving))
    return ballast


@pytest.mark.parametrize("room", [0, 300_000, 1_200_000])
def test_a_full_disk_is_named_and_the_job_resumes(room, small_disk, run, check_scores):
    out, ballast = small_disk / "out", fill(small_disk, leaving=room)
    with pytest.raises(RunError, match="the disk is full"):
        run(out)
    if room:
        assert "the disk is full" in spkdask.status(out).error
    ballast.unlink()
    run(out)
    check_scores(out)


def test_a_full_disk_keeps_its_results_and_can_be_cleaned(small_disk, run, job, check_scores):
    run(out := small_disk / "out", load_job(job, ["systems.gmm-mfcc.components=4"]))
    run(out)
    fill(small_disk, leaving=0)
    with pytest.raises(RunError, match="the disk is full"):
        run(out, load_job(job, ["systems.atbc.rho=3"]))
    check_scores(out)
    assert clean(RunFolder.at(out)).bytes_freed
    assert shutil.disk_usage(small_disk).free


@pytest.mark.parametrize("detach", [[], ["--detach"]], ids=["attached", "detached"])
def test_a_link_cut_mid_run_changes_no_score(detach, job, out, launch, trap, check_scores):
    """Attached, the link is that of a worker in mid-task. Detached, it is the driver's."""
    require("ip", "nsenter")
    impatient = launch["env"] | {"DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "8s"}
    rig = holding(CLUSTER / "rigs/namespaces.sh", env=impatient, cwd=launch["cwd"])
    with rig as (holder, environment):
        hold = trap("enrolment", "hold")
        options = scheduler_options(environment["SCHEDULER"], environment["TLS"]) + detach
        with Process(*inside(holder), *SPKDASK, "run", job, "--out", out, *options) as client:
            pid = until(lambda: hold.victim)
            assert spkdask.status(out).state == "running", "even from outside its process namespace"
            if detach:
                assert client.wait() == 0
                pid = RunFolder.at(out).read_record("store/lease/2.json")["pid"]
            host = finish(*inside(holder), "ip", "netns", "identify", pid)[1].strip()
            link = host.replace("host", "link")
            assert finish(*inside(holder), "ip", "link", "set", link, "down") == (0, "")
            hold.release()
            assert client.wait() == 0
            until(lambda: spkdask.status(out).state in ("finished", "failed"))
        assert spkdask.status(out).state == "finished"
        log = Path(environment["RIG_SCRATCH"], "scheduler.log").read_text()
        assert f"Remove worker addr: tls://10.77.0.{host[-1]}:" in log
    check_scores(out)


@pytest.fixture(scope="module")
def slurm(launch):
    require("slurmctld", "slurmd", "munged", "nsenter")
    pytest.importorskip("dask_jobqueue")
    with holding(CLUSTER / "rigs/slurm.sh", **launch) as (holder, environment):
        quick = {"HOME": str(launch["cwd"]), "DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT": "1s"}
        yield holder, environment | quick


def slurm_file(folder, arguments=""):
    text = (CLUSTER / "slurm.toml").read_text().replace("workers = 8", "workers = 1")
    (file := folder / "slurm.toml").write_text(text + arguments)
    return file


def test_a_job_on_slurm_stays_on_loopback_and_outlives_its_workers_walltime(
    slurm, job, out, launch, trap, tmp_path, check_scores
):
    holder, environment = slurm

    def ask(*command):
        status, output = finish(*inside(holder), *command, env=environment)
        assert status == 0, output
        return output

    hold = trap("scoring", "hold")
    command = [*SPKDASK, "run", job, "--out", out, "--cluster", slurm_file(tmp_path)]
    with Process(*inside(holder), *command, env=environment) as client:
        client.until(lambda: hold.victim)
        listeners = [line.split()[3] for line in ask("ss", "-Hltnp").splitlines() if "pyth" in line]
        assert len(listeners) >= 4
        assert all(address.startswith("127.") for address in listeners), listeners
        first = ask("squeue", "--noheader", "--format=%i").strip()
        ask("scontrol", "update", f"JobId={first}", "EndTime=now+1")
        assert client.wait() == 0
    log = launch["cwd"] / f"slurm-logs/dask-worker-{first}.err"
    assert "DUE TO TIME LIMIT" in log.read_text()
    assert not ask("squeue", "--noheader", "--states=pending,running")
    check_scores(out)


def test_a_terminated_client_withdraws_its_waiting_jobs(slurm, job, out, tmp_path):
    holder, environment = slurm
    file = slurm_file(tmp_path, 'job_extra_directives = ["--hold"]\n')
    command = [*SPKDASK, "run", job, "--out", out, "--cluster", file]
    pending = [*inside(holder), "squeue", "--noheader", "--states=pending"]
    with Process(*inside(holder), *command, env=environment) as client:
        client.until(lambda: "Waiting for the cluster" in client.output)
        assert finish(*pending, env=environment)[1]
        client.family()[1].terminate()  # the first is nsenter
        assert client.wait() == 130
    assert finish(*pending, env=environment) == (0, "")


def test_a_submission_that_slurm_refuses_ends_the_run(slurm, job, out, tmp_path):
    holder, environment = slurm
    file = slurm_file(tmp_path, 'queue = "absent"\n')
    command = [*SPKDASK, "run", job, "--out", out, "--cluster", file]
    status, output = finish(*inside(holder), *command, env=environment)
    assert status == 3
    assert "invalid partition" in output
    assert "Traceback" not in output
