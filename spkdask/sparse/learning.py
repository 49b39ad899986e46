"""Dictionary learning."""

import numpy as np
from numpy.typing import ArrayLike

from spkdask.arrays import Floats
from spkdask.hashing import random_stream
from spkdask.sparse.checks import as_atoms, as_count, as_frames
from spkdask.sparse.coder import Coder


def learn_dictionary(
    frames: ArrayLike,
    *,
    n_atoms: int,
    n_nonzero: int | None = None,
    penalty: float | None = None,
    seed: int = 0,
    start: ArrayLike | None = None,
    rounds: int = 10,
) -> Floats:
    """Unit atoms (n_atoms, d) on which frames (n, d) have good sparse codes."""
    frames, n_atoms = as_frames(frames), as_count("n_atoms", n_atoms)
    random = random_stream(seed, "dictionary")
    live = np.flatnonzero(frames.any(axis=1))

    def draw(count: int) -> Floats:
        rows = random.standard_normal((count, frames.shape[1]))
        rows[: len(live)] = frames[random.choice(live, min(count, len(live)), replace=False)]
        return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)

    atoms = draw(n_atoms) if start is None else as_atoms(start, frames.shape[1], "start").copy()
    for _ in range(rounds):
        codes = Coder(atoms, n_nonzero=n_nonzero, penalty=penalty)(frames)
        usage, targets = (codes.T @ codes).toarray(), codes.T @ frames
        for atom in np.flatnonzero(usage.diagonal()):
            row = targets[atom] - usage[atom] @ atoms + usage[atom, atom] * atoms[atom]
            atoms[atom] = row / np.linalg.norm(row)
        dead = usage.diagonal() == 0
        atoms[dead] = draw(dead.sum())
    return atoms
