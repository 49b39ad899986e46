"""Manifests: one row for each utterance, in a table or as JSON lines."""

import difflib
import math
import re
from collections.abc import Iterator
from itertools import chain

from spkdask.corpus.jsonlines import is_json_lines, read_records
from spkdask.corpus.lists import (
    SAMPLE_LINES,
    Block,
    heading,
    ignored_columns,
    is_comment,
    read_blocks,
    selects_audio,
)
from spkdask.corpus.paths import parent, resolve_path
from spkdask.corpus.rows import (
    COLUMNS,
    MAX_UTTERANCES,
    SIDES,
    Findings,
    Row,
    parse_channel,
    parse_gender,
    parse_role,
    parse_span,
)
from spkdask.errors import InputError

Cells = dict[str, str]

_PART, _SECONDS = "(seg|segment|utt|utterance|speech|time|t)?", "(time)?((in)?(s|secs?|seconds))?"
SELECTING = {
    "start": f"{_PART}(start|begin|beg|onset|offset){_SECONDS}",
    "end": f"{_PART}(end|stop){_SECONDS}",
    "duration": f"{_PART}(duration|dur){_SECONDS}",
    "channel": "channel(selector)?",
    "side": "side",
}
"""The headings that choose a part of a file. Two of a kind are an error."""

DESCRIBING = {
    "id": "(utt|utterance)(id)?|segmentid",
    "path": "(audio)?(file)?(path|name)(?<!^name)|audio|file|wav",
    "speaker": "(speaker|spk|client)id|spk",
    "session": "sessionid",
    "gender": "sex",
    "model": "modelid",
}
"""Other headings for a column, which count only where its own is absent."""

LENGTH = re.compile(".*(duration|length).*|len|dur.*|seconds|(n|num)?(samples|frames)")


def read_manifest(
    path: str, role: str | None, audio_root: str | None, findings: Findings
) -> Iterator[Row]:
    """The rows of a manifest. `role` is that of them all, if the job gives one."""
    base = audio_root or parent(path)
    if is_json_lines(path):
        records = _read_json(path, role, findings)
    else:
        headings, records = _read_table(path, role, findings)
        if not audio_root and {"client_id", "sentence"} <= set(headings):
            base = f"{base}/clips"  # Common Voice
    for line, cells in records:
        try:
            yield _parse_row(path, line, base, role, cells)
        except ValueError as error:
            if not is_comment(cells.get("", "")):
                findings.add(path, line, error)


def _read_json(path: str, role: str | None, findings: Findings) -> Iterator[tuple[int, Cells]]:
    columns: dict[tuple[str, ...], dict[str, int]] = {}
    ignored: dict[str, None] = {}
    for line, record in read_records(path, findings):
        if (keys := tuple(record)) not in columns:
            columns[keys] = _find_columns(f"{path}, line {line}", list(keys), role)
            ignored |= dict.fromkeys(_unused(list(keys), columns[keys]))
        yield line, {name: record[keys[at]] for name, at in columns[keys].items()}
    findings.notes += ignored_columns(path, list(ignored))


def _read_table(
    path: str, role: str | None, findings: Findings
) -> tuple[list[str], Iterator[tuple[int, Cells]]]:
    """The headings, and each row's cells by column. The first cell is also under ""."""
    blocks = read_blocks(path, min_width=2 if role else 3, max_lines=MAX_UTTERANCES)
    if (first := next(blocks, None)) is None:
        raise InputError(f"{path}: is empty; it needs the header id,path,speaker,role and rows")
    top = max(  # the header may be below a title
        range(min(len(first.lines), SAMPLE_LINES)),
        key=lambda index: len(set(_name_columns(first.row(index))) & set(COLUMNS[:4])),
    )
    headings = first.row(top)
    columns = _find_columns(f"{path}, line {first.lines[top]}", headings, role)
    findings.notes += ignored_columns(path, _unused(headings, columns))
    columns[""] = 0

    def rows(block: Block) -> Iterator[tuple[int, Cells]]:
        cells = zip(*(block.column(at).tolist() for at in columns.values()), strict=True)
        for line, width, row in zip(
            block.lines.tolist(), block.widths.tolist(), cells, strict=True
        ):
            if width <= len(headings):
                yield line, dict(zip(columns, row, strict=True))
            elif not is_comment(row[-1]):
                remedy = "put quotation marks round a cell that holds the separator"
                findings.add(
                    path, line, f"has {width} cells under {len(headings)} headings; {remedy}"
                )

    body = chain([first.take(slice(top + 1, None))], blocks)
    return headings, chain.from_iterable(map(rows, body))


