"""The reader of trial lists and score files, whose rows pair a model with a test."""

import difflib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count
from typing import NamedTuple

import numpy as np
import pandas as pd

from spkdask.arrays import Array
from spkdask.corpus.layouts import INVALID, STATUSES, Layout, look_up, read_header
from spkdask.corpus.lists import SAMPLE_LINES, Block, ignored_columns, is_comment, read_blocks
from spkdask.corpus.rows import MAX_PROBLEMS, Findings
from spkdask.errors import InputError

MAX_TRIALS = 20_000_000

_STORED = {
    "side": ("side", "b", np.int8),
    "label": ("target", "b", bool),
    "score": ("score", "d", np.float64),
}


class Pairs(NamedTuple):
    table: pd.DataFrame
    """Categorical `model` and `segment`, `line`, and any of `side`, `target` and `score`."""
    labels: set[str]
    """The labels as they were spelled, in lower case."""

    @property
    def has_sure_labels(self) -> bool:
        """Whether the labels cannot be a system's decisions."""
        return bool(self.labels) and self.labels <= STATUSES.keys()


def open_pairs(
    path: str, findings: Findings, *, scored: bool
) -> tuple[Layout | None, Block, Iterator[Block]]:
    """Open a trial or score list: its header's layout if any, its first rows, and all its rows."""
    blocks = read_blocks(path, min_width=3 if scored else 2, max_lines=MAX_TRIALS)
    if (first := next(blocks, None)) is None:
        raise InputError(f"{path}: is empty; it needs one trial a line")
    layout, first, unused = read_header(path, first, scored=scored)
    findings.notes += ignored_columns(path, unused)

    def tidy(block: Block) -> Block:
        block = block if layout else block.without_gaps()
        return block.take(block.column(0) != "#")

    if not len((sample := tidy(first)).lines):
        raise InputError(f"{path}: has no trials; write one a line")
    return layout, sample, map(tidy, chain([first], blocks))


def choose_layout(
    sample: Block,
    candidates: Iterable[Layout],
    known: Callable[[dict[str, Array]], Array] | None = None,
) -> Layout | None:
    """The first layout that the most rows fit, if half do. Rows with `known` ids count first."""

    def merit(layout: Layout) -> tuple[int, int]:
        fits, values = layout.parse(sample)
        if _may_be_one_number(layout, sample.take(fits)):
            return 0, 0
        return int(np.sum(fits & known(values))) if known else 0, int(fits.sum())

    merits = {layout: merit(layout) for layout in candidates}
    best = max(merits, key=merits.__getitem__)
    return best if 2 * merits[best][1] >= len(sample.lines) else None


def _may_be_one_number(layout: Layout, rows: Block) -> bool:
    """`a,b,0,53` is a decimal comma split in two, and in `a b 1 0` either may be the label."""
    if not {"label", "score"} <= set(layout.columns):
        return False
    labels, scores = layout.cells(rows, "label"), layout.cells(rows, "score")
    label_first = layout.columns.index("label") < layout.columns.index("score")
    return "".join([*labels, *scores]).replace("-", "").isdecimal() and (
        label_first or bool((look_up(scores, "label") != INVALID).all())
    )


