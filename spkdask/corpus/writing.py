"""Writing a manifest, a trial list and a job that runs them, over nobody's files."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from spkdask.corpus.rows import Row
from spkdask.errors import InputError

MANIFEST, TRIALS, JOB = "corpus.csv", "trials.txt", "job.toml"
COLUMNS = ("id", "path", "speaker", "role", "session", "gender")

Trial = tuple[str, str, bool]
"""The model, the test, and whether they are one speaker."""


def corpus_files(
    folder: Path, rows: list[Row], trials: Iterable[Trial], channel: int | None = None
) -> dict[str, bytes]:
    """The content of each file, by name. Refuses if `folder` holds other lists of those names."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; name a folder")
    inside = f"{folder}/"
    columns = (*COLUMNS, "set") if any(row.set for row in rows) else COLUMNS
    relative = (row._replace(path=row.path.removeprefix(inside)) for row in rows)
    table = ([_as_text(getattr(row, name)) for name in columns] for row in relative)
    plain = all(re.fullmatch(r"[\w./-]+", row.id + row.speaker) for row in rows)
    labelled = ((model, test, "target" if same else "nontarget") for model, test, same in trials)
    files = {
        MANIFEST: _delimited([columns, *table], ","),
        TRIALS: _delimited(labelled, " " if plain else "\t"),
    }
    if clashes := [
        f"{folder / name}: exists and differs; remove it, or write to another folder"
        for name, content in files.items()
        if (folder / name).exists() and (folder / name).read_bytes() != content
    ]:
        raise InputError(*clashes)
    stated = "" if channel is None else f"channel = {channel}\n"
    job = f'[corpus]\nmanifest = "{MANIFEST}"\ntrials = "{TRIALS}"\n{stated}'
    return files | {JOB: f"{job}\n[systems.robust]\n[systems.gmm-mfcc]\n".encode()}


def write_files(folder: Path, files: dict[str, bytes]) -> Path:
    """Write the files that are absent, so that an edited job is kept. Return the job's path."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if not (folder / name).exists():
            (folder / name).write_bytes(content)
    return folder / JOB


def _as_text(cell: object) -> str:
    """A leading space, which reading drops, stops a spreadsheet from seeing a formula."""
    text = str(cell)
    return f" {text}" if text.startswith(("=", "+", "-", "@")) else text


def _delimited(rows: Iterable[Iterable[str]], separator: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
