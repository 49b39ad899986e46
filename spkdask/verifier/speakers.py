"""A model's speakers, in SQLite: a change is whole or absent, and writers take turns."""

import secrets
import sqlite3
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkdask.arrays import Array, Arrays
from spkdask.errors import InputError, RunError
from spkdask.systems.scorer import Copies
from spkdask.verifier.packing import pack, unpack

DATABASE = "speakers.sqlite"
WAIT_SECONDS = 120
PROBE_SECONDS = 10

UNNAMED = "\t"
"""Starts the name of a recording given to `adapt`."""
AFTER_UNNAMED = "\n"  # the names that users give are printable, so they sort after this

SCHEMA = """
CREATE TABLE speakers (name TEXT PRIMARY KEY, revision TEXT, gender TEXT, cohort TEXT, model BLOB);
CREATE TABLE recordings (
    speaker TEXT, digest TEXT, seconds REAL, copies BLOB, PRIMARY KEY (speaker, digest)
);
"""
ADDED_TABLES = (  # by a model's first change; format 1 has neither
    "hearings (speaker TEXT, digest TEXT, speech REAL, pitch REAL, excerpt BLOB,"
    " PRIMARY KEY (speaker, digest))",
    "probe_scores (speaker TEXT PRIMARY KEY, probes BLOB, scores BLOB)",
)
HEARD = "recordings LEFT JOIN hearings USING (speaker, digest)"


class Recording(NamedTuple):
    """Features or codes, kept so that a speaker can be extended. The audio is not kept."""

    digest: str
    seconds: float
    copies: Copies
    speech: float
    """In seconds."""
    pitch: float | None
    """The logarithm of its median in Hz."""
    excerpt: Arrays | None
    """Part of a recording that is too long to serve as a probe."""


class Voice(NamedTuple):
    cohort: str
    """The gender of the scorer that judges this voice."""
    arrays: Arrays


def create_speakers(folder: Path) -> None:
    with closing(sqlite3.connect(folder / DATABASE)) as database:
        database.executescript(SCHEMA)


@contextmanager
def open_speakers(folder: Path, *, write: bool = False) -> Iterator["Speakers"]:
    """One transaction."""
    path = folder / DATABASE
    try:
        address = f"{path.as_uri()}?mode=rw"  # never make an empty one in a lost one's place
        with closing(sqlite3.connect(address, WAIT_SECONDS, uri=True)) as database, database:
            database.execute("PRAGMA secure_delete = ON")  # a removed voice leaves no trace
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            (edition,) = database.execute("PRAGMA user_version").fetchone()
            for table in () if edition else ADDED_TABLES:
                database.execute(f"CREATE {'' if write else 'TEMP'} TABLE IF NOT EXISTS {table}")
            if write:
                edition = 1 + secrets.randbelow(2**31 - 1)
                database.execute(f"PRAGMA user_version = {edition}")
            yield Speakers(folder, database, edition)
    except (sqlite3.DatabaseError, zipfile.BadZipFile) as error:
        raise RunError(
            f"{path}: {error}; nothing was changed. Check that the file is there and can be "
            "written, or restore it from a copy"
        ) from None


