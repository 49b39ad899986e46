"""A model's enrolled speakers, in SQLite: a change is whole or absent, and writers take turns."""

import hashlib
import sqlite3
import uuid
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from spkdask.arrays import Arrays, Floats
from spkdask.errors import InputError, RunError
from spkdask.systems.archive import pack, unpack

DATABASE = "speakers.sqlite"
WAIT_SECONDS = 120
SCHEMA = """
CREATE TABLE speakers (name TEXT PRIMARY KEY, revision TEXT, gender TEXT, cohort TEXT, model BLOB);
CREATE TABLE recordings (
    speaker TEXT, digest TEXT, seconds REAL, copies BLOB, PRIMARY KEY (speaker, digest)
);
"""


class Recording(NamedTuple):
    """Features or codes, kept so that a speaker can be extended. The audio is not kept."""

    digest: str
    seconds: float
    copies: Sequence[Arrays | None]

    @classmethod
    def of(cls, samples: Floats, sample_rate: int, copies: Sequence[Arrays | None]) -> "Recording":
        return cls(hashlib.sha256(samples.data).hexdigest(), len(samples) / sample_rate, copies)


class Enrolled(NamedTuple):
    cohort: str
    """The gender of the panel that judges this speaker."""
    arrays: Arrays


def create_speakers(folder: Path) -> None:
    with closing(sqlite3.connect(folder / DATABASE)) as database:
        database.executescript(SCHEMA)


class Speakers:
    def __init__(self, folder: Path) -> None:
        self._path = folder / DATABASE
        self._loaded: dict[str, tuple[str, Enrolled]] = {}

    def summary(self) -> dict[str, dict[str, float | str]]:
        with self._transaction() as database:
            rows = database.execute(
                "SELECT name, count(*), sum(seconds), cohort FROM speakers"
                " JOIN recordings ON speaker = name GROUP BY name ORDER BY name"
            ).fetchall()
        fields = "recordings", "seconds", "cohort"
        return {name: dict(zip(fields, values, strict=True)) for name, *values in rows}

    def models(self, speaker: str | None = None) -> dict[str, Enrolled]:
        """One speaker's model, or everyone's, as it is now. Only changed ones are read again."""
        with self._transaction() as database:
            if speaker is None:
                revisions = database.execute("SELECT name, revision FROM speakers").fetchall()
            else:
                revisions = [(speaker, self._revision(database, speaker))]
            current = {}
            for name, revision in revisions:
                known = self._loaded.get(name)
                if known is None or known[0] != revision:
                    query = "SELECT cohort, model FROM speakers WHERE name = ?"
                    cohort, model = database.execute(query, [name]).fetchone()
                    known = self._loaded[name] = revision, Enrolled(cohort, unpack(model)[0])
                current[name] = known[1]
        return current

    def add(
        self,
        speaker: str,
        recordings: Sequence[Recording],
        make_model: Callable[[list[Recording], str | None], Enrolled],
        *,
        gender: str | None,
        replace: bool,
    ) -> None:
        """A recording that the speaker has already counts once."""
        with self._transaction("IMMEDIATE") as database:
            if replace:
                self._erase(database, speaker)
            database.executemany(
                "INSERT OR IGNORE INTO recordings VALUES (?, ?, ?, ?)",
                [(speaker, each.digest, each.seconds, pack(each.copies)) for each in recordings],
            )
            query = "SELECT gender FROM speakers WHERE name = ?"
            (earlier,) = database.execute(query, [speaker]).fetchone() or [None]
            query = "SELECT digest, seconds, copies FROM recordings WHERE speaker = ?"
            rows = database.execute(query, [speaker])
            everything = [Recording(key, seconds, unpack(copies)) for key, seconds, copies in rows]
            cohort, arrays = make_model(everything, gender or earlier)
            database.execute(
                "REPLACE INTO speakers VALUES (?, ?, ?, ?, ?)",
                [speaker, uuid.uuid4().hex, gender or earlier, cohort, pack([arrays])],
            )

    def remove(self, speaker: str) -> None:
        with self._transaction("IMMEDIATE") as database:
            self._revision(database, speaker)
            self._erase(database, speaker)
        self._loaded.pop(speaker, None)

    def _revision(self, database: sqlite3.Connection, speaker: str) -> str:
        if row := database.execute(
            "SELECT revision FROM speakers WHERE name = ?", [speaker]
        ).fetchone():
            return row[0]
        raise InputError(f"{self._path.parent}: has no speaker {speaker!r}; enrol them first")

    def _erase(self, database: sqlite3.Connection, speaker: str) -> None:
        database.execute("DELETE FROM speakers WHERE name = ?", [speaker])
        database.execute("DELETE FROM recordings WHERE speaker = ?", [speaker])

    @contextmanager
    def _transaction(self, kind: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        try:
            address = (
                f"{self._path.as_uri()}?mode=rw"  # never make an empty one in a lost one's place
            )
            with closing(sqlite3.connect(address, WAIT_SECONDS, uri=True)) as database, database:
                database.execute("PRAGMA secure_delete = ON")  # a removed voice leaves no trace
                database.execute(f"BEGIN {kind}")
                yield database
        except (sqlite3.DatabaseError, zipfile.BadZipFile) as error:
            raise RunError(
                f"{self._path}: {error}; nothing was changed. Check that the file is there and can "
                "be written, or restore it from a copy"
            ) from None
