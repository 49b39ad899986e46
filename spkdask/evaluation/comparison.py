"""Whether one system really beats another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from spkdask.arrays import Array
from spkdask.errors import InputError
from spkdask.evaluation.conditions import (
    ConditionLabel,
    by_seed,
    conditions,
    headings,
    require_known,
)
from spkdask.evaluation.results import trials_of
from spkdask.evaluation.runs import (
    Results,
    have_same_trials,
    labelled_runs,
    remarks,
    titled,
    trial_digests,
)
from spkdask.evaluation.sheets import MISSING
from spkdask.evaluation.speakers import Speakers
from spkdask.evaluation.tables import brackets, display, has_seeds

ROUNDING = 1e-12  # equal EERs read from different curves can differ in their last bit
UNPAIRED_NOTE = "Not paired: the runs have different trials, which may explain the difference."
SEEDS_NOTE = "Means over seeds. The intervals cover other speakers, not other seeds."


def compare(results: Results, a: str, b: str) -> pd.DataFrame:
    """Compare the EER of `a` with that of the baseline `b`, by condition and in the means.

    On the same trials, both systems meet the same bootstrap draws of speakers. The columns, all
    fractions, are `eer_a`, `eer_b`, `difference` (a − b) and `ratio` (a / b), each with its 95%
    interval's `_low` and `_high`, `relative_error_reduction` ((b − a) / b, after Wang et al.) and
    a `verdict`. Across runs, only the conditions of both count.
    """
    return _compare_each(results, a, [b])[b]


def comparison_table(results: Results, a: str, b: str) -> pd.DataFrame:
    """`compare`, as display strings."""
    return comparison_tables(results, a, [b])[b]


def comparison_tables(
    results: Results, a: str, baselines: Sequence[str]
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
        tables[b].attrs = found.attrs
    return tables


@dataclass(frozen=True)
class _Resampled:
    """One system's EER in each condition: (1, condition, 1 + replicate), the measured one first."""

    labels: list[ConditionLabel]
    eers: Array

    @classmethod
    def of(cls, results: xr.Dataset, system: str, speakers: Speakers) -> "_Resampled":
        labels, scores = conditions(results), results.score.sel(system=system)
        return cls(
            labels, np.array([[speakers.resample(each.of(scores).values) for each in labels]])
        )

    def means(self, rows: dict[str, list[str]]) -> tuple[Array, Array]:
        """The EER of each row of a table, over its conditions and the seeds, and its replicates."""
        means = [by_seed(self.eers, self.labels, names).mean(axis=0)[0] for names in rows.values()]
        return np.array(means)[:, 0], np.array(means)[:, 1:]


def _compare_each(results: Results, a: str, baselines: Sequence[str]) -> dict[str, pd.DataFrame]:
    """`compare` for several baselines, resampling `a` once."""
    runs, marks = labelled_runs(results).values(), remarks(results)
    run_of = {system: each for each in runs for system in each.system.values.tolist()}
    require_known("system", [a, *baselines], run_of)
    home = run_of[a]
    speakers = Speakers(trials_of(home), seed=home.attrs["seed"])
    ours, tables = _Resampled.of(home, a, speakers), {}
    for b in baselines:
        away = run_of[b]
        is_paired = have_same_trials(home, away)
        if away is not home and is_paired:
            away = _in_order_of(home, away)
        their_speakers = (
            speakers if is_paired else Speakers(trials_of(away), seed=away.attrs["seed"])
        )
        theirs = _Resampled.of(away, b, their_speakers)
        names = {label.name for label in theirs.labels}
        if not (rows := headings([label for label in ours.labels if label.name in names])):
            raise InputError(f"{a} and {b} have no condition in common: run them in the same ones")
        (eer_a, replicates_a), (eer_b, replicates_b) = ours.means(rows), theirs.means(rows)
        margins = speakers.margin(replicates_a), their_speakers.margin(replicates_b)
        margin = speakers.margin(replicates_a - replicates_b) if is_paired else np.hypot(*margins)
        index = pd.Index([name + marks.get(name, "") for name in rows], name="condition")
        table = pd.DataFrame(contrast(eer_a, eer_b, *margins, margin), index)
        low, high = table["difference_low"], table["difference_high"]
        table["verdict"] = np.select(
            [high < -ROUNDING, low > ROUNDING, low.notna(), table["difference"].notna()],
            [f"{a} is better", f"{b} is better", "no clear difference", "too few speakers"],
            MISSING,
        )
        notes = {UNPAIRED_NOTE: not is_paired, SEEDS_NOTE: has_seeds(home) or has_seeds(away)}
        table.attrs = {"paired": is_paired, "notes": [note for note in notes if notes[note]]}
        tables[b] = table
    return tables


def _in_order_of(other: xr.Dataset, results: xr.Dataset) -> xr.Dataset:
    """`results`, whose trials are those of `other`, with them in the same order."""
    wanted, held = (np.argsort(trial_digests(each)) for each in (other, results))
    return results.isel(trial=held[np.argsort(wanted)])


def contrast(
    a: Array, b: Array, margin_a: Array, margin_b: Array, margin: Array
) -> dict[str, Array]:
    """The numeric columns of `compare`, from the margins of a, of b and of their difference."""
    # Fieller's interval, the ratios r for which a − r b may be zero, agrees with the difference's.
    square, constant = b**2 - margin_b**2, a**2 - margin_a**2
    middle = a * b - (margin_a**2 + margin_b**2 - margin**2) / 2
    root = middle + np.sqrt(np.maximum(middle**2 - square * constant, 0))
    with np.errstate(divide="ignore", invalid="ignore"):  # a baseline with no errors
        ratio = a / b
        bounds = (
            np.where(constant > 0, constant / root, 0),
            np.where(square > 0, root / square, np.inf),
        )
    ratio_low, ratio_high = np.where(np.isfinite(ratio + margin), bounds, np.nan)
    return {
        "eer_a": a,
        "eer_b": b,
        "difference": a - b,
        "difference_low": a - b - margin,
        "difference_high": a - b + margin,
        "ratio": ratio,
        "ratio_low": ratio_low,
        "ratio_high": ratio_high,
        "relative_error_reduction": 1 - ratio,
    }


def _times(ratio: float) -> str:
    return MISSING if np.isnan(ratio) else f"{ratio:.2f}"
