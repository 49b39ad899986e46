"""Vectors by id, from Kaldi's scp and ark files and NumPy's npz.

A process holds only an index, of 24 bytes a vector. Nothing in a file is ever run or unpickled.
"""

import hashlib
import os
import re
import struct
import tempfile
import threading
import weakref
import zlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy

from spkdask.arrays import Array, Floats
from spkdask.corpus.lists import open_list
from spkdask.corpus.paths import open_bytes, resolve_path, suffix
from spkdask.corpus.rows import MAX_UTTERANCES
from spkdask.errors import InputError
from spkdask.hashing import file_digest

MAX_DIMENSIONS = 2048
LARGEST_VALUE = 1e15  # its square must fit single precision
LONGEST_ID, LONGEST_LINE = 1024, 32 * MAX_DIMENSIONS
ARK_ID = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\S+)[ \t]")
SCP_LINE = re.compile(r"(\S+)\s+([^|]+?)(?::(\d{1,18}))?")
TEXT_VECTOR = re.compile(rb"\s*\[([^]]*)\]\s*")
BINARY_HEAD = re.compile(rb"\0B([FD])(?:V |M \x04\x01\0\0\0)\x04(....)", re.DOTALL)
NOT_A_VECTOR = (
    "is not one vector in Kaldi's binary or text form; give an .scp, .ark or .npz file with one "
    "embedding for each recording, uncompressed"
)
BINARY_TYPES: dict[bytes, np.dtype] = {b"F": np.dtype("<f4"), b"D": np.dtype("<f8")}

Entry = tuple[str, int, int]
"""An id, the number of the ark that holds its vector, and the vector's offset there."""

_indexing = threading.Lock()


def open_vectors(path: str) -> "VectorFile":
    """Each version of a file is indexed once in a process."""
    with _indexing:
        return _indexed(path, file_digest(path))


@lru_cache(maxsize=8)
def _indexed(path: str, content: str) -> "VectorFile":
    return {".scp": _Scp, ".npz": _Npz}.get(suffix(path), VectorFile)(path)


