"""A speaker's model as bytes that are few and quick to read: a checksum, an index, and values."""

import json
import math
import zipfile
import zlib

import numpy as np

from spkdask.arrays import Arrays
from spkdask.systems.archive import unpack

MAGIC = b"SPK2"
LONG_VECTOR = 2048
"""In a longer one, errors of rounding average out: 16 bits move a score by about 1e-5."""


def pack_model(arrays: Arrays) -> bytes:
    index, values = [], []
    for name, array in arrays.items():
        step = 0.0
        if array.dtype == np.float32 and array.ndim == 1 and len(array) > LONG_VECTOR:
            step = float(np.abs(array).max() / np.iinfo(np.int16).max)
        stored = np.rint(array / step).astype(np.int16) if step else array
        index.append((name, stored.dtype.str, stored.shape, step))
        values.append(stored.tobytes())
    body = b"".join([json.dumps(index).encode(), b"\n", *values])
    return MAGIC + zlib.crc32(body).to_bytes(4) + body


def unpack_model(content: bytes) -> Arrays:
    if not content.startswith(MAGIC):  # model format 1
        return unpack(content)[0]
    if zlib.crc32(memoryview(content)[8:]).to_bytes(4) != content[4:8]:
        raise zipfile.BadZipFile("a speaker's model is damaged")
    arrays, at = {}, content.index(b"\n", 8) + 1
    for name, dtype, shape, step in json.loads(content[8:at]):
        stored = np.frombuffer(content, dtype, math.prod(shape), at).reshape(shape)
        arrays[name] = stored * np.float32(step) if step else stored.copy()
        at += stored.nbytes
    return arrays
