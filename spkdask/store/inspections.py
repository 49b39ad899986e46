"""What is known of each audio file, kept for as long as the file shows no sign of a change."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from spkdask.arrays import Array
from spkdask.corpus import AudioFile, file_stamps
from spkdask.corpus.inspection import THREADS, inspect_audio
from spkdask.hashing import joined_keys, text_keys
from spkdask.store.batches import DamagedBatchError, batch_name
from spkdask.store.folder import Store
from spkdask.store.shelves import Shelf
from spkdask.store.tables import read_table, write_table

FILES_PER_LOT = 1000
FEWEST_LOTS = 8  # so that a few thousand files keep several workers busy


class Lot(NamedTuple):
    """Files to inspect together, and the batch that is to remember the sound ones."""

    paths: list[str]
    keys: Array
    batch: str

    def inspect(self, store: Store | None = None) -> pd.DataFrame:
        files = pd.DataFrame(map(inspect_audio, self.paths))
        if store and (sound := (files["problem"] == "") & (self.keys != 0)).any():
            write_table(store, self.batch, files.assign(key=self.keys)[sound])
        return files


class Inspections:
    """`key` stands for the code that inspects. Each lot is saved alone, so checking can resume."""

    def __init__(self, store: Store, key: str) -> None:
        self._store, self._shelf = store, f"audio/{key}"
        self.batches: set[str] = set()
        """Those that the job uses."""

    def describe(
        self, paths: Sequence[str], inspect: Callable[[list[Lot]], list[pd.DataFrame]] | None = None
    ) -> pd.DataFrame:
        """A row of `AudioFile` for each path. Without `inspect`, nothing is written."""
        keys = _keys(paths)
        wanted, found = pd.Index(np.unique(keys[keys != 0])), []
        for batch, stored in self._stored.items():
            if (useful := wanted.get_indexer(stored) >= 0).any():
                with suppress(DamagedBatchError):
                    found.append(read_table(self._store, batch)[useful])
                    self.batches.add(batch)
        blank = pd.DataFrame([AudioFile()]).assign(key=np.uint64(0))[:0]
        known = pd.concat([blank, *found], ignore_index=True).drop_duplicates("key")
        places = pd.Index(known["key"]).get_indexer(keys)
        unseen = np.flatnonzero(places < 0)
        count = max(-(-len(unseen) // FILES_PER_LOT), min(len(unseen) // 100, FEWEST_LOTS))
        lots = [
            Lot([paths[at] for at in lot], keys[lot], batch_name(self._shelf, keys[lot]))
            for lot in (np.array_split(unseen, count) if count else ())
        ]
        self.batches.update(lot.batch for lot in lots)
        places[unseen] = len(known) + np.arange(len(unseen))
        new = inspect(lots) if inspect else inspect_here(lots)
        described = pd.concat([known.drop(columns="key"), *new], ignore_index=True)
        return described.take(places).reset_index(drop=True)

    @cached_property
    def _stored(self) -> dict[str, Array]:
        """The keys of the files in each batch."""
        stored = {}
        for batch in Shelf(self._store, self._shelf).batches:
            with suppress(DamagedBatchError):
                stored[batch] = read_table(self._store, batch, columns=["key"])["key"].to_numpy()
        return stored


def inspect_here(lots: list[Lot], store: Store | None = None) -> list[pd.DataFrame]:
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(lambda lot: lot.inspect(store), lots))


def _keys(paths: Sequence[str]) -> Array:
    """0 for a file of which nothing can show whether it has changed."""
    stamps = file_stamps(paths)
    keys = joined_keys(text_keys(paths), text_keys([stamp or "" for stamp in stamps]))
    return keys * np.array(list(map(bool, stamps)), np.uint64)