def _name_columns(headings: list[str]) -> list[str]:
    """The column that each heading stands for, or the heading itself if it is none."""
    plain = list(map(heading, headings))
    patterns = SELECTING | {name: words for name, words in DESCRIBING.items() if name not in plain}
    return [
        next((name for name, words in patterns.items() if re.fullmatch(words, text)), text)
        for text in plain
    ]


def _find_columns(place: str, headings: list[str], role: str | None) -> dict[str, int]:
    """Where each column is. A heading that may change which audio is meant is never passed over."""
    names = _name_columns(headings)
    columns = {name: at for at, name in enumerate(names) if name in COLUMNS or name in SELECTING}
    remedies = {"path": "add it"} | ({} if role == "test" else {"speaker": "add it"})
    if role is None:
        remedies["role"] = "add it, or name this list as the job's background, enrol or test"
    problems = [
        f"has no column {name!r}; {remedies[name]}" for name in remedies if name not in columns
    ]
    absent = [name for name in COLUMNS if name not in columns]
    open_ended = "start" in columns and not {"end", "duration"} & columns.keys()
    for at, (text, name) in enumerate(zip(headings, names, strict=True)):
        if name in columns:
            if columns[name] != at:
                other = headings[columns[name]]
                problems.append(f"has two columns {name!r}, as {text!r} and {other!r}; remove one")
        elif selects_audio(text) or (open_ended and LENGTH.fullmatch(name)):
            problems.append(
                f"the column {text!r} may change which audio is meant; give start and end in "
                "seconds, and channel from 0, or rename the column if it does not"
            )
        elif meant := difflib.get_close_matches(name, absent, n=1, cutoff=0.83):
            problems.append(
                f"the column {text!r} looks like {meant[0]!r}; correct it, or rename it if not"
            )
    if problems:
        raise InputError(*(f"{place}: {problem}" for problem in problems))
    return columns


def _unused(headings: list[str], columns: dict[str, int]) -> list[str]:
    return [text for at, text in enumerate(headings) if text and at not in columns.values()]


def _parse_row(place: str, line: int, base: str, given_role: str | None, cells: Cells) -> Row:
    cell = cells.get
    role = parse_role(cell("role") or given_role or "")
    if role != (given_role or role):
        raise ValueError(f"the role is {role}, in the job's {given_role} list; name it as manifest")
    path, speaker, model = cells["path"], cell("speaker", ""), cell("model", "")
    if not path or cell("id") == "":
        raise ValueError(f"the {'id' if path else 'path'} is empty; fill it in")
    if not speaker and role != "test" and not (role == "enrol" and model):
        raise ValueError("the speaker is empty; only a test may have an unknown speaker")
    start, end = parse_span(cell("start", ""), cell("end", ""), cell("duration", ""))
    channel = parse_channel(cell("channel", ""))
    if side := cell("side"):
        if side.lower() not in SIDES or (cell("channel") and channel != SIDES[side.lower()]):
            raise ValueError(f"the side is {side!r}; write A or B, in agreement with any channel")
        channel = SIDES[side.lower()]
    return Row(
        place,
        cell("id") or (path if math.isnan(start) or not start else f"{path}@{start:.12g}"),
        resolve_path(base, path),
        speaker,
        role,
        cell("session", ""),
        parse_gender(cell("gender", "")),
        start,
        end,
        channel,
        (model or speaker) if role == "enrol" else "",
        cell("set", ""),
        line,
    )
