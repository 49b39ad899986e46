"""Scores, each kept under a 64-bit key of its test, its condition and its claim."""

from collections.abc import Iterable

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.hashing import digest
from spkdask.store.batches import read_batch, write_batch
from spkdask.store.folder import RunFolder


def short_keys(parts: Iterable[object]) -> Array:
    return np.array([int(digest(part)[:16], 16) for part in parts], np.uint64)


def joined_keys(first: Array, second: Array) -> Array:
    """One key for each pair, by the SplitMix64 finaliser: ten million digests would be slow."""
    mixed = first * np.uint64(0x9E3779B97F4A7C15) + second
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> 31)


def score_item(keys: Array) -> str:
    """The name of the one item in the batch that holds `keys`."""
    return digest(keys.size, int(keys.sum()))


def write_scores(folder: RunFolder, batch: str, keys: Array, scores: Floats) -> None:
    write_batch(folder, batch, {score_item(keys): {"key": keys.ravel(), "score": scores.ravel()}})


def look_up_scores(
    folder: RunFolder, batches: Iterable[str], keys: Array
) -> tuple[Floats, Array, set[str]]:
    """The scores under `keys`, which of them were found, and the batches that had any."""
    distinct, places = np.unique(keys, return_inverse=True)
    scores, found = np.full(len(distinct), np.nan, np.float32), np.zeros(len(distinct), bool)
    useful = set()
    for batch in sorted(batches):
        stored = read_batch(folder, batch)[0] or {}
        at = np.minimum(np.searchsorted(distinct, stored["key"]), len(distinct) - 1)
        if (new := (distinct[at] == stored["key"]) & ~found[at]).any():
            scores[at[new]], found[at[new]] = stored["score"][new], True
            useful.add(batch)
    return scores[places], found[places], useful
