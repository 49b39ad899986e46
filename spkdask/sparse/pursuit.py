"""One active-set solver for OMP and the lasso.

Each step brings in the atom that correlates most with the residual, and moves along the part of
it that is orthogonal to the atoms in use, until its correlation has fallen to the penalty. With no
penalty that is orthogonal matching pursuit. With one, an atom whose coefficient reaches zero on
the way leaves, which makes it Goldfarb and Idnani's method on the lasso's dual: it ends at the
exact solution, however coherent the dictionary is.

Neither the residual nor the orthonormal basis of the atoms in use is held as a signal. Each is a
row of its correlations with all the atoms, followed by the coefficients that it takes away from
the atoms in use, one slot each. Both halves obey the same recurrence, so there is no triangular
system to solve. Slots hold atoms times their sign, so a lasso coefficient is never negative.
"""

from typing import NamedTuple

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.jit import kernel
from spkdask.sparse.simd import (
    WIDTH,
    Vector,
    aligned,
    broadcast,
    count_greater,
    inlined,
    lane_numbers,
    largest,
    load,
    magnitude,
    multiply_add,
    store,
    vectors_for,
    where_greater,
)

ROUNDING = np.float32(1e-6)
"""Correlations within this share of a frame's largest are equal, as far as float32 can tell."""

DEPENDENT = np.float32(2e-6)
"""An atom with less energy than this outside the span of the atoms in use lies inside it."""

STEPS_PER_SLOT = 20
"""Bounds the work if rounding should make the lasso cycle. Real frames take one or two."""


class Dictionary(NamedTuple):
    """Atoms, in each form that the solver reads."""

    atoms: Floats  # (m, d)
    panels: Floats  # the atoms, packed
    gram: Floats  # (m, padded m), or no rows if they are to be computed as they are needed


class Workspace(NamedTuple):
    """The solver's memory, for codes of up to `limit` atoms."""

    residual: Floats  # (vectors · WIDTH,)
    basis: Floats  # (vectors, limit + 1, WIDTH)
    weights: Floats  # of the basis rows, in the combination being formed
    support: Floats  # the atom in each slot
    signs: Floats

    @classmethod
    def create(cls, n_panels: int, limit: int) -> "Workspace":
        slots = vectors_for(limit + 1)
        vectors = n_panels + slots
        basis = aligned(vectors, limit + 1, WIDTH)
        return cls(aligned(vectors * WIDTH), basis, *aligned(3, slots * WIDTH))


@inlined
def _add_rows(total: Vector, weights: Floats, rows: Floats, vector: int, count: int) -> Vector:
    for row in range(count):
        total = multiply_add(weights[row], load(rows, (vector, row, 0)), total)
    return total


@inlined
def _keep_larger(peaks: Vector, places: Vector, lanes: Vector, at: int) -> tuple[Vector, Vector]:
    return where_greater(lanes, peaks, lanes, peaks), where_greater(lanes, peaks, at, places)


@inlined
def _first_peak(peaks: Vector, places: Vector) -> tuple[np.float32, int]:
    peak = largest(peaks)
    negated = where_greater(peak, peaks, -np.inf, (0 - lane_numbers()) - places)
    return peak, int(-largest(negated))


