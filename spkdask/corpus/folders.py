"""Corpora whose paths say who is speaking: SPEAKER/[SESSION/]file."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from spkdask.corpus.paths import AUDIO_SUFFIXES, all_files, resolve_path, suffix
from spkdask.corpus.rows import Findings, Row
from spkdask.errors import InputError

NEVER_AUDIO = frozenset(
    {"", ".csv", ".db", ".html", ".ini", ".jpg", ".json", ".lab", ".log", ".md", ".pdf", ".phn"}
    | {".png", ".textgrid", ".toml", ".tsv", ".txt", ".wrd", ".xml"}
)
SESSION_ENDING = re.compile(
    r"[-_ .](\d{4}-?\d\d-?\d\d([-_ ].*)?|(s|sess|session|take|day|rec|visit)[-_ ]?\d+)$"
)


def read_tree(folder: str, role: str, findings: Findings) -> Iterator[Row]:
    """One row for each audio file under `folder`, whose path there is its id."""
    folder = resolve_path(".", folder).rstrip("/")
    files = [path.removeprefix(f"{folder}/") for path in all_files(folder)]
    names = [name for name in files if suffix(name) in AUDIO_SUFFIXES]
    if others := Counter(k for k in map(suffix, files) if k not in AUDIO_SUFFIXES | NEVER_AUDIO):
        counts = ", ".join(f"{count:,} {kind}" for kind, count in others.most_common(10))
        findings.notes.append(
            f"{folder}: left out files of types not known as audio ({counts}); convert any that are"
        )
    if not names:
        raise InputError(
            f"{folder}: is no manifest, and no folder with audio or a wav.scp; check the path",
            *findings.notes[-1:] * bool(others),
        )
    if garbled := next((name for name in names if re.search("[\ud800-\udfff]", name)), None):
        raise InputError(f"{folder}: the name {garbled!r} is not UTF-8; rename it")
    if role != "test" and (loose := [name for name in names if "/" not in name]):
        raise InputError(
            f"{folder}: {loose[0]!r} is in no speaker's folder ({len(loose):,} such files); "
            "arrange the audio as SPEAKER/file or SPEAKER/SESSION/file"
        )
    top, _, below = names[0].partition("/")
    deep = below.count("/") >= (1 if role == "background" else 2)
    alone = names[-1].startswith(f"{top}/")
    if deep and alone and len({name.split("/")[1] for name in names}) > 1:
        raise InputError(
            f"{folder}: has only the folder {top!r}, which would make everyone in it one "
            f"speaker; name {folder}/{top}, whose folders are the speakers"
        )
    return (row_of_path(folder, 0, folder, name, role) for name in names)


def row_of_path(place: str, line: int, root: str, name: str, role: str) -> Row:
    """The row of the file `name` under `root`. The first folder is the speaker."""
    folders = posixpath.dirname(posixpath.normpath(name.replace("\\", "/")))
    if folders.startswith(("/", "..")) or folders[1:2] == ":" or "://" in name:
        folders = ""  # outside the root, nothing says which folder is the speaker's
    speaker, _, session = folders.partition("/")
    model = speaker if role == "enrol" else ""
    return Row(
        place, name, resolve_path(root, name), speaker, role, session, model=model, line=line
    )


def namesakes(speakers: Iterable[str]) -> list[str]:
    """A note on folders whose names differ only by case, a date or a session's number."""
    people = defaultdict(list)
    for speaker in sorted(set(speakers)):
        people[SESSION_ENDING.sub("", speaker.lower())].append(speaker)
    if not (shared := [names for names in people.values() if len(names) > 1]):
        return []
    return [
        f"{sum(map(len, shared)):,} folders share a name, as {shared[0][0]!r} and {shared[0][1]!r} "
        "do, and were taken as different people; if they are one, arrange them as SPEAKER/SESSION"
    ]
