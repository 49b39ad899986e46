"""Add a system to a set of results: outside scores, or a fusion of systems already there."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from spkdask.arrays import Array
from spkdask.errors import InputError
from spkdask.evaluation.calibration import held_out_llrs
from spkdask.evaluation.conditions import (
    DURATIONS,
    ConditionLabel,
    conditions,
    flatten,
    require_labels,
    require_systems,
)
from spkdask.evaluation.results import OUR_NAMES, option_variable, relabel, trials_of
from spkdask.evaluation.speakers import Speakers

FUSION_FOLDS = 5


def add_system(
    results: xr.Dataset, name: str, scores: ArrayLike, *, noise_trained: bool = False
) -> xr.Dataset:
    """New results with one more system, measured like the others.

    `scores` is (trial,) for clean speech alone, or (noise, snr, trial), or has all the results'
    axes, in their order. A DataArray is matched by its labels. A condition that was not scored is
    all NaN. Clean scores are read from the first noise, and scores without a seed serve each.
    """
    given = _with_labels(results, name, scores)
    unscored = np.full(results.sizes["trial"], np.nan, np.float32)
    flat = [
        label.of(given).values if _holds(given, label) else unscored
        for label in conditions(results)
    ]
    return _with_system(results, name, np.array(flat, np.float32), noise_trained)


def fuse(results: xr.Dataset, systems: Sequence[str], name: str) -> xr.Dataset:
    """New results with the logistic fusion of `systems`, whose scores are LLRs.

    One set of weights serves all conditions, since a deployed system is not told the noise. Each
    trial's weights are fitted without its two speakers. It is NaN where any of `systems` is.
    """
    require_labels(results)
    require_systems(results, systems)
    distinct, chosen = conditions(results), results.score.sel(system=list(systems))
    scores = flatten(chosen, distinct).reshape(len(systems), -1).T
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
    fused = llrs.astype(np.float32).reshape(len(distinct), -1)
    return _with_system(results, name, fused, bool(_noise_trained(chosen).any()))


def _with_labels(results: xr.Dataset, name: str, scores: ArrayLike) -> xr.DataArray:
    like = results.score.isel(system=0, drop=True)
    if not isinstance(scores, xr.DataArray) or "trial" not in scores.dims:
        dims = {3: ("noise", "snr", "trial"), 1: ("trial",)}.get(np.ndim(scores), like.dims)
        scores = xr.DataArray(np.asarray(scores))
        if scores.ndim == len(dims):
            scores = scores.rename(dict(zip(scores.dims, dims, strict=True)))
    unlabelled = [dim for dim in scores.dims if dim == "trial" or dim not in scores.indexes]
    if (
        any(scores.sizes[dim] != like.sizes.get(dim) for dim in unlabelled)
        or not set(DURATIONS) & set(like.dims) <= set(scores.dims) <= set(like.dims)
        or ("noise" in scores.dims) != ("snr" in scores.dims)
    ):
        raise InputError(
            f"the scores of {name!r} have shape {scores.shape}: "
            f"give ({', '.join(map(str, like.dims))}) = {like.shape}"
        )
    scores = scores.assign_coords({dim: like[dim].variable for dim in unlabelled if dim != "trial"})
    if not any(_holds(scores, label) for label in conditions(results)):
        raise InputError(
            f"the scores of {name!r}, of shape {scores.shape}, are for no condition of the results"
        )
    return scores


def _holds(scores: xr.DataArray, label: ConditionLabel) -> bool:
    """Whether the scores cover a condition. With no channel or SNR, they are of clean speech."""
    clean = ConditionLabel()
    labelled = {"channel": [clean.channel], "snr": [clean.snr], **scores.indexes}
    labelled.pop("trial", None)
    if label.snr == np.inf:
        labelled.pop("noise", None)
    return all(getattr(label, axis) in values for axis, values in labelled.items())


def _with_system(results: xr.Dataset, name: str, scores: Array, noise_trained: bool) -> xr.Dataset:
    """The results and one more system, whose scores are (condition, trial)."""
    if name in results.system.values.tolist():
        raise InputError(f"the results already have a system {name!r}: choose another name")
    along_system = {
        option: option_variable([*values.values.tolist(), None])
        for option, values in results.system.coords.items()
        if option not in OUR_NAMES and values.ndim
    }
    if noise_trained or "noise_trained" in results.coords:
        trained = [*_noise_trained(results), noise_trained]
        along_system["noise_trained"] = xr.Variable("system", trained)
    added = relabel(results, scores[None], trials_of(results), systems=[name])
    return xr.concat(
        [results.drop_vars(along_system, errors="ignore"), added],
        "system",
        data_vars="minimal",
        coords="minimal",
        compat="override",
        join="outer",
    ).assign_coords(along_system)


def _noise_trained(results: xr.Dataset | xr.DataArray) -> Array:
    return np.asarray(results.coords.get("noise_trained", [False] * results.sizes["system"]))
