"""Start a job, here or detached on the cluster, and follow or stop it from anywhere."""

import errno
import time
import uuid
from collections.abc import Iterator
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
from spkdask.pipeline.monitor import Monitor, Watcher
from spkdask.pipeline.progress import ProgressDisplay
from spkdask.pipeline.workers import Connect, Workers
from spkdask.store import RunFolder
from spkdask.store.inspections import RememberedInspections
from spkdask.store.status import Status, read_status, request_cancel

if TYPE_CHECKING:
    from distributed import Client

CANCEL_SECONDS = 30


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
    connect = partial(local_client, workers) if client is None else partial(nullcontext, client)
    return run_on(load_job(job), out, connect, progress=progress)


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

    job, token = load_job(job), _new_token()
    with (
        ProgressDisplay() as display,
        _session(job, out, partial(nullcontext, client), token, display) as (
            inputs,
            folder,
            workers,
        ),
    ):
        workers.prepare(inputs.audio_to_reach)
        workers.monitor.hand_over()
    future = client.submit(partial(_drive_detached, job, folder.url, token), key=f"driver-{token}")
    fire_and_forget(future)
    while read_status(folder).state == "queued" and not future.done():
        time.sleep(0.1)  # only a driver that has started is sure to outlive this client
    if future.status == "error" and read_status(folder).state == "queued":
        raise RunError(f"the cluster could not start the job: {future.exception()!r}")


def check(job: JobSource) -> Inputs:
    """Raise one InputError with every problem in a job, its lists, its audio and its noises."""
    return check_inputs(load_job(job))


def status(out: Location) -> Status:
    return read_status(RunFolder.existing(out))


def cancel(out: Location) -> Status:
    """Ask the run in `out` to stop, wait for it to, and return how it ended."""
    folder = RunFolder.existing(out)
    deadline = time.monotonic() + CANCEL_SECONDS
    while (current := read_status(folder)).is_active and time.monotonic() < deadline:
        request_cancel(folder, current.token)
        time.sleep(0.2)
    return current


def _drive_detached(job: Job, out: str, token: str) -> None:
    """Runs as a task. If its worker dies, Dask starts it again elsewhere, and it resumes."""
    from distributed import worker_client

    with (
        worker_client() as client,
        _session(job, out, partial(nullcontext, client), token, None) as session,
    ):
        drive(*session)


@contextmanager
def _session(
    job: Job, out: Location, connect: Connect, token: str, watcher: Watcher | None
) -> Iterator[tuple[Inputs, RunFolder, Workers]]:
    with _explaining_storage(out):
        folder = RunFolder.create(out)
        with (
            Monitor(folder, token, watcher) as monitor,
            _explaining_storage(out),
            Workers(connect, folder, monitor) as workers,
        ):
            monitor.stop_if_cancelled()
            yield check_inputs(job, RememberedInspections(folder, workers.inspect)), folder, workers


@contextmanager
def _explaining_storage(out: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise RunError(
                f"{out}: the disk is full; free some space (`spkdask clean` may help) and run the "
                "job again to resume"
            ) from error
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR):
            raise InputError(f"{error}; give --out a folder that can be written to") from error
        raise


def _new_token() -> str:
    return uuid.uuid4().hex
