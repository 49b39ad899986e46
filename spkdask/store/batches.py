"""Batches: the items that one task made, as one Zarr group.

An item is named arrays, or None where there was no usable speech. Each name's arrays are joined
along their first axis. The group's own metadata is written last, so it marks the batch as whole;
it lists the items and their rows.
"""

import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec

from spkdask.arrays import Array, Arrays
from spkdask.errors import RunError
from spkdask.hashing import digest
from spkdask.store.folder import RunFolder

CHUNK_BYTES = 2 << 20

ENCODING: dict[str, Any] = {
    # Compression would save under a tenth, at three times the cost. The checksum is nearly free.
    "compressors": [Crc32cCodec()],
    "chunk_key_encoding": {"name": "default", "separator": "."},
}

# What Zarr raises for a lost file, a failed checksum, or metadata that makes no sense.
SIGNS_OF_DAMAGE = (FileNotFoundError, ArithmeticError, LookupError, TypeError, ValueError)


class Ref(NamedTuple):
    """Where an item is."""

    batch: str
    position: int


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


def shelf_name(stage: str, *recipe: object) -> str:
    """The place of every item that `stage` makes by one recipe: options, version and inputs."""
    return f"store/{stage}/{digest(*recipe)}"


def batch_name(shelf: str, keys: Iterable[str]) -> str:
    return f"{shelf}/{digest(*keys)}"


def write_batch(folder: RunFolder, batch: str, items: Mapping[str, Arrays | None]) -> None:
    usable = [arrays for arrays in items.values() if arrays is not None]
    described = {}
    for name in usable[0] if usable else ():
        joined = np.concatenate([arrays[name] for arrays in usable])
        described[name] = {
            "rows": [0 if arrays is None else len(arrays[name]) for arrays in items.values()],
            "chunks": _write_array(folder, f"{batch}/{name}", joined),
            "dtype": joined.dtype.name,
            "row_shape": joined.shape[1:],
        }
    mark = {
        "items": list(items),
        "unusable": [at for at, arrays in enumerate(items.values()) if arrays is None],
        "arrays": described,
    }
    group = {"zarr_format": 3, "node_type": "group", "attributes": mark | {"digest": digest(mark)}}
    folder.write_bytes(f"{batch}/zarr.json", json.dumps(group).encode())


def describe_batch(folder: RunFolder, batch: str) -> dict[str, dict[str, Any]]:
    """For each array in a batch: its `dtype`, its `row_shape` and each item's number of `rows`."""
    return _read_mark(folder, batch)["arrays"]


def list_shelf(folder: RunFolder, shelf: str) -> dict[str, Ref]:
    """Where each item on a shelf is. Batches that are unfinished or lack a file are left out."""
    present = set(folder.find(shelf))
    marks = sorted(name for name in present if name.count("/") == 4 and name.endswith("zarr.json"))
    paths = [folder.path(name) for name in marks]
    contents = folder.files.cat_ranges(paths, None, None) if paths else []
    index = {}
    for name, content in zip(marks, contents, strict=True):
        batch = name.removesuffix("/zarr.json")
        try:
            mark = _checked_mark(json.loads(content))
        except (TypeError, ValueError):
            continue
        if mark and present.issuperset(_files_of(batch, mark)):
            index.update({key: Ref(batch, at) for at, key in enumerate(mark["items"])})
    return index


def read_batch(
    folder: RunFolder,
    batch: str,
    positions: Collection[int] | None = None,
    *,
    skip: Collection[str] = (),
) -> dict[int, Arrays | None]:
    """The items at `positions` (default: all), without the arrays named in `skip`."""
    mark = _read_mark(folder, batch)
    wanted = sorted(range(len(mark["items"])) if positions is None else positions)
    usable = sorted(set(wanted).difference(mark["unusable"]))
    items: dict[int, Arrays] = {position: {} for position in usable}
    for name, described in mark["arrays"].items():
        if name in skip or not usable:
            continue
        starts = np.concatenate([[0], np.cumsum(described["rows"])]).tolist()
        with _noticing_damage(batch):
            array = zarr.open_array(folder.zarr_store(f"{batch}/{name}"), zarr_format=3, mode="r")
            if array.shape != (starts[-1], *described["row_shape"]):
                raise ValueError(f"{name} has the wrong shape")
            for run in _runs(usable, starts, gap=array.chunks[0]):
                first = starts[run[0]]
                rows = np.asarray(array[first : starts[run[-1] + 1]])
                for at in run:
                    part = rows[starts[at] - first : starts[at + 1] - first]
                    # A view of one item among skipped ones would keep them all in memory.
                    items[at][name] = part if run[-1] - run[0] < len(run) else part.copy()
    return {position: items.get(position) for position in wanted}


def read_items(
    folder: RunFolder, refs: Sequence[Ref], *, skip: Collection[str] = ()
) -> list[Arrays | None]:
    """The items at `refs`, in that order, opening each batch once."""
    positions = defaultdict(set)
    for batch, position in refs:
        positions[batch].add(position)
    read = {batch: read_batch(folder, batch, positions[batch], skip=skip) for batch in positions}
    return [read[batch][position] for batch, position in refs]


def discard_batch(folder: RunFolder, batch: str) -> None:
    folder.remove(f"{batch}/zarr.json")  # first, so that no one takes the rest for whole
    folder.remove(batch)


def _write_array(folder: RunFolder, name: str, values: Array) -> int:
    """Write equal chunks of whole rows, and return their number."""
    rows = max(1, math.ceil(len(values) / max(1, math.ceil(values.nbytes / CHUNK_BYTES))))
    array = zarr.create_array(
        folder.zarr_store(name, read_only=False),
        shape=values.shape,
        dtype=values.dtype,
        chunks=(rows, *(max(1, size) for size in values.shape[1:])),
        overwrite=True,
        config={"write_empty_chunks": True},
        **ENCODING,
    )
    if not values.size:
        return 0
    array[...] = values
    return array.nchunks


def _read_mark(folder: RunFolder, batch: str) -> dict[str, Any]:
    if mark := _checked_mark(folder.read_json(f"{batch}/zarr.json")):
        return mark
    raise DamagedBatchError(batch, "its list of items is missing or changed")


def _checked_mark(group: Any) -> dict[str, Any] | None:
    try:
        mark = dict(group["attributes"])
        return mark if mark.pop("digest") == digest(mark) else None
    except (KeyError, TypeError, ValueError):
        return None


def _files_of(batch: str, mark: dict[str, Any]) -> Iterator[str]:
    for name, described in mark["arrays"].items():
        yield f"{batch}/{name}/zarr.json"
        other_axes = ".0" * len(described["row_shape"])
        yield from (f"{batch}/{name}/c.{at}{other_axes}" for at in range(described["chunks"]))


def _runs(positions: list[int], starts: list[int], *, gap: int) -> list[list[int]]:
    """Group sorted positions that lie within `gap` rows of each other, to read each chunk once."""
    runs = [[positions[0]]]
    for position in positions[1:]:
        if starts[position] - starts[runs[-1][-1] + 1] > gap:
            runs.append([])
        runs[-1].append(position)
    return runs


@contextmanager
def _noticing_damage(batch: str) -> Iterator[None]:
    try:
        yield
    except SIGNS_OF_DAMAGE as error:
        raise DamagedBatchError(batch, str(error)[:120]) from error
