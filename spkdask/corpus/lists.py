"""The one reader of text lists: manifests, trials, scores and Kaldi's files."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

import numpy as np
from numpy.typing import ArrayLike

from spkdask.arrays import Array
from spkdask.corpus.paths import open_bytes
from spkdask.errors import InputError

SEPARATORS = "\t;, "  # in order of preference: ids may hold spaces, and numbers commas
SAMPLE_LINES = 50
BLOCK_CELLS = 30_000
BLOCK_CHARACTERS = 1 << 18
END_OF_LINE = "\ud800"  # a lone surrogate, which no UTF-8 text can hold
MAX_LINE_BYTES = 1 << 22

_QUOTED = re.compile(r'"([^"]|"")*"')
_SELECTS_AUDIO = re.compile(
    "(seg|segment|utt|utterance|speech|clip|audio|call|time|t|ms|sample|frame|test|enroll?|model)?"
    "(start|begin|beg|onset|offset|stop|end|finish|side|channel|chan)(time)?(in)?"
    "(s|secs?|seconds|ms|msec|milliseconds|min|minutes|samples?|frames?|index|idx|id|no|number|"
    "num|at|pos|position|point|stamp)?|(first|last)(sample|frame)|from|to|ch|t0|t1|[tx]min|[tx]max"
)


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
        if (filled := self.cells.astype(bool)).all():
            return self
        before = np.concatenate([[0], np.cumsum(filled)])
        starts = before[self.starts]
        widths = before[self.starts + self.widths] - starts
        return Block(self.lines, starts, widths, self.cells[filled])


@contextmanager
def open_list(path: str, *, max_lines: int) -> Iterator[TextIO]:
    """Open a list as text, refusing one that is too long before any of it is parsed."""
    try:
        with ExitStack() as stack:
            file: Any = stack.enter_context(open_bytes(path))
            if path.lower().endswith(".gz"):
                file = gzip.GzipFile(fileobj=file, mode="rb")
            text = stack.enter_context(io.TextIOWrapper(file, encoding="utf-8-sig"))
            if text.seekable():
                _check_size(path, text, max_lines)
            yield text
    except UnicodeError:
        raise InputError(
            f"{path}: is not UTF-8 text; save it as UTF-8 (from Excel, as 'CSV UTF-8'), or if it "
            "is compressed, unpack it or name a gzipped list *.gz"
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path}: is not a whole gzip file; replace it, or rename it") from None


def _check_size(path: str, text: TextIO, max_lines: int) -> None:
    lines = 0
    while piece := text.read(MAX_LINE_BYTES):
        if "\0" in piece:
            raise UnicodeError
        lines += (found := piece.count("\n"))
        if not found and len(piece) == MAX_LINE_BYTES:
            raise InputError(f"{path}: has a line of over 4 MB; a list has one entry a line")
        if lines > max_lines + SAMPLE_LINES:  # titles and a header are not counted
            raise InputError(f"{path}: is over the limit of {max_lines:,} lines; split it")
    text.seek(0)


def read_blocks(path: str, *, min_width: int, max_lines: int) -> Iterator[Block]:
    """Read a list whose rows have at least `min_width` cells, a few thousand rows at a time."""
    with open_list(path, max_lines=max_lines) as text:
        sample = list(islice(text, SAMPLE_LINES))
        separator = _find_separator(sample, min_width)
        if separator == " " and not any('"' in line for line in sample):
            blocks = _split_on_blanks("".join(sample), text)
        elif separator == "\t" and _has_whole_lines(sample):
            blocks = _split_as_csv(path, chain(sample, text), separator, csv.QUOTE_NONE)
        else:
            blocks = _split_as_csv(path, chain(sample, text), separator, csv.QUOTE_MINIMAL)
        yield from (block for block in blocks if len(block.lines))


def _find_separator(sample: list[str], min_width: int) -> str:
    """Lines are sniffed one by one, so that a title or a short row cannot spoil the rest."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    votes: Counter[str] = Counter()
    for line in sample:
        unquoted = re.sub(r'"[^"]*"|[\'"]', "x", line[:1000]).strip(" \n")
        # A separator must give enough cells: a lone comma among spaces is a decimal comma.
        if offered := [mark for mark in SEPARATORS if unquoted.count(mark) + 1 >= min_width]:
            with suppress(csv.Error):
                votes[sniffer.sniff(unquoted, "".join(offered)).delimiter] += 1
    return max(SEPARATORS, key=votes.__getitem__) if votes else " "


