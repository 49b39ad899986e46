"""A shelf is every batch that one step makes from one set of inputs. Items are found by key."""

import json
from contextlib import suppress

import numpy as np

from spkdask.arrays import Array
from spkdask.store.batches import Refs, batch_name, files_of, parse_mark
from spkdask.store.folder import Store

MARKS_AT_ONCE = 256


class Shelf:
    """Knows the items that are whole in the store, and those that have been given a place."""

    def __init__(self, store: Store, name: str) -> None:
        self.name = name
        self.batches: list[str] = []
        self._keys: list[Array] = []
        self._counted = np.empty(0, np.uint64)
        self._index: tuple[Array, ...] | None = None
        present = store.find(name)
        depth = name.count("/") + 2
        marks = sorted(n for n in present if n.count("/") == depth and n.endswith("/zarr.json"))
        for first in range(0, len(marks), MARKS_AT_ONCE):
            lot = marks[first : first + MARKS_AT_ONCE]
            texts = store.files.cat_ranges([store.path(mark) for mark in lot], None, None)
            for mark, text in zip(lot, texts, strict=True):
                batch = mark.removesuffix("/zarr.json")
                with suppress(TypeError, ValueError):  # gone since the listing, or not JSON
                    found = parse_mark(json.loads(text))
                    if found and present.keys() >= set(files_of(batch, found)):
                        self.batches.append(batch)
                        self._keys.append(found.keys)
        self.stored = list(self.batches)
        self.stored_bytes = sum(present.values())

    def has(self, keys: Array) -> Array:
        known = self._sorted()[0]
        if not len(known):
            return np.zeros(len(keys), bool)
        return known.take(np.searchsorted(known, keys), mode="clip") == keys

    def lacks(self, keys: Array) -> Array:
        """The places in `keys` of those that are not here, each counted once."""
        missing = np.flatnonzero(~self.has(keys))
        return missing[np.sort(np.unique(keys[missing], return_index=True)[1])]

    def take_stored(self, keys: Array) -> int:
        """How many of `keys` were here from the start, and have not been counted before."""
        known, batch_of, _ = self._sorted()
        at = np.searchsorted(known, keys[self.has(keys)])
        new = np.setdiff1d(known[at[batch_of[at] < len(self.stored)]], self._counted)
        self._counted = np.concatenate([self._counted, new])
        return len(new)

    def refs(self, keys: Array) -> Refs:
        known, batch_of, positions = self._sorted()
        return Refs(self.batches, batch_of, positions)[np.searchsorted(known, keys)]

    def reserve(self, keys: Array) -> str:
        """Name the batch that will hold `keys`."""
        self.batches.append(batch_name(self.name, keys))
        self._keys.append(keys)
        self._index = None
        return self.batches[-1]

    def _sorted(self) -> tuple[Array, ...]:
        if self._index is None:
            sizes = np.array([len(keys) for keys in self._keys], int)
            keys = np.concatenate([np.empty(0, np.uint64), *self._keys])
            batch_of = np.repeat(np.arange(len(sizes)), sizes)
            positions = (np.arange(len(keys)) - (np.cumsum(sizes) - sizes)[batch_of]).astype("u4")
            order = np.argsort(keys, kind="stable")
            self._index = keys[order], batch_of[order], positions[order]
        return self._index
