"""Scores and their metrics as one labelled Dataset."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spkdask.arrays import Array
from spkdask.errors import InputError
from spkdask.evaluation.conditions import (
    AXES,
    DURATIONS,
    HEARD,
    MEANS,
    NONE,
    ConditionLabel,
    axes_of,
    conditions,
    flatten,
    grid,
    require_known,
)
from spkdask.evaluation.evaluator import METRICS, Evaluator, with_all_columns
from spkdask.evaluation.metrics import DEFAULT_COST, Cost

UNITS = {"snr": "dB", "test_seconds": "s", "enrol_seconds": "s"}
COLUMN_OF_COORDINATE = {
    "speaker": "model",
    "segment": "segment",
    "claimed_speaker": "claimed_speaker",
    "test_speaker": "test_speaker",
    "gender": "gender",
}
OUR_NAMES = {
    *("system", "trial", "score", "target", "noise_origin", "noise_trained"),
    *("claimed", "claimed_gender", "eer_by_speaker", "eer_by_gender"),
    *(mean + end for mean in MEANS.values() for end in ("", "_low", "_high")),
    *AXES,
    *METRICS,
    *COLUMN_OF_COORDINATE,
}


def label_scores(
    scores: Array,
    trials: pd.DataFrame,
    *,
    systems: Sequence[str],
    conditions: pd.DataFrame,
    cost: Cost = DEFAULT_COST,
    seed: int = 0,
    options: Mapping[str, Sequence[Any]] | None = None,
) -> xr.Dataset:
    """Label scores (system, condition, trial), and measure them if the trials have a `target`.

    `trials` has the columns model and segment, and where they are known target, claimed_speaker,
    test_speaker and gender. `conditions` has a row for each, in any order: noise, snr and
    noise_origin ("none" and inf without noise), and any of channel, test_seconds, enrol_seconds
    and seed that is to be an axis. `options` gives each swept option's value for each system, or
    None. `seed` is that of the bootstrap and the folds.
    """
    shape = len(systems), len(conditions), len(trials)
    if scores.shape != shape:
        raise InputError(
            f"scores have shape {scores.shape}: give (system, condition, trial) = {shape}"
        )
    whole = {
        axis: conditions[axis].astype(float).fillna(np.inf)
        for axis in DURATIONS
        if axis in conditions
    }
    conditions = conditions.assign(**whole)
    labels = [ConditionLabel(**row) for row in conditions.to_dict("records")]
    origins = {each.noise: each.noise_origin for each in labels if each.snr != np.inf}
    origins = origins or {NONE: NONE}
    axes = {axis: conditions[axis].unique().tolist() for axis in AXES if axis in conditions}
    axes["noise"] = list(origins)
    places = grid(labels, axes)
    trials = with_all_columns(trials)
    results = xr.Dataset(
        {"score": (("system", *axes, "trial"), scores.take(places, axis=1))},
        coords={
            "system": np.array(systems, object),
            **{axis: _axis_variable(axis, values) for axis, values in axes.items()},
            "noise_origin": ("noise", np.array(list(origins.values()), object)),
            **{
                f"option_{name}" if name in OUR_NAMES else name: option_variable(values)
                for name, values in (options or {}).items()
            },
            **{
                name: _text_variable(trials[column])
                for name, column in COLUMN_OF_COORDINATE.items()
            },
        },
        attrs={"cost": cost.model_dump_json(), "seed": seed},
    )
    if "target" not in trials:
        return results
    evaluator = Evaluator(trials, cost=cost, seed=seed)
    results = results.assign_coords(target=("trial", evaluator.target))
    return results.merge(_measure(evaluator, scores, labels, xr.Variable(list(axes), places)))


def select_speakers(results: xr.Dataset, speakers: Iterable[str]) -> xr.Dataset:
    """The trials whose claimed and true speakers are both among `speakers`, measured afresh."""
    speakers = list(speakers)
    trials = trials_of(results)
    sides = trials["claimed_speaker"], trials["test_speaker"]
    require_known("speaker", speakers, sides[0].cat.categories.union(sides[1].cat.categories))
    kept = np.flatnonzero(sides[0].isin(speakers) & sides[1].isin(speakers))
    if not len(kept):
        raise InputError("no trial has both its speakers among those chosen: choose more")
    scores = flatten(results.score.isel(trial=kept), conditions(results))
    selected = relabel(results, scores, trials.iloc[kept], systems=results.system.values.tolist())
    return selected.assign_coords(results.system.coords)


def relabel(
    results: xr.Dataset, scores: Array, trials: pd.DataFrame, *, systems: Sequence[str]
) -> xr.Dataset:
    """Scores (system, condition, trial) with the conditions, cost and attributes of `results`."""
    axes = list(axes_of(results))
    labelled = label_scores(
        scores,
        trials,
        systems=systems,
        conditions=pd.DataFrame(map(asdict, conditions(results)))[axes],
        cost=cost_of(results),
        seed=results.attrs["seed"],
    )
    if (results.snr == np.inf).all():  # which the flat list shows under no noise's name
        labelled = labelled.isel(noise=[0] * results.noise.size)
        labelled.coords["noise"] = np.atleast_1d(results.noise.values)
    labelled = labelled.squeeze([axis for axis in axes if axis not in results.dims])
    labelled = labelled.drop_vars("noise_origin").assign_coords(results.noise.coords)
    return labelled.assign_attrs(results.attrs)


def trials_of(results: xr.Dataset) -> pd.DataFrame:
    """The trial list that `label_scores` was given."""
    trials = pd.DataFrame(
        {
            column: pd.Categorical.from_codes(*pd.factorize(results[name].values.astype(object)))
            for name, column in COLUMN_OF_COORDINATE.items()
        }
    )
    return trials.assign(target=results.target.values) if "target" in results.coords else trials


def cost_of(results: xr.Dataset) -> Cost:
    return Cost.model_validate_json(results.attrs["cost"])


def option_variable(values: Sequence[Any]) -> xr.Variable:
    """An option's value for each system, in a type that Zarr stores. None becomes NaN or ""."""
    kinds = set(map(type, values))
    if kinds in ({bool}, {int}):
        return xr.Variable("system", np.array(values))
    if kinds <= {int, float, type(None)}:
        return xr.Variable("system", np.array(values, float))
    texts = [
        "" if value is None else value if isinstance(value, str) else json.dumps(value, default=str)
        for value in values
    ]
    return xr.Variable("system", np.array(texts, object))


