"""Import the workers' libraries once, on another core, while the job is still being checked.

It sets how this whole process starts workers, so it is for the command line only. It must itself
import nothing heavy.
"""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import forkserver, resource_tracker

WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # Dask's default returns each temporary array to the kernel, to be faulted in again.
    "MALLOC_TRIM_THRESHOLD_": str(1 << 27),
    "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
}
PRELOADED = ["distributed.nanny", "spkdask.pipeline.tasks", "scipy.linalg", "numba.np.linalg"]


def start_fork_server() -> None:
    if sys.platform != "linux":  # elsewhere, forking after these imports is not safe
        return
    multiprocessing.set_forkserver_preload(PRELOADED)
    os.environ["DASK_DISTRIBUTED__WORKER__MULTIPROCESSING_METHOD"] = "forkserver"
    os.environ.update(WORKER_ENVIRONMENT)
    with interrupts_hidden_from_workers():
        forkserver.ensure_running()


@contextmanager
def interrupts_hidden_from_workers() -> Iterator[None]:
    """A terminal sends Ctrl-C to the workers too, and each would print a traceback.

    A cluster's thread inherits the signals blocked here, and so does every process that it starts.
    """
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # starting it later would lift the block
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
