"""Batches: the items that one task made, as one Zarr group.

An item is named arrays, or None where there was no usable speech. Each name's arrays are joined
along their first axis into one uncompressed chunk, so that an item can be read alone, by its range
of bytes. The group's metadata is written last and marks the batch as whole.
"""

import json
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np
from cachetools import LRUCache, cached
from xxhash import xxh3_64_intdigest

from spkdask.arrays import Array, Arrays
from spkdask.errors import RunError
from spkdask.hashing import digest
from spkdask.store.folder import Store
from spkdask.store.packing import packed, unpacked

ITEMS_REMEMBERED = 1_000_000


class DamagedBatchError(RunError):
    """Raised with the batch's name and the symptom."""

    @property
    def batch(self) -> str:
        return self.args[0]

    def __str__(self) -> str:
        return (
            f"{self.batch} is damaged ({self.args[1]}); use `spkdask clean DIR` to drop what is "
            "damaged, then run the job again"
        )


@dataclass(eq=False)
class Refs:
    """Where some items are."""

    batches: Sequence[str] = ()
    batch_of: Any = ()
    """For each item, an index into `batches`."""
    positions: Any = ()

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, chosen: Any) -> Self:
        used, batch_of = np.unique(np.asarray(self.batch_of, int)[chosen], return_inverse=True)
        return type(self)(
            [self.batches[at] for at in used],
            batch_of.astype(np.min_scalar_type(len(used))),
            np.asarray(self.positions, np.uint32)[chosen],
        )

    @classmethod
    def whole(cls, *batches: str) -> Self:
        """The first item of each batch."""
        return cls(batches, range(len(batches)), [0] * len(batches))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        offsets = np.cumsum([0, *(len(part.batches) for part in parts)])
        batch_of = [np.add(part.batch_of, at) for part, at in zip(parts, offsets, strict=False)]
        return cls(
            [batch for part in parts for batch in part.batches],
            np.concatenate([[], *batch_of]).astype(int),
            np.concatenate([[], *(part.positions for part in parts)]).astype(int),
        )

    def by_batch(self) -> Iterator[tuple[str, Array, Array]]:
        """Each batch, with its items' places in this list and their positions in the batch."""
        order = np.lexsort([self.positions, self.batch_of])
        edges = np.searchsorted(np.asarray(self.batch_of)[order], range(len(self.batches) + 1))
        for batch, (first, last) in zip(self.batches, pairwise(edges), strict=True):
            yield batch, order[first:last], np.asarray(self.positions, int)[order[first:last]]


class Layout(NamedTuple):
    """One of a batch's arrays."""

    dtype: str
    row_shape: list[int]
    starts: Array
    """Each item's first row, and then the number of rows."""
    checksums: Array | None
    """None in format 1."""
    chunks: int


class Contents(NamedTuple):
    keys: Array
    usable: Array
    arrays: dict[str, Layout]


def batch_name(shelf: str, keys: Array) -> str:
    return f"{shelf}/{digest(keys.tobytes().hex())}"


def write_batch(store: Store, batch: str, keys: Any, items: Sequence[Arrays | None]) -> None:
    """`keys` are 64-bit, one for each item."""
    usable = np.array([arrays is not None for arrays in items])
    present = packed([arrays for arrays in items if arrays is not None])
    described = {}
    for name in present[0] if present else ():
        parts = [arrays[name] for arrays in present]
        if len({part.shape[1:] for part in parts}) > 1 or parts[0].dtype.kind not in "biufc":
            raise ValueError(f"{name}: must be numeric, and vary in its first axis only")
        rows, sums = np.zeros((2, len(items)), int)
        rows[usable], sums[usable] = list(map(len, parts)), list(map(_checksum, parts))
        described[name] = {
            "chunks": _write_array(store, f"{batch}/{name}", parts),
            "dtype": parts[0].dtype.name,
            "row_shape": parts[0].shape[1:],
            "rows": rows.tolist(),
            "checksums": sums.tolist(),
        }
    mark = {
        "keys": np.asarray(keys, np.uint64).tobytes().hex(),
        "unusable": np.flatnonzero(~usable).tolist(),
        "arrays": described,
    }
    group = {"zarr_format": 3, "node_type": "group", "attributes": mark | {"digest": digest(mark)}}
    store.write_bytes(f"{batch}/zarr.json", json.dumps(group).encode())


def read_items(store: Store, refs: Refs, *, skip: Collection[str] = ()) -> list[Arrays | None]:
    """The items at `refs`, without the arrays named in `skip`. No other bytes are read."""
    items: list[Arrays | None] = [None] * len(refs)
    for batch, places, positions in refs.by_batch():
        try:
            found = _read(store, batch, positions, skip)
        except DamagedBatchError:  # it may have been written again since its mark was remembered
            contents.cache.pop((store, batch), None)
            found = _read(store, batch, positions, skip)
        for place, arrays in zip(places.tolist(), found, strict=True):
            items[place] = arrays
    return items


def read_batch(store: Store, batch: str) -> list[Arrays | None]:
    positions = np.arange(len(contents(store, batch).keys))
    return read_items(store, Refs([batch], 0 * positions, positions))


