"""Plots of the scores themselves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.special import ndtri as probit

from spkdask.arrays import Array
from spkdask.evaluation.conditions import conditions as conditions_of
from spkdask.evaluation.conditions import find_condition, require_known, require_labels
from spkdask.evaluation.metrics import Roc
from spkdask.evaluation.plots.style import COLOURS, Layout, Panels, system_style
from spkdask.evaluation.runs import Results, labelled_runs, remarks, titled

DET_TICKS = np.array([0.1, 1, 5, 20, 50, 80])
DET_LIMITS = probit([0.0005, 0.9])
DET_POINTS = 400
FEWEST_BINS, MOST_BINS = 10, 50


def det(results: Results, *, conditions: Sequence[str] | None = None, ax: Panels = None) -> Figure:
    """Detection error trade-off curves on probit axes: a line per system and seed.

    There is a panel for each condition, or for those that `conditions` names as a table does.
    """
    runs, marks = labelled_runs(results).values(), remarks(results)
    scored = [(each, label) for each in runs for label in conditions_of(each)]
    known = list(dict.fromkeys(label.name for _, label in scored))
    require_known("condition", names := conditions or known, known)
    systems = [system for each in runs for system in each.system.values.tolist()]
    styles = {system: system_style(index) for index, system in enumerate(systems)}
    figure, axes = Layout(
        "Detection error trade-off",
        x="False accepts (%)",
        y="Misses (%)",
        height=2.8,
        legend={system: Line2D([], [], **style) for system, style in styles.items()},
        caveat=titled(results, ""),
    ).draw([name + marks.get(name, "") for name in names], ax)
    ticks = probit(DET_TICKS / 100), [f"{tick:g}" for tick in DET_TICKS]
    for panel, name in zip(axes, names, strict=True):
        panel.plot(DET_LIMITS, DET_LIMITS, color="0.8", linewidth=0.8)
        perfect = set()
        for each, label in [(each, label) for each, label in scored if label.name == name]:
            measured = each.system.values, label.of(each.eer).values, label.of(each.score).values
            for system, eer, scores in zip(*measured, strict=True):
                if eer == 0:
                    perfect.add(system)
                if not np.isnan(eer):
                    roc = Roc.from_scores(scores, each.target.values)
                    panel.plot(*_det_curve(roc), **styles[system])
        if perfect:
            note = f"no errors: {len(perfect)} of {len(systems)} systems"
            panel.text(0.12, 0.02, note, transform=panel.transAxes, fontsize=8)
        panel.set_xticks(*ticks)
        panel.set_yticks(*ticks)
        panel.set(xlim=DET_LIMITS, ylim=DET_LIMITS)
        panel.grid(color="0.92")
    return figure


def score_distributions(
    results: xr.Dataset,
    *,
    noise: str | None = None,
    snr: float = np.inf,
    ax: Panels = None,
    **others: Any,
) -> Figure:
    """Histograms of target and non-target scores in one condition: a panel per system.

    `others` choose the `channel`, `test_seconds`, `enrol_seconds` and `seed`.
    """
    require_labels(results)
    condition, target = find_condition(results, noise, snr, **others), results.target.values
    classes = {"non-target": (~target, COLOURS[1]), "target": (target, COLOURS[0])}
    figure, axes = Layout(
        "Scores: " + condition.name_with_seed + remarks(results).get(condition.name, ""),
        x="Score",
        y="Share of class",
        height=2.0,
        legend={
            name: Patch(color=colour, alpha=0.55, linewidth=0)
            for name, (_, colour) in classes.items()
        },
        caveat=titled(results, ""),
    ).draw(results.system.values.tolist(), ax)
    for panel, scores in zip(axes, condition.of(results.score).values, strict=True):
        panel.set_yticks([])
        scored = np.isfinite(scores)
        parts = [(scores[members & scored], colour) for members, colour in classes.values()]
        parts = [(values.astype(float), colour) for values, colour in parts if len(values)]
        if not parts:
            panel.text(0.5, 0.5, "no scores", ha="center", transform=panel.transAxes)
            panel.set_xticks([])
            continue
        # A stray score must not squeeze the rest into one bin, so the end bins take the tails.
        ends = np.ravel([np.quantile(values, [0.001, 0.999]) for values, _ in parts])
        rarer = min(len(values) for values, _ in parts)
        edges = np.histogram_bin_edges(ends, int(np.clip(2 * rarer**0.5, FEWEST_BINS, MOST_BINS)))
        for values, colour in parts:
            counts, _ = np.histogram(values.clip(edges[0], edges[-1]), edges)
            panel.stairs(counts / len(values), edges, fill=True, color=colour, alpha=0.55)
        panel.locator_params(axis="x", nbins=5)
    return figure


def _det_curve(roc: Roc) -> tuple[Array, Array]:
    """Points at even steps along the curve, however many corners it has."""
    # The ROC is straight between corners, which is a bend on probit axes, so it is sampled there.
    p_false_accept, p_hit = roc.p_false_accept, 1 - roc.p_miss
    along = p_false_accept + p_hit
    rates = 1 / (1 + np.exp(-np.linspace(-9, 9, DET_POINTS // 2)))
    samples = np.sort([*np.interp(rates, p_false_accept, along), *np.interp(rates, p_hit, along)])
    x, y = (
        probit(np.interp(samples, along, p).clip(1e-6, 1 - 1e-6)) for p in (p_false_accept, p_hit)
    )
    return x, -y
