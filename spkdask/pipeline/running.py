"""Start a job, here or detached on the cluster, and follow or stop it from anywhere."""

import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

import xarray as xr

from spkdask.corpus.paths import Location
from spkdask.errors import InputError, RunError
from spkdask.job import Job, JobSource, load_job
from spkdask.pipeline.clusters import local_client
from spkdask.pipeline.driver import drive
from spkdask.pipeline.inputs import Inputs, check_inputs
from spkdask.pipeline.monitor import ClusterLostError, Monitor, Watcher
from spkdask.pipeline.progress import ProgressDisplay
from spkdask.pipeline.workers import Connect, Workers
from spkdask.store import RunFolder
from spkdask.store.failures import explaining_storage
from spkdask.store.inspections import RememberedInspections
from spkdask.store.status import Status, read_status, request_cancel

if TYPE_CHECKING:
    from distributed import Client

CANCEL_SECONDS = 30
POLL_SECONDS = 0.2


def run(
    job: JobSource,
    out: Location,
    client: "Client | None" = None,
    *,
    workers: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Run a job, computing only what the folder or URL `out` lacks, and return its results.

    `job` is a TOML file, or the same tables as a dict. Without a `client`, the work goes to a
    loopback-only LocalCluster of `workers` processes, by default one for each core.
    """
    if client is not None and workers is not None:
        raise InputError("a client brings its own workers; pass client or workers, not both")
    connect = partial(local_client, workers) if client is None else _borrowing(client)
    return run_on(read_job(job), out, connect, progress=progress)


def read_job(job: JobSource, overrides: Sequence[str] = ()) -> Job:
    with explaining_storage():
        return load_job(job, overrides)


def run_on(
    job: Job, out: Location, connect: Connect, *, progress: bool = True, keep: bool = True
) -> xr.Dataset:
    with (
        ProgressDisplay() as display,
        _session(job, out, connect, _new_token(), display if progress else None) as session,
    ):
        return drive(*session, keep=keep)


def submit(job: JobSource, out: Location, client: "Client") -> None:
    """Check a job, hand it to the client's cluster, and return. It goes on if the client exits."""
    from distributed import fire_and_forget

    job, token, connect = read_job(job), _new_token(), _borrowing(client)
    with ProgressDisplay() as display, _session(job, out, connect, token, display) as session:
        inputs, folder, workers = session
        workers.prepare(inputs.audio_to_reach)
        workers.monitor.queue()
        driver = client.submit(partial(_drive_detached, job, folder, token), key=f"driver-{token}")
        fire_and_forget(driver)
        # Only a driver that has started is sure to outlive this client.
        while True:
            has_ended = driver.done()
            if workers.monitor.is_taken_over():
                return
            workers.monitor.stop_if_cancelled()
            if has_ended:
                reason = repr(driver.exception()) if driver.status == "error" else "it was dropped"
                raise RunError(f"the cluster could not start the job: {reason}")
            time.sleep(POLL_SECONDS)


def check(job: JobSource) -> Inputs:
    """Raise one InputError with every problem in a job, its lists, its audio and its noises."""
    with explaining_storage():
        return check_inputs(load_job(job))


def status(out: Location) -> Status:
    return read_status(RunFolder.existing(out))


def cancel(out: Location) -> Status:
    """Ask the run in `out` to stop, wait for it to, and return how it ended."""
    folder = RunFolder.existing(out)
    deadline = time.monotonic() + CANCEL_SECONDS
    while True:
        current = read_status(folder)
        if current.is_active or current.state == "stopped":  # Dask may yet restart its driver
            request_cancel(folder, current.token)
        if not current.is_active or time.monotonic() > deadline:
            return read_status(folder)
        time.sleep(POLL_SECONDS)


def _drive_detached(job: Job, folder: RunFolder, token: str) -> None:
    """Runs as a task. If its worker dies, Dask starts it again elsewhere, and it resumes."""
    from distributed import Reschedule, secede

    latest = read_status(folder)
    if latest.token != token or latest.state in ("finished", "cancelled"):
        return  # the folder has moved on while this task waited for a worker
    secede()  # the worker's one thread is for tasks
    try:
        with _session(job, folder.url, _client_of_this_worker, token, None) as session:
            drive(*session)
    except ClusterLostError:
        if _is_leaving():
            raise Reschedule from None
        raise


@contextmanager
def _client_of_this_worker() -> Iterator["Client"]:
    from distributed import get_client

    try:
        yield get_client()
    except Exception as error:
        if _is_leaving():  # whatever broke, the job is not at fault
            raise ClusterLostError from error
        raise


def _is_leaving() -> bool:
    from distributed import get_worker

    return get_worker().status.name in ("closing", "closed")


@contextmanager
def _session(
    job: Job, out: Location, connect: Connect, token: str, watcher: Watcher | None
) -> Iterator[tuple[Inputs, RunFolder, Workers]]:
    with explaining_storage():
        folder = RunFolder.create(out)
        with (
            Monitor(folder, token, watcher) as monitor,
            explaining_storage(),  # inside the monitor too, for the status that it leaves
            Workers(connect, folder, monitor) as workers,
        ):
            monitor.stop_if_cancelled()
            yield check_inputs(job, RememberedInspections(folder, workers.inspect)), folder, workers


def _borrowing(client: "Client") -> Connect:
    return lambda: nullcontext(client)


def _new_token() -> str:
    return uuid.uuid4().hex
