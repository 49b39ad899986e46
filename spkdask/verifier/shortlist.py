"""The enrolled speakers who score a test highest, without reading every model each time."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spkdask.arrays import Array, Arrays, Floats
from spkdask.jit import kernel
from spkdask.systems.trained import Trained
from spkdask.systems.vectors import VectorSystem
from spkdask.verifier.population import lots, score_voices
from spkdask.verifier.speakers import Speakers, Voice

RESCORED = 4  # times as many as are asked for
LONG_VECTOR = 2048  # in longer ones, the errors of rounding to a byte average out
KEPT_BYTES = 500_000_000


class Shortlist:
    """Keeps what it has read, and reads again only the models that changed."""

    def __init__(self, trained: Trained) -> None:
        self._trained, self._lock = trained, threading.Lock()
        self._edition = -1
        self._revisions: dict[str, str] = {}
        self._voices: dict[str, Voice] = {}
        self._matrices: dict[str, list[_Matrix]] = {}

    def best(self, speakers: Speakers, test: Sequence[Arrays], count: int) -> tuple[list[str], int]:
        """The names of the best `count`, and how many are enrolled."""
        with self._lock:
            if self._edition != speakers.edition:
                self._follow(speakers)
            names = list(self._revisions)
            if len(names) <= count:
                return names, len(names)
            if len(names) > RESCORED * count:
                names = self._likeliest(speakers, test[0], RESCORED * count)
            scores = [
                score_voices(self._trained, test, [self._voice(speakers, name) for name in lot])
                for lot in lots(names)
            ]
            order = np.argsort(-np.concatenate([[], *scores]), kind="stable")
            return [names[at] for at in order[:count]], len(self._revisions)

    def _follow(self, speakers: Speakers) -> None:
        revisions = speakers.revisions()
        changed = {name for name, was in self._revisions.items() if revisions.get(name) != was}
        self._voices = {name: v for name, v in self._voices.items() if name not in changed}
        for matrices in self._matrices.values():
            matrices[:] = [each for each in matrices if changed.isdisjoint(each.names)]
        self._edition, self._revisions = speakers.edition, revisions

    def _voice(self, speakers: Speakers, name: str) -> Voice:
        if (voice := self._voices.get(name)) is None:
            voice = speakers.voice(name)
            if len(self._voices) * sum(a.nbytes for a in voice.arrays.values()) < KEPT_BYTES:
                self._voices[name] = voice
        return voice

    def _likeliest(self, speakers: Speakers, test: Arrays, count: int) -> list[str]:
        """The best `count` of each cohort by raw score, where that is a product of vectors.

        A fusion goes by its weightiest part.
        """
        trained, prefix = self._trained, ""
        if parts := trained.system.parts():
            name = max(parts, key=lambda name: parts[name][0])
            trained, prefix = trained.parts[name], f"{name}."
            test = {key.removeprefix(prefix): array for key, array in test.items()}
        if not isinstance(system := trained.system, VectorSystem):
            return list(self._revisions)
        array = prefix + system.model_array(test)
        matrices = self._matrices.setdefault(array, [])
        if sum(len(each.names) for each in matrices) < len(self._revisions):
            held = {name for each in matrices for name in each.names}
            for names in lots([name for name in self._revisions if name not in held]):
                matrices += _Matrix.by_cohort({name: speakers.voice(name) for name in names}, array)
        best = []
        for cohort in self._trained.scorers:
            if own := [each for each in matrices if each.cohort == cohort]:
                vector = system.vector(test, trained.plain(cohort).state).astype(np.float32)
                scores = np.concatenate([each.times(vector) for each in own])
                places = np.argpartition(-scores, min(count, len(scores) - 1))[:count]
                starts = np.cumsum([0, *(len(each.names) for each in own)])
                owners = np.searchsorted(starts, places, "right") - 1
                best += [own[p].names[at - starts[p]] for p, at in zip(owners, places, strict=True)]
        return best


@dataclass(frozen=True)
class _Matrix:
    """Some models of one cohort, a row each. Long rows are rounded to bytes."""

    cohort: str
    names: list[str]
    rows: Array
    scales: Array

    @classmethod
    def by_cohort(cls, voices: dict[str, Voice], array: str) -> list["_Matrix"]:
        matrices = []
        for cohort in {voice.cohort for voice in voices.values()}:
            names = [name for name, voice in voices.items() if voice.cohort == cohort]
            rows = np.array([voices[name].arrays[array] for name in names], np.float32)
            scales = np.ones(len(rows), np.float32)
            if rows.shape[1] > LONG_VECTOR:
                scales = np.abs(rows).max(axis=1) / 127 + 1e-30
                rows = np.rint(rows / scales[:, None]).astype(np.int8)
            matrices.append(cls(cohort, names, rows, scales))
        return matrices

    def times(self, vector: Floats) -> Floats:
        if self.rows.dtype != np.int8:
            return self.rows @ vector
        return self.scales * _byte_products(self.rows, vector)


@kernel
def _byte_products(rows: Array, vector: Floats) -> Floats:
    products = np.empty(len(rows), np.float32)
    for at in range(len(rows)):
        row, total = rows[at], np.float32(0)
        for i in range(len(vector)):
            total += np.float32(row[i]) * vector[i]
        products[at] = total
    return products
