"""The CSV manifest: one row for each utterance in each role."""

import difflib
from itertools import chain

from spkdask.corpus.lists import SAMPLE_LINES, Block, heading, is_comment, read_blocks
from spkdask.corpus.paths import parent, resolve_path
from spkdask.corpus.rows import (
    MAX_UTTERANCES,
    Row,
    parse_channel,
    parse_gender,
    parse_role,
    parse_span,
)
from spkdask.errors import InputError

COLUMNS = Row._fields[1:]
REQUIRED = COLUMNS[:4]
SYNONYMS = {"sex": "gender", "speakerid": "speaker", "sessionid": "session", "modelid": "model"}
SYNONYMS |= {edge + unit: edge for edge in ("start", "end") for unit in ("s", "time", "seconds")}


def read_manifest(path: str, audio_root: str | None) -> tuple[list[Row], list[str]]:
    """The rows of a manifest, and the problems of those that could not be read."""
    blocks = read_blocks(path, min_width=len(REQUIRED), max_lines=MAX_UTTERANCES)
    if (first := next(blocks, None)) is None:
        raise InputError(f"{path}: is empty; it needs the header {','.join(REQUIRED)} and rows")
    at, names = _find_header(path, first)
    base = audio_root or parent(path)
    rows, problems = [], []
    for block in chain([first.take(slice(at + 1, None))], blocks):
        blank = [""] * len(block.lines)
        columns = [block.column(names.index(name)) if name in names else blank for name in COLUMNS]
        outline = block.lines.tolist(), block.widths.tolist(), block.column(0)
        for line, width, first_cell, *cells in zip(*outline, *columns, strict=True):
            place = f"{path}, line {line}"
            try:
                if width > len(names):
                    raise ValueError(
                        f"has {width} cells under {len(names)} headings; "
                        "put quotation marks round a cell that holds the separator"
                    )
                rows.append(_parse_row(place, base, cells))
            except ValueError as error:
                if not is_comment(first_cell):
                    problems.append(f"{place}: {error}")
    return rows, problems


def _find_header(path: str, block: Block) -> tuple[int, list[str]]:
    """The header's row, below any title, and the column that each of its cells names."""
    candidates = [
        [SYNONYMS.get(name, name) for name in map(heading, block.row(index))]
        for index in range(min(len(block.lines), SAMPLE_LINES))
    ]
    names = max(candidates, key=lambda names: len(set(names) & set(REQUIRED)))
    at = candidates.index(names)
    place = f"{path}, line {block.lines[at]}"
    problems = [
        f"{place}: the header has no column {name!r}; it needs {', '.join(REQUIRED)}"
        for name in REQUIRED
        if name not in names
    ]
    problems += [
        f"{place}: the header has two columns {name!r}; remove one"
        for name in COLUMNS
        if names.count(name) > 1
    ]
    absent = [name for name in COLUMNS if name not in names]
    problems += [
        f"{place}: the column {name!r} looks like {meant!r}; correct it, or rename it if it is not"
        for name in names
        if name not in COLUMNS
        for meant in difflib.get_close_matches(name, absent, n=1, cutoff=0.83)
    ]
    if problems:
        raise InputError(*problems)
    return at, names


def _parse_row(place: str, base: str, cells: list[str]) -> Row:
    id_, path, speaker, role, session, gender, start, end, channel, model, set_ = cells
    role = parse_role(role)
    if not id_ or not path:
        raise ValueError(f"the {'path' if id_ else 'id'} is empty; fill it in")
    if not speaker and role != "test" and not (role == "enrol" and model):
        raise ValueError("the speaker is empty; only a test may have an unknown speaker")
    return Row(
        place,
        id_,
        resolve_path(base, path),
        speaker,
        role,
        session,
        parse_gender(gender),
        *parse_span(start, end),
        parse_channel(channel),
        (model or speaker) if role == "enrol" else "",
        set_,
    )