class Speakers:
    def __init__(self, folder: Path, database: sqlite3.Connection, edition: int) -> None:
        self._folder, self._database, self._ask = folder, database, database.execute
        self.edition = edition
        """Another number after every change."""

    def summary(self, speaker: str | None = None) -> dict[str, dict[str, float | str]]:
        rows = self._ask(
            "SELECT name, count(*), sum(seconds), cohort FROM speakers"
            f" JOIN recordings ON speaker = name WHERE name {'=' if speaker else '>'} ?"
            " GROUP BY name ORDER BY name",
            [speaker or AFTER_UNNAMED],
        )
        fields = "recordings", "seconds", "cohort"
        return {name: dict(zip(fields, values, strict=True)) for name, *values in rows}

    def revisions(self) -> dict[str, str]:
        """For each enrolled speaker, text that changes when their model does."""
        return dict(
            self._ask("SELECT name, revision FROM speakers WHERE name > ?", [AFTER_UNNAMED])
        )

    def sample(self, count: int) -> list[str]:
        """Enrolled speakers, drawn by their names so that one more seldom changes the draw."""
        self._database.create_function("lot", 1, lambda name: zlib.crc32(name.encode()))
        query = "SELECT name FROM speakers WHERE name > ? ORDER BY lot(name), name LIMIT ?"
        return [name for (name,) in self._ask(query, [AFTER_UNNAMED, count])]

    def unnamed(self) -> list[str]:
        query = "SELECT name FROM speakers WHERE name < ? ORDER BY name"
        return [name for (name,) in self._ask(query, [AFTER_UNNAMED])]

    def cohort(self, speaker: str) -> str:
        return self._fields(speaker, "cohort")[0]

    def voice(self, speaker: str) -> Voice:
        cohort, model = self._fields(speaker, "cohort, model")
        return Voice(cohort, unpack(model)[0])

    def gender(self, speaker: str) -> str | None:
        """The one that was stated."""
        row = self._ask("SELECT gender FROM speakers WHERE name = ?", [speaker]).fetchone()
        return row and row[0]

    def copies(self, speaker: str) -> list[Copies]:
        rows = self._ask("SELECT copies FROM recordings WHERE speaker = ?", [speaker])
        return [unpack(copies) for (copies,) in rows]

    def speech_seconds(self, speaker: str) -> float:
        query = f"SELECT total(coalesce(speech, seconds)) FROM {HEARD} WHERE speaker = ?"
        return self._ask(query, [speaker]).fetchone()[0]

    def pitch(self, speaker: str) -> float:
        query = "SELECT pitch FROM hearings WHERE speaker = ? AND pitch NOT NULL"
        pitches = self._ask(query, [speaker]).fetchall()
        return float(np.median(pitches)) if pitches else np.nan

    def probe_digest(self, speaker: str) -> str:
        """Of the recording that passed the speech check and is nearest to a test's length."""
        query = (
            f"SELECT digest FROM {HEARD} WHERE speaker = ? ORDER BY pitch IS NULL,"
            f" abs(seconds - {PROBE_SECONDS}) / (seconds + {PROBE_SECONDS}), digest LIMIT 1"
        )
        return self._ask(query, [speaker]).fetchone()[0]

    def probe(self, speaker: str, digest: str) -> Arrays:
        query = f"SELECT coalesce(excerpt, copies) FROM {HEARD} WHERE speaker = ? AND digest = ?"
        return unpack(self._ask(query, [speaker, digest]).fetchone()[0])[0]

    def probe_scores(self, speaker: str, probes: Array) -> Array:
        """The speaker's stored score for each probe's number, or NaN."""
        query = "SELECT probes, scores FROM probe_scores WHERE speaker = ?"
        numbers, scores = self._ask(query, [speaker]).fetchone() or (b"", b"")
        pairs = np.frombuffer(numbers, "<u4").tolist(), np.frombuffer(scores, "<f4").tolist()
        known = dict(zip(*pairs, strict=True))
        return np.array([known.get(number, np.nan) for number in probes.tolist()])

    def not_scored_on(self, probes: Array) -> list[str]:
        query = (
            "SELECT name FROM speakers LEFT JOIN probe_scores ON speaker = name"
            " WHERE probes IS NOT ?"
        )
        return [name for (name,) in self._ask(query, [probes.astype("<u4").tobytes()])]

    def save_probe_scores(self, speaker: str, probes: Array, scores: Array) -> None:
        row = speaker, probes.astype("<u4").tobytes(), scores.astype("<f4").tobytes()
        self._ask("REPLACE INTO probe_scores VALUES (?, ?, ?)", row)

    def add_recordings(self, speaker: str, recordings: Sequence[Recording]) -> None:
        """One that the speaker has already counts once."""
        for each in recordings:
            excerpt = each.excerpt and pack([each.excerpt])
            self._ask(
                "INSERT OR IGNORE INTO recordings VALUES (?, ?, ?, ?)",
                [speaker, each.digest, each.seconds, pack(each.copies)],
            )
            self._ask(
                "INSERT OR IGNORE INTO hearings VALUES (?, ?, ?, ?, ?)",
                [speaker, each.digest, each.speech, each.pitch, excerpt],
            )

    def save_voice(self, speaker: str, gender: str | None, voice: Voice) -> None:
        row = speaker, uuid.uuid4().hex, gender, voice.cohort, pack([voice.arrays])
        self._ask("REPLACE INTO speakers VALUES (?, ?, ?, ?, ?)", row)
        self._ask("DELETE FROM probe_scores WHERE speaker = ?", [speaker])

    def erase(self, speaker: str) -> None:
        self._ask("DELETE FROM speakers WHERE name = ?", [speaker])
        for table in ("recordings", "hearings", "probe_scores"):
            self._ask(f"DELETE FROM {table} WHERE speaker = ?", [speaker])

    def _fields(self, speaker: str, columns: str) -> tuple:
        query = f"SELECT {columns} FROM speakers WHERE name = ?"
        if row := self._ask(query, [speaker]).fetchone():
            return row
        raise InputError(f"{self._folder}: has no speaker {speaker!r}; enrol them first")
