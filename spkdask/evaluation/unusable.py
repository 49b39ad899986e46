"""Which enrolments and tests had no usable speech, read from the NaN scores that they leave."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from spkdask.arrays import Array
from spkdask.evaluation.conditions import conditions

HEADINGS = {
    "model": "Models with no usable enrolment speech",
    "segment": "Tests with no usable speech",
    "trial": "Trials whose model or test has no usable speech",
}


class Unusable(NamedTuple):
    """Numbers of models, of tests, and of the trials in which either could be at fault."""

    models: Array
    tests: Array
    undecided: Array


def find_unusable(scores: Array, models: Array, tests: Array) -> Unusable:
    """Explain one condition's NaN scores. `models` and `tests` (trials,) are numbered from 0.

    A model or a test is at fault if it has no score at all, not even with a partner that has some.
    """
    lost = np.flatnonzero(np.isnan(scores))
    if not len(lost):
        return Unusable(lost, lost, lost)
    model, test = models[lost], tests[lost]
    model_is_silent = np.bincount(model)[model] == np.bincount(models)[model]
    test_is_silent = np.bincount(test)[test] == np.bincount(tests)[test]
    bad_models = np.unique(model[model_is_silent & ~test_is_silent])
    bad_tests = np.unique(test[test_is_silent & ~model_is_silent])
    is_explained = np.isin(model, bad_models) | np.isin(test, bad_tests)
    return Unusable(bad_models, bad_tests, lost[model_is_silent & test_is_silent & ~is_explained])


def unusable_tests(results: xr.Dataset) -> pd.DataFrame:
    """The segment, system and condition of each test that had no usable speech."""
    return _unusable(results)["segment"]


def unusable_models(results: xr.Dataset) -> pd.DataFrame:
    """The model, system and condition of each enrolment that had no usable speech."""
    return _unusable(results)["model"]


def unusable_lines(results: xr.Dataset) -> dict[str, list[str]]:
    """Under each heading that applies, a line for each model, test or trial, saying where."""
    n_systems, n_conditions = results.sizes["system"], len(conditions(results))
    lines: dict[str, list[str]] = {}
    for kind, table in _unusable(results).items():
        who, where = table["system"].to_numpy(), table["condition"].to_numpy()
        for name, rows in table.groupby(kind).indices.items():
            systems, places = dict.fromkeys(who[rows]), dict.fromkeys(where[rows])
            lines.setdefault(HEADINGS[kind], []).append(
                f"{name}: {'every system' if len(systems) == n_systems else ', '.join(systems)}; "
                + ("every condition" if len(places) == n_conditions else "; ".join(places))
            )
    return lines


def _unusable(results: xr.Dataset) -> dict[str, pd.DataFrame]:
    """A table of each kind. A condition in which a system has no score at all was not run."""
    rows: dict[str, list[tuple[str, str, str]]] = {kind: [] for kind in HEADINGS}
    if np.isnan(results.score.values.min(initial=0)):
        models, model_names = pd.factorize(results.speaker.values.astype(object))
        tests, test_names = pd.factorize(results.segment.values.astype(object))
        for label in conditions(results):
            by_system, where = label.of(results.score).values, label.name_with_seed
            for system, scores in zip(results.system.values.tolist(), by_system, strict=True):
                if np.isnan(scores).all():
                    continue
                bad_models, bad_tests, either = find_unusable(scores, models, tests)
                trials = model_names[models[either]] + " against " + test_names[tests[either]]
                found = model_names[bad_models], test_names[bad_tests], trials
                for kind, names in zip(HEADINGS, found, strict=True):
                    rows[kind] += [(name, system, where) for name in names]
    return {
        kind: pd.DataFrame(
            sorted(found, key=lambda row: row[0]), columns=[kind, "system", "condition"]
        )
        for kind, found in rows.items()
    }
