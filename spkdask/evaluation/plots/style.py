"""What the plots share. None of them touches pyplot or its state."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#222222")
DASHES = ("-", "--", ":", "-.")
MARKERS = "os^Dv<>PX"
GREY = "#8a8f98"
MOST_COLUMNS = 4
LETTERS_PER_INCH = 11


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
    return literal(textwrap.fill(text, int(inches * LETTERS_PER_INCH)))


def system_style(index: int) -> dict[str, Any]:
    """A colour and dash that tell up to 24 systems apart."""
    turn, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": DASHES[turn % len(DASHES)], "linewidth": 1.4}


def panels(
    titles: Sequence[str], *, title: str, x: str, y: str, height: float, keys: Sequence[str]
) -> tuple[Figure, list[Axes]]:
    """A grid of titled panels, `height` inches each, with room for a legend of `keys`."""
    rows = -(-len(titles) // MOST_COLUMNS)
    columns = -(-len(titles) // rows)
    width = max(2.7 * columns + 0.5, 5.5)
    legend_rows = -(-len(keys) // _legend_columns(keys, width))
    size = width, rows * height * (1.4 if columns == 1 else 1) + 0.9 + 0.25 * legend_rows
    figure = Plot(figsize=size, layout="constrained")
    figure.suptitle(wrapped(title, width * 0.9))
    grid = figure.add_gridspec(rows, columns)
    axes = []
    for index, name in enumerate(titles):
        panel = figure.add_subplot(grid[index])
        panel.set_title(wrapped(name, width / columns), fontsize=9.5, y=1)
        panel.set_xlabel(x if index + columns >= len(titles) else "", fontsize=9)
        panel.set_ylabel(y if index % columns == 0 else "", fontsize=9)
        panel.tick_params(labelsize=8, length=2)
        panel.spines[["top", "right"]].set_visible(False)
        axes.append(panel)
    return figure, axes


def add_legend(figure: Figure, handles: Sequence[Artist], keys: Sequence[str]) -> None:
    figure.legend(
        handles,
        [literal(key) for key in keys],
        loc="outside lower center",
        ncols=_legend_columns(keys, figure.get_figwidth()),
        frameon=False,
        fontsize=9,
        handlelength=3,
    )


def _legend_columns(keys: Sequence[str], width: float) -> int:
    widest = max(map(len, keys)) / LETTERS_PER_INCH + 0.7
    return max(1, min(len(keys), int(width / widest)))
