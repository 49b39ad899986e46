"""What the plots share. None of them touches pyplot or its state."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spkdask.errors import InputError

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#222222", "#56b4e9", "#8a8f98")
DASHES = ("-", "--", ":", "-.")
MARKERS = "os^Dv<>PX"
GREY = "#8a8f98"
MOST_COLUMNS = 4
LETTERS_PER_INCH = 11
WIDE = 10
TRUE_TYPE: dict = {"pdf.fonttype": 42, "ps.fonttype": 42}  # publishers refuse the default, Type 3

Panels = Axes | Sequence[Axes] | np.ndarray | None
"""Where to draw: the caller's axes, one for each panel, or None for a new figure."""


class Plot(Figure):
    """A figure that a notebook can show whether or not pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def literal(text: str) -> str:
    """Keep matplotlib from reading a user's text as mathematics."""
    return text.replace("$", r"\$")


def wrapped(text: str, inches: float) -> str:
    return literal(textwrap.fill(text, max(10, int(inches * LETTERS_PER_INCH))))


def system_style(index: int) -> dict[str, Any]:
    """A colour and dash that tell up to 32 systems apart."""
    turn, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": DASHES[turn % len(DASHES)], "linewidth": 1.4}


def figure_for(ax: Panels, count: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """The caller's figure and `count` axes, or a new figure with none. Both embed real fonts."""
    axes = [] if ax is None else list(np.ravel(np.array(ax, object)))
    if ax is not None and len(axes) != count:
        raise InputError(
            f"this plot has {count} panels, and ax= has {len(axes)}: "
            "give one for each, or select less of the results"
        )
    figure = axes[0].get_figure(root=True) if axes else Plot(figsize=size, layout="constrained")
    figure.savefig = partial(_save, figure)  # type: ignore[method-assign]
    return figure, axes


def _save(figure: Figure, fname: Any, **options: Any) -> None:
    # PdfPages embeds its fonts when it is closed, under whatever settings hold then.
    with rc_context({} if hasattr(fname, "savefig") else TRUE_TYPE):
        type(figure).savefig(figure, fname, **options)


@dataclass(frozen=True)
class Layout:
    """A grid of titled panels, `height` inches each, and their legend."""

    title: str
    x: str
    y: str
    height: float
    legend: Mapping[str, Artist]
    caveat: str = ""  # what a title must say, even on the caller's axes
    is_wide: bool = False

    def draw(self, titles: Sequence[str], ax: Panels) -> tuple[Figure, list[Axes]]:
        rows = len(titles) if self.is_wide else -(-len(titles) // MOST_COLUMNS)
        columns = -(-len(titles) // rows)
        width = WIDE if self.is_wide else max(2.7 * columns + 0.5, 5.5)
        widest_key = max(map(len, self.legend)) / LETTERS_PER_INCH + 0.7
        key_columns = max(1, min(len(self.legend), int(width / widest_key)))
        height = rows * self.height * (1.4 if columns == 1 and not self.is_wide else 1)
        height += 0.9 + 0.25 * -(-len(self.legend) // key_columns)
        figure, axes = figure_for(ax, len(titles), (width, height))
        keys = list(self.legend.values()), list(map(literal, self.legend))
        if axes:
            for panel, name in zip(axes, titles, strict=True):
                title = wrapped(name + self.caveat, panel.bbox.width / figure.dpi)
                panel.set(title=title, xlabel=self.x, ylabel=self.y)
            axes[0].legend(*keys, frameon=False, fontsize="small")
            return figure, axes
        figure.suptitle(wrapped(self.title + self.caveat, width * 0.9))
        style: dict[str, Any] = {"frameon": False, "fontsize": 9, "handlelength": 3}
        figure.legend(*keys, loc="outside lower center", ncols=key_columns, **style)
        grid = figure.add_gridspec(rows, columns)
        for index, name in enumerate(titles):
            panel = figure.add_subplot(grid[index])
            panel.set_title(wrapped(name, width / columns), fontsize=9.5, y=1)
            panel.set_xlabel(self.x if index + columns >= len(titles) else "", fontsize=9)
            panel.set_ylabel(self.y if index % columns == 0 else "", fontsize=9)
            panel.tick_params(labelsize=8, length=2)
            panel.spines[["top", "right"]].set_visible(False)
            axes.append(panel)
        return figure, axes
