"""Score files from any toolkit, matched to a trial list."""

import os
from array import array
from itertools import count, repeat

import numpy as np
import pandas as pd

from spkdask.arrays import Array
from spkdask.corpus.lists import Block
from spkdask.corpus.pairs import (
    MAX_PROBLEMS,
    UNLABELLED,
    Layout,
    is_remark,
    list_rows,
    open_pairs,
    pair_keys,
    parse_labels,
    quote,
    trial_keys,
)
from spkdask.corpus.paths import Location
from spkdask.errors import InputError

LAYOUTS = (
    Layout(3, model=0, segment=1, score=2),
    Layout(3, model=1, segment=2, score=0),
    Layout(4, model=0, segment=1, score=2, label=3),
    Layout(4, model=0, segment=1, score=3, label=2),
    Layout(4, model=1, segment=2, score=3, label=0),
    Layout(4, model=1, segment=2, score=0, label=3),
    Layout(4, model=2, segment=3, score=0, label=1),
    Layout(5, model=1, segment=3, score=4, label=2),  # ALIZE: gender model decision test score
)
NOT_A_SCORE = np.inf

Codes = list[dict[str, int]]
"""The category code of each model, and of each test."""


def read_scores(path: Location, trials: pd.DataFrame) -> Array:
    """The float64 score of each of `trials`, in their order. NaN means no usable speech.

    Lines are `model test score` or `score model test`, in any order, with an optional header or
    label column. Scores of other trials are ignored.
    """
    path = os.fspath(path)
    trials = trials[["model", "segment"]].astype("category")
    keys, scores, lines, problems = _read_lines(path, trials)
    order = np.argsort(keys, kind="stable")
    keys, scores, lines = keys[order], scores[order], lines[order]

    same = (scores[1:] == scores[:-1]) | (np.isnan(scores[1:]) & np.isnan(scores[:-1]))
    clashes = np.flatnonzero((keys[1:] == keys[:-1]) & ~same)
    wanted = trial_keys(trials)
    problems += [
        f"{path}, lines {lines[at]} and {lines[at + 1]}: one trial has two scores, "
        f"{scores[at]} and {scores[at + 1]}; remove one"
        for at in clashes[np.isin(keys[clashes], wanted)][:MAX_PROBLEMS]
    ]
    order = np.argsort(wanted)  # a search for sorted keys stays in the cache
    found = np.empty_like(order)
    found[order] = np.searchsorted(keys, wanted[order])
    missing = np.flatnonzero(np.append(keys, -1)[found] != wanted)
    if len(missing):
        examples = trials.iloc[missing[:5]].itertuples()
        problems.append(
            f"{path}: has no score for {len(missing):,} of the {len(trials):,} trials, such as "
            + ", ".join(quote([trial.model, trial.segment]) for trial in examples)
            + "; score every trial, and write nan where a test has no usable speech"
        )
    if problems:
        raise InputError(*problems)
    return scores[found]


def _read_lines(path: str, trials: pd.DataFrame) -> tuple[Array, Array, Array, list[str]]:
    """The key, score and line of each row whose ids the trials know, and the rows' problems."""
    layout, sample, blocks = open_pairs(path, min_width=3)
    codes = [dict(zip(trials[ids].array.categories.tolist(), count())) for ids in trials]
    layout = _choose_layout(path, sample, codes, layout)
    keys, scores, lines = array("q"), array("d"), array("i")
    misfits: list[tuple[int, list[str]]] = []
    marks: dict[str, int] = {}
    first_score = 0
    for block in blocks:
        cells = block.column(layout.score or 0)
        numbers = _parse_numbers(cells)
        fits = layout.fits(block) & (numbers != NOT_A_SCORE)
        misfits += list_rows(block.take(~fits), MAX_PROBLEMS - len(misfits))
        block, cells, numbers = block.take(fits), cells[fits], numbers[fits]
        first_score = first_score or int(block.lines[:1].sum())
        for mark in {".", ","} - marks.keys():
            if mark in "".join(cells.tolist()):
                marks[mark] = next(
                    line for line, cell in zip(block.lines, cells, strict=True) if mark in cell
                )
        pairs = _find_pairs(block, layout, codes)
        keys.frombytes(pairs[pairs >= 0].tobytes())
        scores.frombytes(numbers[pairs >= 0].tobytes())
        lines.frombytes(block.lines[pairs >= 0].tobytes())
    problems = [
        f"{path}, line {line}: {quote(cells)} is not a score; like the other lines it needs "
        f"{layout.width} cells, with a finite number or nan in cell {(layout.score or 0) + 1}"
        for line, cells in misfits
        if not is_remark(cells, above=line < first_score, trials=trials)
    ]
    if len(marks) > 1:
        problems.append(
            f"{path}: the score on line {marks[',']} has a comma and that on line {marks['.']} "
            "a point; use one decimal mark, and no mark between thousands"
        )
    return np.asarray(keys), np.asarray(scores), np.asarray(lines), problems


def _choose_layout(path: str, sample: Block, codes: Codes, header: Layout | None) -> Layout:
    """The layout under which the most rows hold a number, known ids, and a label if it has one."""
    if header is not None:
        if header.score is not None:
            return header
        unnamed = set(range(header.width)) - {header.model, header.segment, header.label}
        if len(unnamed) != 1:
            raise InputError(f"{path}: the header names no scores; call their column 'score'")
        return header._replace(score=unnamed.pop())

    def merit(layout: Layout) -> tuple[int, ...]:
        cells = sample.column(layout.score or 0)
        fits = layout.fits(sample) & (_parse_numbers(cells) != NOT_A_SCORE)
        if layout.label is not None:
            fits &= parse_labels(sample.column(layout.label)) != UNLABELLED
            if layout.label < (layout.score or 0) and "".join(cells[fits]).isdecimal():
                return (0,)  # `a,b,0,53` is a decimal comma split in two, not a label and a score
        return int(np.sum(fits & (_find_pairs(sample, layout, codes) >= 0))), int(fits.sum())

    if not len(sample.lines):
        raise InputError(f"{path}: has no scores; write one a line, as 'model test score'")
    best = max(LAYOUTS, key=merit)
    if not any(merit(best)):
        line, cells = list_rows(sample.take(slice(-1, None)), 1)[0]
        raise InputError(
            f"{path}, line {line}: cannot tell which cell of {quote(cells)} is the score; write "
            "'model test score', with tabs if ids hold spaces, or add a header with those names"
        )
    return best


def _find_pairs(block: Block, layout: Layout, codes: Codes) -> Array:
    """Each row's key, which is negative if the trials know its model or its test not at all."""
    models, segments = (
        np.fromiter(map(code.get, block.column(at).tolist(), repeat(-1)), np.int32)
        for code, at in zip(codes, (layout.model, layout.segment), strict=True)
    )
    return pair_keys(models, segments)


def _parse_numbers(cells: Array) -> Array:
    try:
        numbers = cells.astype(np.float64)
    except ValueError:
        numbers = np.fromiter(map(_parse_number, cells), np.float64, len(cells))
    return np.where(np.isinf(numbers), NOT_A_SCORE, numbers)


def _parse_number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return NOT_A_SCORE
