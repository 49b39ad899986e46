"""Keys and random streams that depend on names and content, never on position or process."""

import hashlib
import json
import os
import time
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from spkdask.arrays import Array
from spkdask.errors import InputError

SETTLED_SECONDS = 2  # file systems with coarse clocks give two quick writes one time


def digest(*parts: object) -> str:
    """A 96-bit hexadecimal key for JSON-like values."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def short_keys(values: Iterable[object]) -> Array:
    """A 64-bit key for each JSON-like value."""
    return hex_keys(map(digest, values))


def hex_keys(digests: Iterable[str]) -> Array:
    """The first 64 bits of each hexadecimal digest."""
    return np.fromiter((int(each[:16], 16) for each in digests), np.uint64)


def text_keys(texts: object) -> Array:
    """A 64-bit key for each of many strings, the same in every process."""
    from pandas.util import hash_array

    return hash_array(np.asarray(texts, object), categorize=False)


def joined_keys(first: Array, second: Array) -> Array:
    """One key for each pair, by the SplitMix64 finaliser: ten million digests would be slow."""
    mixed = first * np.uint64(0x9E3779B97F4A7C15) + second
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> 31)


def random_stream(seed: int, *names: object) -> np.random.Generator:
    """The generator that belongs to `names` under a job's seed."""
    return np.random.default_rng(int(digest(seed, *names), 16))


def file_digest(path: str | os.PathLike[str]) -> str:
    """SHA-256 of a local file, which is read again only if it may have changed."""
    try:
        status = os.stat(path)  # noqa: PTH116
        age = time.time() - status.st_ctime
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return _file_digest(os.fspath(path), stamp if age > SETTLED_SECONDS else age)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None


@lru_cache(maxsize=4096)
def _file_digest(path: str, stamp: object) -> str:
    with open(path, "rb") as file:  # noqa: PTH123
        return hashlib.file_digest(file, "sha256").hexdigest()
