"""A shelf is every batch that one step makes from one set of inputs. Items are found by key."""

import json
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from spkdask.arrays import Array
from spkdask.store.batches import Refs, batch_name, files_of, parse_mark
from spkdask.store.folder import Store

MARKS_AT_ONCE = 256


class Shelf:
    """Knows the items that are whole in the store, and those that have been given a place."""

    def __init__(self, store: Store, name: str) -> None:
        files = store.find(name)
        whole = dict(_whole_batches(store, name, files))
        self.store, self.name, self.stored_bytes = store, name, sum(files.values())
        self.stored, self.batches, self._keys = list(whole), list(whole), list(whole.values())
        self.used: set[str] = set()
        """The batches that were reserved or referred to."""
        self.reused = self.computed = 0
        """How many stored items were referred to, and how many were reserved."""
        self._is_reused = np.zeros(sum(map(len, self._keys)), bool)
        self._index: tuple[Array, ...] | None = None

    def has(self, keys: Array) -> Array:
        return self._numbers(keys) >= 0

    def lacks(self, keys: Array) -> Array:
        """The places in `keys` of those that are not here, each counted once."""
        missing = np.flatnonzero(~self.has(keys))
        return missing[np.sort(np.unique(keys[missing], return_index=True)[1])]

    def refs(self, keys: Array) -> Refs:
        numbers, starts = self._numbers(keys), self._sorted()[2]
        stored = np.unique(numbers[numbers < len(self._is_reused)])
        self.reused += int((~self._is_reused[stored]).sum())
        self._is_reused[stored] = True
        batch_of = np.searchsorted(starts, numbers, "right") - 1
        refs = Refs(self.batches, batch_of, numbers - starts[batch_of])[:]
        self.used.update(refs.batches)
        return refs

    def reserve(self, keys: Array, count: int = 0) -> str:
        """Name the batch that will hold `keys`, which stand for `count` things if not one each."""
        self.batches.append(batch := batch_name(self.name, keys))
        self.used.add(batch)
        self._keys.append(keys)
        self._index, self.computed = None, self.computed + (count or len(keys))
        return batch

    def _numbers(self, keys: Array) -> Array:
        """Each key's place among all the items, batch after batch, or -1."""
        known, order, _ = self._sorted()
        if not len(known):
            return np.full(len(keys), -1)
        at = np.searchsorted(known, keys).clip(max=len(known) - 1)
        return np.where(known[at] == keys, order[at], -1)

    def _sorted(self) -> tuple[Array, ...]:
        if self._index is None:
            keys = np.concatenate([np.empty(0, np.uint64), *self._keys])
            order = np.argsort(keys, kind="stable").astype(np.int32)
            self._index = keys[order], order, np.cumsum([0, *map(len, self._keys)])
        return self._index


def _whole_batches(store: Store, shelf: str, files: dict[str, int]) -> Iterator[tuple[str, Array]]:
    depth = shelf.count("/") + 2
    marks = sorted(n for n in files if n.count("/") == depth and n.endswith("/zarr.json"))
    for first in range(0, len(marks), MARKS_AT_ONCE):
        lot = marks[first : first + MARKS_AT_ONCE]
        texts = store.files.cat_ranges([store.path(mark) for mark in lot], None, None)
        for mark, text in zip(lot, texts, strict=True):
            batch = mark.removesuffix("/zarr.json")
            with suppress(TypeError, ValueError):  # gone since the listing, or not JSON
                found = parse_mark(json.loads(text))
                if found and files.keys() >= set(files_of(batch, found)):
                    yield batch, found.keys
