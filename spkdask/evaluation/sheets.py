"""A table taken apart into headings, figures and notes, for each format to set in its own way."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from spkdask.evaluation.conditions import SEEN, SIMULATED

MISSING = "n/a"
FOOTNOTES = {
    SIMULATED: ("†", "Simulated noise."),
    SEEN: ("‡", "A kind of noise seen in training."),
}

_REMARK = re.compile(rf" \(({SIMULATED}|{SEEN}|{SIMULATED}, {SEEN})\)$")
_FIGURE = re.compile(r"(-?[\d.]+)( ± [\d.]+)?(?: (\[.*\]))?")


@dataclass(frozen=True)
class Cell:
    """A figure, its deviation and its interval; or other text, which is all in `value`."""

    value: str
    deviation: str = ""
    interval: str = ""
    is_best: bool = False
    is_figure: bool = False

    def __str__(self) -> str:
        return f"{self.value}{self.deviation} {self.interval}".rstrip()


@dataclass(frozen=True)
class Sheet:
    """A table ready to be set. Each heading has one level, or two."""

    corner: str
    headings: list[tuple[str, ...]]
    names: list[str]
    rows: list[list[Cell]]
    notes: list[str]

    @classmethod
    def of(cls, table: pd.DataFrame, *, footnotes: bool = True) -> "Sheet":
        """The table's `attrs` may hold `notes`, and the labels of its `best` cells."""
        used: set[str] = set()

        def short(label: object) -> str:
            if not (footnotes and (remark := _REMARK.search(str(label)))):
                return str(label)
            used.update(facts := remark[1].split(", "))
            return str(label)[: remark.start()] + "".join(FOOTNOTES[fact][0] for fact in facts)

        best = set(map(frozenset, table.attrs.get("best", ())))
        columns = [column if isinstance(column, tuple) else (column,) for column in table.columns]
        rows = [
            [
                _cell(value, bool(best) and frozenset([name, *column]) in best)
                for column, value in zip(columns, values, strict=True)
            ]
            for name, *values in table.itertuples(name=None)
        ]
        headings = [tuple(map(short, column)) for column in columns]
        names = list(map(short, table.index))
        notes = [" ".join(FOOTNOTES[fact]) for fact in FOOTNOTES if fact in used]
        notes += table.attrs.get("notes", ())
        return cls(str(table.index.name or ""), headings, names, rows, notes)

    def lines(
        self, show: Callable[[Cell], str] = str, escape: Callable[[str], str] = str
    ) -> list[list[str]]:
        """The text of the heading line and of each row, for formats with one level of heading."""
        header = [escape(self.corner), *(escape(", ".join(levels)) for levels in self.headings)]
        named = zip(self.names, self.rows, strict=True)
        return [header, *([escape(name), *map(show, row)] for name, row in named)]


def _cell(value: object, is_best: bool) -> Cell:
    if isinstance(value, float):
        value = MISSING if np.isnan(value) else f"{value:.4g}"
    if figure := _FIGURE.fullmatch(str(value)):
        return Cell(figure[1], figure[2] or "", figure[3] or "", is_best, is_figure=True)
    return Cell(str(value))
