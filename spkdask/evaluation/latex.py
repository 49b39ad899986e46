"""Tables in LaTeX, with booktabs."""

from itertools import chain, groupby, zip_longest

from spkdask.evaluation.sheets import Cell, Sheet

PAGE_WIDTH = 90  # characters of a table that fit across 6.5 inches in 10-point type
GAP = 3

_ESCAPES = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "†": r"$^\dagger$",
        "‡": r"$^\ddagger$",
    }
)


def latex(sheet: Sheet) -> str:
    """One tabular. Columns that do not fit across a page continue in a block below."""
    blocks = _blocks(sheet)
    width = max(map(len, blocks))
    lines = [rf"\begin{{tabular}}{{l{'c' * width}}}", r"\toprule"]
    for block in blocks:
        lines += [r"\midrule"] * (block is not blocks[0])
        *above, headings = zip(*(sheet.headings[column] for column in block), strict=True)
        for level in above:
            spans, rules, end = [""], "", 1
            for name, columns in groupby(level):
                start, end = end + 1, end + len(list(columns))
                spans.append(rf"\multicolumn{{{end - start + 1}}}{{c}}{{{_text(name)}}}")
                rules += rf"\cmidrule(lr){{{start}-{end}}}"
            lines += [_row(spans), rules]
        lines += [_row(list(map(_text, [sheet.corner, *headings]))), r"\midrule"]
        for name, row in zip(sheet.names, sheet.rows, strict=True):
            cells = [row[column] for column in block]
            lines.append(_row([_text(name), *map(_figure, cells)]))
            if any(cell.interval for cell in cells):
                below = [
                    cell.interval and rf"{{\scriptsize {_minus(cell.interval)}}}" for cell in cells
                ]
                lines[-1] += "[-2pt]"
                lines.append(_row(["", *below]))
    notes = list(sheet.notes)
    if any(cell.interval for row in sheet.rows for cell in row):
        notes.append("Brackets hold 95% intervals.")
    lines.append(r"\bottomrule")
    lines += [
        _row([rf"\multicolumn{{{width + 1}}}{{l}}{{\footnotesize {_text(note)}}}"])
        for note in notes
    ]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _blocks(sheet: Sheet) -> list[list[int]]:
    """The columns, in even blocks that fit a page. Those under one heading stay together."""
    widths = [_width(sheet, column) for column in range(len(sheet.headings))]
    columns = groupby(range(len(widths)), lambda column: sheet.headings[column][0])
    groups = [list(group) for _, group in columns]
    room = PAGE_WIDTH - max(map(len, [sheet.corner, *sheet.names]))
    # Blocks share the tabular's columns, so each is as wide as the widest in any block.
    for size in range(len(groups), 0, -1):
        size = -(-len(groups) // -(-len(groups) // size))
        blocks = [list(chain(*groups[i : i + size])) for i in range(0, len(groups), size)]
        stacked = zip_longest(
            *([widths[column] for column in block] for block in blocks), fillvalue=0
        )
        if sum(map(max, stacked)) <= room:
            break
    return blocks


def _width(sheet: Sheet, column: int) -> int:
    cells = [row[column] for row in sheet.rows]
    figures = [len(cell.value + cell.deviation) for cell in cells]
    small_print = [len(cell.interval) * 2 // 3 for cell in cells]
    return GAP + max(len(sheet.headings[column][-1]), *figures, *small_print, 0)


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _figure(cell: Cell) -> str:
    value = _minus(cell.value) if cell.is_figure else _text(cell.value)
    return (rf"\textbf{{{value}}}" if cell.is_best else value) + cell.deviation.replace(
        " ± ", r"\,$\pm$\,"
    )


def _minus(figures: str) -> str:
    return _text(figures).replace("-", "$-$").replace("inf", r"$\infty$")


def _text(cell: str) -> str:
    text = " ".join(cell.split()).translate(_ESCAPES)
    # At the start of a row, these would be read as options of the line break above.
    return "{}" + text if text.startswith(("[", "*")) else text