def _axis_variable(axis: str, values: list) -> xr.Variable:
    if axis in UNITS:
        return xr.Variable(axis, np.array(values, float), {"units": UNITS[axis]})
    return xr.Variable(axis, np.array(values, int if axis == "seed" else object))


def _text_variable(column: pd.Series) -> xr.Variable:
    codes, names = pd.factorize(column)
    # The fast path keeps xarray from scanning millions of strings for dates.
    return xr.Variable("trial", np.asarray(names, object)[codes], fastpath=True)


def _measure(
    evaluator: Evaluator, scores: Array, labels: list[ConditionLabel], places: xr.Variable
) -> xr.Dataset:
    """Measure scores (system, condition, trial) once each, and lay them out as `places` says."""
    cells = [evaluator.measure(row) for by_condition in scores for row in by_condition]
    dims = "system", *places.dims

    def flat(values: list) -> Array:
        return np.reshape(values, scores.shape[:2] + np.shape(values[0]))

    metrics = {name: flat([cell.metrics[name] for cell in cells]) for name in METRICS}
    measured = xr.Dataset(
        {name: (dims, values[:, places.values]) for name, values in metrics.items()},
        coords={"claimed": evaluator.by_speaker.names},
    )
    by_speaker = flat([cell.eer_by_speaker for cell in cells])
    measured["eer_by_speaker"] = (*dims, "claimed"), by_speaker[:, places.values]
    if (is_known := evaluator.by_gender.names != "").any():
        by_gender = flat([cell.eer_by_gender[is_known] for cell in cells])
        measured["eer_by_gender"] = (*dims, "claimed_gender"), by_gender[:, places.values]
        measured.coords["claimed_gender"] = evaluator.by_gender.names[is_known]
    replicates = flat([cell.eer_replicates for cell in cells])
    kept = [dim for dim in dims if dim not in HEARD]
    by_heard = places.values.reshape(-1, *places.shape[len(dims) - len(kept) :])
    for mean, name in MEANS.items():
        if members := [each for each in by_heard if labels[np.ravel(each)[0]].mean == mean]:
            rates = metrics["eer"][:, members].mean(axis=1)
            low, high = evaluator.speakers.interval(rates, replicates[:, members].mean(axis=1))
            for end, values in {"": rates, "_low": low, "_high": high}.items():
                measured[name + end] = kept, values
    return measured
