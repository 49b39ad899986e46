"""Sparse codes of frames on one dictionary."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, vstack

from spkdask.arrays import Array, Floats
from spkdask.sparse.checks import Sparsity, as_atoms, as_frames, as_sparsity
from spkdask.sparse.products import best_atoms, multiply, pack
from spkdask.sparse.pursuit import Dictionary, Workspace, pursue
from spkdask.sparse.simd import WIDTH, aligned

GRAM_ATOMS = 2048
BLOCK_FRAMES = 4096
PRODUCTS = 2**15


class Codes(NamedTuple):
    """The three arrays of a CSR matrix."""

    values: Floats
    indices: Array
    ends: Array


def prepare(atoms: Floats, gram: bool = True) -> Dictionary:
    panels = pack(atoms)
    rows = aligned(len(atoms) if gram and len(atoms) <= GRAM_ATOMS else 0, len(panels) * WIDTH)
    multiply(atoms[: len(rows)], panels, rows)
    return Dictionary(atoms, panels, rows)


def encode(frames: Floats, dictionary: Dictionary, sparsity: Sparsity) -> Codes:
    if sparsity.n_nonzero == 1:
        chosen, values = best_atoms(pack(frames), dictionary.atoms)
        chosen, values = chosen[: len(frames)], values[: len(frames)]
        return Codes(values, chosen, np.arange(len(frames) + 1, dtype=np.int32))
    limit = min(sparsity.n_nonzero, *dictionary.atoms.shape)
    work = Workspace.create(len(dictionary.panels), limit)
    ends = np.zeros(len(frames) + 1, np.int32)
    indices, values = np.empty(len(frames) * limit, np.int32), np.empty(len(frames) * limit, "f")
    width = len(dictionary.panels) * WIDTH
    products = aligned(max(4, PRODUCTS // width), width)
    for first in range(0, len(frames), len(products)):
        block = frames[first : first + len(products)]
        multiply(block, dictionary.panels, products)
        pursue(
            products[: len(block)],
            dictionary,
            work,
            sparsity.penalty,
            ends[first:],
            indices,
            values,
        )
    return Codes(values[: ends[-1]].copy(), indices[: ends[-1]].copy(), ends)


def blocks(frames: Floats) -> Iterator[Floats]:
    for first in range(0, max(1, len(frames)), BLOCK_FRAMES):
        yield frames[first : first + BLOCK_FRAMES]


class Coder:
    """A dictionary made ready to code many utterances. Threads may share one."""

    def __init__(
        self, atoms: ArrayLike, *, n_nonzero: int | None = None, penalty: float | None = None
    ) -> None:
        self._sparsity = as_sparsity(n_nonzero, penalty)
        self._dictionary = prepare(as_atoms(atoms).copy(), self._sparsity.n_nonzero > 1)

    def __call__(self, frames: ArrayLike) -> csr_array:
        """Codes (n, m) of frames (n, d)."""
        n_atoms, dimension = self._dictionary.atoms.shape
        parts = [
            csr_array(encode(block, self._dictionary, self._sparsity), shape=(len(block), n_atoms))
            for block in blocks(as_frames(frames, dimension))
        ]
        codes = parts[0] if len(parts) == 1 else vstack(parts, format="csr")
        codes.eliminate_zeros()
        return codes


def omp(frames: ArrayLike, atoms: ArrayLike, *, n_nonzero: int) -> csr_array:
    """Codes (n, m) of frames (n, d) on unit atoms (m, d), by orthogonal matching pursuit."""
    return Coder(atoms, n_nonzero=n_nonzero)(frames)


def lasso(frames: ArrayLike, atoms: ArrayLike, *, penalty: float) -> csr_array:
    """Codes (n, m) that minimise ½‖frame − code·atoms‖² + penalty·‖code‖₁, for unit atoms."""
    return Coder(atoms, penalty=penalty)(frames)
