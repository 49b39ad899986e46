"""Ratios of run times that hold up on a busy machine."""

import time
from collections.abc import Callable

from threadpoolctl import threadpool_limits


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def best_times(*rivals: Callable[[], object], seconds: float = 1.0, least: int = 3) -> list[float]:
    """Each function's least CPU time on one thread. They take turns, so that all meet one load.

    Turns go on for `seconds` and at least `least` times, so a first call that compiles is lost.
    """
    turns: list[list[float]] = []
    with threadpool_limits(1):
        while len(turns) < least or sum(map(sum, turns[1:])) < seconds:
            turns.append([cpu_seconds(work) for work in rivals])
    return [min(times) for times in zip(*turns, strict=True)]
