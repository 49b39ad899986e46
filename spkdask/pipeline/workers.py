"""Run planned tasks on a Dask cluster, which is started only if there is work for it."""

import queue
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import cached_property, partial
from graphlib import TopologicalSorter
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, Any

from spkdask import __version__
from spkdask.corpus import AudioFile, inspect_audio
from spkdask.corpus.inspection import inspect_locally
from spkdask.errors import InputError, RunError
from spkdask.pipeline.monitor import ClusterLostError, Monitor
from spkdask.pipeline.plan import STAGES, Task
from spkdask.pipeline.worksite import Site, obstacles, perform
from spkdask.store import DamagedBatchError, RunFolder

if TYPE_CHECKING:
    from distributed import Client, Future

Connect = Callable[[], AbstractContextManager["Client"]]

POLL_SECONDS = 0.2
IDLE_POLLS = 10
SUBMISSIONS_PER_TASK = 3
FILES_PER_TASK = 1000
FILES_WORTH_A_CLUSTER = 5000


class Workers(ExitStack):
    def __init__(self, connect: Connect, folder: RunFolder, monitor: Monitor) -> None:
        super().__init__()
        self._connect, self._folder, self.monitor = connect, folder, monitor

    @cached_property
    def client(self) -> "Client":
        return self.enter_context(self._connect())

    def prepare(self, audio: Sequence[str]) -> Site:
        """Wait for a worker, then name each that has another version or cannot reach the files."""
        while not self._count_workers():
            self.monitor.check()
            time.sleep(POLL_SECONDS)
        site = Site(__version__, self._folder, self._folder.identity(), tuple(audio))
        problems = []
        try:
            self.client.run_on_scheduler(version, "spkdask")
        except PackageNotFoundError:
            problems.append(f"the scheduler has no spkdask; install version {__version__} there")
        for address, found in self.client.run(obstacles, site, on_error="return").items():
            if isinstance(found, OSError):
                continue  # it has just left the cluster
            if isinstance(found, Exception):
                found = [f"cannot load spkdask {__version__} ({found}); install it there"]
            problems += [f"the worker {address} {obstacle}" for obstacle in found]
        if problems:
            raise InputError(*problems)
        return site

    def inspect(self, paths: list[str]) -> list[AudioFile]:
        if len(paths) < FILES_WORTH_A_CLUSTER:
            return inspect_locally(paths)
        lots = [paths[at : at + FILES_PER_TASK] for at in range(0, len(paths), FILES_PER_TASK)]
        tasks = [Task("audio", partial(_inspect_files, paths=lot)) for lot in lots]
        futures = self._complete(tasks, self.prepare([]), keep=True)
        return [file for lot in self.client.gather([futures[t] for t in tasks]) for file in lot]

    def run(self, tasks: Sequence[Task], *, audio: Sequence[str]) -> None:
        if tasks:
            self._complete(tasks, self.prepare(audio), keep=False)

    def _complete(self, tasks: Sequence[Task], site: Site, *, keep: bool) -> dict[Task, "Future"]:
        """Submit each task when those before it are done.

        Dask is told only of the values that tasks pass on. Told of the stored results too, it would
        compute a dead worker's again.
        """
        self.monitor.expect(Counter(task.stage for task in tasks))
        order = TopologicalSorter({task: task.after for task in tasks})
        order.prepare()
        place = {task: at for at, task in enumerate(tasks)}
        passed_on = {source for task in tasks for source in task.inputs}
        futures: dict[Task, Future] = {}
        ended: queue.SimpleQueue[Task] = queue.SimpleQueue()
        deaths: Counter[Task] = Counter()
        running, damage = 0, None
        try:
            while running or (order.is_active() and not damage):
                for task in sorted(() if damage else order.get_ready(), key=place.__getitem__):
                    futures[task] = self._submit(task, site, futures, ended)
                    running += 1
                task = self._next(ended)
                if _lost_its_workers(futures[task]):
                    # Dask blames every task that a dead worker held, and most are innocent.
                    deaths[task] += 1
                    if deaths[task] < SUBMISSIONS_PER_TASK:
                        futures[task] = self._submit(task, site, futures, ended)
                        continue
                running -= 1
                try:
                    _raise_failure(task, futures[task])
                except DamagedBatchError as error:
                    damage = error  # the tasks under way still finish: their work is sound
                    continue
                order.done(task)
                self.monitor.advance(task.stage)
                for spent in [*task.inputs, *([] if keep or task in passed_on else [task])]:
                    del futures[spent]
            if damage:
                raise damage
        except BaseException:
            for future in futures.values():
                future.release()
            raise
        return futures

    def _submit(
        self, task: Task, site: Site, futures: dict[Task, "Future"], ended: queue.SimpleQueue[Task]
    ) -> "Future":
        from distributed.protocol.pickle import dumps

        future = self.client.submit(
            partial(perform, site, dumps(task.call)),
            *(futures[source] for source in task.inputs),
            key=f"{task.stage}-{uuid.uuid4().hex}",
            priority=_priority(task),
        )
        future.add_done_callback(lambda _: ended.put(task))
        return future

    def _next(self, ended: queue.SimpleQueue[Task]) -> Task:
        while True:
            for _ in range(IDLE_POLLS):
                self.monitor.check()
                with suppress(queue.Empty):
                    return ended.get(timeout=POLL_SECONDS)
            self._count_workers()

    def _count_workers(self) -> int:
        if self.client.status != "running":
            raise ClusterLostError
        try:
            count = len(self.client.nthreads())
        except OSError:
            raise ClusterLostError from None
        self.monitor.note_workers(count)
        return count


def _priority(task: Task) -> int:
    """Training comes first, as it is a chain; scoring last, as it fills any gap."""
    if task.stage == "features":
        return 3 if task.urgent else 1
    return 4 if task.urgent else 2 * (task.stage != STAGES[-1])


def _lost_its_workers(future: "Future") -> bool:
    from distributed import KilledWorker

    return future.status == "error" and isinstance(future.exception(), KilledWorker)


def _raise_failure(task: Task, future: "Future") -> None:
    if future.status == "cancelled":
        raise ClusterLostError
    if _lost_its_workers(future):
        raise RunError(
            f"one {task.stage} task loses its worker every time, most likely for want of memory "
            "or time; give workers more, and run the job again to resume"
        )
    if future.status == "error":
        error: Any = future.exception()
        raise error.with_traceback(future.traceback())


def _inspect_files(folder: RunFolder, *, paths: list[str]) -> list[AudioFile]:
    return [inspect_audio(path) for path in paths]
