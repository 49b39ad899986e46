"""Corpora whose paths say who is speaking: SPEAKER/[SESSION/]file."""

import posixpath

from spkdask.corpus.paths import audio_files, resolve_path
from spkdask.corpus.rows import Row
from spkdask.errors import InputError


def read_tree(folder: str, role: str) -> list[Row]:
    """One row for each audio file under `folder`, whose path there is its id."""
    folder = resolve_path(".", folder).rstrip("/")
    names = (path.removeprefix(f"{folder}/") for path in audio_files(folder))
    rows = [row_of_path(folder, folder, name, role) for name in names]
    if not rows:
        raise InputError(f"{folder}: is not a folder with audio files or a wav.scp; check the path")
    if role != "test" and (loose := [row.id for row in rows if not row.speaker]):
        raise InputError(
            f"{folder}: {loose[0]!r} is in no speaker's folder ({len(loose):,} such files); "
            "arrange the audio as SPEAKER/file or SPEAKER/SESSION/file"
        )
    return rows


def row_of_path(place: str, root: str, name: str, role: str) -> Row:
    """The row of the file `name` under `root`. The first folder is the speaker."""
    folders = posixpath.dirname(posixpath.normpath(name.replace("\\", "/")))
    if folders.startswith(("/", "..")) or "://" in name:
        folders = ""  # outside the root, nothing says which folder is the speaker's
    speaker, _, session = folders.partition("/")
    model = speaker if role == "enrol" else ""
    return Row(place, name, resolve_path(root, name), speaker, role, session, model=model)
