"""Trial lists in Kaldi, VoxCeleb and ALIZE form, with or without labels."""

import os
from array import array
from collections import defaultdict
from itertools import count

import numpy as np
import pandas as pd

from spkdask.arrays import Array
from spkdask.corpus.lists import Block, expand_ranges
from spkdask.corpus.pairs import (
    MAX_PROBLEMS,
    MAX_TRIALS,
    UNLABELLED,
    Layout,
    is_remark,
    list_rows,
    open_pairs,
    parse_labels,
    quote,
    trial_keys,
)
from spkdask.corpus.paths import Location
from spkdask.errors import InputError

KALDI = Layout(3, model=0, segment=1, label=2)
VOXCELEB = Layout(3, model=1, segment=2, label=0)
PAIRS = Layout(2, model=0, segment=1)


def read_trials(path: Location) -> pd.DataFrame:
    """Read a trial list, in the file's order.

    The columns are `model` and `segment` (categorical) and, if the list has labels, `target`.
    """
    trials, problems = parse_trials(os.fspath(path))
    if problems:
        raise InputError(*problems)
    return trials.drop(columns="line")


def parse_trials(path: str) -> tuple[pd.DataFrame, list[str]]:
    """The trials with the `line` of each, and the problems of the lines that are not trials."""
    layout, sample, blocks = open_pairs(path, min_width=2)
    layout = layout or _choose_layout(path, sample)
    models, segments = _Names(), _Names()
    lines, labels = array("i"), array("b")
    misfits: list[tuple[int, list[str]]] = []
    for block in blocks:
        if layout is None:
            block, strays = _expand_ndx(block)
        else:
            fits = layout.fits(block)
            if layout.label is not None:
                truth = parse_labels(block.column(layout.label))
                fits &= truth != UNLABELLED
                labels.frombytes(truth[fits].tobytes())
            block, strays = block.take(fits), block.take(~fits)
        misfits += list_rows(strays, MAX_PROBLEMS - len(misfits))
        models.extend(block.column((layout or PAIRS).model))
        segments.extend(block.column((layout or PAIRS).segment))
        lines.frombytes(block.lines.tobytes())
        if len(lines) > MAX_TRIALS:
            raise InputError(f"{path}: is over the limit of {MAX_TRIALS:,} trials; split it")
    if not lines and not misfits:
        raise InputError(f"{path}: has no trials; write one a line, as 'model test target'")
    columns = {"model": models.categorical(), "segment": segments.categorical()}
    trials = pd.DataFrame(columns | {"line": np.frombuffer(lines, np.int32)}, copy=False)
    if labels:
        trials["target"] = np.frombuffer(labels, bool)
    problems = [
        f"{path}, line {line}: {quote(cells)} is not a trial; {_describe(layout)}"
        for line, cells in misfits
        if not is_remark(cells, above=bool(lines) and line < lines[0], trials=trials)
    ]
    return trials, problems + _contradictions(path, trials)


def _choose_layout(path: str, sample: Block) -> Layout | None:
    """None stands for ALIZE's ndx form, whose rows have any width."""
    if path.lower().endswith(".ndx"):
        return None
    rows = len(sample.lines)
    last, first = (
        np.count_nonzero((parse_labels(sample.column(at)) != UNLABELLED) & (sample.widths > 2))
        for at in (2, 0)
    )
    if 2 * max(last, first) >= rows:
        return KALDI if last >= first else VOXCELEB
    ends = parse_labels(sample.cells[sample.starts + sample.widths - 1])
    if 2 * np.count_nonzero((ends != UNLABELLED) & (sample.widths > 2)) >= rows:
        return KALDI  # ids with spaces: every line is refused, with the remedy
    return PAIRS if 2 * np.count_nonzero(sample.widths <= 2) > rows else None


def _expand_ndx(block: Block) -> tuple[Block, Block]:
    """Turn rows of `segment model model ...` into pairs. Also return the rows with no model."""
    claims = block.widths - 1
    segments = np.repeat(block.starts, claims)
    models = expand_ranges(block.starts + 1, claims)
    cells = block.cells[np.column_stack([models, segments]).ravel()]
    starts = np.arange(0, len(cells), 2)
    pairs = Block(np.repeat(block.lines, claims), starts, np.full(len(starts), 2), cells)
    return pairs, block.take(claims == 0)


def _describe(layout: Layout | None) -> str:
    if layout is None:
        return "the other lines are 'test model model ...'"
    if layout.named:
        return "fill in the header's columns, with target or nontarget as the label"
    forms = {KALDI: "model test target|nontarget", VOXCELEB: "1|0 path path", PAIRS: "model test"}
    return f"write '{forms[layout]}', with tabs between the cells if ids hold spaces"


class _Names:
    """A column of ids, held as one code a row and one string an id."""

    def __init__(self) -> None:
        self.code: dict[str, int] = defaultdict(count().__next__)
        self.codes = array("i")

    def extend(self, names: Array) -> None:
        self.codes.extend(map(self.code.__getitem__, names.tolist()))

    def categorical(self) -> pd.Categorical:
        names = sorted(self.code)
        rank = np.argsort([self.code[name] for name in names]).astype(np.int32)
        codes = rank[np.frombuffer(self.codes, np.int32)]
        return pd.Categorical.from_codes(codes, pd.Index(names, dtype="str"), validate=False)


def _contradictions(path: str, trials: pd.DataFrame) -> list[str]:
    if "target" not in trials:
        return []
    keys, target = trial_keys(trials), trials["target"].to_numpy()
    both = pd.Series(keys, copy=False).isin(keys[target]).to_numpy() & ~target
    return [
        f"{path}, line {trial.line}: {trial.model!r} against {trial.segment!r} is a non-target "
        "here and a target on another line; remove one"
        for trial in trials.iloc[np.flatnonzero(both)[:MAX_PROBLEMS]].itertuples()
    ]
