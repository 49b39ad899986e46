"""Scores and their metrics as one labelled Dataset."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from spkdask.arrays import Array
from spkdask.errors import InputError
from spkdask.evaluation.conditions import require_known
from spkdask.evaluation.evaluator import METRICS, Evaluator, Measures, with_all_columns
from spkdask.evaluation.metrics import DEFAULT_COST, Cost
from spkdask.evaluation.speakers import interval

GRID = ("system", "noise", "snr")
COLUMN_OF_COORDINATE = {
    "speaker": "model",
    "segment": "segment",
    "claimed_speaker": "claimed_speaker",
    "test_speaker": "test_speaker",
    "gender": "gender",
}


def build_results(
    scores: Array,
    trials: pd.DataFrame,
    *,
    systems: Sequence[str],
    noises: Sequence[str],
    snrs: Sequence[float],
    cost: Cost = DEFAULT_COST,
    seed: int = 0,
) -> xr.Dataset:
    """Label scores (system, noise, snr, trial), and measure them if the trials have a `target`.

    Clean speech is `snr=inf`, with the same scores under every noise. `trials` has the columns
    model and segment, and where they are known target, claimed_speaker, test_speaker and gender.
    """
    shape = (len(systems), len(noises), len(snrs), len(trials))
    if scores.shape != shape:
        raise InputError(f"scores have shape {scores.shape}: give {(*GRID, 'trial')} = {shape}")
    trials = with_all_columns(trials)
    results = xr.Dataset(
        {"score": ((*GRID, "trial"), scores)},
        coords={
            "system": np.array(systems, object),
            "noise": np.array(noises, object),
            "snr": ("snr", np.array(snrs, float), {"units": "dB"}),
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
    return results.merge(_measure_grid(evaluator, scores, results.snr.values))


def select_speakers(results: xr.Dataset, speakers: Iterable[str]) -> xr.Dataset:
    """The trials whose claimed and true speakers are both among `speakers`, measured afresh."""
    speakers = list(speakers)
    trials = trials_of(results)
    sides = trials["claimed_speaker"], trials["test_speaker"]
    require_known("speaker", speakers, sides[0].cat.categories.union(sides[1].cat.categories))
    kept = np.flatnonzero(sides[0].isin(speakers) & sides[1].isin(speakers))
    if not len(kept):
        raise InputError("no trial has both its speakers among those chosen: choose more")
    selected = rebuild(
        results,
        results.score.values[..., kept],
        trials.iloc[kept],
        systems=results.system.values.tolist(),
    )
    return selected.assign_coords(results.system.coords)


def rebuild(
    results: xr.Dataset, scores: Array, trials: pd.DataFrame, *, systems: Sequence[str]
) -> xr.Dataset:
    """New results with the conditions, cost, seed and attributes of `results`."""
    rebuilt = build_results(
        scores,
        trials,
        systems=systems,
        noises=results.noise.values.tolist(),
        snrs=results.snr.values.tolist(),
        cost=cost_of(results),
        seed=results.attrs["seed"],
    )
    return rebuilt.assign_coords(results.noise.coords).assign_attrs(results.attrs)


def trials_of(results: xr.Dataset) -> pd.DataFrame:
    """The trial list that `build_results` was given."""
    trials = pd.DataFrame(
        {
            column: pd.Categorical.from_codes(*pd.factorize(results[name].values.astype(object)))
            for name, column in COLUMN_OF_COORDINATE.items()
        }
    )
    return trials.assign(target=results.target.values) if "target" in results.coords else trials


def cost_of(results: xr.Dataset) -> Cost:
    return Cost.model_validate_json(results.attrs["cost"])


def _text_variable(column: pd.Series) -> xr.Variable:
    codes, names = pd.factorize(column)
    # The fast path keeps xarray from scanning millions of strings for dates.
    return xr.Variable("trial", np.asarray(names, object)[codes], fastpath=True)


def _measure_grid(evaluator: Evaluator, scores: Array, snrs: Array) -> xr.Dataset:
    grid, is_clean = scores.shape[:3], snrs == np.inf
    cells: dict[tuple[int, ...], Measures] = {}
    for system, noise, snr in np.ndindex(grid):
        is_repeat = is_clean[snr] and noise > 0
        cells[system, noise, snr] = (
            cells[system, 0, snr] if is_repeat else evaluator.measure(scores[system, noise, snr])
        )

    def stacked(values: list) -> Array:
        return np.reshape(values, grid + np.shape(values)[1:])

    measures = list(cells.values())
    measured = xr.Dataset(
        {name: (GRID, stacked([cell.metrics[name] for cell in measures])) for name in METRICS},
        coords={"claimed": evaluator.by_speaker.names},
    )
    by_speaker = stacked([cell.eer_by_speaker for cell in measures])
    measured["eer_by_speaker"] = (*GRID, "claimed"), by_speaker
    if (is_known := evaluator.by_gender.names != "").any():
        by_gender = stacked([cell.eer_by_gender[is_known] for cell in measures])
        measured["eer_by_gender"] = (*GRID, "claimed_gender"), by_gender
        measured.coords["claimed_gender"] = evaluator.by_gender.names[is_known]
    if not is_clean.all():
        replicates = stacked([cell.eer_replicates for cell in measures])[:, :, ~is_clean]
        low, high = np.transpose([interval(means) for means in replicates.mean(axis=(1, 2))])
        measured["noisy_eer"] = "system", measured.eer.values[:, :, ~is_clean].mean(axis=(1, 2))
        measured["noisy_eer_low"], measured["noisy_eer_high"] = ("system", low), ("system", high)
    return measured
