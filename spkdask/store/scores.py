"""Scores, each kept under a 64-bit key of its test, its condition and its claim."""

from collections.abc import Iterable

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.store.batches import read_batch, write_batch
from spkdask.store.folder import Store


def score_item(keys: Array) -> Array:
    """The key of the one item in the batch that holds the scores under `keys`."""
    return keys.sum().reshape(1)


def write_scores(store: Store, batch: str, keys: Array, scores: Floats) -> None:
    write_batch(store, batch, score_item(keys), [{"key": keys.ravel(), "score": scores.ravel()}])


def look_up_scores(
    store: Store, batches: Iterable[str], keys: Array
) -> tuple[Floats, Array, set[str]]:
    """The scores under `keys`, which of them were found, and the batches that had any."""
    scores, found = np.full(keys.size, np.nan, np.float32), np.zeros(keys.size, bool)
    if not (batches := sorted(batches)):
        return scores.reshape(keys.shape), found.reshape(keys.shape), set()
    distinct, places = np.unique(keys, return_inverse=True)
    useful = set()
    for batch in batches:
        stored = read_batch(store, batch)[0] or {}
        at = np.minimum(np.searchsorted(distinct, stored["key"]), len(distinct) - 1)
        if (new := (distinct[at] == stored["key"]) & ~found[at]).any():
            scores[at[new]], found[at[new]] = stored["score"][new], True
            useful.add(batch)
    return scores[places], found[places], useful
