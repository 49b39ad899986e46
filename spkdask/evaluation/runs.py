"""The results of one run or of several, as tables, comparisons and reports take them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from spkdask.arrays import Array
from spkdask.errors import InputError
from spkdask.evaluation.conditions import ConditionLabel, conditions, require_labels

SYNTHETIC = "synthetic voices"

Results = xr.Dataset | Mapping[str, xr.Dataset]
"""One run's results, or those of several by name. Systems are then called "RUN: SYSTEM"."""


def by_run(results: Results) -> dict[str, xr.Dataset]:
    """Each run's results, with the systems under the names that a table gives them."""
    if isinstance(results, xr.Dataset):
        return {"": results}
    if not results:
        raise InputError("there are no results: give at least one run")
    return {
        run: each.assign_coords(system=[f"{run}: {name}" for name in each.system.values])
        for run, each in results.items()
    }


def labelled_runs(results: Results) -> dict[str, xr.Dataset]:
    """`by_run`, for what needs metrics."""
    runs = by_run(results)
    for each in runs.values():
        require_labels(each)
    return runs


def every_condition(results: Results) -> list[ConditionLabel]:
    """A condition for each heading that any run has, whatever its seed."""
    runs = by_run(results).values()
    return list({label.name: label for each in runs for label in conditions(each)}.values())


def have_same_trials(first: xr.Dataset, *others: xr.Dataset) -> bool:
    """Whether all have the same labelled trials, in any order."""
    return all(
        other is first
        or np.array_equal(np.sort(trial_digests(first)), np.sort(trial_digests(other)))
        for other in others
    )


def trial_digests(results: xr.Dataset) -> Array:
    trials = pd.DataFrame({name: results[name].values for name in ("speaker", "segment", "target")})
    return pd.util.hash_pandas_object(trials, index=False).to_numpy()


def remarks(results: Results) -> dict[str, str]:
    """By the name of a condition, the text to put after it about its noise."""
    runs = by_run(results).values()
    trained = any(np.any(each.coords.get("noise_trained", False)) for each in runs)
    return {
        label.name: remark
        for label in every_condition(results)
        if (remark := label.remark(any_trained=trained))
    }


def titled(results: Results, title: str) -> str:
    """The title of a table or plot, which says so when the voices were generated."""
    runs = by_run(results)
    synthetic = [run for run, each in runs.items() if each.attrs.get("synthetic")]
    if len(synthetic) == len(runs):
        return f"{title}, {SYNTHETIC}"
    return f"{title}, {SYNTHETIC} in {', '.join(synthetic)}" if synthetic else title
