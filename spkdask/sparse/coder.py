"""Sparse codes of frames on one dictionary."""

from collections.abc import Iterator

from numpy.typing import ArrayLike
from scipy.sparse import csr_array, vstack

from spkdask.arrays import Floats
from spkdask.sparse.checks import as_atoms, as_frames, as_penalty, as_sparsity
from spkdask.sparse.solver import Solver

BLOCK_FRAMES = 4096


def blocks(frames: Floats) -> Iterator[Floats]:
    """At least one run of frames, each short enough to bound the solver's memory."""
    for first in range(0, max(1, len(frames)), BLOCK_FRAMES):
        yield frames[first : first + BLOCK_FRAMES]


class Coder:
    """Unit atoms (m, d), made ready to code many utterances. Threads may share one.

    Give `n_nonzero` for `omp` or `penalty` for `lasso`. With neither, a frame gets one atom.
    """

    def __init__(
        self, atoms: ArrayLike, *, n_nonzero: int | None = None, penalty: float | None = None
    ) -> None:
        self._solver = Solver(as_atoms(atoms).copy(), as_sparsity(n_nonzero, penalty))

    def __call__(self, frames: ArrayLike) -> csr_array:
        """Float32 codes (n, m) of frames (n, d), with sorted indices and no stored zeros."""
        n_atoms, dimension = self._solver.atoms.shape
        parts = [
            csr_array(self._solver(block), shape=(len(block), n_atoms))
            for block in blocks(as_frames(frames, dimension))
        ]
        codes = parts[0] if len(parts) == 1 else vstack(parts, format="csr")
        if not codes.data.all():
            codes.eliminate_zeros()
        return codes


def omp(frames: ArrayLike, atoms: ArrayLike, *, n_nonzero: int) -> csr_array:
    """Codes (n, m) of frames (n, d) on unit atoms (m, d), by orthogonal matching pursuit.

    A frame gets fewer than `n_nonzero` atoms if the others could explain no more of it.
    """
    return Coder(atoms, n_nonzero=n_nonzero)(frames)


def lasso(frames: ArrayLike, atoms: ArrayLike, *, penalty: float) -> csr_array:
    """Codes (n, m) that minimise ½‖frame − code·atoms‖² + penalty·‖code‖₁, for unit atoms."""
    return Coder(atoms, penalty=as_penalty(penalty))(frames)
