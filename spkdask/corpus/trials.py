"""Trial lists in the formats of Kaldi, VoxCeleb, NIST and ALIZE, with or without labels."""

import os

import numpy as np
import pandas as pd

from spkdask.arrays import expand_ranges
from spkdask.corpus.layouts import LABELLED_SCORES, layouts
from spkdask.corpus.lists import Block
from spkdask.corpus.pairs import (
    choose_layout,
    collect,
    compose_ids,
    list_rows,
    open_pairs,
    quote,
    trial_keys,
)
from spkdask.corpus.paths import Location
from spkdask.corpus.rows import MAX_PROBLEMS, Findings
from spkdask.corpus.sides import name_tests
from spkdask.corpus.spec import TrialsFormat
from spkdask.errors import InputError

(PAIRS,) = layouts("model test")
FORMATS = (
    *layouts(
        "model test label",  # Kaldi
        "label model test",  # VoxCeleb
        "model test side status ...",  # NIST's keys
        "model test side label",
        "model gender test side status ...",
        "model gender test status",
        "model gender test",  # NIST's index files
        "model gender test side",
        "model test side",
    ),
    *LABELLED_SCORES,
    PAIRS,
)


def read_trials(path: Location, format: TrialsFormat | None = None) -> pd.DataFrame:
    """Read a trial list, in the file's order. ALIZE's `format` must be named.

    The columns are `model` and `segment` (categorical) and, if the list has labels, `target`.
    The two sides of one call are the segments `call:A` and `call:B`.
    """
    path, findings = os.fspath(path), Findings()
    trials = parse_trials(path, format, findings)
    compose_ids(trials)
    trials["segment"] = name_tests(trials, ())[0]
    if problems := findings.problems + contradictions(path, trials):
        raise InputError(*problems)
    return trials.drop(columns=["line", "side"], errors="ignore")


def parse_trials(path: str, format: TrialsFormat | None, findings: Findings) -> pd.DataFrame:
    """The trials, with the `line` of each and any `side`."""
    layout, sample, blocks = open_pairs(path, findings, scored=False)
    if format == "alize" and layout is None:
        layout, blocks = PAIRS, map(_expand_ndx, blocks)
    elif layout is None:
        layout = choose_layout(sample, FORMATS)
        # ALIZE puts the test first, so its lists of single claims would be read backwards.
        if layout is None or (layout == PAIRS and ".ndx" in path[-7:].lower()):
            line, cells = list_rows(sample.take(slice(len(sample.lines) // 2, None)), 1)[0]
            raise InputError(
                f"{path}, line {line}: {quote(cells)} is in no trial format that can be told for "
                "certain; write 'model test target|nontarget', with tabs between the cells if ids "
                "hold spaces, or add a header that names the model, test and label. For ALIZE's "
                "'test model model ...', set trials_format = \"alize\" in the job"
            )
    trials, labels = collect(path, layout, blocks, findings)
    if labels == {"f"}:
        raise InputError(f"{path}: every label is 'f', which may be a gender; write nontarget")
    if labels & {"0", "0.0"} and labels & {"-1", "-1.0"}:
        raise InputError(f"{path}: has both 0 and -1 as labels; write target or nontarget")
    return trials.drop(columns="score", errors="ignore")


def _expand_ndx(block: Block) -> Block:
    """Turn rows of `test model model ...` into pairs. A row with no model stays one cell wide."""
    claims = np.maximum(block.widths - 1, 1)
    widths = np.repeat(np.minimum(block.widths, 2), claims)
    models = expand_ranges(block.starts + (block.widths > 1), claims)
    cells = block.cells[np.column_stack([models, np.repeat(block.starts, claims)]).ravel()]
    return Block(np.repeat(block.lines, claims), np.arange(0, len(cells), 2), widths, cells)


def contradictions(path: str, trials: pd.DataFrame) -> list[str]:
    if "target" not in trials:
        return []
    keys, target = trial_keys(trials), trials["target"].to_numpy()
    both = pd.Series(keys, copy=False).isin(keys[target]).to_numpy() & ~target
    return [
        f"{path}, line {trial.line}: {trial.model!r} against {trial.segment!r} is a non-target "
        "here and a target on another line; remove one"
        for trial in trials.iloc[np.flatnonzero(both)[:MAX_PROBLEMS]].itertuples()
    ]
