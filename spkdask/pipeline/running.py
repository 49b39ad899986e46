"""Start a job, here or detached on the cluster, and follow or stop it from anywhere."""

import pickle
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr

from spkdask.corpus.paths import Location
from spkdask.effects.registry import own_effects, register_effect
from spkdask.errors import InputError, RunError
from spkdask.job import Job, JobSource, load_job
from spkdask.job.checking import check_inputs
from spkdask.job.inputs import Inputs
from spkdask.pipeline.clusters import local_client
from spkdask.pipeline.code import STORE_CODE
from spkdask.pipeline.costs import costs
from spkdask.pipeline.driver import Driver
from spkdask.pipeline.graph import Cluster, Connect
from spkdask.pipeline.job_plan import JobPlan
from spkdask.pipeline.monitor import ClusterLostError, Monitor, Watcher
from spkdask.pipeline.progress import ProgressDisplay
from spkdask.pipeline.site import Site, require_fit
from spkdask.store.failures import explaining_storage
from spkdask.store.folder import RunFolder, Store
from spkdask.store.inspections import Inspections
from spkdask.store.status import Status, read_status, request_cancel
from spkdask.systems.registry import own_systems, register_system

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
    store: Location | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Run a job, computing only what the folder or URL `out` lacks, and return its results.

    `job` is a TOML file, or the same tables as a dict. Without a `client`, the work goes to a
    loopback-only LocalCluster of `workers` processes, by default one for each core. Runs that name
    the same `store` share their work.
    """
    if client is not None and workers is not None:
        raise InputError("a client brings its own workers; pass client or workers, not both")
    connect = partial(local_client, workers) if client is None else _borrowing(client)
    return run_on(read_job(job), out, connect, store=store, progress=progress)


def read_job(job: JobSource, overrides: Sequence[str] = ()) -> Job:
    with explaining_storage():
        return load_job(job, overrides)


def run_on(
    job: Job, out: Location, connect: Connect, *, store: Location | None, progress: bool = True
) -> xr.Dataset:
    with (
        ProgressDisplay() as display,
        _driver(job, out, store, connect, _new_token(), display if progress else None) as driver,
    ):
        return driver.run()


def dry_run(job: JobSource, out: Location, *, store: Location | None = None) -> pd.DataFrame:
    """By system and stage, what is stored and what `run` would compute. It writes nothing."""
    with explaining_storage():
        found = Store.at(store) if store else RunFolder.at(out).own_store
        found.identity()  # refuses a later format
        inputs = check_inputs(load_job(job), Inspections(found, STORE_CODE).describe)
        return costs(JobPlan(inputs, found, {}))


def submit(
    job: JobSource, out: Location, client: "Client", *, store: Location | None = None
) -> None:
    """Check a job, hand it to the client's cluster, and return. It goes on if the client exits."""
    from distributed import fire_and_forget
    from distributed.protocol.pickle import dumps

    job, token, connect = read_job(job), _new_token(), _borrowing(client)
    with ProgressDisplay() as display, _driver(job, out, store, connect, token, display) as checked:
        monitor, site = checked.cluster.monitor, checked.plan().site()
        checked.cluster.require_fit(site)
        monitor.queue()
        pickled = dumps((checked.inputs.job, checked.code, own_systems(), own_effects()))
        call = partial(_drive_detached, site, pickled, checked.folder, token)
        driver = client.submit(call, key=f"driver-{token}")
        fire_and_forget(driver)
        # Only a driver that has started is sure to outlive this client.
        while True:
            has_ended = driver.done()
            if monitor.is_taken_over():
                return
            monitor.stop_if_cancelled()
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


def _drive_detached(site: Site, pickled: bytes, folder: RunFolder, token: str) -> None:
    """Runs as a task. If its worker dies, Dask starts it again elsewhere, and it resumes."""
    from distributed import Reschedule, secede

    latest = read_status(folder)
    if latest.token != token or latest.state in ("finished", "cancelled"):
        return  # the folder has moved on while this task waited for a worker
    secede()  # the worker's one thread is for tasks
    require_fit(site)
    job, code, systems, effects = pickle.loads(pickled)
    for kind, system in systems.items():
        register_system(kind, system)
    for kind, effect in effects.items():
        register_effect(kind, effect)
    try:
        with _driver(job, folder.url, site.store.url, _client_of_this_worker, token) as driver:
            driver.code |= code  # a notebook's source is known only to its client
            driver.run()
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
def _driver(
    job: Job,
    out: Location,
    store: Location | None,
    connect: Connect,
    token: str,
    watcher: Watcher | None = None,
) -> Iterator[Driver]:
    with explaining_storage():
        folder = RunFolder.create(out)
        batches = Store.create(store) if store else folder.own_store
        with (
            Monitor(folder, token, watcher) as monitor,
            explaining_storage(),  # inside the monitor too, for the status that it leaves
            Cluster(connect, monitor) as cluster,
        ):
            monitor.stop_if_cancelled()
            yield Driver(job, folder, batches, cluster)


def _borrowing(client: "Client") -> Connect:
    return lambda: nullcontext(client)


def _new_token() -> str:
    return uuid.uuid4().hex
