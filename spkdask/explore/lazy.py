"""Stored items as labelled Dask arrays, with one block for each batch."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from spkdask.arrays import Array, Arrays
from spkdask.store.batches import Layout, Refs, contents, read_items
from spkdask.store.folder import Store
from spkdask.store.packing import unpacked_type
from spkdask.systems.codes import CODE_ARRAYS, unpack_codes


class LazyItems:
    """`labels` gives each item's `id` and `speaker`."""

    def __init__(self, store: Store, refs: Refs, labels: pd.DataFrame) -> None:
        self._store, self._refs, self._labels = store, refs, labels[["id", "speaker"]]
        self._layouts = {batch: _layouts(store, batch) for batch in refs.batches}

    @property
    def shapes(self) -> dict[str, list[int]]:
        """The shape of one row of each stored array."""
        return {name: each[name].row_shape for each in self._layouts.values() for name in each}

    def rows(self, name: str, dims: Sequence[str]) -> xr.DataArray:
        """One array of every item, joined along the first of `dims`."""
        layout = next(each[name] for each in self._layouts.values() if name in each)
        read = partial(_read, skip=set(self.shapes) - {name}, convert=itemgetter(name))
        return self._joined(name, read, layout.row_shape, layout.dtype, dims).rename(name)

    def codes(self, n_atoms: int) -> xr.DataArray:
        """Sparse codes, made dense (frame, atom) only as each block is read."""
        read = partial(
            _read,
            skip=set(self.shapes) - set(CODE_ARRAYS),
            convert=lambda arrays: unpack_codes(arrays, n_atoms=n_atoms).toarray(),
        )
        codes = self._joined(CODE_ARRAYS[0], read, [n_atoms], "float32", ("frame", "atom"))
        return codes.rename("code")

    def _joined(
        self, name: str, read: Callable[..., Array], row: list[int], dtype: Any, dims: Sequence[str]
    ) -> xr.DataArray:
        blocks, owners = [], []
        for batch, places, positions in self._refs.by_batch():
            layout = self._layouts[batch].get(name)
            if layout and (rows := np.diff(layout.starts)[positions]).any():
                block = dask.delayed(partial(read, self._store, self._refs[places]))()
                blocks.append(da.from_delayed(block, (int(rows.sum()), *row), dtype=dtype))
                owners.append(np.repeat(places, rows))
        owner = np.concatenate(owners)
        labels = {
            name: (dims[0], each.to_numpy(object)[owner]) for name, each in self._labels.items()
        }
        return xr.DataArray(da.concatenate(blocks), dims=dims, coords=labels)


def _layouts(store: Store, batch: str) -> dict[str, Layout]:
    """Of the arrays as they are once unpacked."""
    return {
        name.partition("@")[0]: layout._replace(dtype=dtype)
        for name, layout in contents(store, batch).arrays.items()
        if (dtype := unpacked_type(name, layout.dtype))
    }


def _read(store: Store, refs: Refs, *, skip: set[str], convert: Callable[[Arrays], Array]) -> Array:
    items = read_items(store, refs, skip=skip)
    return np.concatenate([convert(arrays) for arrays in items if arrays])
