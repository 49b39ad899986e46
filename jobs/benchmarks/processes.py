"""Wall time and peak memory of a command, and of the processes that it starts."""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import threading
import time
from typing import NamedTuple

import psutil

SPKDASK = [sys.executable, "-m", "spkdask"]


class Usage(NamedTuple):
    seconds: float
    own_megabytes: float
    child_megabytes: float
    """The peak of the largest child."""
    output: str


def measure(*words: object) -> Usage:
    """Run a command to its end. Memory is resident size, sampled four times a second."""
    peaks, ended = [0, 0], threading.Event()
    os.sync()  # or this command would pay for writing out the last one's files
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, words)), stdout=output, stderr=errors, text=True)
        watcher = threading.Thread(target=_watch, args=(process, peaks, ended))
        watcher.start()
        process.wait()
        seconds = time.perf_counter() - start
        ended.set()
        watcher.join()
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise subprocess.SubprocessError(errors.read())
        return Usage(seconds, peaks[0] / 1e6, peaks[1] / 1e6, output.read())


def _watch(process: subprocess.Popen, peaks: list[int], ended: threading.Event) -> None:
    """Seldom, since with two workers every moment spent here is taken from them."""
    own, children = psutil.Process(process.pid), []
    for turn in itertools.count():
        if ended.wait(0.25 if turn else 0.05):
            return
        with contextlib.suppress(psutil.NoSuchProcess):
            if turn % 8 == 0:
                children = own.children(recursive=True)
            peaks[0] = max(peaks[0], own.memory_info().rss)
            peaks[1] = max([peaks[1], *(child.memory_info().rss for child in children)])
