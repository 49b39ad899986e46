"""One utterance against many dictionaries."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from spkdask.arrays import Array, Floats
from spkdask.errors import InputError
from spkdask.jit import kernel
from spkdask.sparse.checks import as_atoms, as_frames, as_groups, as_sparsity
from spkdask.sparse.coder import blocks
from spkdask.sparse.products import best_atoms, pack
from spkdask.sparse.solver import Codes, Matches, Solver, has_gram, subtract_code


def pooled_codes(
    frames: ArrayLike,
    dictionaries: Sequence[ArrayLike],
    groups: ArrayLike,
    *,
    n_nonzero: int | None = None,
    penalty: float | None = None,
) -> Floats:
    """Each atom's largest |code| over the frames (Wang et al., eq. 16), as (g, j, m).

    `dictionaries` are unit atoms (m, d), and each row of `groups` (g, j) lists j of them. The
    frames (n, d) are coded on each group's j·m atoms together, whatever the other groups are.
    With neither `n_nonzero` nor `penalty`, a frame gets one atom.
    """
    sparsity, frames = as_sparsity(n_nonzero, penalty), as_frames(frames)
    groups, checked = as_groups(groups, len(dictionaries)), _checked(dictionaries, frames)
    sizes = sorted({len(atoms) for atoms in checked})
    if len(sizes) != 1:
        raise InputError(f"dictionaries must all have one number of atoms, not {sizes}")
    n_atoms = groups.shape[1] * sizes[0]
    pooled = np.zeros((len(groups), n_atoms), np.float32)
    for block in blocks(frames):
        matches: Iterable[Matches | None] = [None] * len(groups)
        if not has_gram(n_atoms, block.shape[1], sparsity):
            matches = _joint_matches(block, checked, groups)
        for group, match, peaks in zip(groups, matches, pooled, strict=True):
            if match and sparsity.n_nonzero == 1:
                indices, values = match
            else:
                solver = Solver(np.concatenate([checked[member] for member in group]), sparsity)
                values, indices, _ = solver(block, match)
            _pool(indices, values, peaks)
    return pooled.reshape(*groups.shape, sizes[0])


def residual_energy(
    frames: ArrayLike,
    dictionaries: Sequence[ArrayLike],
    *,
    n_nonzero: int | None = None,
    penalty: float | None = None,
) -> Array:
    """The mean over frames (n, d) of ‖frame − code·atoms‖², for each dictionary alone.

    The result is float64, and zero if there are no frames.
    """
    sparsity, frames = as_sparsity(n_nonzero, penalty), as_frames(frames)
    checked = _checked(dictionaries, frames)
    energies = np.zeros(len(checked))
    for block in blocks(frames):
        panels = pack(block)
        for index, atoms in enumerate(checked):
            matches = best_atoms(panels, atoms) if sparsity.n_nonzero == 1 else None
            energies[index] += _left_over(block, atoms, Solver(atoms, sparsity)(block, matches))
    return energies / max(1, len(frames))


def _checked(dictionaries: Sequence[ArrayLike], frames: Floats) -> list[Floats]:
    return [
        as_atoms(atoms, frames.shape[1], f"the atoms of dictionary {index}")
        for index, atoms in enumerate(dictionaries)
    ]


def _joint_matches(frames: Floats, dictionaries: list[Floats], groups: Array) -> Iterator[Matches]:
    """Each group's best atom for each frame, from one product with each dictionary."""
    panels = pack(frames)
    chosen = np.empty((len(dictionaries), panels[:, 0].size), np.int32)
    products = np.empty(chosen.shape, np.float32)
    for member in np.unique(groups):
        chosen[member], products[member] = best_atoms(panels, dictionaries[member])
    return (_winners(chosen, products, group, len(dictionaries[0])) for group in groups)


@kernel
def _winners(chosen: Array, products: Floats, group: Array, n_atoms: int) -> Matches:
    indices, values = np.zeros(chosen.shape[1], np.int32), np.zeros(chosen.shape[1], np.float32)
    for place in range(len(group)):
        atoms, rivals = chosen[group[place]], products[group[place]]
        for frame in range(len(values)):
            wins = abs(rivals[frame]) > abs(values[frame])
            indices[frame] = place * n_atoms + atoms[frame] if wins else indices[frame]
            values[frame] = rivals[frame] if wins else values[frame]
    return indices, values


@kernel
def _pool(indices: Array, values: Floats, peaks: Floats) -> None:
    for entry in range(len(indices)):
        peaks[indices[entry]] = max(peaks[indices[entry]], abs(values[entry]))


@kernel
def _left_over(frames: Floats, atoms: Floats, codes: Codes) -> float:
    energy, left = 0.0, np.empty(frames.shape[1], np.float32)
    for frame in range(len(frames)):
        energy += subtract_code(frames, frame, atoms, codes, left)
    return energy