def _has_whole_lines(sample: list[str]) -> bool:
    """Whether no cell of a tabbed list goes on past its line.

    A quotation mark may then be part of a sentence, as it is in Common Voice's lists.
    """
    tabs = {line.count("\t") for line in sample if line.strip()}
    return len(tabs) == 1 or not any('"' in line for line in sample)


def _split_on_blanks(start: str, text: TextIO) -> Iterator[Block]:
    """The form that the longest lists have, split with one call for thousands of lines."""
    line = 1
    while piece := start + text.read(BLOCK_CHARACTERS) + text.readline():
        start, piece = "", piece.removesuffix("\n") + "\n"
        lines = np.arange(line, line := line + piece.count("\n"), dtype=np.int32)
        if "\t" in piece and " " in piece:  # tabs, on the lines whose ids hold spaces
            rows = piece.split("\n")[:-1]
            yield _pack(lines, [row.split("\t" if _is_tabbed(row) else None) for row in rows])
            continue
        words = piece.replace("\n", f" {END_OF_LINE} ").split()
        cells = np.fromiter(words, object, len(words))
        ends = np.flatnonzero(cells == END_OF_LINE)
        starts = np.append(0, ends[:-1] + 1)
        yield Block(lines, starts, ends - starts, cells).take(ends > starts)


def _is_tabbed(row: str) -> bool:
    return row.strip().count("\t") > 1


def _split_as_csv(path: str, lines: Iterator[str], separator: str, quoting: Any) -> Iterator[Block]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting)
    numbers, rows, size = [1], [], 0
    try:
        for cells in reader:
            # A stray quotation mark swallows the rows after it, which a two-line note does not.
            if reader.line_num > numbers[-1] and any(
                cell.partition("\n")[2].count(separator) > 1 for cell in cells
            ):
                raise csv.Error
            if quoting == csv.QUOTE_NONE:
                cells = [_unquoted(cell.strip()) if cell[:1] == '"' else cell for cell in cells]
            typed_with_spaces = separator == "\t" and len(cells) == 1
            rows.append(cells[0].split() if typed_with_spaces else cells)
            numbers.append(reader.line_num + 1)
            if (size := size + len(cells) + 1) > BLOCK_CELLS:
                yield _pack(numbers[:-1], rows)
                numbers, rows, size = numbers[-1:], [], 0
    except csv.Error:
        raise InputError(
            f"{path}, line {numbers[-1]}: a quotation mark is not closed; close or remove it"
        ) from None
    yield _pack(numbers[:-1], rows)


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell


def _pack(lines: ArrayLike, rows: list[list[str]]) -> Block:
    cells = np.fromiter(map(str.strip, chain.from_iterable(rows)), object)
    widths = np.fromiter(map(len, rows), np.int64)
    ends = np.cumsum(widths)
    starts = ends - widths
    last_filled = np.maximum.accumulate(np.where(cells != "", np.arange(len(cells)) + 1, 0))
    widths = np.append(0, last_filled)[ends] - starts
    return Block(np.asarray(lines, np.int32), starts, widths, cells).take(widths > 0)


def is_comment(first_cell: str) -> bool:
    """`#7` may be an id and `#REF!` is a spreadsheet's error, so a comment needs its space."""
    return first_cell == "#" or first_cell.startswith("# ")


def heading(cell: str) -> str:
    """A column's name without its case, spacing and punctuation."""
    return "".join(filter(str.isalnum, cell.lower()))


def selects_audio(cell: str) -> bool:
    """Whether a heading reads as a time in a recording, or as its channel."""
    return _SELECTS_AUDIO.fullmatch(heading(cell)) is not None


def ignored_columns(path: str, headings: list[str]) -> list[str]:
    """The note that lists them, if there are any."""
    return [f"{path}: ignoring the columns {', '.join(map(repr, headings))}"] if headings else []
