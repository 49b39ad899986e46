"""A job's recordings as one table, which tasks and explorers refer to by row."""

import hashlib
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from spkdask.arrays import Array, expand_ranges
from spkdask.corpus.clips import Clip
from spkdask.corpus.paths import is_url, open_bytes
from spkdask.errors import RunError
from spkdask.hashing import file_digest, hex_keys, joined_keys, text_keys

LABELS = ["id", "speaker", "role", "model", "gender", "session", "set"]
SPAN = ["path", "start", "end", "channel", "seconds"]


def in_pieces(utterances: pd.DataFrame, rows: Array, longest: float, length: float) -> pd.DataFrame:
    """A run of `Corpus.utterances`, with any over `longest` seconds cut into equal `piece`s.

    `key` stands for a row's samples, and `length` says which of a job's lengths it belongs to.
    """
    utterances = utterances.iloc[rows[0] : rows[-1] + 1] if len(rows) else utterances[:0]
    hashes = {"key": "audio_key", "digest": "digest", "fingerprint": "fingerprint"}
    table = utterances[LABELS + SPAN].assign(
        piece=0, length=length, **{name: hex_keys(utterances[old]) for name, old in hashes.items()}
    )
    counts = np.ceil(table["seconds"].to_numpy() / longest).astype(int)
    if (counts <= 1).all():
        return table
    owner = np.repeat(np.arange(len(table)), counts)
    table, count = table.take(owner).reset_index(drop=True), counts[owner]
    piece = expand_ranges(0, counts)
    seconds, is_cut = table["seconds"] / count, count > 1
    start = table["start"].fillna(0) + piece * seconds
    keys = table["key"].to_numpy()
    return table.assign(
        piece=piece,
        seconds=seconds,
        start=start.where(is_cut, table["start"]),
        end=(start + seconds).where(is_cut, table["end"]),
        key=np.where(is_cut, joined_keys(keys, (count << 32 | piece).astype(np.uint64)), keys),
    )


def clips_of(table: pd.DataFrame) -> Iterator[Clip]:
    columns = (table[name].tolist() for name in ("id", "speaker", *SPAN, "key"))
    for id_, speaker, path, *span, channel, seconds, key in zip(*columns, strict=True):
        start, end = (None if math.isnan(time) else time for time in span)
        yield Clip(id_, speaker, path, start, end, channel, seconds, f"{key:016x}")


def speakers_of(table: pd.DataFrame) -> pd.Series:
    """A recording of an unknown speaker counts as a speaker of its own."""
    return table["speaker"].where(table["speaker"] != "", table["id"])


def item_keys(table: pd.DataFrame, by_id: bool, by_audio: bool = True) -> Array:
    """What the store keeps the rows under. An id counts where it chooses a noise or a room."""
    audio = table["key"].to_numpy()
    if not by_audio:
        return text_keys(table["id"])
    return joined_keys(audio, text_keys(table["id"])) if by_id else audio


def sound_keys(table: pd.DataFrame) -> Array:
    """Equal for rows that hold the same samples in any container. A whole file's is its own."""
    keys = table["fingerprint"].to_numpy()
    first = table.assign(start=table["start"].fillna(0))[["start", "end", "channel"]]
    is_cut = (table["piece"] > 0) | (table["piece"].shift(-1) > 0)
    is_whole = is_cut | ((first["start"] == 0) & first["end"].isna() & (first["channel"] < 0))
    spans = pd.util.hash_pandas_object(first, index=False).to_numpy()
    return np.where(is_whole, keys, joined_keys(keys, spans))


def require_unchanged(table: pd.DataFrame) -> None:
    """Features of a file that changed after its check would be kept under the old one's key."""
    for path, expected in table.drop_duplicates("path")[["path", "digest"]].itertuples(index=False):
        if is_url(path):
            with open_bytes(path) as file:
                found = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        else:
            found = file_digest(path)
        if int(found[:16], 16) != expected:
            raise RunError(
                f"{path}: has changed since it was checked, or a worker sees another file there; "
                "run the job again"
            )
