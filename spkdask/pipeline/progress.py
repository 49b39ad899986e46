"""Progress for people: bars in a terminal or a notebook, and a line for each stage in a log."""

from typing import Any, Self

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeRemainingColumn,
)

from spkdask.store.status import Status


class ProgressDisplay:
    """Call it with each new status."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._bars = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            console=self._console,
            speed_estimate_period=300,
            redirect_stdout=False,
        )
        self._rows: dict[str, TaskID] = {}
        self._logged: dict[str, object] = {}
        self._cell: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bars.live.is_started:
            self._bars.stop()

    def __call__(self, status: Status) -> None:
        for note in status.notes:
            self._log(note, True, note)
        if status.waiting:
            self._log("workers", True, "Waiting for the cluster to supply a worker")
        else:
            self._logged.pop("workers", None)
        for name, stage in status.stages.items():
            if name not in self._rows:
                self._rows[name] = self._bars.add_task(name)
            self._bars.update(self._rows[name], completed=stage.done, total=stage.total)
        if not self._rows:
            return
        if self._console.is_jupyter:
            self._show_in_notebook(status)
        elif self._console.is_terminal:
            self._bars.start()
        else:
            self._log_quarters()

    def _show_in_notebook(self, status: Status) -> None:
        """One output that is redrawn, which needs no widgets and stays in the saved notebook."""
        from IPython.display import display

        if self._logged.get("cell") != (moment := (status.seconds, status.state)):
            self._logged["cell"] = moment
            table = self._bars.make_tasks_table(self._bars.tasks)
            if self._cell is None:
                self._cell = display(table, display_id=True)
            else:
                self._cell.update(table)

    def _log_quarters(self) -> None:
        for row in self._bars.tasks:
            if quarter := int(row.percentage // 25):
                left = f", about {row.time_remaining:.0f} s left" if row.time_remaining else ""
                line = f"{row.description}: {row.completed:.0f} of {row.total:.0f} tasks{left}"
                self._log(row.description, quarter, line)

    def _log(self, topic: str, state: object, line: str) -> None:
        if self._logged.get(topic) != state:
            self._logged[topic] = state
            self._console.print(line, highlight=False, markup=False, emoji=False, soft_wrap=True)