@cached(
    LRUCache(ITEMS_REMEMBERED, getsizeof=lambda found: 100 + len(found.keys)),
    key=lambda store, batch: (store, batch),
    lock=Lock(),
)
def contents(store: Store, batch: str) -> Contents:
    if (found := parse_mark(store.read_json(f"{batch}/zarr.json"))) is None:
        raise DamagedBatchError(batch, "its list of items is missing or changed")
    return found


def parse_mark(group: Any) -> Contents | None:
    try:
        mark = dict(group["attributes"])
        if mark.pop("digest") != digest(mark):
            return None
    except (KeyError, TypeError, ValueError):
        return None
    if "keys" in mark:
        keys = np.frombuffer(bytes.fromhex(mark["keys"]), np.uint64)
    else:
        from spkdask.store.format1 import item_keys

        keys = item_keys(mark["items"])
    arrays = {
        name: Layout(
            each["dtype"],
            each["row_shape"],
            np.cumsum([0, *each["rows"]]),
            np.array(each["checksums"], np.uint32) if "checksums" in each else None,
            each["chunks"],
        )
        for name, each in mark["arrays"].items()
    }
    return Contents(keys, ~np.isin(range(len(keys)), mark["unusable"]), arrays)


def files_of(batch: str, found: Contents) -> Iterator[str]:
    for name, layout in found.arrays.items():
        yield f"{batch}/{name}/zarr.json"
        yield from (_chunk(f"{batch}/{name}", layout.row_shape, at) for at in range(layout.chunks))


def is_whole(store: Store, batch: str) -> bool:
    found = parse_mark(store.read_json(f"{batch}/zarr.json"))
    return found is not None and store.find(batch).keys() >= set(files_of(batch, found))


def discard_batch(store: Store, batch: str) -> None:
    store.remove(f"{batch}/zarr.json")  # first, so that no one takes the rest for whole
    store.remove(batch)


def _checksum(array: Array) -> int:
    return xxh3_64_intdigest(array.data) & 0xFFFFFFFF


def _chunk(array: str, row_shape: Sequence[int], number: int = 0) -> str:
    return f"{array}/c.{number}" + ".0" * len(row_shape)


def _write_array(store: Store, name: str, parts: list[Array]) -> int:
    """Returns the number of chunks. Zarr's own writer costs milliseconds an array."""
    shape = [sum(map(len, parts)), *parts[0].shape[1:]]
    if math.prod(shape):
        store.write_bytes(_chunk(name, shape[1:]), *parts)
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": parts[0].dtype.name,
        "fill_value": {"b": False, "c": [0, 0]}.get(parts[0].dtype.kind, 0),
        "chunk_grid": {
            "name": "regular",
            "configuration": {"chunk_shape": [size or 1 for size in shape]},
        },
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}],
    }
    store.write_bytes(f"{name}/zarr.json", json.dumps(metadata).encode())
    return min(math.prod(shape), 1)


def _read(store: Store, batch: str, positions: Array, skip: Collection[str]) -> list[Arrays | None]:
    found = contents(store, batch)
    wanted = np.unique(positions[found.usable[positions]])
    items: dict[int, Arrays] = {position: {} for position in wanted.tolist()}
    for name, layout in found.arrays.items():
        if items and name.partition("@")[0] not in skip:
            try:
                parts = _read_rows(store, f"{batch}/{name}", layout, wanted)
            except (FileNotFoundError, ValueError) as error:
                raise DamagedBatchError(batch, str(error)[:120]) from error
            for arrays, part in zip(items.values(), parts, strict=True):
                arrays[name] = part
    items = {position: unpacked(arrays) for position, arrays in items.items()}
    return [items.get(position) for position in positions.tolist()]


def _read_rows(store: Store, name: str, layout: Layout, positions: Array) -> list[Array]:
    """Neighbours are fetched together. Each gets its own copy, which keeps no other in memory."""
    if layout.checksums is None:
        from spkdask.store.format1 import read_rows

        return read_rows(store, name, layout, positions)
    shape, row_bytes = (
        layout.row_shape,
        math.prod(layout.row_shape) * np.dtype(layout.dtype).itemsize,
    )
    firsts, lasts = (layout.starts[positions + end].tolist() for end in (0, 1))
    runs = list(pairwise([0, *np.flatnonzero(np.diff(positions) > 1) + 1, len(positions)]))
    ranges = [(firsts[begin] * row_bytes, lasts[end - 1] * row_bytes) for begin, end in runs]
    wanted = [(start, end) for start, end in ranges if start < end]
    fetched = iter(store.read_ranges(_chunk(name, shape), wanted) if wanted else ())
    parts = []
    for (begin, end), (start, stop) in zip(runs, ranges, strict=True):
        rows = np.frombuffer(next(fetched) if start < stop else b"", layout.dtype)
        rows = rows.reshape(lasts[end - 1] - (offset := firsts[begin]), *shape)
        parts += [rows[firsts[at] - offset : lasts[at] - offset].copy() for at in range(begin, end)]
    if list(map(_checksum, parts)) != layout.checksums[positions].tolist():
        raise ValueError(f"{name.rpartition('/')[2]} has changed")
    return parts
