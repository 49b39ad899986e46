"""Kaldi data directories: wav.scp, with optional utt2spk, spk2gender and segments."""

import sys
from collections.abc import Callable, Iterator
from typing import TypeVar

from spkdask.corpus.lists import open_list
from spkdask.corpus.paths import exists, parent, resolve_path
from spkdask.corpus.pipes import Recording, parse_recording
from spkdask.corpus.rows import MAX_UTTERANCES, Findings, Row, at_line, parse_gender, parse_span
from spkdask.errors import InputError

Value = TypeVar("Value")
RECIPE_DEPTH = 4


def read_kaldi(folder: str, role: str, audio_root: str | None, findings: Findings) -> Iterator[Row]:
    """The rows of a data directory."""
    recordings = _read_table(f"{folder}/wav.scp", parse_recording, findings)
    speakers = _read_table(f"{folder}/utt2spk", sys.intern, findings)
    genders = _read_table(f"{folder}/spk2gender", parse_gender, findings)
    segments = _read_table(f"{folder}/segments", _parse_segment, findings)
    if not recordings:
        raise InputError(f"{folder}/wav.scp: is empty; write 'recording-id path' on each line")
    if not speakers and role != "test":
        raise InputError(f"{folder}/utt2spk: is missing or empty; it names the speakers")
    root = audio_root or _find_root(folder, [found for _, found in recordings.values() if found])
    place, whole = f"{folder}/{'segments' if segments else 'wav.scp'}", parse_span("", "")
    for name, (line, _) in (segments or recordings).items():
        if (segment := segments[name][1] if segments else (name, *whole)) is None:
            continue
        recording_id, start, end = segment
        speaker = speakers.get(name, (0, ""))[1] or ""
        if recording_id not in recordings:
            findings.add(place, line, f"the recording {recording_id!r} is not in wav.scp; add it")
        elif speakers and name not in speakers:
            findings.add(place, line, f"{name!r} is not in utt2spk; add its speaker there")
        elif recording := recordings[recording_id][1]:
            gender = genders.get(speaker, (0, ""))[1] or ""
            if role == "test" and speaker == name:  # how Kaldi says that the speaker is unknown
                speaker = ""
            path = resolve_path(root, recording.path)
            model = speaker if role == "enrol" else ""
            cells = recording_id, gender, start, end, recording.channel, model
            yield Row(place, name, path, speaker, role, *cells, line=line, rate=recording.rate)
    for name, (line, _) in speakers.items():
        if name not in (segments or recordings):
            remedy = "add it to wav.scp or segments, or remove the line"
            findings.add(f"{folder}/utt2spk", line, f"{name!r} has no audio; {remedy}")


def _read_table(
    path: str, parse: Callable[[str], Value], findings: Findings
) -> dict[str, tuple[int, Value | None]]:
    """Map each line's first word to its number and the rest of it, parsed; None if that failed."""
    table: dict[str, tuple[int, Value | None]] = {}
    if not exists(path) and not exists(path := f"{path}.gz"):
        return table
    with open_list(path, max_lines=MAX_UTTERANCES) as lines:
        for line, text in enumerate(map(str.strip, lines), start=1):
            if not text or text.startswith("#"):
                continue
            key, *rest = text.split("\t" if "\t" in text else None, maxsplit=1)
            try:
                if (key := key.strip()) in table:
                    other = at_line(path, table[key][0])
                    raise ValueError(f"{key!r} is also at {other}; make ids unique")
                table[key] = line, None
                if not rest:
                    raise ValueError(f"nothing follows {key!r}; put a space or tab after the id")
                table[key] = line, parse(rest[0].strip())
            except ValueError as error:
                findings.add(path, line, error)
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
