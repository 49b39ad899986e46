"""Picks how to code frames on a dictionary of a given shape, and prepares it for that."""

from typing import NamedTuple

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.jit import kernel
from spkdask.simd import WIDTH, aligned, inlined, vectors_for
from spkdask.sparse.checks import Sparsity
from spkdask.sparse.products import best_atoms, multiply, pack
from spkdask.sparse.pursuit import Problem, pursue

GRAM_ATOMS = 4096
"""The largest dictionary that gets a Gram matrix (64 MB)."""

GRAM_ATOMS_PER_DIMENSION = 48
"""Past this, rows of correlations cost more to update than to compute afresh."""

CACHE_SEATS, CACHE_BYTES = 4, 2**15
"""With a Gram matrix, more frames at once help only while their bases share the fastest cache."""

SEAT_BYTES = 2**26
"""Without one, every lane gets a frame unless their bases would take more memory than this."""

Matches = tuple[Array, Floats]
"""Each frame's best atom, and their product."""


class Codes(NamedTuple):
    """The three arrays of a CSR matrix."""

    values: Floats
    indices: Array
    ends: Array


def has_gram(n_atoms: int, dimension: int, sparsity: Sparsity) -> bool:
    """Whether a solver would work on a Gram matrix, and so have no use for `matches`."""
    small = n_atoms <= min(GRAM_ATOMS, GRAM_ATOMS_PER_DIMENSION * dimension)
    return small and sparsity.n_nonzero > 1


class Solver:
    """Codes blocks of checked frames on checked atoms. It keeps no state between calls."""

    def __init__(self, atoms: Floats, sparsity: Sparsity) -> None:
        n_atoms, dimension = atoms.shape
        self.atoms, self._sparsity = atoms, sparsity
        self._has_gram = has_gram(n_atoms, dimension, sparsity)
        if sparsity.n_nonzero == 1:
            return
        self._limit = min(sparsity.n_nonzero, n_atoms, dimension)
        self._panels = pack(atoms if self._has_gram else atoms[:0])
        width = vectors_for(n_atoms if self._has_gram else dimension) * WIDTH
        self._heads = aligned((n_atoms, width))
        basis_bytes = 4 * width * self._limit
        if self._has_gram:
            multiply(atoms, self._panels, self._heads)
            self._seats = min(CACHE_SEATS, max(1, CACHE_BYTES // basis_bytes))
        else:
            self._heads[:, :dimension], self._heads[:, dimension:] = atoms, 0
            self._seats = min(WIDTH, max(1, SEAT_BYTES // basis_bytes))

    def __call__(self, frames: Floats, matches: Matches | None = None) -> Codes:
        """`matches`, from `best_atoms`, save a pass over the atoms if the caller has them."""
        if matches is None:  # with a Gram matrix, none are read
            matches = best_atoms(pack(frames[:0] if self._has_gram else frames), self.atoms)
        if self._sparsity.n_nonzero == 1:
            ends = np.arange(len(frames) + 1, dtype=np.int32)
            return Codes(matches[1][: len(frames)], matches[0][: len(frames)], ends)
        penalty = self._sparsity.penalty
        problem = Problem(frames, *matches, self.atoms, self._heads, self._panels, penalty)
        return Codes(*_in_order(*pursue(tuple(problem), self._limit, self._seats)))


@kernel
def _in_order(values: Floats, indices: Array, starts: Array, sizes: Array) -> tuple[Array, ...]:
    """CSR arrays with sorted rows. Counting the smaller indices needs no unpredictable branch."""
    sorted_values, sorted_indices = np.empty_like(values), np.empty_like(indices)
    ends = np.zeros(len(starts) + 1, np.int32)
    for frame in range(len(starts)):
        start, size = np.uint64(starts[frame]), np.uint64(sizes[frame])
        for entry in range(start, start + size):
            rank = np.uint32(0)
            for other in range(start, start + size):
                rank = np.uint32(rank + (indices[other] < indices[entry]))
            place = np.uint64(ends[frame] + rank)
            sorted_values[place], sorted_indices[place] = values[entry], indices[entry]
        ends[frame + 1] = ends[frame] + sizes[frame]
    return sorted_values, sorted_indices, ends


@inlined
def subtract_code(frames: Floats, frame: int, atoms: Floats, codes: Codes, left: Floats) -> float:
    """Write one frame's residual to `left`, and return its energy, which float32 may not hold."""
    values, indices, ends = codes
    for axis in range(len(left)):
        left[axis] = frames[frame, axis]
    for entry in range(ends[frame], ends[frame + 1]):
        value, atom = values[entry], atoms[indices[entry]]
        for axis in range(len(left)):
            left[axis] -= value * atom[axis]
    energy = 0.0
    for axis in range(len(left)):
        energy += np.float64(left[axis]) ** 2
    return energy
