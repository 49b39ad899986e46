"""Look after a cluster that spkdask has started itself."""

import asyncio
import inspect
import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

REFILL_SECONDS = 2.0
GRACE_SECONDS = 0.5


@contextmanager
def supervised(cluster: Any, size: int | None) -> Iterator[None]:
    """Keep a cluster at `size` workers, then close it."""

    def refill() -> None:
        # Dask forgets a worker whose batch job has run out of time. Scaling again replaces it.
        while size and not ended.wait(REFILL_SECONDS):
            cluster.scale(size)

    ended, refilling = threading.Event(), threading.Thread(target=refill, daemon=True)
    refilling.start()
    with cluster:
        try:
            cluster.sync(_start_workers, cluster, size)
            yield
        except BaseException:
            cluster.sync(_abort_workers, cluster)
            raise
        finally:
            ended.set()
            refilling.join()


@contextmanager
def script_hidden_from_workers() -> Iterator[None]:
    """New processes rerun the main script, and its job too if it has no `__main__` guard.

    Dask sends the script's classes and functions by value, so workers have no need of it.
    """
    main = vars(sys.modules["__main__"])
    hidden: dict[str, Any] = {
        name: main.pop(name) for name in ("__file__", "__spec__") if name in main
    }
    main["__spec__"] = None
    try:
        yield
    finally:
        main.update(hidden)


async def _start_workers(cluster: Any, size: int | None) -> None:
    log = logging.getLogger("tornado.application")
    log.disabled = True  # a refused submission is raised here, and need not be logged as well
    try:
        if size and inspect.isawaitable(scaling := cluster.scale(size)):
            await scaling
        await asyncio.shield(cluster)  # cancelled by Ctrl-C, it would lose track of its workers
    finally:
        log.disabled = False


async def _abort_workers(cluster: Any) -> None:
    """Closing would wait for the tasks under way, and would trip over a job that never started."""
    from distributed import Nanny, Status
    from distributed.deploy import ProcessInterface

    closing = []
    for worker in getattr(cluster, "workers", {}).values():
        if isinstance(worker, Nanny):
            closing.append(worker.close(GRACE_SECONDS))
        elif isinstance(worker, ProcessInterface):
            worker.status = Status.failed
    await asyncio.gather(*closing, return_exceptions=True)
