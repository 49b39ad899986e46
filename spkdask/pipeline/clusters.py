"""The three ways to get a Dask client. Nothing listens beyond loopback unless the user asks."""

import gc
import logging
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from spkdask.errors import InputError, RunError
from spkdask.job import read_toml, validated
from spkdask.job.schema import Table
from spkdask.pipeline.forking import WORKER_ENVIRONMENT, interrupts_hidden_from_workers
from spkdask.pipeline.supervision import (
    script_hidden_from_workers,
    supervised,
)

if TYPE_CHECKING:
    from distributed import Client

LOOPBACK = "127.0.0.1"
BYTES_PER_WORKER = 1_500_000_000

LOCAL_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",  # diagnostics that nobody reads here
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.scheduler.work-stealing-interval": "100ms",  # tasks follow their inputs' worker
    "distributed.admin.large-graph-warning-threshold": "1GB",
    **{
        f"distributed.nanny.pre-spawn-environ.{k}": value for k, value in WORKER_ENVIRONMENT.items()
    },
}


@contextmanager
def local_client(workers: int | None = None, *, dashboard: bool = False) -> Iterator["Client"]:
    """A client of single-threaded worker processes on this machine: by default, one a core."""
    import dask
    from dask.system import CPU_COUNT
    from distributed import LocalCluster
    from distributed.system import MEMORY_LIMIT

    arguments = {
        "n_workers": 0,
        "threads_per_worker": 1,
        "memory_limit": None,
        "silence_logs": logging.CRITICAL,
        "scheduler_kwargs": {"dashboard": dashboard},
    }
    size = workers or max(1, min(CPU_COUNT, MEMORY_LIMIT // BYTES_PER_WORKER))
    settings = {
        # A nanny restarts its own worker, and the cluster should not give up on a slow one.
        "distributed.deploy.lost-worker-timeout": "1h",
        # Dask's queue would hold features back behind scoring, which is meant to fill the end.
        "distributed.scheduler.worker-saturation": "inf",
    }
    with dask.config.set(settings), _own_cluster(LocalCluster, arguments, size) as client:
        yield client
        # Otherwise each worker spends half a second collecting its libraries' objects as it exits.
        client.run(gc.freeze, on_error="ignore")


@contextmanager
def scheduler_client(
    address: str, *, ca_file: str | None = None, cert: str | None = None, key: str | None = None
) -> Iterator["Client"]:
    """A client of a running scheduler. TLS files not given here come from Dask's configuration."""
    from distributed import Client, Security
    from distributed.utils import silence_logging_cmgr

    files = {"tls_ca_file": ca_file, "tls_client_cert": cert, "tls_client_key": key}
    if given := {name: path for name, path in files.items() if path}:
        address = address if "://" in address else f"tls://{address}"
        if not address.startswith("tls://"):
            raise InputError(f"{address}: would ignore the TLS files; begin it with tls://")
        if absent := [path for path in given.values() if not Path(path).is_file()]:
            raise InputError(*(f"{path}: no such file; check the path" for path in absent))
    security = Security(**given)
    tls = security.get_tls_config_for_role("client")
    if address.startswith("tls://") and not (tls["ca_file"] and tls["cert"]):
        raise InputError(f"{address}: needs --tls-ca-file, --tls-cert and --tls-key; add them")
    with silence_logging_cmgr(logging.CRITICAL):  # the run reports a lost scheduler itself
        try:
            client = Client(address, security=security, set_as_default=False)
        except (OSError, TypeError, ValueError) as error:
            raise InputError(
                f"{address}: cannot connect ({error.__cause__ or error}); check that the "
                "scheduler is running there and, for tls://, the --tls-* files"
            ) from None
        with client:
            yield client


@contextmanager
def showing_dashboard(
    connect: Callable[[], AbstractContextManager["Client"]],
) -> Iterator["Client"]:
    if not find_spec("bokeh"):
        raise InputError("the dashboard needs bokeh; install the extra spkdask[dashboard]")
    with connect() as client:
        print(f"Dashboard: {client.dashboard_link}", file=sys.stderr, flush=True)
        yield client


class ClusterFile(Table):
    """Any Dask cluster class, the arguments to make it with, and its size."""

    cluster_class: str = Field(alias="class")
    workers: Annotated[int, Field(ge=1)] | None = None
    adaptive: bool = False
    """Whether `workers` is the most, and the size follows the work."""
    arguments: dict[str, Any] = Field(default_factory=dict)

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

    def client(self) -> AbstractContextManager["Client"]:
        return _own_cluster(
            resolve_name(self.cluster_class), self.arguments, self.workers, self.adaptive
        )


@contextmanager
def _own_cluster(
    kind: Any, arguments: dict[str, Any], size: int | None, adaptive: bool = False
) -> Iterator["Client"]:
    """Start a cluster, keep it at `size` workers, and stop it afterwards."""
    import dask
    from distributed import Client

    with dask.config.set(LOCAL_SETTINGS), script_hidden_from_workers(), ExitStack() as stack:
        try:
            with interrupts_hidden_from_workers():
                cluster = kind(**arguments | _loopback_defaults(kind, arguments))
            stack.enter_context(supervised(cluster, None if adaptive else size))
            if adaptive:
                cluster.adapt(minimum=0, maximum=size or math.inf)
        except (TypeError, ValueError) as error:
            raise InputError(f"{kind.__name__}: {error}; check its [arguments]") from None
        except (OSError, RuntimeError) as error:
            raise RunError(f"{kind.__name__} could not start: {str(error).strip()}") from None
        yield stack.enter_context(Client(cluster, set_as_default=False))


def _loopback_defaults(kind: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments that keep a known class to loopback, where the user names no address."""
    from distributed import LocalCluster, SSHCluster

    def is_a(base: Any) -> bool:
        return isinstance(kind, type) and issubclass(kind, base)

    def defaults(*given: dict[str, Any]) -> dict[str, str]:
        is_named = any({"host", "hosts", "interface", "ip"} & set(table) for table in given)
        return {"dashboard_address": f"{LOOPBACK}:0"} | ({} if is_named else {"host": LOOPBACK})

    if is_a(LocalCluster):
        return defaults(arguments) | arguments
    jobqueue = sys.modules.get("dask_jobqueue")
    if is_batch := jobqueue and is_a(jobqueue.JobQueueCluster):
        arguments = _jobqueue_settings(kind, arguments) | arguments
    elif kind is not SSHCluster:
        return {}
    safe = defaults(arguments, given := arguments.get("scheduler_options", {}))
    found: dict[str, Any] = {"scheduler_options": safe | given}
    if is_batch:  # the defaults go first, so that the user's own options win
        options = [f"--{name.replace('_', '-')}={value}" for name, value in safe.items()]
        found["worker_extra_args"] = [*options, *arguments.get("worker_extra_args", [])]
    return found


def _jobqueue_settings(kind: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """What a site's jobqueue.yaml says of addresses, which the defaults must not override."""
    import dask

    section = arguments.get("config_name") or kind.job_cls.config_name
    names = ("interface", "scheduler_options", "worker_extra_args")
    found = {name: dask.config.get(f"jobqueue.{section}.{name}", None) for name in names}
    return {name: value for name, value in found.items() if value}
