"""Plots of a set of results."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.special import ndtri as probit

from spkdask.arrays import Array
from spkdask.evaluation.conditions import (
    conditions,
    find_condition,
    noise_marks,
    require_labels,
    titled,
)
from spkdask.evaluation.metrics import Roc
from spkdask.evaluation.plots.style import COLOURS, MARKERS, add_legend, panels, system_style

DET_TICKS = np.array([0.1, 1, 5, 20, 50, 80])
DET_LIMITS = probit([0.0005, 0.9])
DET_POINTS = 400
FEWEST_BINS, MOST_BINS = 10, 50


def det(results: xr.Dataset) -> Figure:
    """Detection error trade-off curves on probit axes: a panel per condition, a line per system."""
    require_labels(results)
    distinct, systems = conditions(results), results.system.values.tolist()
    figure, axes = panels(
        [condition.name for condition in distinct],
        title=titled(results, "Detection error trade-off"),
        x="False accepts (%)",
        y="Misses (%)",
        height=2.8,
        keys=systems,
    )
    ticks = probit(DET_TICKS / 100), [f"{tick:g}" for tick in DET_TICKS]
    for panel, condition in zip(axes, distinct, strict=True):
        panel.plot(DET_LIMITS, DET_LIMITS, color="0.8", linewidth=0.8)
        for index, scores in enumerate(condition.of(results.score).values):
            roc = Roc.from_scores(scores, results.target.values)
            if roc.has_both_classes and not np.isnan(scores).all():
                panel.plot(*_det_curve(roc), **system_style(index))
        if perfect := int((condition.of(results.eer) == 0).sum()):
            note = f"no errors: {perfect} of {len(systems)} systems"
            panel.text(0.12, 0.02, note, transform=panel.transAxes, fontsize=8)
        panel.set_xticks(*ticks)
        panel.set_yticks(*ticks)
        panel.set(xlim=DET_LIMITS, ylim=DET_LIMITS)
        panel.grid(color="0.92")
    add_legend(figure, [Line2D([], [], **system_style(i)) for i in range(len(systems))], systems)
    return figure


def eer_against_snr(results: xr.Dataset) -> Figure:
    """EER with its 95% interval, from clean speech to the lowest SNR: a panel per noise."""
    require_labels(results)
    marks, systems = noise_marks(results), results.system.values.tolist()
    figure, axes = panels(
        [noise + mark for noise, mark in marks.items()],
        title=titled(results, "EER against SNR, with 95% intervals"),
        x="SNR (dB)",
        y="EER (%)",
        height=3.0,
        keys=systems,
    )
    rates = 100 * results[["eer", "eer_low", "eer_high"]].sortby("snr", ascending=False)
    snrs = rates.snr.values
    places, step = _snr_places(snrs)
    top = 1.05 * np.nanmax(rates.to_dataarray().values, initial=1)
    styles: list[dict[str, Any]] = [
        system_style(index) | {"marker": MARKERS[index % len(MARKERS)], "markersize": 4}
        for index in range(len(systems))
    ]
    for panel, noise in zip(axes, marks, strict=True):
        curves = rates.sel(noise=noise).to_dataarray().transpose("system", ...).values
        for index, (eer, low, high) in enumerate(curves):
            # Side by side, so that intervals do not hide each other.
            x = places + (index - (len(systems) - 1) / 2) * step * min(0.05, 0.4 / len(systems))
            panel.plot(x, eer, **styles[index])
            panel.vlines(x, low, high, color=styles[index]["color"], linewidth=0.9, alpha=0.7)
        panel.set_xticks(places, ["clean" if snr == np.inf else f"{snr:g}" for snr in snrs])
        panel.set(xlim=(places[0] + step / 2, places[-1] - step / 2), ylim=(-0.02 * top, top))
        panel.grid(axis="y", color="0.92")
    add_legend(figure, [Line2D([], [], **style) for style in styles], systems)
    return figure


def score_distributions(
    results: xr.Dataset, *, noise: str | None = None, snr: float = np.inf
) -> Figure:
    """Histograms of target and non-target scores in one condition: a panel per system."""
    require_labels(results)
    condition, target = find_condition(results, noise, snr), results.target.values
    classes = {"non-target": (~target, COLOURS[1]), "target": (target, COLOURS[0])}
    figure, axes = panels(
        results.system.values.tolist(),
        title=titled(results, f"Scores: {condition.name}"),
        x="Score",
        y="Share of class",
        height=2.0,
        keys=list(classes),
    )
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
    keys = [Patch(color=colour, alpha=0.55, linewidth=0) for _, colour in classes.values()]
    add_legend(figure, keys, list(classes))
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


def _snr_places(snrs: Array) -> tuple[Array, float]:
    """Falling SNRs on a decibel axis, with clean speech a step above the rest, and that step."""
    finite = snrs[snrs != np.inf]
    step = float(-np.diff(finite).mean()) if len(finite) > 1 else 5.0
    return np.where(snrs == np.inf, (finite[0] if len(finite) else 0) + step, snrs), step
