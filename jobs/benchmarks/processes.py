"""Wall time and peak memory of a command, and of the processes that it starts."""

import contextlib
import os
import subprocess
import sys
import tempfile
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
    """Run a command to its end. Memory is resident size, sampled twenty times a second."""
    own = child = 0
    os.sync()  # or this command would pay for writing out the last one's files
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = psutil.Popen(list(map(str, words)), stdout=output, stderr=errors, text=True)
        children, looked = [], start
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                if time.perf_counter() - looked > 1:  # finding children is what costs
                    children, looked = process.children(recursive=True), time.perf_counter()
                own = max(own, process.memory_info().rss)
                child = max([child, *(each.memory_info().rss for each in children)])
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if process.returncode > 1:  # 1 is a rejection by `verify`
            raise subprocess.SubprocessError(errors.read())
        return Usage(seconds, own / 1e6, child / 1e6, output.read())
