"""Results as tables for people to read."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from spkdask.evaluation.conditions import (
    NOISY_MEAN,
    conditions,
    require_known,
    require_labels,
    titled,
)
from spkdask.evaluation.evaluator import METRICS, unscored_tests
from spkdask.evaluation.formats import MISSING, format_table
from spkdask.evaluation.results import cost_of

BREAKDOWNS = ("speaker", "gender")
TESTS_SHOWN = 20

Cells = TypeVar("Cells", pd.Series, pd.DataFrame)


def summary_table(
    results: xr.Dataset, metric: str = "eer", *, intervals: bool = True
) -> pd.DataFrame:
    """One metric as display strings: systems by conditions, and the mean of the noisy ones.

    Rates are in per cent. EERs carry their 95% interval unless `intervals` is false. The index's
    name is the table's title.
    """
    require_labels(results)
    require_known("metric", [metric], METRICS)
    values = by_condition(results, metric)
    table = values.map(display, metric=metric)
    if intervals and metric == "eer":
        low, high = by_condition(results, "eer_low"), by_condition(results, "eer_high")
        if NOISY_MEAN in values:
            # The stored interval is that of all the run's conditions, not of a selection.
            is_whole = np.isclose(results.noisy_eer.values, values[NOISY_MEAN])
            low[NOISY_MEAN] = np.where(is_whole, results.noisy_eer_low.values, np.nan)
            high[NOISY_MEAN] = results.noisy_eer_high.values
        table += brackets(low, high, display)
    return table.rename_axis(titled(results, METRICS[metric].heading))


def breakdown_table(results: xr.Dataset, by: str) -> pd.DataFrame:
    """EER by claimed "speaker" or "gender", hardest first, as display strings in per cent.

    Each system has a column for clean speech and one for the noisy mean.
    """
    require_labels(results)
    require_known("breakdown", [by], [by for by in BREAKDOWNS if f"eer_by_{by}" in results])
    eers, is_clean = results[f"eer_by_{by}"], results.snr.values == np.inf
    means = {
        name: eers.isel(snr=chosen).mean(["noise", "snr"], skipna=False)
        for name, chosen in {"clean": is_clean, NOISY_MEAN: ~is_clean}.items()
        if chosen.any()
    }
    table = pd.DataFrame(
        {
            f"{system}, {name}": mean.sel(system=system).to_pandas()
            for system in results.system.values.tolist()
            for name, mean in means.items()
        }
    )
    hardest_first = table.mean(axis="columns").sort_values(ascending=False, kind="stable").index
    return table.loc[hardest_first].map(display).rename_axis(titled(results, f"EER (%) by {by}"))


def by_condition(results: xr.Dataset, metric: str) -> pd.DataFrame:
    """One metric as numbers: systems by conditions, and the mean of the noisy ones."""
    distinct = conditions(results)
    table = pd.DataFrame(
        {condition.name: condition.of(results[metric]).values for condition in distinct},
        index=results.system.values.tolist(),
    )
    if noisy := [condition.name for condition in distinct if not condition.is_clean]:
        table[NOISY_MEAN] = table[noisy].mean(axis="columns", skipna=False)
    return table


def display(value: float, metric: str = "eer") -> str:
    if np.isnan(value):
        return MISSING
    return f"{100 * value:z.2f}" if METRICS[metric].is_rate else f"{value:.3f}"


def brackets(low: Cells, high: Cells, show: Callable[[float], str]) -> Cells:
    """Text to put after each value: its interval, or nothing where it has none."""
    return (" [" + low.map(show) + ", " + high.map(show) + "]").where(low.notna(), "")


def unusable_tests(results: xr.Dataset) -> pd.DataFrame:
    """The segment, system and condition of each test that had no usable speech.

    A condition in which a system has no score at all was not run, and is left out.
    """
    rows = []
    if np.isnan(results.score.values).any():
        tests, segments = pd.factorize(results.segment.values.astype(object))
        for condition in conditions(results):
            by_system = condition.of(results.score).values
            for system, scores in zip(results.system.values.tolist(), by_system, strict=True):
                unscored = unscored_tests(scores, tests)
                if not unscored.all():
                    rows += [(segment, system, condition.name) for segment in segments[unscored]]
    table = pd.DataFrame(rows, columns=["segment", "system", "condition"])
    return table.sort_values("segment", kind="stable", ignore_index=True)


def unusable_lines(results: xr.Dataset) -> list[str]:
    """One line for each test with no usable speech, saying where it had none."""
    lines = []
    for segment, rows in unusable_tests(results).groupby("segment"):
        systems, names = rows["system"].unique(), rows["condition"].unique()
        who = "every system" if len(systems) == results.sizes["system"] else ", ".join(systems)
        where = "every condition" if len(names) == len(conditions(results)) else ", ".join(names)
        lines.append(f"{segment}: {who}; {where}")
    return lines


def describe_trials(results: xr.Dataset) -> str:
    count = results.sizes["trial"]
    if "target" not in results.coords:
        return titled(results, f"{count:,} trials without labels")
    targets = int(results.target.sum())
    speakers = results.sizes["claimed"]
    return titled(
        results,
        f"{count:,} trials ({targets:,} target, {count - targets:,} non-target) "
        f"of {speakers:,} claimed speakers",
    )


def closing_text(results: xr.Dataset) -> str:
    """EER and minDCF by system and condition, and the tests with no usable speech."""
    parts = [describe_trials(results)]
    if "target" in results.coords:
        notes = {"eer": "95% interval over speakers", "min_dcf": str(cost_of(results))}
        for metric, note in notes.items():
            table = summary_table(results, metric)
            body = format_table(table.rename_axis(None).T, "text").rstrip()
            parts.append(f"{table.index.name}; {note}\n{body}")
    if lines := unusable_lines(results):
        heading = f"Tests with no usable speech, counted as rejections: {len(lines):,}"
        if len(lines) > TESTS_SHOWN:
            lines[TESTS_SHOWN:] = ["... `spkdask report` lists the rest"]
        parts.append("\n  ".join([heading, *lines]))
    return "\n\n".join(parts)
