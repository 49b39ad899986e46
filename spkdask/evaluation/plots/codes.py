"""Plots of dictionaries and codes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from spkdask.arrays import Array
from spkdask.errors import InputError
from spkdask.evaluation.plots.style import COLOURS, GREY, WIDE, figure_for, literal, wrapped

SHORTEST_WAVEFORM = 128
MOST_WAVEFORMS = 192
WAVEFORMS_PER_ROW = 12


def atoms(
    dictionary: ArrayLike,
    *,
    title: str = "Dictionary",
    waveforms: bool | None = None,
    ax: Axes | None = None,
) -> Figure:
    """A dictionary (atoms, dimensions), as waveforms in order of frequency or as a heat map.

    By default, atoms of 128 dimensions or more are taken for waveforms, and shorter for cepstra.
    """
    dictionary = _matrix(dictionary, "(atoms, dimensions)")
    if waveforms is None:
        waveforms = dictionary.shape[1] >= SHORTEST_WAVEFORM
    return (_waveforms if waveforms else _heat_map)(dictionary, title, ax)


def pooled_codes(
    codes: ArrayLike,
    names: Sequence[str],
    *,
    title: str = "Pooled codes of one trial",
    ax: Axes | None = None,
) -> Figure:
    """Pooled codes (speakers, atoms) on one scale: a row per speaker, the claimed one first."""
    codes = _matrix(codes, "(speakers, atoms)")
    if len(names) != len(codes):
        raise InputError(f"{len(names)} names for {len(codes)} rows of codes: give one for each")
    figure, panel = _panel(ax, title, height=1.3 + 0.42 * len(codes))
    peak = np.abs(codes).max()
    floors = -np.arange(len(codes))
    edges = np.arange(codes.shape[1] + 1) - 0.5
    for floor, row in zip(floors, 0.9 * codes / (peak or 1), strict=True):
        colour = GREY if floor else COLOURS[0]
        panel.stairs(floor + row, edges, baseline=floor, fill=True, color=colour)
    panel.hlines(floors, edges[0], edges[-1], color="0.8", linewidth=0.6)
    panel.set_yticks(floors + 0.3, [literal(str(name)) for name in names])
    sums = panel.secondary_yaxis("right")
    sums.set_yticks(floors + 0.3, [f"{total:.4g}" for total in codes.sum(axis=1)])
    sums.set_ylabel("Sum of the row")
    panel.set(xlabel=f"Atom (the tallest bar is {peak:.3g})", ylabel="Speaker's dictionary")
    panel.set(xlim=edges[[0, -1]], ylim=(floors[-1] - 0.1, 1))
    for axes in (panel, sums):
        axes.spines[:].set_visible(False)
        axes.tick_params(axis="y", length=0, labelsize=9)
    return figure


def _panel(ax: Axes | None, title: str, *, height: float) -> tuple[Figure, Axes]:
    figure, _ = figure_for(ax, 1, (WIDE, height))
    if ax is None:
        figure.suptitle(wrapped(title, WIDE * 0.9))
        return figure, figure.add_subplot()
    ax.set_title(literal(title))
    return figure, ax


def _matrix(values: ArrayLike, axes: str) -> Array:
    matrix = np.asarray(values, float)
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"cannot plot an array of shape {matrix.shape}: give {axes}")
    return matrix


def _waveforms(dictionary: Array, title: str, ax: Axes | None) -> Figure:
    count, length = dictionary.shape
    by_frequency = np.argsort(np.abs(np.fft.rfft(dictionary, 4 * length)).argmax(axis=1))
    shown = dictionary[by_frequency[:: -(-count // MOST_WAVEFORMS)]]
    peaks = np.abs(shown).max(axis=1, keepdims=True)
    row, column = np.divmod(np.arange(len(shown))[:, None], WAVEFORMS_PER_ROW)
    x = column + np.linspace(0.05, 0.95, length)
    y = 0.42 * shown / np.where(peaks > 0, peaks, 1) - row
    figure, panel = _panel(ax, title, height=1.3 + 0.42 * row.max())
    panel.set(xticks=[], yticks=[], frame_on=False)
    panel.add_collection(LineCollection(list(np.dstack([x, y])), color=COLOURS[0], linewidth=0.5))
    panel.set(xlim=(0, WAVEFORMS_PER_ROW), ylim=(-row.max() - 0.5, 0.5))
    panel.set_xlabel(f"{len(shown)} of {count} atoms, {length} samples each, by peak frequency")
    return figure


def _heat_map(dictionary: Array, title: str, ax: Axes | None) -> Figure:
    figure, panel = _panel(ax, title, height=3.4)
    panel.set(xlabel="Atom", ylabel="Feature")
    peak = np.abs(dictionary).max() or 1
    image = panel.imshow(
        dictionary.T, cmap="RdBu_r", vmin=-peak, vmax=peak, aspect="auto", interpolation="none"
    )
    figure.colorbar(image, ax=panel, label="Weight", pad=0.015)
    return figure
