"""NeMo's and lhotse's JSON-lines manifests, as records with a manifest's headings."""

import json
from collections.abc import Iterator
from typing import Any

from spkdask.corpus.lists import open_list
from spkdask.corpus.paths import exists
from spkdask.corpus.pipes import Recording, parse_recording
from spkdask.corpus.rows import MAX_UTTERANCES, NO_CHANNEL, Findings
from spkdask.errors import InputError

Record = dict[str, Any]


def is_json_lines(path: str) -> bool:
    return path.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))


def read_records(path: str, findings: Findings) -> Iterator[tuple[int, dict[str, str]]]:
    """Each utterance's line, and its fields as text."""
    recordings: dict[str, Record] = {}
    for line, record in _objects(path):
        if "recording_id" in record and "audio_filepath" not in record and not recordings:
            recordings = _recordings_beside(path)
        try:
            for fields in _flatten(record, recordings):
                yield line, {key: "" if v is None else str(v).strip() for key, v in fields.items()}
        except ValueError as error:
            findings.add(path, line, error)
        except (AttributeError, LookupError, TypeError) as error:
            findings.add(path, line, f"is not as lhotse writes it ({error!r}); write it again")


def _objects(path: str) -> Iterator[tuple[int, Record]]:
    with open_list(path, max_lines=MAX_UTTERANCES) as lines:
        for line, text in enumerate(lines, start=1):
            try:
                record = json.loads(text.strip() or "{}")
                json.dumps(record, ensure_ascii=False).encode()  # half a surrogate pair is no text
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise InputError(f"{path}, line {line}: is not a JSON object; write one a line")
            if record:
                yield line, record


def _recordings_beside(path: str) -> dict[str, Record]:
    folder, _, name = path.rpartition("/")
    beside = f"{folder}/{name.replace('supervisions', 'recordings')}"
    if beside == path or not exists(beside):
        raise InputError(
            f"{path}: lhotse's supervisions need their recordings beside them, under the same name "
            "with 'recordings' for 'supervisions'; put them there, or give cuts"
        )
    return {str(record.get("id")): record for _, record in _objects(beside)}


def _flatten(record: Record, recordings: dict[str, Record]) -> list[Record]:
    kind = record.get("type", "")
    if "recording_id" in record and "audio_filepath" not in record:
        if (recording := recordings.get(record["recording_id"])) is None:
            raise ValueError(f"the recording {record['recording_id']!r} is not listed; add it")
        return [_supervised(record, recording, {})]
    if "sources" in record:
        raise ValueError("is a lhotse recording, with no speaker; name the supervisions or cuts")
    if "recording" in record and "supervisions" in record:
        whole = {"id": record["id"], "start": 0, "duration": record["duration"]}
        parts = record["supervisions"] or [whole]
        return [_supervised(part, record["recording"], record) for part in parts]
    if str(kind).endswith("Cut"):
        raise ValueError(f"a {kind} is not part of one recording; save its audio and list that")
    if "label" in record and not {"speaker", "speaker_id"} & record.keys():
        record["speaker"] = record.pop("label")  # NeMo's name for it
    return [record]


def _supervised(supervision: Record, recording: Record, cut: Record) -> Record:
    """A supervision's times count from the start of its cut, and may reach outside it."""
    for transform in recording.get("transforms") or []:
        if transform["name"] != "Resample":
            raise ValueError(
                f"the recording is changed by {transform['name']}; save its audio and list that"
            )
    first, last = supervision["start"], supervision["start"] + supervision["duration"]
    if cut:
        first, last = (cut["start"] + min(max(t, 0), cut["duration"]) for t in (first, last))
    source = _source(recording, supervision.get("channel", cut.get("channel", 0)))
    custom = (cut.get("custom") or {}) | (supervision.get("custom") or {})
    return {
        name: custom[name] for name in ("role", "session", "model", "set") if name in custom
    } | {
        **{name: supervision.get(name) for name in ("id", "speaker", "gender")},
        "path": source.path,
        "start": round(first, 8),
        "end": round(last, 8),
        "channel": None if source.channel == NO_CHANNEL else source.channel,
    }


def _source(recording: Record, channel: Any) -> Recording:
    channels = channel if isinstance(channel, list) else [channel]
    for source in recording["sources"]:
        if set(channels) <= set(source["channels"]):
            if source["type"] not in ("file", "url", "command"):
                raise ValueError(f"the audio is in {source['type']!r}; save it as files")
            found = Recording(source["source"])
            if source["type"] == "command":
                found = parse_recording(source["source"].rstrip("| ") + " |")
            if len(source["channels"]) > 1 and len(channels) == 1:
                return found._replace(channel=source["channels"].index(channels[0]))
            return found
    raise ValueError(f"no one file of the recording has the channels {channels}; choose one")
