"""Score files from any toolkit, matched to a trial list."""

import os

import numpy as np
import pandas as pd

from spkdask.arrays import Array
from spkdask.corpus.layouts import LABELLED_SCORES, layouts
from spkdask.corpus.pairs import (
    Pairs,
    choose_layout,
    collect,
    compose_ids,
    list_rows,
    open_pairs,
    pair_keys,
    quote,
    trial_keys,
)
from spkdask.corpus.paths import Location
from spkdask.corpus.rows import MAX_PROBLEMS, Findings
from spkdask.corpus.sides import name_tests
from spkdask.errors import InputError

FORMATS = (
    *layouts("model test score", "score model test"),
    *LABELLED_SCORES,
    *layouts(
        "gender model decision test score",  # ALIZE
        "model test side score",  # NIST, from 2012
        "_ _ gender model test side decision score",  # 2010
        "_ _ _ gender model test side decision score",  # 2005 to 2008
    ),
)


def read_scores(path: Location, trials: pd.DataFrame) -> Array:
    """The float64 score of each of `trials`, in their order. NaN means no usable speech.

    Lines are `model test score` or `score model test`, in any order, with an optional header or
    label column. Scores of other trials are ignored.
    """
    path, findings = os.fspath(path), Findings()
    trials = trials.astype({"model": "category", "segment": "category"})
    models, tests = (_composed(trials[ids].array.categories) for ids in ("model", "segment"))
    pairs = _read_pairs(path, models, tests, findings)
    compose_ids(listed := pairs.table)
    segments = name_tests(listed, set(tests.tolist()), split=False)[0]
    keys = pair_keys(_codes(listed["model"].array, models), _codes(segments, tests))
    rows = np.argsort(keys, kind="stable")
    keys, scores, lines = keys[rows], listed["score"].to_numpy()[rows], listed["line"].to_numpy()

    same = (scores[1:] == scores[:-1]) | (np.isnan(scores[1:]) & np.isnan(scores[:-1]))
    clashes = np.flatnonzero((keys[1:] == keys[:-1]) & (keys[1:] >= 0) & ~same)
    wanted = trial_keys(trials)
    findings.problems += [
        f"{path}, lines {lines[rows[at]]} and {lines[rows[at + 1]]}: one trial has two scores, "
        f"{scores[at]} and {scores[at + 1]}; remove one"
        for at in clashes[np.isin(keys[clashes], wanted)][:MAX_PROBLEMS]
    ]
    order = np.argsort(wanted)  # a search for sorted keys stays in the cache
    found = np.empty_like(order)
    found[order] = np.searchsorted(keys, wanted[order])
    missing = np.flatnonzero(np.append(keys, -1)[found] != wanted)
    if len(missing):
        examples = trials.iloc[missing[:5]].itertuples()
        findings.problems.append(
            f"{path}: has no score for {len(missing):,} of the {len(trials):,} trials, such as "
            + ", ".join(quote([str(trial.model), str(trial.segment)]) for trial in examples)
            + "; score every trial, and write nan where a test has no usable speech"
        )
    elif pairs.has_sure_labels and "target" in trials:
        differ = listed["target"].to_numpy()[rows[found]] != trials["target"].to_numpy()
        findings.problems += [
            f"{path}, line {line}: the label is not the trial list's; correct one of them"
            for line in lines[rows[found[differ]]][:MAX_PROBLEMS]
        ]
    if findings.problems:
        raise InputError(*findings.problems)
    return scores[found]


def score_warnings(path: Location, scores: Array, trials: pd.DataFrame) -> list[str]:
    """What is suspect about the `scores` that were read from `path` for `trials`."""
    if "target" not in trials:
        return []
    target, scored = trials["target"].to_numpy(), ~np.isnan(scores)
    targets, others = scores[scored & target], np.sort(scores[scored & ~target])
    lower = np.searchsorted(others, targets).sum()
    higher = (len(others) - np.searchsorted(others, targets, side="right")).sum()
    if higher <= lower:
        return []
    return [
        f"{path}: targets score lower than non-targets, so the scores look like distances, or "
        "the labels are inverted; negate distances, since higher must mean the same speaker"
    ]


def _read_pairs(path: str, models: pd.Index, tests: pd.Index, findings: Findings) -> Pairs:
    def known(values: dict[str, Array]) -> Array:
        return (models.get_indexer(values["model"]) >= 0) & (tests.get_indexer(values["test"]) >= 0)

    layout, sample, blocks = open_pairs(path, findings, scored=True)
    if (layout := layout or choose_layout(sample, FORMATS, known)) is None:
        line, cells = list_rows(sample.take(slice(-1, None)), 1)[0]
        raise InputError(
            f"{path}, line {line}: cannot tell which cell of {quote(cells)} is the score; write "
            "'model test score', with tabs if ids hold spaces, or add a header with those names"
        )
    return collect(path, layout, blocks, findings)


def _composed(names: pd.Index) -> pd.Index:
    """The names of a caller's own table, as `compose_ids` leaves them if they stay distinct."""
    names = names.astype("str")
    return composed if (composed := names.str.normalize("NFC")).is_unique else names


def _codes(ids: pd.Categorical, among: pd.Index) -> Array:
    return among.get_indexer(ids.categories).astype(np.int32)[ids.codes]