def collect(path: str, layout: Layout, blocks: Iterable[Block], findings: Findings) -> Pairs:
    """Gather the rows that fit `layout`. Any other is a problem, unless it is a remark."""
    ids = {"model": _Names(), "test": _Names()}
    kept = {name: array(_STORED[name][1]) for name in str(layout).split() if name in _STORED}
    lines = array("i")
    misfits: list[tuple[int, list[str]]] = []
    labels: set[str] = set()
    marks: dict[str, int] = {}
    for block in blocks:
        fits, values = layout.parse(block)
        misfits += list_rows(block.take(~fits), MAX_PROBLEMS - len(misfits))
        block = block.take(fits)
        for name, names in ids.items():
            names.extend(values[name][fits])
        for name, column in kept.items():
            column.frombytes(values[name][fits].tobytes())
        lines.frombytes(block.lines.tobytes())
        labels |= set(layout.cells(block, "label").tolist())
        scores = layout.cells(block, "score").tolist()
        for mark in {".", ","} - marks.keys():
            if mark in "".join(scores):
                marks[mark] = next(block.lines[at] for at, s in enumerate(scores) if mark in s)
        if len(lines) > MAX_TRIALS:
            raise InputError(f"{path}: is over the limit of {MAX_TRIALS:,} trials; split it")
    columns = {_STORED[name][0]: np.frombuffer(kept[name], _STORED[name][2]) for name in kept}
    table = pd.DataFrame(
        {"model": ids["model"].categorical(), "segment": ids["test"].categorical()}
        | {"line": np.frombuffer(lines, np.int32), **columns},
        copy=False,
    )
    findings.problems += [
        f"{path}, line {line}: {quote(cells)} {_fault(layout)}"
        for line, cells in misfits
        if not _is_remark(cells, above=bool(lines) and line < lines[0], pairs=table)
    ]
    if len(marks) > 1:
        findings.problems.append(
            f"{path}: the score on line {marks[',']} has a comma and that on line {marks['.']} "
            "a point; use one decimal mark, and no mark between thousands"
        )
    return Pairs(table, {label.lower() for label in labels})


def _fault(layout: Layout) -> str:
    form = str(layout)
    hints = {
        "label": "target or nontarget as the label",
        "side": "A or B as the side",
        "score": "a finite number or nan as the score",
    }
    needs = [hint for name, hint in hints.items() if name in form.split()]
    needs += [] if layout.named else ["tabs between the cells if ids hold spaces"]
    if form == "model test":
        needs.append('trials_format = "alize" in the job if the list is ALIZE\'s')
    return (
        f"is not a {'score' if 'score' in layout.columns else 'trial'}; like the other lines it "
        f"needs {form!r}{', with ' * bool(needs)}{', and '.join(needs)}"
    )


class _Names:
    """A column of ids, held as one code a row and one string an id."""

    def __init__(self) -> None:
        self.code: dict[str, int] = defaultdict(count().__next__)
        self.codes = array("i")

    def extend(self, names: Array) -> None:
        self.codes.extend(map(self.code.__getitem__, names.tolist()))

    def categorical(self) -> pd.Categorical:
        return renamed(np.frombuffer(self.codes, np.int32), list(self.code))


def renamed(codes: Array, names: Iterable[str]) -> pd.Categorical:
    """`names[codes]`, with sorted categories. Names may repeat."""
    return pd.Categorical(pd.array(names, "str")).take(codes)


def compose_ids(pairs: pd.DataFrame) -> None:
    """macOS stores é as two characters and Windows as one. Ids match either way."""
    for column in ("model", "segment"):
        ids = pairs[column].array
        pairs[column] = renamed(ids.codes, ids.categories.str.normalize("NFC"))


def pair_keys(models: Array, segments: Array) -> Array:
    """One integer for each pair of category codes, which is negative if either is."""
    return (models.astype(np.int64) << 32) | segments


def trial_keys(trials: pd.DataFrame) -> Array:
    return pair_keys(trials["model"].array.codes, trials["segment"].array.codes)


def list_rows(block: Block, most: int) -> list[tuple[int, list[str]]]:
    return [(line, block.row(index)) for index, line in enumerate(block.lines[:most].tolist())]


def quote(cells: list[str]) -> str:
    return repr(" ".join(cells)[:120])


def _is_remark(cells: list[str], *, above: bool, pairs: pd.DataFrame) -> bool:
    """Whether a row that is no trial is a comment, or a title `above` the first trial.

    A title is told from a mistyped first trial by holding nothing like an id or a label.
    """
    if is_comment(cells[0]) or not above:
        return is_comment(cells[0])
    ids = [pairs[column].array.categories for column in ("model", "segment")]
    like = ["target", "nontarget", *ids[0][:SAMPLE_LINES], *ids[1][:SAMPLE_LINES]]
    return not any(
        cell in ids[0] or cell in ids[1] or difflib.get_close_matches(cell[:200], like, cutoff=0.7)
        for cell in cells[:SAMPLE_LINES]
    )
