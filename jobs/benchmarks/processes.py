"""Wall time and peak memory of a command, and of the processes that it starts."""

import contextlib
import itertools
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import psutil

SPKDASK = [sys.executable, "-m", "spkdask"]


class Usage(NamedTuple):
    seconds: float
    own_megabytes: float
    child_megabytes: float
    """The peak of the largest child."""
    output: str
    cpu_seconds: float
    """Of it and its children."""


def measure(*words: object) -> Usage:
    """Run a command to its end. Memory is each process's peak resident size, as Linux keeps it."""
    seen: dict[int, tuple[float, float]] = {}
    ended = threading.Event()
    os.sync()  # or this command would pay for writing out the last one's files
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, words)), stdout=output, stderr=errors, text=True)
        watcher = threading.Thread(target=_watch, args=(process, seen, ended))
        watcher.start()
        process.wait()
        seconds = time.perf_counter() - start
        ended.set()
        watcher.join()
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise subprocess.SubprocessError(errors.read())
        cpu_seconds = sum(cpu for _, cpu in seen.values())
        own = seen.pop(process.pid, (0, 0))[0]
        child = max((peak for peak, _ in seen.values()), default=0)
        return Usage(seconds, own, child, output.read(), cpu_seconds)


def _watch(process: subprocess.Popen, seen: dict, ended: threading.Event) -> None:
    """Seldom, since with two workers every moment spent here is taken from them."""
    own, children = psutil.Process(process.pid), []
    for turn in itertools.count():
        if ended.wait(0.25 if turn else 0.05):
            return
        if turn % 8 == 0:
            with contextlib.suppress(psutil.NoSuchProcess):
                children = own.children(recursive=True)
        for each in (own, *children):
            with contextlib.suppress(psutil.NoSuchProcess, OSError):
                if peak := re.search(
                    r"VmHWM:\s*(\d+)", Path(f"/proc/{each.pid}/status").read_text()
                ):
                    seen[each.pid] = int(peak[1]) * 1024 / 1e6, sum(each.cpu_times()[:2])