@inlined
def _project(work: Workspace, atom: int, used: int) -> np.float32:
    """Set the weights that cancel an atom's part in the span, and return that part's energy."""
    energy = np.float32(0)
    vector, lane = np.uint64(atom // WIDTH), np.uint64(atom % WIDTH)
    for row in range(used):
        overlap = work.basis[vector, row, lane]
        work.weights[row] = -overlap
        energy += overlap * overlap
    return energy


@inlined
def _retire(work: Workspace, n_panels: int, slot: int, used: int) -> None:
    """Reflect the basis so that only its last row involves `slot`, and give up both."""
    residual, basis, weights, support, signs = work
    last = used - 1
    vector, lane = np.uint64(n_panels + slot // WIDTH), np.uint64(slot % WIDTH)
    last_vector, last_lane = np.uint64(n_panels + last // WIDTH), np.uint64(last % WIDTH)
    energy = np.float32(0)
    for row in range(used):
        weights[row] = basis[vector, row, lane]
        energy += weights[row] * weights[row]
        basis[vector, row, lane] = basis[last_vector, row, last_lane]
        basis[last_vector, row, last_lane] = 0
    length = np.copysign(np.sqrt(energy), weights[last])
    weights[last] += length
    scale = np.float32(-1) / (length * weights[last])
    for part in range(n_panels + vectors_for(last)):
        mirror = _add_rows(broadcast(0), weights, basis, part, used) * scale
        for row in range(last):
            reflected = multiply_add(weights[row], mirror, load(basis, (part, row, 0)))
            store(basis, (part, row, 0), reflected)
    codes = n_panels * WIDTH
    residual[codes + slot], support[slot], signs[slot] = (
        residual[codes + last],
        support[last],
        signs[last],
    )
    residual[codes + last], residual[codes + used] = residual[codes + used], 0


@inlined
def _solve(dictionary: Dictionary, work: Workspace, peak, atom, penalty: np.float32) -> int:
    atoms, panels, gram = dictionary
    residual, basis, weights, support, signs = work
    n_panels, limit = len(panels), basis.shape[1] - 1
    codes = n_panels * WIDTH
    enough = penalty + ROUNDING * peak
    used, entering = 0, False
    for _ in range(STEPS_PER_SLOT * limit):
        if not entering:
            if not peak > enough or (penalty == 0 and used == limit):
                break
            if used % WIDTH == 0:
                store(residual, (codes + used,), 0)
                for row in range(used):
                    store(basis, (n_panels + used // WIDTH, row, 0), 0)
        else:
            peak = abs(residual[atom])
        sign = np.copysign(np.float32(1), residual[atom])
        support[used], signs[used] = atom, sign
        if len(gram):
            energy = gram[atom, atom]
        else:
            energy = np.float32(0)
            for axis in range(atoms.shape[1]):
                energy += atoms[atom, axis] * atoms[atom, axis]
        energy -= _project(work, atom, used)
        dependent = used == limit or not energy > DEPENDENT
        if energy < 1e-3:
            again = False
            for slot in range(used):
                again |= support[slot] == atom
            if again or (dependent and penalty == 0):
                break
        energy = max(energy, DEPENDENT)
        scale = np.float32(1) / np.sqrt(energy)
        step = sign * (peak - penalty) * scale

        peaks = places = broadcast(0)
        for part in range(used // WIDTH + 1):
            own = where_greater(0.5, magnitude(lane_numbers() - (used - part * WIDTH)), -sign, 0)
            lanes = _add_rows(own, weights, basis, n_panels + part, used) * scale
            store(basis, (n_panels + part, used, 0), lanes)
            if penalty > 0:
                spent = lanes * step / magnitude(load(residual, (codes + part * WIDTH,)))
                peaks, places = _keep_larger(peaks, places, spent, part * WIDTH)
        leaving = -1
        if penalty > 0 and count_greater(peaks, 1):
            overshoot, leaving = _first_peak(peaks, places)
            step /= overshoot
        elif dependent:
            break
        for part in range(n_panels, n_panels + used // WIDTH + 1):
            moved = multiply_add(
                -step, load(basis, (part, used, 0)), load(residual, (part * WIDTH,))
            )
            store(residual, (part * WIDTH,), moved)

        peaks = places = broadcast(0)
        for part in range(n_panels):
            if len(gram):
                lanes = load(gram, (atom, part * WIDTH))
            else:
                lanes = _add_rows(broadcast(0), atoms[atom], panels, part, atoms.shape[1])
            lanes = _add_rows(lanes, weights, basis, part, used) * scale
            store(basis, (part, used, 0), lanes)
            moved = multiply_add(-step, lanes, load(residual, (part * WIDTH,)))
            store(residual, (part * WIDTH,), moved)
            peaks, places = _keep_larger(peaks, places, magnitude(moved), part * WIDTH)
        entering = leaving >= 0
        if entering:
            _retire(work, n_panels, leaving, used)
            used -= 1
            support[used], signs[used] = atom, sign
        else:
            used += 1
            peak, atom = _first_peak(peaks, places)
    return min(used + entering, limit)


@kernel
def pursue(
    products: Floats,
    dictionary: Dictionary,
    work: Workspace,
    penalty: np.float32,
    ends: Array,
    indices: Array,
    values: Floats,
) -> None:
    """Append the codes of frames, given as products with the atoms, to a CSR matrix."""
    residual, _, _, support, signs = work
    codes = len(dictionary.panels) * WIDTH
    for frame in range(len(products)):
        peaks = places = broadcast(0)
        for at in range(0, codes, WIDTH):
            lanes = load(products, (frame, at))
            store(residual, (at,), lanes)
            peaks, places = _keep_larger(peaks, places, magnitude(lanes), at)
        peak, atom = _first_peak(peaks, places)
        used = _solve(dictionary, work, peak, atom, penalty)
        for slot in range(used):
            rank = ends[frame]
            for at in range(0, used, WIDTH):
                others = where_greater(used - at, lane_numbers(), load(support, (at,)), np.inf)
                rank += count_greater(support[slot], others)
            indices[rank] = support[slot]
            values[rank] = signs[slot] * residual[codes + slot]
        ends[frame + 1] = ends[frame] + used
