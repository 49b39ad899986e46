"""The three ways to get a Dask client. Nothing listens beyond loopback unless the user asks."""

import inspect
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from spkdask.errors import InputError, RunError
from spkdask.job import read_toml, validated
from spkdask.job.schema import Table

if TYPE_CHECKING:
    from distributed import Client

LOOPBACK = "127.0.0.1"
BYTES_PER_WORKER = 1_500_000_000

LOCAL_SETTINGS = {
    "distributed.deploy.lost-worker-timeout": "1h",  # or a worker slow to restart is lost for good
    "distributed.worker.profile.enabled": False,
    "distributed.admin.large-graph-warning-threshold": "1GB",
    # Dask's default returns each temporary array to the kernel, to be faulted in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 1 << 27,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 1 << 25,
}


@contextmanager
def local_client(workers: int | None = None) -> Iterator["Client"]:
    """A client of single-threaded worker processes on this machine: by default, one for each core."""
    import dask
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster
    from distributed.system import MEMORY_LIMIT

    with (
        dask.config.set(LOCAL_SETTINGS),
        _script_hidden_from_workers(),
        LocalCluster(
            n_workers=workers or max(1, min(CPU_COUNT, MEMORY_LIMIT // BYTES_PER_WORKER)),
            threads_per_worker=1,
            memory_limit=None,
            silence_logs=logging.CRITICAL,
            scheduler_kwargs={"dashboard": False},
            **_loopback_defaults(LocalCluster, {}),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def scheduler_client(
    address: str, *, ca_file: str | None = None, cert: str | None = None, key: str | None = None
) -> Iterator["Client"]:
    """A client of a running scheduler. TLS files not given here come from Dask's configuration."""
    from distributed import Client, Security

    files = {"tls_ca_file": ca_file, "tls_client_cert": cert, "tls_client_key": key}
    if given := {name: path for name, path in files.items() if path}:
        address = address if "://" in address else f"tls://{address}"
        if not address.startswith("tls://"):
            raise InputError(f"{address}: would ignore the TLS files; begin it with tls://")
    try:
        client = Client(address, security=Security(**given), set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"{address}: cannot connect ({error.__cause__ or error}); check that the scheduler is "
            "running there and, for tls://, the --tls-* files"
        ) from None
    with client:
        yield client


class ClusterFile(Table):
    """Any Dask cluster class, the arguments to make it with, and its size."""

    cluster_class: str = Field(alias="class")
    workers: Annotated[int, Field(ge=1)] | None = None
    arguments: dict[str, Any] = {}

    @classmethod
    def read(cls, path: str) -> "ClusterFile":
        problems: list[str] = []
        if described := validated(cls, read_toml(path), problems):
            try:
                resolve_name(described.cluster_class)
                return described
            except (ImportError, AttributeError, ValueError) as error:
                problems.append(
                    f"class: {error}; check the name, and install its package "
                    "(spkdask[slurm] for dask_jobqueue)"
                )
        raise InputError(*(f"{path}: {problem}" for problem in problems))

    @contextmanager
    def client(self) -> Iterator["Client"]:
        from distributed import Client

        kind = resolve_name(self.cluster_class)
        with _script_hidden_from_workers():
            try:
                cluster = kind(**self.arguments | _loopback_defaults(kind, self.arguments))
            except (TypeError, ValueError) as error:
                raise InputError(f"{self.cluster_class}: {error}; check its [arguments]") from None
            except RuntimeError as error:
                raise RunError(f"{self.cluster_class}: {error}") from None
            with cluster, Client(cluster, set_as_default=False) as client:
                if self.workers:
                    cluster.scale(self.workers)
                yield client


def _loopback_defaults(kind: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments that keep a cluster class to loopback, wherever the user has named no address."""
    makers = kind.__mro__ if isinstance(kind, type) else [kind]
    accepted = {
        name
        for maker in makers
        if maker is not object
        for name in inspect.signature(maker).parameters
    }
    nested = "scheduler_options" in accepted  # as in dask-jobqueue and SSHCluster
    given = arguments.get("scheduler_options", {}) if nested else arguments
    defaults = {"dashboard_address": f"{LOOPBACK}:0"}
    if not {"host", "hosts", "interface", "ip"} & {*arguments, *given}:
        defaults["host"] = LOOPBACK
    if not nested:
        return {name: value for name, value in defaults.items() if name in accepted - {*given}}
    safe: dict[str, Any] = {"scheduler_options": defaults | given}
    extra = arguments.get("worker_extra_args", [])
    if "job_cls" in accepted and "--dashboard-address" not in " ".join(extra):
        safe["worker_extra_args"] = [*extra, "--dashboard-address", f"{LOOPBACK}:0"]
    return safe


@contextmanager
def _script_hidden_from_workers() -> Iterator[None]:
    """New processes rerun the main script, so one without a `__main__` guard would start its job again.

    Dask sends the script's classes and functions by value, so workers have no need of it.
    """
    main = vars(sys.modules["__main__"])
    hidden = {name: main.pop(name) for name in ("__file__", "__spec__") if name in main}
    main["__spec__"] = None
    try:
        yield
    finally:
        main.update(hidden)
