"""Stored items as labelled Dask arrays, with one block for each run of items in a batch."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import xarray as xr

from spkdask.arrays import Array, Arrays
from spkdask.store import Ref, RunFolder
from spkdask.store.batches import describe_batch, read_items
from spkdask.systems.codes import CODE_ARRAYS, unpack_codes


class Item(NamedTuple):
    id: str
    speaker: str
    ref: Ref


class LazyItems:
    def __init__(self, folder: RunFolder, items: Sequence[Item]) -> None:
        self._folder = folder
        self._items = sorted(items, key=lambda item: item.ref)
        batches = {item.ref.batch for item in items}
        self._layouts = {batch: describe_batch(folder, batch) for batch in batches}

    @property
    def shapes(self) -> dict[str, list[int]]:
        """The shape of one row of each stored array."""
        layouts = self._layouts.values()
        return {name: each[name]["row_shape"] for each in layouts for name in each}

    def rows(self, name: str, dims: Sequence[str]) -> xr.DataArray:
        """One array of every item, joined along the first of `dims`."""
        layout = next(each[name] for each in self._layouts.values() if name in each)
        others = set(self.shapes) - {name}
        read = partial(_read, skip=others, convert=lambda arrays: arrays[name])
        return self._joined(name, read, layout["row_shape"], layout["dtype"], dims).rename(name)

    def codes(self, n_atoms: int) -> xr.DataArray:
        """Sparse codes, made dense (frame, atom) only as each block is read."""
        read = partial(
            _read,
            skip=set(self.shapes) - set(CODE_ARRAYS),
            convert=lambda arrays: unpack_codes(arrays, n_atoms=n_atoms).toarray(),
        )
        return self._joined(CODE_ARRAYS[0], read, [n_atoms], "float32", ("frame", "atom")).rename(
            "code"
        )

    def _joined(
        self, name: str, read: Callable[..., Array], row: list[int], dtype: Any, dims: Sequence[str]
    ) -> xr.DataArray:
        blocks, owners, counts = [], [], []
        for items, rows in self._in_blocks(name):
            block = dask.delayed(partial(read, self._folder, [item.ref for item in items]))()
            blocks.append(da.from_delayed(block, (sum(rows), *row), dtype=dtype))
            owners += items
            counts += rows
        labels = {
            label: (
                dims[0],
                np.repeat(np.array([getattr(i, label) for i in owners], object), counts),
            )
            for label in ("id", "speaker")
        }
        return xr.DataArray(da.concatenate(blocks), dims=dims, coords=labels)

    def _in_blocks(self, name: str) -> Iterator[tuple[list[Item], list[int]]]:
        for batch, members in groupby(self._items, key=lambda item: item.ref.batch):
            layout = self._layouts[batch].get(name)
            if items := [item for item in members if layout and layout["rows"][item.ref.position]]:
                yield items, [self._layouts[batch][name]["rows"][i.ref.position] for i in items]


def _read(
    folder: RunFolder, refs: list[Ref], *, skip: set[str], convert: Callable[[Arrays], Array]
) -> Array:
    items = read_items(folder, refs, skip=skip)
    return np.concatenate([convert(arrays) for arrays in items if arrays])
