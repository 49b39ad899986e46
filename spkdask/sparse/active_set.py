"""One step of OMP, and one of the lasso, on an orthonormal basis of the atoms in use.

A step brings in an atom, and moves along the part of it that is orthogonal to the atoms in use.
OMP moves until the atom's correlation with the residual is zero. The lasso stops when it has
fallen to the penalty, and an atom whose coefficient reaches zero on the way leaves. That is
Goldfarb and Idnani's method on the lasso's dual, which ends at the exact solution however
coherent the dictionary is.

The residual and the rows of the basis have two parts. The head is a signal: its correlations with
all the atoms if there is a Gram matrix, or else its samples. The tail has a slot for each atom in
use, for the coefficient that was taken away from the head, so the residual's tail is the code.
"""

from typing import Any, NamedTuple

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.simd import (
    WIDTH,
    Vector,
    broadcast,
    count_greater,
    inlined,
    lane_numbers,
    load,
    magnitude,
    multiply_add,
    store,
    total,
    vectors_for,
    where_greater,
)
from spkdask.sparse.products import combine, find_peak, keep_larger

LEAST_ENERGY = np.float32(1e-7)
"""Rounding hides any less of a unit atom outside the span of the atoms in use."""

LARGEST_GAIN = np.float32(300)
"""A basis row that needs larger coefficients than this is mostly rounding error."""

NEARLY_DEPENDENT = np.float32(1e-2)
"""An atom with less energy than this outside the span might be in use already."""

PROGRESS = np.dtype(
    [
        ("frame", np.int64),
        ("steps", np.int64),
        ("size", np.int64),  # atoms in use
        ("atom", np.uint64),  # the one coming in
        ("correlation", np.float32),  # of that atom with the residual
        ("scale", np.float32),  # 1 / the norm of its part outside the span, or 0 to stop
        ("penalty", np.float32),
        ("enough", np.float32),  # the frame is coded once no correlation is above this
    ],
    align=True,
)


class ActiveSet(NamedTuple):
    """The coding of one frame. It has one slot more than a code has atoms."""

    progress: Any  # a record of PROGRESS
    residual: Floats  # (vectors · WIDTH,)
    basis: Floats  # (vectors, slots, WIDTH)
    # (slots, slots) Row i makes basis row i from an atom and the i rows before it. OMP follows
    # those weights with the row's scale, and the step that it took along the row.
    weights: Floats
    support: Array  # (slots,) each slot's atom
    signs: Floats  # (slots,) the lasso takes atoms times these, so no coefficient is negative


