"""Online dictionary learning: code a batch of frames, then turn each atom towards what it missed.

Atoms take their least-squares update one after another, against residuals that are kept current,
so a batch's error never rises. Earlier batches act only as inertia. Cost and memory therefore
follow the codes' non-zeros, and not the square of the number of atoms.
"""

import numpy as np
from numpy.typing import ArrayLike

from spkdask.arrays import Array, Floats
from spkdask.errors import InputError
from spkdask.hashing import random_stream
from spkdask.jit import kernel
from spkdask.sparse.checks import MOST_ATOMS, as_atoms, as_count, as_frames, as_sparsity
from spkdask.sparse.coder import BLOCK_FRAMES
from spkdask.sparse.solver import Codes, Solver, subtract_code

BATCH_FRAMES = 1024
"""The least frames in a batch. A large dictionary gets more, to repay preparing it each time."""

FORGETTING = 8
"""Batch s counts (s / t) to this power at batch t: early codes came from a worse dictionary."""

EXPLAINED = 1e-10
"""A frame is fully coded if less than this share of its energy is left."""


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
    """Unit atoms (n_atoms, d) on which frames (n, d) have good codes by `omp` or `lasso`.

    With neither `n_nonzero` nor `penalty`, a frame gets one atom. Learning begins at the unit atoms
    `start`, or else at random frames, with random directions if there are too few. Each of the
    `rounds` visits every frame, and then replaces the atoms that none used by badly coded frames.
    """
    sparsity, frames = as_sparsity(n_nonzero, penalty), as_frames(frames)
    n_atoms, rounds = as_count("n_atoms", n_atoms), as_count("rounds", rounds, least=0)
    if n_atoms > MOST_ATOMS:
        raise InputError(f"n_atoms must be at most {MOST_ATOMS:,}, not {n_atoms:,}")
    random = random_stream(int(seed), "dictionary")
    audible = np.flatnonzero(frames.any(axis=1))
    if start is None:
        picks = random.choice(audible, min(n_atoms, len(audible)), replace=False)
        directions = random.standard_normal((n_atoms - len(picks), frames.shape[1]))
        atoms = _unit(np.concatenate([frames[picks], directions]))
    else:
        atoms = as_atoms(start, frames.shape[1], "the start atoms").copy()
        if len(atoms) != n_atoms:
            raise InputError(f"start has {len(atoms)} atoms, but n_atoms is {n_atoms}")

    n_batches = max(1, len(audible) // min(max(BATCH_FRAMES, 4 * n_atoms), BLOCK_FRAMES))
    inertia, errors = np.zeros(n_atoms), np.zeros(len(frames))
    for done in range(0, rounds * n_batches, n_batches):
        unused = np.ones(n_atoms, bool)
        for count, picks in enumerate(np.array_split(random.permutation(audible), n_batches), done):
            batch = frames.take(picks, axis=0)
            codes = Solver(atoms, sparsity)(batch)
            inertia *= (count / (count + 1)) ** FORGETTING
            errors[picks] = _turn(batch, codes, atoms, inertia)
            unused[codes.indices] = False
        if unused.any():
            worst = np.argsort(-errors, kind="stable")[: unused.sum()]
            worst = worst[errors[worst] > EXPLAINED * np.square(frames[worst], dtype=float).sum(1)]
            revived = np.flatnonzero(unused)[: len(worst)]
            atoms[revived], inertia[revived] = _unit(frames[worst]), 0
    return atoms


def _unit(rows: Array) -> Floats:
    return (rows / np.linalg.norm(rows.astype(float), axis=1, keepdims=True)).astype(np.float32)


@kernel
def _turn(frames: Floats, codes: Codes, atoms: Floats, inertia: Array) -> Array:
    """Update the atoms and their `inertia` (Σ code²), and return each frame's squared error."""
    values, indices, ends = codes
    residuals, errors = np.empty_like(frames), np.empty(len(frames))
    # Each atom's uses, as a chain through the codes' entries.
    last_use, earlier_use = np.full(len(atoms), -1), np.empty(len(values), np.int64)
    user = np.empty(len(values), np.uint64)
    for frame in range(len(frames)):
        errors[frame] = subtract_code(frames, frame, atoms, codes, residuals[frame])
        for entry in range(ends[frame], ends[frame + 1]):
            earlier_use[entry], last_use[indices[entry]] = last_use[indices[entry]], entry
            user[entry] = frame

    axes, pull = range(frames.shape[1]), np.empty(frames.shape[1])
    change = np.empty(frames.shape[1], np.float32)
    for atom in range(len(atoms)):
        pull[:], entry, energy = 0, last_use[atom], 0.0
        while entry >= 0:
            value, frame = np.float64(values[entry]), user[entry]
            inertia[atom] += value * value
            for axis in axes:
                pull[axis] += value * residuals[frame, axis]
            entry = earlier_use[entry]
        for axis in axes:
            pull[axis] += inertia[atom] * atoms[atom, axis]
            energy += pull[axis] ** 2
        if last_use[atom] < 0 or energy < 1e-300:
            continue
        scale, entry = 1 / np.sqrt(energy), last_use[atom]
        for axis in axes:
            turned = np.float32(pull[axis] * scale)
            change[axis], atoms[atom, axis] = turned - atoms[atom, axis], turned
        while entry >= 0:
            weight, frame = values[entry], user[entry]
            for axis in axes:
                residuals[frame, axis] -= weight * change[axis]
            entry = earlier_use[entry]
    return errors
