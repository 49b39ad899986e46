"""Hand planned tasks to Dask as one graph, and follow it to its end."""

import queue
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import cached_property, partial
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, Any, cast

from spkdask.corpus.load import release_memory
from spkdask.errors import InputError, RunError
from spkdask.hashing import digest
from spkdask.pipeline.monitor import ClusterLostError, Monitor
from spkdask.pipeline.plan import Task
from spkdask.pipeline.site import Site, obstacles, perform

if TYPE_CHECKING:
    from dask.highlevelgraph import HighLevelGraph
    from distributed import Client, Future

Connect = Callable[[], AbstractContextManager["Client"]]
Key = tuple[str, str]

POLL_SECONDS = 0.2
IDLE_POLLS = 10
TRIES_PER_TASK = 3


class Cluster(ExitStack):
    """It is started, or connected to, only if there is work for it."""

    def __init__(self, connect: Connect, monitor: Monitor) -> None:
        super().__init__()
        self._connect, self.monitor = connect, monitor
        self._submissions = 0

    @cached_property
    def client(self) -> "Client":
        return self.enter_context(self._connect())

    def require_fit(self, site: Site) -> None:
        """Name each worker that cannot take part. One that joins later is checked by a task."""
        problems = []
        self.count_workers()
        try:
            theirs = self.client.run_on_scheduler(version, "spkdask")
        except PackageNotFoundError:
            theirs = None
        if theirs != version("spkdask"):
            problems.append(f"the scheduler lacks spkdask {site.version}; install it there")
        for address, found in self.client.run(obstacles, site, on_error="return").items():
            if isinstance(found, OSError):
                continue  # it has just left the cluster
            if isinstance(found, Exception):
                found = [f"cannot load spkdask {site.version} ({found}); install it there"]
            problems += [f"the worker {address} {obstacle}" for obstacle in found]
        if problems:
            raise InputError(*problems)

    def compute(self, tasks: Sequence[Task], site: Site, *, gather: bool = False) -> list[Any]:
        """Run the tasks, and with `gather` return their values."""
        from distributed import KilledWorker

        self.require_fit(site)
        deaths: Counter[str] = Counter()
        while True:
            try:
                return self._submit(tasks, site, gather)
            except KilledWorker as death:
                # Dask blames every task that a dead worker held, and most are innocent.
                stage, name = cast(Key, death.task)
                deaths[name := name.partition(".")[0]] += 1
                if deaths[name] == TRIES_PER_TASK or deaths.total() > 10 * TRIES_PER_TASK:
                    raise RunError(
                        f"one {stage} task loses its worker every time, most likely for want of "
                        "memory or time; give workers more, and run the job again to resume"
                    ) from None

    def count_workers(self) -> int:
        if self.client.status != "running":
            raise ClusterLostError
        try:
            count = len(self.client.nthreads())
        except OSError:
            raise ClusterLostError from None
        self.monitor.note_workers(count)
        return count

    def _submit(self, tasks: Sequence[Task], site: Site, gather: bool) -> list[Any]:
        self._submissions += 1  # a graph that failed may still be on the scheduler
        keys = task_keys(tasks, site, self._submissions)
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        resources = {name for worker in workers for name in worker["resources"]}
        outputs = _outputs(tasks)
        self.monitor.expect(Counter(t.stage for t in sorted(outputs, key=lambda t: -t.priority)))
        graph = build_graph(keys, site, resources)
        futures = self.client.get(graph, [keys[task] for task in outputs], sync=False)
        try:
            self._follow(futures)
            return self.client.gather(futures) if gather else []
        finally:
            for future in futures:
                future.release()

    def _follow(self, futures: list["Future"]) -> None:
        ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(ended.put)
        for _ in futures:
            future = self._next(ended)
            if future.status == "cancelled":
                raise ClusterLostError
            if future.status == "error":
                error: Any = future.exception()
                raise error.with_traceback(future.traceback())
            self.monitor.advance(cast(Key, future.key)[0])

    def _next(self, ended: "queue.SimpleQueue[Future]") -> "Future":
        while True:
            for _ in range(IDLE_POLLS):
                self.monitor.check()
                with suppress(queue.Empty):
                    return ended.get(timeout=POLL_SECONDS)
            self.count_workers()


def task_keys(tasks: Sequence[Task], site: Site, submission: int) -> dict[Task, Key]:
    """Dask groups tasks by their key's first part, and so shows them by stage."""
    return {
        task: (task.stage, f"{digest(site.key, task.batches, task.part)}.{submission}")
        for task in tasks
    }


def _outputs(tasks: Sequence[Task]) -> list[Task]:
    """Those whose values no other task takes. Only these are followed, so the rest are freed."""
    taken = {each for task in tasks for each in task.inputs}
    return [task for task in tasks if task not in taken]


def build_graph(keys: dict[Task, Key], site: Site, resources: set[str]) -> "HighLevelGraph":
    """Each task follows those that write what it reads. `resources` are those that workers have."""
    from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
    from dask.task_spec import DataNode, TaskRef
    from dask.task_spec import Task as Node

    release_memory()
    writers = {batch: task for task in _outputs(list(keys)) for batch in task.batches}
    root = ("job", site.key)
    nodes: dict[Key, Any] = {root: DataNode(root, site)}
    for task, key in keys.items():
        earlier = dict.fromkeys(
            writers[batch] for batch in sorted(task.reads()) if batch in writers
        )
        work = partial(task.call, **task.arguments)
        call = partial(perform, work, task.batches, task.keys, len(task.inputs))
        needs = [root, *(keys[each] for each in (*task.inputs, *earlier))]
        nodes[key] = Node(key, call, *map(TaskRef, needs))
    priorities = {root: 0} | {key: task.priority for task, key in keys.items()}
    annotations: dict[str, Any] = {"priority": priorities.get}
    if needing := {keys[task]: {task.resource: 1} for task in keys if task.resource in resources}:
        annotations["resources"] = ({key: {} for key in nodes} | needing).get
    return HighLevelGraph({site.key: MaterializedLayer(nodes, annotations)}, {site.key: set()})