@inlined
def _overlap(incoming: Floats, basis: Floats, row: int) -> np.float32:
    terms = broadcast(0)
    for part in range(len(incoming) // WIDTH):
        terms = multiply_add(load(incoming, (part * WIDTH,)), load(basis, (part, row, 0)), terms)
    return total(terms)


@inlined
def _energy(incoming: Floats) -> np.float32:
    terms = broadcast(0)
    for at in range(0, len(incoming), WIDTH):
        terms = multiply_add(load(incoming, (at,)), load(incoming, (at,)), terms)
    return total(terms)


@inlined
def aim(active: ActiveSet, heads: Floats, is_gram: bool) -> None:
    """Find the weights that cancel the incoming atom's part in the span, and the scale after."""
    progress, basis = active.progress, active.basis
    atom, size, width = progress.atom, np.uint64(progress.size), np.uint64(WIDTH)
    incoming, weights = heads[atom], active.weights[size]
    energy = incoming[atom] if is_gram else _energy(incoming)
    for row in range(size):
        if is_gram:
            overlap = basis[atom // width, row, atom % width]
        else:
            overlap = _overlap(incoming, basis, row)
        weights[row] = -overlap
        energy -= overlap * overlap
    progress.scale = np.float32(1) / np.sqrt(max(energy, LEAST_ENERGY))
    active.support[size] = atom
    if energy < NEARLY_DEPENDENT:
        for slot in range(size):
            if active.support[slot] == np.int32(atom):  # so only rounding is left to correct
                progress.scale = 0


@inlined
def _subtract(residual: Floats, part: int, step: np.float32, lanes: Vector) -> None:
    at = (part * WIDTH,)
    store(residual, at, multiply_add(-step, lanes, load(residual, at)))


@inlined
def _advance_head(active: ActiveSet, heads: Floats, step: np.float32) -> None:
    """Write the head of the next basis row, and take `step` times it from the residual."""
    progress, residual, basis, weights, _, _ = active
    incoming, size, scale = heads[progress.atom], np.uint64(progress.size), progress.scale
    for part in range(len(incoming) // WIDTH):
        lanes = combine(load(incoming, (part * WIDTH,)), weights[size], basis[part], size) * scale
        store(basis, (part, size, 0), lanes)
        _subtract(residual, part, step, lanes)


@inlined
def omp_step(active: ActiveSet, heads: Floats) -> bool:
    """Bring in the atom that `aim` prepared. Return whether the code can take another."""
    progress, _, _, weights, support, _ = active
    size, step = np.uint64(progress.size), progress.correlation * progress.scale
    if not 0 < progress.scale < LARGEST_GAIN:
        return False
    weights[size, size], weights[size, size + np.uint64(1)] = progress.scale, step
    has_room = progress.size + 2 < len(support)
    if has_room:
        _advance_head(active, heads, step)
    progress.size += 1
    return has_room


@inlined
def omp_finish(active: ActiveSet, heads: Floats) -> None:
    """Turn the steps along the basis into coefficients, by back-substitution.

    Coefficients that dwarf the steps only cancel each other's rounding, so the last atoms go.
    """
    progress, residual, _, weights, _, _ = active
    code = residual[heads.shape[1] :]
    while True:
        steps = coefficients = np.float32(0)
        for earlier in range(progress.size):
            code[earlier] = 0
        for later in range(progress.size):
            slot = np.uint64(progress.size - 1 - later)
            scale, step = weights[slot, slot], weights[slot, slot + np.uint64(1)]
            code[slot] = value = (code[slot] + step) * scale
            steps, coefficients = steps + abs(step), coefficients + abs(value)
            for earlier in range(slot):
                code[earlier] += weights[slot, earlier] * value
        if coefficients <= LARGEST_GAIN * steps:
            return
        progress.size -= 1


@inlined
def _retire(active: ActiveSet, head: int, slot: int) -> None:
    """Reflect the basis (Householder) until only its last row uses `slot`, and give up both."""
    progress, residual, basis, _, support, signs = active
    size, last = progress.size, progress.size - 1
    normal = active.weights[size]
    column = basis[head + slot // WIDTH, :, slot % WIDTH]
    last_column = basis[head + last // WIDTH, :, last % WIDTH]
    energy = np.float32(0)
    for row in range(size):
        normal[row] = column[row]
        energy += column[row] * column[row]
        column[row] = last_column[row]
        last_column[row] = 0
    length = np.copysign(np.sqrt(energy), normal[last])
    normal[last] += length
    scale = np.float32(-1) / (length * normal[last])
    for part in range(head + vectors_for(last)):
        mirror = combine(broadcast(0), normal, basis[part], size) * scale
        for row in range(last):
            at = (part, row, 0)
            store(basis, at, multiply_add(normal[row], mirror, load(basis, at)))
    code = residual[head * WIDTH :]
    code[slot], support[slot], signs[slot] = code[last], support[last], signs[last]
    code[last], signs[last], code[size] = code[size], signs[size], 0
    progress.size = last


@inlined
def lasso_step(active: ActiveSet, heads: Floats, is_gram: bool) -> bool:
    """Bring in the atom that `aim` prepared. Return whether the code can take another."""
    progress, residual, basis, weights, support, signs = active
    head, size = heads.shape[1] // WIDTH, progress.size
    signs[size] = sign = np.copysign(np.float32(1), progress.correlation)
    excess = progress.correlation - sign * progress.penalty
    if size % WIDTH == 0:  # the tail grows by a vector
        store(residual, (head * WIDTH + size,), 0)
        for row in range(size):
            store(basis, (head + size // WIDTH, row, 0), 0)

    while progress.scale:
        size, step = progress.size, excess * progress.scale
        gains = shares = places = broadcast(0)
        for part in range(head, head + size // WIDTH + 1):
            first = (part - head) * WIDTH
            own = where_greater(0.5, magnitude(lane_numbers() - (size - first)), -sign, 0)
            lanes = combine(own, weights[size], basis[part], size) * progress.scale
            store(basis, (part, size, 0), lanes)
            gains = multiply_add(lanes, lanes, gains)
            # The share of each coefficient that the whole step would use up.
            spent = lanes * step / magnitude(load(residual, (part * WIDTH,)))
            shares, places = keep_larger(shares, places, spent, first)

        share, slot = np.float32(1), np.uint64(0)
        if count_greater(shares, 1):
            share, slot = find_peak(shares, places)
        elif size + 1 == len(support) or not total(gains) < LARGEST_GAIN * LARGEST_GAIN:
            break
        for part in range(head, head + size // WIDTH + 1):
            _subtract(residual, part, step / share, load(basis, (part, size, 0)))
        _advance_head(active, heads, step / share)
        if share == 1:
            progress.size += 1
            return True
        excess -= excess / share
        _retire(active, head, int(np.int64(slot)))
        aim(active, heads, is_gram)

    progress.size += residual[head * WIDTH + progress.size] != 0
    return False


@inlined
def lasso_finish(active: ActiveSet, heads: Floats) -> None:
    """Give the coefficients their signs."""
    code = active.residual[heads.shape[1] :]
    for slot in range(active.progress.size):
        code[slot] *= active.signs[slot]
