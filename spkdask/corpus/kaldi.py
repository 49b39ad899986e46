"""Kaldi data directories: wav.scp, with optional utt2spk, spk2gender and segments."""

from collections.abc import Callable
from typing import TypeVar

from spkdask.corpus.lists import open_list
from spkdask.corpus.paths import exists, parent, resolve_path
from spkdask.corpus.pipes import Recording, parse_recording
from spkdask.corpus.rows import MAX_UTTERANCES, Row, parse_gender, parse_span

Value = TypeVar("Value")
RECIPE_DEPTH = 4


def read_kaldi(folder: str, role: str, audio_root: str | None) -> tuple[list[Row], list[str]]:
    """The rows of a data directory, and the problems of those that could not be read."""
    problems: list[str] = []
    recordings = _read_table(f"{folder}/wav.scp", parse_recording, problems)
    speakers = _read_table(f"{folder}/utt2spk", str, problems)
    genders = _read_table(f"{folder}/spk2gender", parse_gender, problems)
    segments = _read_table(f"{folder}/segments", _parse_segment, problems)
    if not recordings:
        return [], [f"{folder}/wav.scp: is empty; write 'recording-id path' on each line"]
    if not speakers and role != "test":
        return [], [*problems, f"{folder}/utt2spk: is missing or empty; it names the speakers"]
    whole = parse_span("", "")
    segments = segments or {
        name: (place, (name, *whole)) for name, (place, _) in recordings.items()
    }
    root = audio_root or _find_root(folder, [found for _, found in recordings.values() if found])

    rows = []
    for name, (place, segment) in segments.items():
        if segment is None:
            continue
        recording_id, start, end = segment
        speaker = speakers.get(name, ("", ""))[1] or ""
        if recording_id not in recordings:
            problems.append(f"{place}: the recording {recording_id!r} is not in wav.scp; add it")
        elif speakers and name not in speakers:
            problems.append(f"{place}: {name!r} is not in utt2spk; add its speaker there")
        elif recording := recordings[recording_id][1]:
            gender = genders.get(speaker, ("", ""))[1] or ""
            if role == "test" and speaker == name:  # how Kaldi says that the speaker is unknown
                speaker = ""
            path = resolve_path(root, recording.path)
            model = speaker if role == "enrol" else ""
            cells = recording_id, gender, start, end, recording.channel, model
            rows.append(Row(place, name, path, speaker, role, *cells))
    problems += [
        f"{place}: {name!r} has no audio; add it to wav.scp or segments, or remove the line"
        for name, (place, _) in speakers.items()
        if name not in segments
    ]
    return rows, problems


def _read_table(
    path: str, parse: Callable[[str], Value], problems: list[str]
) -> dict[str, tuple[str, Value | None]]:
    """Map each line's first word to its place and the rest of it, parsed; None if that failed."""
    table: dict[str, tuple[str, Value | None]] = {}
    if not exists(path):
        return table
    with open_list(path, max_lines=MAX_UTTERANCES) as text:
        for number, line in enumerate(map(str.strip, text), start=1):
            if not line or line.startswith("#"):
                continue
            place = f"{path}, line {number}"
            key, *rest = line.split("\t" if "\t" in line else None, maxsplit=1)
            key = key.strip()
            if key in table:
                problems.append(f"{place}: {key!r} is also at {table[key][0]}; make ids unique")
                continue
            table[key] = place, None
            try:
                if not rest:
                    raise ValueError(f"nothing follows {key!r}; put a space or tab after the id")
                table[key] = place, parse(rest[0].strip())
            except ValueError as error:
                problems.append(f"{place}: {error}")
    return table


def _parse_segment(text: str) -> tuple[str, float, float]:
    cells = text.split("\t") if text.count("\t") == 2 else text.split()
    if len(cells) != 3:
        raise ValueError("write 'utterance-id recording-id start end', with times in seconds")
    return cells[0], *parse_span(cells[1], cells[2])


def _find_root(folder: str, recordings: list[Recording]) -> str:
    """Relative paths start where the recipe was run, which is at or above the data directory."""
    relative = [each.path for each in recordings if not each.path.startswith("/")][:20]
    root = folder
    for _ in range(RECIPE_DEPTH):
        if any(exists(resolve_path(root, path)) for path in relative):
            return root
        root = parent(root)
    return folder