class VectorFile:
    """An ark, binary or text, and the base of the other formats."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.arks: list[str] = []
        """The other files that it reads."""
        entries = self._entries()
        if (first := next(entries, None)) is None:
            raise InputError(f"{path}: holds no vectors; check the path")
        rows = ((_key(name), place) for name, *place in chain([first], entries))
        index = np.fromiter(rows, [("key", np.uint64), ("place", np.int64, 2)])
        order = np.argsort(index["key"])
        self._keys, self._places = index["key"][order], index["place"][order]
        if len(repeated := self._keys[1:][np.diff(self._keys) == 0]):
            name = next(name for name, _, _ in self._entries() if _key(name) == repeated[0])
            raise InputError(f"{path}: has the id {name!r} twice; make ids unique")
        self._example, self._size = first[0], len(self._checked(*first))

    def vector(self, name: str) -> Floats:
        key = np.uint64(_key(name))
        at = self._keys.searchsorted(key)
        if at == len(self._keys) or self._keys[at] != key:
            raise InputError(
                f"{self.path}: has no vector for {name!r} (its ids look like {self._example!r}); "
                "add one, or take the recording out of the corpus"
            )
        vector = self._checked(name, *self._places[at].tolist())
        if len(vector) != self._size:
            raise InputError(
                f"{self.path}: {name!r} has {len(vector)} values and {self._example!r} has "
                f"{self._size}; make all the vectors with one extractor"
            )
        return vector

    def _checked(self, name: str, ark: int, offset: int) -> Floats:
        try:
            vector = self._read(ark, offset)
        except ValueError as error:
            raise InputError(f"{self.path}: {name!r}: {error}") from None
        if not (np.abs(vector) < LARGEST_VALUE).all():
            raise InputError(
                f"{self.path}: {name!r} holds NaN, infinity or a huge value; extract it again"
            )
        return vector.astype(np.float32)

    def _read(self, ark: int, offset: int) -> Array:
        with open_bytes(self.arks[ark] if self.arks else self.path) as file:
            file.seek(offset)
            return _read_vector(file)

    def _entries(self) -> Iterator[Entry]:
        with open_bytes(self.path) as file:
            while (text := file.read(LONGEST_ID)).strip():
                start, name = file.tell() - len(text), ""
                try:
                    if not (found := ARK_ID.match(text)):
                        raise ValueError(NOT_A_VECTOR)
                    name, offset = found[1].decode(errors="replace"), file.seek(start + found.end())
                    _read_vector(file)
                except ValueError as error:
                    raise InputError(f"{self.path}, byte {start}: {name[:80]!r}: {error}") from None
                yield name, 0, offset


class _Scp(VectorFile):
    """Lines of `id ark:offset`."""

    def _entries(self) -> Iterator[Entry]:
        numbers: dict[str, int] = {}
        with open_list(self.path, max_lines=MAX_UTTERANCES) as text:
            for number, line in enumerate(map(str.strip, text), start=1):
                if not line or line.startswith("#"):
                    continue
                if not (found := SCP_LINE.fullmatch(line)):
                    raise InputError(
                        f"{self.path}, line {number}: write 'id file.ark:offset'; commands are "
                        "never run, so save their output with Kaldi's copy-vector"
                    )
                name, ark, offset = found.groups()
                if ark not in numbers:
                    numbers[ark] = len(self.arks)
                    self.arks.append(self._find(ark, number))
                yield name, numbers[ark], int(offset or 0)

    def _find(self, ark: str, line: int) -> str:
        """A relative path starts where the recipe was run, which is at or above the scp."""
        for folder in Path(self.path).absolute().parents:
            if os.path.isfile(path := resolve_path(str(folder), ark)):  # noqa: PTH113
                return path
        raise InputError(f"{self.path}, line {line}: there is no file {ark}; correct its path")


class _Npz(VectorFile):
    """A zip cannot be read at random, so its vectors are copied to a temporary ark."""

    def __init__(self, path: str) -> None:
        self._ark, self._reading = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._ark.close)
        super().__init__(path)

    def _read(self, ark: int, offset: int) -> Array:
        with self._reading:
            self._ark.seek(offset)
            return _read_vector(self._ark)

    def _entries(self) -> Iterator[Entry]:
        try:
            for name, vector in _npz_vectors(self.path):
                if vector.dtype.kind not in "fiu" or vector.size not in vector.shape:
                    raise ValueError(f"{name!r} is {vector.dtype} of shape {vector.shape}")
                yield name, 0, self._ark.tell()
                self._ark.write(b"\0BFV \4" + struct.pack("<i", vector.size))
                self._ark.write(vector.astype("<f4").tobytes())
        except (ValueError, EOFError, BadZipFile, zlib.error) as error:
            raise InputError(
                f"{self.path}: {error}; save one vector under each id, or numpy.savez(path, "
                "ids=list of strings, vectors=matrix with a row for each)"
            ) from None


def _npz_vectors(path: str) -> Iterator[tuple[str, Array]]:
    with ZipFile(path) as archive:
        members = archive.namelist()

        def whole(member: str) -> Array:
            with archive.open(member) as file:
                return npy.read_array(file, allow_pickle=False)

        if not {"ids.npy", "vectors.npy"} <= set(members):
            yield from ((member.removesuffix(".npy"), whole(member)) for member in members)
            return
        ids = whole("ids.npy")
        with archive.open("vectors.npy") as file:
            npy.read_magic(file)
            shape, by_column, dtype = npy.read_array_header_1_0(file)
            if ids.dtype.kind not in "USiu" or len(shape) != 2 or ids.shape != shape[:1]:
                raise ValueError(f"ids are {ids.dtype} {ids.shape} and vectors are {shape}")
            size = shape[1] * dtype.itemsize
            rows = (np.frombuffer(file.read(size), dtype, shape[1]) for _ in ids)
            names = (name.decode() if isinstance(name, bytes) else str(name) for name in ids)
            yield from zip(names, whole("vectors.npy") if by_column else rows, strict=True)


def _read_vector(file: IO[bytes]) -> Array:
    """Kaldi's vector, or matrix of one row, at the file's position."""
    start = file.tell()
    head = file.read(16)
    if found := BINARY_HEAD.match(head):
        dtype, size = BINARY_TYPES[found[1]], int.from_bytes(found[2], "little")
        file.seek(start + found.end())
        data = file.read(min(size, MAX_DIMENSIONS + 1) * dtype.itemsize)
        if size <= MAX_DIMENSIONS and len(data) < size * dtype.itemsize:
            raise ValueError("the file ends inside this vector; copy the file again")
        vector = np.frombuffer(data, dtype, len(data) // dtype.itemsize)
    else:
        file.seek(start)
        text = file.readline(LONGEST_LINE)
        if text.strip() == b"[":
            text += file.readline(LONGEST_LINE)
        if not (found := TEXT_VECTOR.fullmatch(text)):
            raise ValueError(NOT_A_VECTOR)
        vector = np.array(found[1].decode().split(), np.float64)
    if not 0 < len(vector) <= MAX_DIMENSIONS:
        raise ValueError(f"a vector must have from 1 to {MAX_DIMENSIONS:,} values")
    return vector


def _key(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest())
