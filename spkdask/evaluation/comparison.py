"""Whether one system really beats another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from spkdask.arrays import Array
from spkdask.evaluation.conditions import conditions, require_labels, require_systems, titled
from spkdask.evaluation.formats import MISSING
from spkdask.evaluation.metrics import Roc, best_first
from spkdask.evaluation.results import trials_of
from spkdask.evaluation.speakers import REPLICATES, Speakers, interval
from spkdask.evaluation.tables import brackets, by_condition, display

ROUNDING = 1e-12  # equal EERs read from different curves can differ in their last bit


def compare(results: xr.Dataset, a: str, b: str) -> pd.DataFrame:
    """Compare the EER of `a` with that of the baseline `b`, by condition and in the noisy mean.

    Both systems meet the same bootstrap draws of speakers. The columns, all fractions, are `eer_a`,
    `eer_b`, `difference` (a − b) and `ratio` (a / b), each with its 95% interval's `_low` and
    `_high`, `relative_error_reduction` ((b − a) / b, after Wang et al.) and a `verdict`.
    """
    return _compare_each(results, a, [b])[b]


def comparison_table(results: xr.Dataset, a: str, b: str) -> pd.DataFrame:
    """`compare`, as display strings."""
    return comparison_tables(results, a, [b])[b]


def comparison_tables(
    results: xr.Dataset, a: str, baselines: Sequence[str]
) -> dict[str, pd.DataFrame]:
    tables = {}
    for b, found in _compare_each(results, a, baselines).items():
        columns = {
            f"{a} (%)": found["eer_a"].map(display),
            f"{b} (%)": found["eer_b"].map(display),
            "difference": found["difference"].map(display)
            + brackets(found["difference_low"], found["difference_high"], display),
            "ratio": found["ratio"].map(_times)
            + brackets(found["ratio_low"], found["ratio_high"], _times),
            "reduction (%)": found["relative_error_reduction"].map(display),
            "verdict": found["verdict"],
        }
        tables[b] = pd.DataFrame(columns).rename_axis(titled(results, "EER"))
    return tables


def _compare_each(results: xr.Dataset, a: str, baselines: Sequence[str]) -> dict[str, pd.DataFrame]:
    """`compare` for several baselines, resampling `a` once."""
    require_labels(results)
    require_systems(results, [a, *baselines])
    speakers = Speakers(trials_of(results), seed=results.attrs["seed"])
    eers = by_condition(results, "eer")
    ours = _replicate_eers(results, speakers, a)
    tables = {}
    for b in baselines:
        theirs = _replicate_eers(results, speakers, b)
        table = pd.DataFrame({"eer_a": eers.loc[a], "eer_b": eers.loc[b]})
        for name, operation in {"difference": np.subtract, "ratio": np.divide}.items():
            with np.errstate(divide="ignore", invalid="ignore"):  # a baseline with no errors
                table[name] = operation(table["eer_a"], table["eer_b"])
                bounds = [interval(replicates) for replicates in operation(ours, theirs)]
            table[[f"{name}_low", f"{name}_high"]] = bounds
        table["relative_error_reduction"] = 1 - table["ratio"]
        low, high = table["difference_low"], table["difference_high"]
        table["verdict"] = np.select(
            [high < -ROUNDING, low > ROUNDING, low.notna(), table["difference"].notna()],
            [f"{a} is better", f"{b} is better", "no clear difference", "too few speakers"],
            MISSING,
        )
        tables[b] = table.rename_axis("condition")
    return tables


def _times(ratio: float) -> str:
    return MISSING if np.isnan(ratio) else f"{ratio:.2f}"


def _replicate_eers(results: xr.Dataset, speakers: Speakers, system: str) -> Array:
    """(condition, replicate), in the order of `by_condition`."""
    distinct = conditions(results)
    replicates = np.full((len(distinct), REPLICATES), np.nan)
    for row, condition in zip(replicates, distinct, strict=True):
        scores = condition.of(results.score).sel(system=system).values
        if not np.isnan(scores).all():
            order = best_first(scores)
            roc = Roc.from_ranked(scores[order], speakers.target[order])
            row[:] = speakers.replicate_eers(order, roc)
    noisy = replicates[[not condition.is_clean for condition in distinct]]
    return np.vstack([replicates, noisy.mean(axis=0)]) if len(noisy) else replicates
