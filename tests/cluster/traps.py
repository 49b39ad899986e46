"""Stop a worker at the worst moment of a stage: its arrays are written, and their mark is not.

Workers preload this file. A trap is a file named STAGE.ACTION, which the first worker to reach it
claims by renaming.
"""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path


class Trap:
    """`action` is kill, fail, or hold until released."""

    def __init__(self, folder, stage, action):
        self._set = Path(folder, f"{stage}.{action}")
        self._set.touch()

    @property
    def victim(self):
        """The id of the process that sprang the trap, if one has."""
        sprung = next(self._set.parent.glob(f"{self._set.name}.*"), None)
        return sprung and int(sprung.suffix[1:])

    def release(self):
        for file in self._set.parent.glob(f"{self._set.name}*"):
            file.unlink()


def dask_setup(worker):
    from distributed.worker import thread_state

    from spkdask.store.folder import Store

    write_bytes = Store.write_bytes

    def write_unless_trapped(store, name, *content, **options):
        if name.endswith("zarr.json") and name.count("/") == 3:
            key = thread_state.key
            _spring(key[0] if isinstance(key, tuple) else "driver")
        write_bytes(store, name, *content, **options)

    Store.write_bytes = write_unless_trapped


def _spring(stage):
    for action in ("kill", "fail", "hold"):
        trap = Path(os.environ["TRAPS"], f"{stage}.{action}")
        with suppress(FileNotFoundError):
            sprung = trap.rename(f"{trap}.{os.getpid()}")
            if action == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if action == "fail":
                raise ArithmeticError("the trap was sprung")
            while sprung.exists():
                time.sleep(0.05)
