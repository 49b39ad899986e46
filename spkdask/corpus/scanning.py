"""From folders of recordings to a manifest, trials and a job."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from spkdask.corpus.audio import channel_problem
from spkdask.corpus.folders import namesakes, read_tree
from spkdask.corpus.inspection import inspect_locally
from spkdask.corpus.lists import heading, read_blocks
from spkdask.corpus.paths import Location
from spkdask.corpus.protocol import Protocol, draw_trials
from spkdask.corpus.rows import MAX_UTTERANCES, Findings, Row, parse_channel, parse_gender
from spkdask.corpus.writing import corpus_files, write_files
from spkdask.errors import InputError

VOXFORGE_FOLDER = re.compile(r"(.+)-(?:19|20)\d{6}-[a-z]{3}")


class Scan(NamedTuple):
    job: Path
    summary: str
    notes: list[str]
    """What was left out, and what weakens the protocol."""


def scan(
    folders: Sequence[Location],
    out: Location,
    *,
    protocol: Protocol | None = None,
    genders: Mapping[str, str] | None = None,
    channel: int | str | None = None,
) -> Scan:
    """Build a protocol from SPEAKER/[SESSION/]file trees, and write it into the folder `out`.

    `genders` maps speakers to "f" or "m"; trials then pair speakers of one gender only.
    """
    protocol = protocol or Protocol()
    genders = {normalize("NFC", name): gender for name, gender in (genders or {}).items()}
    findings = Findings()
    try:
        channel = parse_channel(str(channel)) if channel not in (None, "") else None
    except ValueError as error:
        raise InputError(str(error)) from None
    found = [row for each in folders for row in read_tree(os.fspath(each), "background", findings)]
    found = _join_submissions(found, findings)
    found = [row._replace(gender=genders.get(normalize("NFC", row.speaker), "")) for row in found]
    rows, seconds, notes = _usable(found, channel)
    notes += findings.notes + namesakes(row.speaker for row in rows)
    try:
        rows, weaknesses = protocol.assign_roles(rows, seconds)
    except InputError as error:
        raise InputError(f"{', '.join(map(str, folders))}: {error}", *notes) from None
    notes += weaknesses
    if nested := next((row for row in rows if "/" in row.session), None):
        notes.append(
            f"{nested.path} is deeper than SPEAKER/SESSION/file and was taken as speaker "
            f"{nested.speaker!r}; if that is no speaker, scan the folders one level down"
        )
    if unknown := {row.speaker for row in rows if row.role == "enrol" and not row.gender}:
        notes.append(
            f"{len(unknown)} evaluated speakers have no gender, so their trials cross genders and "
            "are easier than same-gender ones; give a list of genders to prevent that"
        )
    trials = list(draw_trials(rows, protocol.claims_per_test, protocol.seed))
    out = Path(out).absolute()
    job = write_files(out, corpus_files(out, rows, trials, channel))
    files = Counter(row.role for row in rows)
    people = Counter(role for role, _ in {(row.role, row.speaker) for row in rows})
    summary = (
        f"{people['enrol']:,} evaluated speakers ({files['enrol']:,} enrolment files, "
        f"{files['test']:,} tests), {people['background']:,} background speakers "
        f"({files['background']:,} files), {len(trials):,} trials"
    )
    return Scan(job, summary, notes)


def _join_submissions(rows: list[Row], findings: Findings) -> list[Row]:
    """VoxForge keeps each session in a folder NAME-DATE-abc, with its audio in wav/ or flac/."""
    joined, anonymous = [], 0
    for row in rows:
        if row.session in ("wav", "flac") and (found := VOXFORGE_FOLDER.fullmatch(row.speaker)):
            row = row._replace(speaker=found[1], session=row.speaker)
            if found[1].lower() == "anonymous":
                anonymous += 1
                continue
        joined.append(row)
    if joined != rows:
        findings.notes.append(
            "folders named NAME-DATE-abc, as VoxForge's are, were taken as sessions of NAME"
            + f"; {anonymous:,} anonymous files were left out, as anyone's" * bool(anonymous)
        )
    return joined


def _usable(rows: list[Row], channel: int | None) -> tuple[list[Row], dict[str, float], list[str]]:
    """The rows that are readable and no copy of another, their lengths by id, and notes."""
    kept, seconds, notes = [], {}, []
    originals: dict[str, str] = {}
    for row, file in zip(rows, inspect_locally([row.path for row in rows]), strict=True):
        if file.problem:
            notes.append(f"left out {file.problem}")
        elif file.fingerprint in originals:
            notes.append(f"left out {row.path}: is a copy of {originals[file.fingerprint]}")
        elif file.channels_differ if channel is None else channel >= file.channels:
            raise InputError(channel_problem(row.path, file.channels, channel or -1))
        elif row.id in seconds:
            raise InputError(f"{row.path}: another folder has a {row.id!r} too; rename one")
        else:
            originals[file.fingerprint] = row.path
            seconds[row.id] = file.frames / file.sample_rate
            kept.append(row)
    return kept, seconds, notes


def read_genders(path: Location) -> dict[str, str]:
    """Read `speaker gender` lines, or any table with speaker and gender columns."""
    path = os.fspath(path)
    genders: dict[str, str] = {}
    problems: list[str] = []
    columns = 0, 1
    for block in read_blocks(path, min_width=2, max_lines=MAX_UTTERANCES):
        for index, line in enumerate(block.lines):
            cells = block.row(index)
            names = [heading(cell).replace("sex", "gender") for cell in cells]
            if "gender" in names and not genders:
                columns = names.index("speaker") if "speaker" in names else 0, names.index("gender")
                problems.clear()  # anything above a header is a title
                continue
            speaker, gender = (cells[at] if at < len(cells) else "" for at in columns)
            try:
                known = parse_gender(gender)
                if known and genders.setdefault(speaker, known) != known:
                    raise ValueError(f"{speaker!r} has two genders; correct one")
            except ValueError as error:
                problems.append(f"{path}, line {line}: {error}")
    if problems:
        raise InputError(*problems)
    return genders
