"""Tables as text. Whatever a name holds, it stays text in the format that receives it."""

import re
from collections.abc import Callable

import pandas as pd

from spkdask.evaluation.conditions import require_known
from spkdask.evaluation.latex import latex
from spkdask.evaluation.sheets import Cell, Sheet

LINE_WIDTH = 120
_FORMULA = re.compile(r"(?![-+][\d.]+(e[-+]?\d+)?\Z)\s*[-+=@]")
_MARKDOWN_SPECIALS = re.compile(r"[\\`*_|<>&$~]|\](?=\()")


def format_table(table: pd.DataFrame, format: str) -> str:
    """A table, with its index as the first column, as "text", "csv", "markdown" or "latex".

    Remarks on a noise become footnotes, except in CSV. Markdown and LaTeX set the best figures in
    bold. LaTeX needs the booktabs package.
    """
    require_known("table format", [format], _WRITERS)
    return _WRITERS[format](Sheet.of(table, footnotes=format != "csv"))


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def _plain(sheet: Sheet) -> str:
    """Aligned columns. Those that do not fit the line continue in a block below."""
    names, *columns = zip(*sheet.lines(), strict=True)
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
    return "\n".join(["\n\n".join(map("\n".join, blocks)), *sheet.notes, ""])


def _csv(sheet: Sheet) -> str:
    cells = pd.DataFrame(sheet.lines()).map(spreadsheet_text)
    return cells.to_csv(header=False, index=False, lineterminator="\n")


def _markdown(sheet: Sheet) -> str:
    def show(cell: Cell) -> str:
        text = _markdown_text(str(cell))
        return text.replace(cell.value, f"**{cell.value}**", 1) if cell.is_best else text

    header, *body = sheet.lines(show, _markdown_text)
    alignment = [":--"] + ["--:"] * (len(header) - 1)
    table = "".join(f"| {' | '.join(row)} |\n" for row in [header, alignment, *body])
    return table + (f"\n{_markdown_text(' '.join(sheet.notes))}\n" if sheet.notes else "")


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", " ".join(text.split()))


_WRITERS: dict[str, Callable[[Sheet], str]] = {
    "text": _plain,
    "csv": _csv,
    "markdown": _markdown,
    "latex": latex,
}
