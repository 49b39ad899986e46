"""One utterance against many dictionaries."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from spkdask.arrays import Array, Floats
from spkdask.jit import kernel
from spkdask.sparse.checks import as_atoms, as_frames, as_sparsity
from spkdask.sparse.coder import Coder, blocks, encode, prepare
from spkdask.sparse.products import best_atoms, pack


@kernel
def _pool_winners(chosen: Array, sizes: Floats, groups: Array, pooled: Floats) -> None:
    for group in range(len(groups)):
        for frame in range(sizes.shape[1]):
            member, size = 0, np.float32(-1)
            for rival in range(groups.shape[1]):
                if sizes[groups[group, rival], frame] > size:
                    member, size = rival, sizes[groups[group, rival], frame]
            atom = chosen[groups[group, member], frame]
            pooled[group, member, atom] = max(pooled[group, member, atom], size)


def pooled_codes(
    frames: ArrayLike,
    dictionaries: Sequence[ArrayLike],
    groups: ArrayLike,
    *,
    n_nonzero: int | None = None,
    penalty: float | None = None,
) -> Floats:
    """Each atom's largest |code| (g, j, m) when frames are coded on each group's dictionaries."""
    sparsity, frames = as_sparsity(n_nonzero, penalty), as_frames(frames)
    stack = np.stack([as_atoms(atoms, frames.shape[1]) for atoms in dictionaries])
    groups = np.array(groups, np.int64, order="C")
    pooled = np.zeros((*groups.shape, stack.shape[1]), np.float32)
    for block in blocks(frames):
        if sparsity.n_nonzero == 1:
            panels = pack(block)
            chosen, values = zip(*(best_atoms(panels, atoms) for atoms in stack), strict=True)
            _pool_winners(np.stack(chosen), np.abs(values), groups, pooled)
            continue
        for group, peaks in zip(groups, pooled, strict=True):
            codes = encode(block, prepare(np.concatenate(stack[group])), sparsity)
            np.maximum.at(peaks.ravel(), codes.indices, np.abs(codes.values))
    return pooled


def residual_energy(
    frames: ArrayLike,
    dictionaries: Sequence[ArrayLike],
    *,
    n_nonzero: int | None = None,
    penalty: float | None = None,
) -> Array:
    """The mean over frames of ‖frame − code·atoms‖², for each dictionary alone."""
    frames = as_frames(frames)
    energies = []
    for atoms in dictionaries:
        residual = frames - Coder(atoms, n_nonzero=n_nonzero, penalty=penalty)(frames) @ atoms
        energies.append(np.square(residual, dtype=float).sum() / max(1, len(frames)))
    return np.array(energies)
