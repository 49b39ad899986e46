"""Add a system to a set of results: outside scores, or a fusion of systems already there."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from spkdask.arrays import Array
from spkdask.errors import InputError
from spkdask.evaluation.calibration import held_out_llrs
from spkdask.evaluation.conditions import conditions, require_labels, require_systems
from spkdask.evaluation.results import rebuild, trials_of
from spkdask.evaluation.speakers import Speakers

FUSION_FOLDS = 5


def add_system(
    results: xr.Dataset, name: str, scores: ArrayLike, *, noise_trained: bool = False
) -> xr.Dataset:
    """New results with one more system, measured like the others.

    `scores` is (trial,) for clean speech alone, or (noise, snr, trial), in the results' order and
    all NaN in a condition that was not scored. Clean scores are read from the first noise.
    """
    if name in results.system.values.tolist():
        raise InputError(f"the results already have a system {name!r}: choose another name")
    if isinstance(scores, xr.DataArray):
        labels = {axis: results[axis] for axis in ("noise", "snr") if axis in scores.indexes}
        scores = scores.reindex(labels).transpose("noise", "snr", ..., missing_dims="ignore")
    scores = np.asarray(scores, np.float32)
    grid = np.full(results.score.shape[1:], np.nan, np.float32)
    is_clean = results.snr.values == np.inf
    if scores.shape == grid.shape:
        grid[:] = scores
        grid[:, is_clean] = scores[0, is_clean]
    elif scores.shape == grid.shape[2:] and is_clean.any():
        grid[:, is_clean] = scores
    else:
        raise InputError(
            f"the scores of {name!r} have shape {scores.shape}: give {grid.shape[2:]} for clean "
            f"speech, or (noise, snr, trial) = {grid.shape}"
        )
    added = rebuild(results, grid[None], trials_of(results), systems=[name])
    if noise_trained or "noise_trained" in results.coords:
        results = results.assign_coords(noise_trained=("system", _noise_trained(results)))
        added = added.assign_coords(noise_trained=("system", [noise_trained]))
    return xr.concat(
        [results, added],
        "system",
        data_vars="minimal",
        coords="minimal",
        compat="override",
        join="outer",
    )


def fuse(results: xr.Dataset, systems: Sequence[str], name: str) -> xr.Dataset:
    """New results with the logistic fusion of `systems`, whose scores are LLRs.

    One set of weights serves all conditions, since a deployed system is not told the noise. Each
    trial's weights are fitted without its two speakers. It is NaN where any of `systems` is.
    """
    require_labels(results)
    require_systems(results, systems)
    distinct, chosen = conditions(results), results.score.sel(system=list(systems))
    scores = np.concatenate([condition.of(chosen).values.T for condition in distinct])
    speakers = Speakers(trials_of(results), seed=results.attrs["seed"])
    target, folds = (
        np.tile(column, len(distinct)) for column in (speakers.target, speakers.folds(FUSION_FOLDS))
    )
    try:
        llrs = held_out_llrs(scores, target, folds)
    except InputError as error:
        raise InputError(
            f"cannot fuse {', '.join(systems)}: too few speakers have scores from all of them to "
            "fit weights on some and test on others; add speakers"
        ) from error
    fused = xr.full_like(chosen.isel(system=0, drop=True), np.nan)
    for condition, values in zip(distinct, np.split(llrs, len(distinct)), strict=True):
        fused.loc[condition.noise, condition.snr] = values
    return add_system(results, name, fused, noise_trained=bool(_noise_trained(chosen).any()))


def _noise_trained(results: xr.Dataset | xr.DataArray) -> Array:
    return np.asarray(results.coords.get("noise_trained", [False] * results.sizes["system"]))
