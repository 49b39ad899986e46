"""Tables as text. Whatever a name holds, it stays text in the format that receives it."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from spkdask.evaluation.conditions import require_known

MISSING = "n/a"
LINE_WIDTH = 120

_FORMULA = re.compile(r"(?![-+][\d.]+(e[-+]?\d+)?\Z)\s*[-+=@]")
_MARKDOWN_SPECIALS = re.compile(r"[\\`*_|<>&$~]|\](?=\()")
_LATEX_ESCAPES = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def format_table(table: pd.DataFrame, format: str) -> str:
    """A table, with its index as the first column, as "text", "csv", "markdown" or "latex"."""
    require_known("table format", [format], _WRITERS)
    header = [str(name) for name in (table.index.name or "", *table.columns)]
    return _WRITERS[format](
        [header, *([_text(cell) for cell in row] for row in table.itertuples())]
    )


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return MISSING if np.isnan(cell) else f"{cell:.4g}"
    return str(cell)


def _plain(rows: list[list[str]]) -> str:
    """Aligned columns. Those that do not fit the line continue in a block below."""
    names, *columns = zip(*rows, strict=True)
    longest = max(map(len, names))
    margin = [name.ljust(longest) for name in names]
    blocks: list[list[str]] = []
    for column in columns:
        width = max(map(len, column)) + 2
        if not blocks or len(blocks[-1][0]) + width > LINE_WIDTH:
            blocks.append(margin)
        blocks[-1] = [
            line + cell.rjust(width) for line, cell in zip(blocks[-1], column, strict=True)
        ]
    return "\n\n".join(map("\n".join, blocks)) + "\n"


def _csv(rows: list[list[str]]) -> str:
    cells = pd.DataFrame(rows).map(spreadsheet_text)
    return cells.to_csv(header=False, index=False, lineterminator="\n")


def _markdown(rows: list[list[str]]) -> str:
    header, *body = (
        [_MARKDOWN_SPECIALS.sub(r"\\\g<0>", " ".join(cell.split())) for cell in row] for row in rows
    )
    alignment = [":--"] + ["--:"] * (len(header) - 1)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, alignment, *body])


def _latex(rows: list[list[str]]) -> str:
    header, *body = (" & ".join(map(_latex_text, row)) + r" \\" for row in rows)
    begin = r"\begin{tabular}{l" + "r" * (len(rows[0]) - 1) + "}"
    return "\n".join([begin, r"\hline", header, r"\hline", *body, r"\hline", "\\end{tabular}\n"])


def _latex_text(cell: str) -> str:
    text = " ".join(cell.split()).translate(_LATEX_ESCAPES)
    # At the start of a row, these would be read as options of the line break above.
    return "{}" + text if text.startswith(("[", "*")) else text


_WRITERS: dict[str, Callable[[list[list[str]]], str]] = {
    "text": _plain,
    "csv": _csv,
    "markdown": _markdown,
    "latex": _latex,
}
