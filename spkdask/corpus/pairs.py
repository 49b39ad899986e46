"""What trial lists and score files share: rows that pair a model with a test."""

import difflib
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from spkdask.arrays import Array
from spkdask.corpus.lists import SAMPLE_LINES, Block, heading, is_comment, read_blocks
from spkdask.errors import InputError

MAX_TRIALS = 20_000_000
MAX_PROBLEMS = 1000

UNLABELLED = -1
LABELS = dict.fromkeys(["target", "tgt", "tar", "true", "yes", "same", "genuine", "1"], 1)
LABELS |= dict.fromkeys(["nontarget", "non-target", "non_target", "non target", "non", "imp"], 0)
LABELS |= dict.fromkeys(["impostor", "imposter", "false", "no", "different", "0"], 0)

_HEADINGS = {
    "model": "model speaker spk claim claimed claimedspeaker enrol enroll enrolment enrollment",
    "segment": "segment seg test testsegment probe utt utterance",
    "label": "label target targettype istarget key truth type",
    "score": "score llr similarity",
}
HEADINGS = {
    word + ending: column
    for column, words in _HEADINGS.items()
    for word in words.split()
    for ending in ("", "id")
}


class Layout(NamedTuple):
    """Which cell of a row holds what."""

    width: int
    model: int
    segment: int
    label: int | None = None
    score: int | None = None
    named: bool = False
    """Whether a header gave the layout, in which case unused cells may be empty."""

    def fits(self, block: Block) -> Array:
        if not self.named:
            return block.widths == self.width
        filled = (block.column(self.model) != "") & (block.column(self.segment) != "")
        return filled & (block.widths <= self.width)


def open_pairs(path: str, *, min_width: int) -> tuple[Layout | None, Block, Iterator[Block]]:
    """Open a trial or score list: its header's layout if any, its first rows, and all its rows."""
    blocks = read_blocks(path, min_width=min_width, max_lines=MAX_TRIALS)
    if (first := next(blocks, None)) is None:
        raise InputError(f"{path}: is empty; it needs one trial a line")
    layout, first = _read_header(first)

    def tidy(block: Block) -> Block:
        block = block if layout else block.without_gaps()
        return block.take(block.column(0) != "#")

    return layout, tidy(first), map(tidy, chain([first], blocks))


def _read_header(block: Block) -> tuple[Layout | None, Block]:
    """The layout that a header gives, and the rows below it."""
    for index in range(min(len(block.lines), SAMPLE_LINES)):
        cells = block.row(index)
        commented = cells[0] == "#" and len(cells) > int(block.widths[-1])
        names = [HEADINGS.get(heading(cell)) for cell in cells[commented:]]
        if "model" in names and "segment" in names:
            rows = block.take(slice(index + 1, None))
            at = {name: names.index(name) for name in _HEADINGS if name in names}
            if "label" not in at and names.count(None) == 1:  # labels under a name of their own
                labels = parse_labels(rows.column(names.index(None)))
                if set(labels.tolist()) == {0, 1}:
                    at["label"] = names.index(None)
            columns = at["model"], at["segment"], at.get("label"), at.get("score")
            return Layout(len(names), *columns, named=True), rows
    return None, block


def parse_labels(cells: Array) -> Array:
    """1 for a target, 0 for a non-target and UNLABELLED for any other word."""
    codes, words = pd.factorize(cells)
    return np.array([LABELS.get(word.lower(), UNLABELLED) for word in words], np.int8)[codes]


def pair_keys(models: Array, segments: Array) -> Array:
    """One integer for each pair of category codes."""
    return (models.astype(np.int64) << 32) | segments


def trial_keys(trials: pd.DataFrame) -> Array:
    return pair_keys(trials["model"].array.codes, trials["segment"].array.codes)


def list_rows(block: Block, most: int) -> list[tuple[int, list[str]]]:
    return [(line, block.row(index)) for index, line in enumerate(block.lines[:most].tolist())]


def quote(cells: list[str]) -> str:
    return repr(" ".join(cells)[:120])


def is_remark(cells: list[str], *, above: bool, trials: pd.DataFrame) -> bool:
    """Whether a row that is no trial is a comment, or a title `above` the first trial.

    A title is told from a mistyped first trial by holding nothing like an id or a label.
    """
    if is_comment(cells[0]) or not above:
        return is_comment(cells[0])
    ids = [trials[column].array.categories for column in ("model", "segment")]
    like = ["target", "nontarget", *ids[0][:SAMPLE_LINES], *ids[1][:SAMPLE_LINES]]
    return not any(
        cell in ids[0] or cell in ids[1] or difflib.get_close_matches(cell, like, cutoff=0.7)
        for cell in cells[:SAMPLE_LINES]
    )
