"""Results as tables for people to read."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from spkdask.errors import InputError
from spkdask.evaluation.conditions import (
    MEANS,
    ConditionLabel,
    axes_of,
    by_seed,
    conditions,
    flatten,
    headings,
    require_known,
)
from spkdask.evaluation.evaluator import METRICS
from spkdask.evaluation.formats import format_table
from spkdask.evaluation.results import cost_of
from spkdask.evaluation.runs import Results, have_same_trials, labelled_runs, remarks, titled
from spkdask.evaluation.sheets import MISSING
from spkdask.evaluation.unusable import unusable_lines

BREAKDOWNS = ("speaker", "gender")
LINES_SHOWN = 20
SEEDS_NOTE = "Mean ± standard deviation over seeds."

Cells = TypeVar("Cells", pd.Series, pd.DataFrame)


def summary_table(
    results: Results,
    metric: str | Sequence[str] = "eer",
    *,
    intervals: bool = True,
    systems: Sequence[str] | None = None,
    conditions: Sequence[str] | None = None,
    transpose: bool = False,
) -> pd.DataFrame:
    """Display strings: systems by conditions and their means, or only those that are named.

    Rates are in per cent. EERs carry their 95% interval unless `intervals` is false, and with
    several seeds each figure is a mean and a deviation. Several metrics stand side by side, under
    columns of two levels. The index's name is the table's title.
    """
    runs = labelled_runs(results)
    metrics = [metric] if isinstance(metric, str) else list(dict.fromkeys(metric))
    require_known("metric", metrics, METRICS)
    notes = _notes(list(runs.values()), metrics)
    if not (is_contest := have_same_trials(*runs.values())):
        notes.append("The runs have different trials.")
    marks, parts, best = remarks(results), {}, []
    for name in metrics:
        figures = by_condition(results, name)
        require_known("system", systems or (), figures["value"].index)
        require_known("condition", conditions or (), figures["value"].columns)
        chosen = list(systems or figures["value"].index), list(conditions or figures["value"])
        value, std, low, high = (
            each.loc[chosen].rename(columns=lambda name: name + marks.get(name, ""))
            for each in figures.values()
        )
        shown = value.map(display, metric=name)
        cells = shown + (" ± " + std.map(display, metric=name)).where(std.notna(), "")
        if intervals:
            cells += brackets(low, high, display)
        parts[METRICS[name].heading] = cells.T if transpose else cells
        if is_contest:
            lowest = value.max() if METRICS[name].higher_is_better else value.min()
            is_best = shown == lowest.map(lambda figure, name=name: display(figure, name))
            is_best &= (~is_best & value.notna()).any()  # a win needs a loser
            is_best = is_best.stack()
            best += [[*cell, METRICS[name].heading] for cell in is_best.index[is_best]]
    table = next(iter(parts.values()))
    if len(parts) > 1:
        order = pd.MultiIndex.from_product([table.columns, parts])
        table = pd.concat(parts, axis="columns").swaplevel(axis="columns")[order]
    else:
        best = [cell[:2] for cell in best]
    corner = next(iter(parts)) if len(parts) == 1 else "Condition" if transpose else "System"
    table = table.rename_axis(titled(results, corner))
    table.attrs = {"best": best, "notes": notes}
    return table


def by_condition(results: Results, metric: str) -> dict[str, pd.DataFrame]:
    """One metric as numbers, systems by conditions and their means.

    Gives the `value`, its `std` over several seeds, and for one seed's EER its `low` and `high`.
    A mean that covers other conditions in another run has a column for each run.
    """
    runs = labelled_runs(results)
    members = {run: headings(conditions(each)) for run, each in runs.items()}
    tables = []
    for run, each in runs.items():
        is_uneven = {
            name: any(set(other.get(name, own)) != set(own) for other in members.values())
            for name, own in members[run].items()
        }
        names = {name: f"{name} of {run}" for name in is_uneven if is_uneven[name]}
        tables.append(_figures(each, metric).rename(columns=names))
    table = pd.concat(tables)
    table = table[sorted(table, key=lambda name: name.startswith(tuple(MEANS)))]
    return {part: table.loc[part] for part in ("value", "std", "low", "high")}


def breakdown_table(results: Results, by: str, *, most: int | None = None) -> pd.DataFrame:
    """EER by claimed "speaker" or "gender", the `most` hardest, as display strings in per cent.

    Each system has a column for clean speech and one for each mean, averaged over any seeds.
    """
    columns = {}
    for each in labelled_runs(results).values():
        require_known("breakdown", [by], [by for by in BREAKDOWNS if f"eer_by_{by}" in each])
        eers, labels = each[f"eer_by_{by}"], conditions(each)
        index = pd.Index(eers[eers.dims[-1]].values.astype(object))
        for system in each.system.values.tolist():
            values = flatten(eers.sel(system=[system]), labels)
            for name, members in main_headings(labels).items():
                means = by_seed(values, labels, members).mean(axis=0)[0]
                columns[f"{system}, {name}"] = pd.Series(means, index)
    table = pd.DataFrame(columns)
    hardest_first = table.mean(axis="columns").sort_values(ascending=False, kind="stable").index
    table = table.loc[hardest_first[:most]].map(display)
    return table.rename_axis(titled(results, f"EER (%) by {by}"))


def main_headings(labels: Sequence[ConditionLabel]) -> dict[str, list[str]]:
    """Clean speech and the means; or every heading, if a selection has left none of those."""
    every = headings(labels)
    minor = {label.name for label in labels if not label.is_clean}
    return {name: members for name, members in every.items() if name not in minor} or every


def display(value: float, metric: str = "eer") -> str:
    if np.isnan(value):
        return MISSING
    return f"{100 * value:z.2f}" if METRICS[metric].is_rate else f"{value:.3f}"


def brackets(low: Cells, high: Cells, show: Callable[[float], str]) -> Cells:
    """Text to put after each value: its interval, or nothing where it has none."""
    return (" [" + low.map(show) + ", " + high.map(show) + "]").where(low.notna(), "")


def has_seeds(results: xr.Dataset) -> bool:
    return len(axes_of(results).get("seed", ())) > 1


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
    """EER and minDCF by system and condition, and whatever had no usable speech."""
    parts = [describe_trials(results)]
    if "target" in results.coords:
        for metric in ("eer", "min_dcf"):
            table = summary_table(results, metric, transpose=True)
            title = table.index.name
            if metric == "eer" and not has_seeds(results):
                title += "; 95% interval over speakers"
            parts.append(f"{title}\n{format_table(table.rename_axis(None), 'text').rstrip()}")
    for heading, lines in unusable_lines(results).items():
        rest = ["... `spkdask report` lists more"] * (len(lines) > LINES_SHOWN)
        heading += f", counted as rejections: {len(lines):,}"
        parts.append("\n  ".join([heading, *lines[:LINES_SHOWN], *rest]))
    return "\n\n".join(parts)


def _notes(runs: Sequence[xr.Dataset], metrics: Iterable[str]) -> list[str]:
    notes = [SEEDS_NOTE] * any(map(has_seeds, runs))
    if any(metric.endswith("dcf") for metric in metrics):
        cost, *others = dict.fromkeys(map(cost_of, runs))
        if others:
            raise InputError(
                f"the runs' costs differ ({cost}; {others[0]}), so their DCFs cannot share a "
                "table: give the jobs the same [cost] and run them again"
            )
        notes.append(f"DCF: {cost}.")
    return notes


def _figures(results: xr.Dataset, metric: str) -> pd.DataFrame:
    """One run's part of `by_condition`, with rows (part, system)."""
    labels = conditions(results)
    values, by_name = flatten(results[metric], labels), {each.name: each for each in labels}
    columns = {}
    for name, members in headings(labels).items():
        seeds = by_seed(values, labels, members)
        value, std, low, high = figures = np.full((4, len(values)), np.nan)
        value[:] = seeds.mean(axis=0)
        label = by_name[members[0]]
        stored = "eer" if name in by_name else MEANS[label.mean or ""]
        if len(seeds) > 1:
            std[:] = seeds.std(axis=0, ddof=1)
        elif metric == "eer" and stored in results:
            # A mean's stored interval is that of all the run's conditions, not of a selection.
            is_whole = np.isclose(label.of(results[stored]).values, value)
            low[is_whole] = label.of(results[f"{stored}_low"]).values[is_whole]
            high[is_whole] = label.of(results[f"{stored}_high"]).values[is_whole]
        columns[name] = figures.ravel()
    rows = pd.MultiIndex.from_product(
        [["value", "std", "low", "high"], results.system.values.tolist()]
    )
    return pd.DataFrame(columns, rows)
