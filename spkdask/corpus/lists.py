"""The one reader of text lists: manifests, trials, scores and Kaldi's files."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import NamedTuple, TextIO

import numpy as np

from spkdask.arrays import Array
from spkdask.corpus.paths import open_bytes
from spkdask.errors import InputError

SEPARATORS = "\t;, "  # in order of preference: ids may hold spaces, and numbers commas
SAMPLE_LINES = 50
BLOCK_CELLS = 30_000
MAX_LINE_BYTES = 1 << 22


class Block(NamedTuple):
    """Consecutive non-empty rows of a list, with their cells end to end."""

    lines: Array
    """Each row's line number."""
    starts: Array
    """Where each row begins in `cells`."""
    widths: Array
    """How many cells each row has, up to its last that is not empty."""
    cells: Array

    def column(self, index: int) -> Array:
        """One cell of each row; an empty one where the row is too short."""
        present = index < self.widths
        column = self.cells[np.where(present, self.starts + index, 0)]
        column[~present] = ""
        return column

    def row(self, index: int) -> list[str]:
        return self.cells[self.starts[index] :][: self.widths[index]].tolist()

    def take(self, rows: Array | slice) -> "Block":
        return Block(self.lines[rows], self.starts[rows], self.widths[rows], self.cells)

    def without_gaps(self) -> "Block":
        """The same rows without their empty cells, as when columns are lined up with tabs."""
        filled = self.cells != ""
        before = np.concatenate([[0], np.cumsum(filled)])
        starts = before[self.starts]
        widths = before[self.starts + self.widths] - starts
        return Block(self.lines, starts, widths, self.cells[filled])


@contextmanager
def open_list(path: str, *, max_lines: int) -> Iterator[TextIO]:
    """Open a list as text, refusing one that is too long before any of it is parsed."""
    try:
        with io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig") as text:
            if text.seekable():
                _check_size(path, text, max_lines)
            yield text
    except UnicodeError:
        raise InputError(
            f"{path}: is not UTF-8 text; save it as UTF-8 (in Excel, as 'CSV UTF-8')"
        ) from None


def _check_size(path: str, text: TextIO, max_lines: int) -> None:
    lines = 0
    while piece := text.read(MAX_LINE_BYTES):
        if "\0" in piece:
            raise UnicodeError
        lines += (found := piece.count("\n"))
        if not found and len(piece) == MAX_LINE_BYTES:
            raise InputError(f"{path}: has a line of over 4 MB; a list has one entry a line")
        if lines > max_lines:
            raise InputError(f"{path}: is over the limit of {max_lines:,} lines; split it")
    text.seek(0)


def read_blocks(path: str, *, min_width: int, max_lines: int) -> Iterator[Block]:
    """Read a list whose rows have at least `min_width` cells, a few thousand rows at a time."""
    with open_list(path, max_lines=max_lines) as text:
        sample = list(islice(text, SAMPLE_LINES))
        separator = _find_separator(sample, min_width)
        if separator == " " and not any('"' in line for line in sample):
            rows = _split_on_blanks(chain(sample, text))
        else:
            rows = _split_as_csv(path, chain(sample, text), separator)
        size = 1000
        while numbered := list(islice(rows, size)):
            block = _pack(numbered)
            size = 1 + BLOCK_CELLS * len(numbered) // max(len(block.cells), len(numbered))
            if len(block.lines):
                yield block


def _find_separator(sample: list[str], min_width: int) -> str:
    """Lines are sniffed one by one, so that a title or a short row cannot spoil the rest."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    votes: Counter[str] = Counter()
    for line in filter(None, (line.strip()[:500] for line in sample)):
        try:
            found = sniffer.sniff(line, SEPARATORS).delimiter
        except csv.Error:
            continue
        # A lone comma among spaces is a decimal comma.
        votes[found if line.count(found) + 1 >= min_width else " "] += 1
    return max(SEPARATORS, key=votes.__getitem__) if votes else " "


def _split_on_blanks(lines: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
    split = (
        line.split("\t") if "\t" in line and line.strip().count("\t") > 1 else line.split()
        for line in lines
    )
    return enumerate(split, start=1)


def _split_as_csv(
    path: str, lines: Iterator[str], separator: str
) -> Iterator[tuple[int, list[str]]]:
    padded = (line.rstrip(" \n") + "\n" for line in lines)
    reader = csv.reader(padded, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line:
                _check_quotes(cells, separator)
            typed_with_spaces = separator == "\t" and len(cells) == 1
            yield line, cells[0].split() if typed_with_spaces else cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f"{path}, line {line}: a quotation mark is not closed") from None


def _check_quotes(cells: list[str], separator: str) -> None:
    """A stray quotation mark swallows the rows after it, which a two-line note does not."""
    if any(cell.partition("\n")[2].count(separator) > 1 for cell in cells):
        raise csv.Error


def _pack(numbered: list[tuple[int, list[str]]]) -> Block:
    lines, rows = zip(*numbered, strict=True)
    cells = np.fromiter(map(str.strip, chain.from_iterable(rows)), object)
    widths = np.fromiter(map(len, rows), np.int64)
    ends = np.cumsum(widths)
    starts = ends - widths
    last_filled = np.maximum.accumulate(np.where(cells != "", np.arange(len(cells)) + 1, 0))
    widths = np.concatenate([[0], last_filled])[ends] - starts
    return Block(np.array(lines, np.int32), starts, widths, cells).take(widths > 0)


def heading(cell: str) -> str:
    """A column's name without its case, spacing and punctuation."""
    return "".join(filter(str.isalnum, cell.lower()))
