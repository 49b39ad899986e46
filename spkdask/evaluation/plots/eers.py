"""Plots of the EER along one axis of the results: a line or a mark for each system."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from spkdask.arrays import Array
from spkdask.errors import InputError
from spkdask.evaluation.conditions import CLEAN, DURATIONS, NONE
from spkdask.evaluation.plots.style import MARKERS, Layout, Panels, literal, system_style
from spkdask.evaluation.runs import Results, every_condition, remarks, titled
from spkdask.evaluation.tables import by_condition

Points = Mapping[str, Mapping[Any, str]]
"""By the title of a panel and the place along its axis, the heading of a table to show there."""


def eer_against_snr(results: Results, *, ax: Panels = None) -> Figure:
    """EER from no noise to the lowest SNR: a panel per noise, and per channel and duration."""
    labels, marks = every_condition(results), remarks(results)
    points: dict[str, dict[float, str]] = {}
    for label in [label for label in labels if label.snr != np.inf] or labels:
        title = ", ".join(
            [label.channel] * (label.channel != NONE) + [label.noise, *label.durations]
        )
        noiseless = {np.inf: replace(label, snr=np.inf).name}
        points.setdefault(title + marks.get(label.name, ""), noiseless)[label.snr] = label.name
    snrs = np.unique([label.snr for label in labels])[::-1]
    quiet = CLEAN if all(label.channel == NONE for label in labels) else "no noise"
    ticks = {snr: quiet if snr == np.inf else f"{snr:g}" for snr in snrs}
    return _draw(results, points, ticks, _finite(snrs), "SNR", "SNR (dB)", ax)


def eer_against_duration(results: Results, axis: str | None = None, *, ax: Panels = None) -> Figure:
    """EER against "test_seconds" or "enrol_seconds", in clean speech and in each mean."""
    labels = every_condition(results)
    lengths = {axis: {getattr(label, axis) for label in labels} - {None} for axis in DURATIONS}
    axis = axis or max(lengths, key=lambda axis: len(lengths[axis]))
    if not lengths.get(axis):
        raise InputError(f"the results have no {axis} axis: give the job a list of lengths")
    labels = [label for label in labels if getattr(label, axis) is not None]
    points: dict[str, dict[float, str]] = {}
    for label in [label for label in labels if label.is_clean or label.mean] or labels:
        rest = replace(label, **{axis: None})  # type: ignore[arg-type]
        title, name = (each.mean_name or each.name for each in (rest, label))
        points.setdefault(title, {})[getattr(label, axis)] = name
    seconds = np.sort(list(lengths[axis]))
    ticks = {each: "whole" if each == np.inf else f"{each:g}" for each in seconds}
    what = f"{DURATIONS[axis]} length"
    return _draw(
        results, points, ticks, _finite(np.log(seconds)), what, f"{what.capitalize()} (s)", ax
    )


def eer_by_channel(results: Results, *, ax: Panels = None) -> Figure:
    """EER in each channel: a panel without added noise, and one for each noise and SNR."""
    labels, marks = every_condition(results), remarks(results)
    points: dict[str, dict[str, str]] = {}
    for label in labels:
        title = replace(label, channel=NONE).name
        title = title.replace(CLEAN, "no added noise", 1) if label.snr == np.inf else title
        points.setdefault(title + marks.get(label.name, ""), {})[label.channel] = label.name
    ticks = {label.channel: literal(label.channel) for label in labels}
    return _draw(results, points, ticks, None, "channel", "Channel", ax)


def _finite(places: Array) -> Array:
    """Sorted places on an axis, with infinity one step above the rest."""
    finite = places[places != np.inf]
    step = np.abs(np.diff(finite)).mean() if len(finite) > 1 else 1
    return np.where(places == np.inf, max(finite, default=0) + step, places)


def _draw(
    results: Results,
    points: Points,
    ticks: Mapping[Any, str],
    places: Array | None,
    what: str,
    x_label: str,
    ax: Panels,
) -> Figure:
    """Lines through the `places` of the `ticks`; without places, marks in groups."""
    figures = {part: 100 * table for part, table in by_condition(results, "eer").items()}
    eers, deviations = figures["value"], figures["std"]
    lows, highs = (
        figures["low"].fillna(eers - deviations),
        figures["high"].fillna(eers + deviations),
    )
    bars = {"95% intervals": figures["low"], "deviations over seeds": deviations}
    shown = " or ".join(name for name, table in bars.items() if table.notna().any(axis=None))
    is_grouped, count = places is None, len(eers)
    styles: list[dict[str, Any]] = [
        system_style(index)
        | {"marker": MARKERS[index % len(MARKERS)], "markersize": 4}
        | ({"linestyle": "none"} if is_grouped else {})
        for index in range(count)
    ]
    figure, axes = Layout(
        f"EER {'by' if is_grouped else 'against'} {what}" + (shown and f", with {shown}"),
        x=x_label,
        y="EER (%)",
        height=3.0,
        legend={
            name: Line2D([], [], **style) for name, style in zip(eers.index, styles, strict=True)
        },
        caveat=titled(results, ""),
        is_wide=is_grouped,
    ).draw(list(points), ax)
    places = np.arange(len(ticks)) if places is None else places
    step = np.diff(places).mean() if len(places) > 1 else 1
    # Side by side, so that intervals do not hide each other.
    apart = step * (min(0.1, 0.7 / count) if is_grouped else min(0.05, 0.4 / count))
    plotted = [name for names in points.values() for name in names.values()]
    top = 1.05 * np.nanmax(highs.fillna(eers).reindex(columns=plotted).to_numpy(), initial=1)
    for panel, names in zip(axes, points.values(), strict=True):
        columns = [names.get(place) for place in ticks]
        curves = (table.reindex(columns=columns).to_numpy() for table in (eers, lows, highs))
        for index, (eer, low, high) in enumerate(zip(*curves, strict=True)):
            x = places + (index - (count - 1) / 2) * apart
            scored = ~np.isnan(eer)
            panel.plot(x[scored], eer[scored], **styles[index])
            panel.vlines(x, low, high, color=styles[index]["color"], linewidth=0.9, alpha=0.7)
        panel.set_xticks(places, list(ticks.values()))
        panel.set(xlim=(places[0] - step / 2, places[-1] + step / 2), ylim=(-0.02 * top, top))
        panel.grid(axis="y", color="0.92")
    return figure
