"""A speaker's arrays as bytes that are few and quick to read: a checksum, an index, and values."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Sequence

import numpy as np

from spkdask.arrays import Array, Arrays
from spkdask.halves import from_half, to_half
from spkdask.systems import archive

MAGIC = b"SPK2"
HALVED = ("<f2", "<f4")


def pack(items: Sequence[Arrays | None]) -> bytes:
    stored = [{name: _narrowed(array) for name, array in (item or {}).items()} for item in items]
    index = [
        [(name, array.dtype.str, own[name].dtype.str, array.shape) for name, array in given.items()]
        for given, own in zip((item or {} for item in items), stored, strict=True)
    ]
    values = (array.tobytes() for own in stored for array in own.values())
    body = b"".join([json.dumps(index).encode(), b"\n", *values])
    return MAGIC + zlib.crc32(body).to_bytes(4) + body


def unpack(content: bytes) -> list[Arrays]:
    """The packed items. One that was None comes back empty."""
    if not content.startswith(MAGIC):  # model format 1
        return archive.unpack(io.BytesIO(content))
    if zlib.crc32(memoryview(content)[8:]).to_bytes(4) != content[4:8]:
        raise zipfile.BadZipFile("a speaker's data is damaged")
    at = content.index(b"\n", 8) + 1
    items: list[Arrays] = []
    for entries in json.loads(content[8:at]):
        items.append({})
        for name, dtype, stored_as, shape in entries:
            stored = np.frombuffer(content, stored_as, math.prod(shape), at)
            widened = from_half(stored) if (stored_as, dtype) == HALVED else stored.astype(dtype)
            items[-1][name] = widened.reshape(shape)
            at += stored.nbytes
    return items


def _narrowed(array: Array) -> Array:
    """In half precision, if that loses nothing."""
    if array.dtype != np.float32:
        return array
    return half if np.array_equal(from_half(half := to_half(array)), array) else array
