"""Scores, each kept under a 64-bit key of its test, its condition and its claim."""

from collections.abc import Sequence

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.store.batches import read_batch
from spkdask.store.shelves import Shelf


def score_item(keys: Array) -> Array:
    """The key of the one item in the batch that holds the scores under `keys`."""
    return keys.sum().reshape(1)


def look_up_scores(shelf: Shelf, batches: Sequence[str], keys: Array) -> tuple[Floats, Array]:
    """The scores under `keys`, and which of them were found."""
    scores, found = np.full(keys.size, np.nan, np.float32), np.zeros(keys.size, bool)
    if not batches:
        return scores.reshape(keys.shape), found.reshape(keys.shape)
    distinct, places = np.unique(keys, return_inverse=True)
    for batch in sorted(batches):
        stored = read_batch(shelf.store, batch)[0] or {}
        at = np.minimum(np.searchsorted(distinct, stored["key"]), len(distinct) - 1)
        if (new := (distinct[at] == stored["key"]) & ~found[at]).any():
            scores[at[new]], found[at[new]] = stored["score"][new], True
            shelf.used.add(batch)
    return scores[places], found[places]
