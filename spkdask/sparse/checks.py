"""The boundary: whatever passes these checks is safe to hand to a kernel."""

from contextlib import suppress
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spkdask.arrays import Array, Floats
from spkdask.errors import InputError
from spkdask.jit import kernel

LARGEST_VALUE = np.float32(1e30)
"""Leaves room in float32 for the products and codes of a frame."""

MOST_ATOMS = 2**24
"""Kernels count atoms in float32 lanes, which are exact up to here."""

NORM_TOLERANCE = 1e-3


class Sparsity(NamedTuple):
    """OMP of up to `n_nonzero` atoms if `penalty` is 0, or else the lasso."""

    n_nonzero: int
    penalty: np.float32


def as_sparsity(n_nonzero: int | None, penalty: float | None) -> Sparsity:
    """The rule that the two options ask for. With neither, one atom a frame."""
    if penalty is None:
        return Sparsity(as_count("n_nonzero", 1 if n_nonzero is None else n_nonzero), np.float32(0))
    if n_nonzero is not None:
        raise InputError("give n_nonzero (for OMP) or penalty (for the lasso), not both")
    return Sparsity(MOST_ATOMS, np.float32(as_penalty(penalty)))


def as_penalty(penalty: object) -> float:
    """A lasso penalty, held within the range where float32 is neither zero nor infinite."""
    if not isinstance(penalty, Real) or not 0 < float(penalty) < np.inf:
        raise InputError(f"penalty must be a finite number above 0, not {penalty!r}")
    return min(max(float(penalty), 1e-44), 1e38)


def as_count(name: str, value: object, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def _as_matrix(name: str, rows: ArrayLike, kinds: str, of_what: str) -> Array:
    try:
        matrix = np.asarray(rows)
    except ValueError as error:
        raise InputError(f"{name} must be a matrix with rows of one length") from error
    if matrix.dtype.kind not in kinds or matrix.ndim != 2 or matrix.shape[1] == 0:
        raise InputError(
            f"{name} must be the rows of a matrix of {of_what}, "
            f"not {matrix.dtype} of shape {matrix.shape}"
        )
    return matrix


def _as_rows(name: str, rows: ArrayLike, dimension: int | None) -> Floats:
    matrix = _as_matrix(name, rows, "biuf", "real numbers")
    if dimension not in (None, matrix.shape[1]):
        raise InputError(
            f"{name} have {matrix.shape[1]} columns where {dimension} are needed: "
            "frames and atoms are rows of the same length"
        )
    # One memory layout means one compiled version of each kernel.
    if matrix.dtype == np.float32 and matrix.flags.c_contiguous and matrix.flags.aligned:
        with suppress(ValueError):  # read-only counts as another layout, though no kernel writes
            (matrix := matrix.view()).flags.writeable = True
            return matrix
    with np.errstate(over="ignore"):
        return matrix.astype(np.float32, order="C")


def as_frames(frames: ArrayLike, dimension: int | None = None, name: str = "frames") -> Floats:
    """Finite float32 rows."""
    matrix = _as_rows(name, frames, dimension)
    if not _in_range(matrix.ravel()):
        row = np.argmin((np.abs(matrix) <= LARGEST_VALUE).all(axis=1))
        raise InputError(
            f"{name}: row {row} holds NaN, infinity or a value beyond {LARGEST_VALUE:g}; "
            "remove or rescale it"
        )
    return matrix


def as_atoms(atoms: ArrayLike, dimension: int | None = None, name: str = "atoms") -> Floats:
    """Float32 rows of unit norm."""
    matrix = _as_rows(name, atoms, dimension)
    if not 0 < len(matrix) <= MOST_ATOMS:
        raise InputError(f"{name} must have from 1 to {MOST_ATOMS:,} rows, not {len(matrix):,}")
    if (row := _first_not_unit(matrix)) >= 0:
        norm = np.linalg.norm(matrix[row].astype(float))
        raise InputError(f"{name}: row {row} has norm {norm:g}, not 1; divide each by its norm")
    return matrix


def as_groups(groups: ArrayLike, n_dictionaries: int) -> Array:
    """Rows of indexes into a list of dictionaries."""
    matrix = _as_matrix("groups", groups, "iu", "whole numbers")
    outside = matrix[(matrix < 0) | (matrix >= n_dictionaries)]
    if outside.size:
        raise InputError(f"groups name dictionary {outside[0]}, but there are {n_dictionaries}")
    return matrix.astype(np.int64, order="C")


@kernel
def _in_range(values: Floats) -> bool:
    within = True
    for index in range(len(values)):
        within &= abs(values[index]) <= LARGEST_VALUE
    return within


@kernel
def _first_not_unit(atoms: Floats) -> int:
    for row in range(len(atoms)):
        energy = np.float32(0)
        for axis in range(atoms.shape[1]):
            energy += atoms[row, axis] * atoms[row, axis]
        if not abs(energy - 1) <= 2 * NORM_TOLERANCE:
            return row
    return -1
