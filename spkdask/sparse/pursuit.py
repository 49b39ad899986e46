"""The loop that OMP and the lasso share: choose the atom that correlates most, and take a step.

Several frames are coded side by side, each in a seat that the next frame takes when it is done.
With a Gram matrix, that gives the processor independent work while one frame's arg-max and square
root drain. Without one, it lets all the residuals share one pass over the atoms.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.jit import kernel
from spkdask.simd import (
    WIDTH,
    aligned,
    broadcast,
    inlined,
    lane_value,
    load,
    magnitude,
    store,
    vectors_for,
)
from spkdask.sparse.active_set import (
    PROGRESS,
    ActiveSet,
    aim,
    lasso_finish,
    lasso_step,
    omp_finish,
    omp_step,
)
from spkdask.sparse.products import find_peak, keep_larger, match, multiply, transpose

ROUNDING = np.float32(1e-6)
"""Correlations within this share of a frame's largest are equal, as far as float32 can tell."""

LEAST_PENALTY = 10 * ROUNDING
"""Below this share of a frame's largest correlation, rounding would decide the lasso's signs."""

STEPS_PER_SLOT = 20
"""Bounds the work if rounding should make the lasso cycle."""

QUEUED_FRAMES = 32
EMPTY = -1


class Problem(NamedTuple):
    """Frames to code, and a dictionary in the forms that the solver reads."""

    frames: Floats  # (n, d)
    first_atoms: Array  # each frame's best match, if there is no Gram matrix
    first_products: Floats
    atoms: Floats  # (m, d)
    heads: Floats  # (m, vectors · WIDTH) the Gram matrix or else the atoms, then zeros
    panels: Floats  # the packed atoms, or none if there is no Gram matrix
    penalty: np.float32  # 0 for OMP


@numba.njit(inline="always")  # at the source level, since a call cannot return a record
def _seat(seats: ActiveSet, seat: int) -> ActiveSet:
    progress, residual, basis, weights, support, signs = seats
    return ActiveSet(
        progress[seat], residual[seat], basis[seat], weights[seat], support[seat], signs[seat]
    )


@inlined
def _begin(active: ActiveSet, problem: Problem, frame: int, queue: Floats) -> None:
    progress, residual = active.progress, active.residual
    progress.frame, progress.size, progress.steps = frame, 0, 0
    if len(problem.panels):
        if frame % QUEUED_FRAMES == 0:
            multiply(problem.frames[frame : frame + QUEUED_FRAMES], problem.panels, queue)
        for at in range(0, queue.shape[1], WIDTH):
            store(residual, (at,), load(queue, (frame % QUEUED_FRAMES, at)))
    else:
        for axis in range(problem.frames.shape[1]):
            residual[axis] = problem.frames[frame, axis]
        progress.atom = problem.first_atoms[frame]
        progress.correlation = problem.first_products[frame]


@inlined
def _choose_from_correlations(active: ActiveSet, width: int) -> None:
    peaks = places = broadcast(0)
    for at in range(0, width, WIDTH):
        peaks, places = keep_larger(peaks, places, magnitude(load(active.residual, (at,))), at)
    _, atom = find_peak(peaks, places)
    active.progress.atom, active.progress.correlation = atom, active.residual[atom]


@inlined
def _choose_from_samples(seats: ActiveSet, atoms: Floats, panel: Floats) -> None:
    transpose(seats.residual, panel)
    chosen, products = match(panel, atoms)
    for seat in range(len(seats.progress)):
        seats.progress[seat].atom = lane_value(chosen, seat)
        seats.progress[seat].correlation = lane_value(products, seat)


@inlined
def _step(active: ActiveSet, problem: Problem) -> bool:
    """Improve a frame's code, or finish it and return False."""
    progress, heads, strength = active.progress, problem.heads, abs(active.progress.correlation)
    if progress.steps == 0:
        floor = LEAST_PENALTY * strength
        progress.penalty = max(problem.penalty, floor) if problem.penalty else 0
        progress.enough = progress.penalty + ROUNDING * strength
    progress.steps += 1
    wanted = strength > progress.enough and progress.steps <= STEPS_PER_SLOT * len(active.support)
    if problem.penalty:
        if wanted and lasso_step(active, heads, len(problem.panels) > 0):
            return True
        lasso_finish(active, heads)
    else:
        if wanted and omp_step(active, heads):
            return True
        omp_finish(active, heads)
    return False


@inlined
def _code_all(
    problem: Problem, seats: ActiveSet, queue: Floats, panel: Floats, found: tuple[Array, ...]
) -> int:
    values, indices, starts, sizes = found
    n_frames, width, is_gram = len(problem.frames), queue.shape[1], len(problem.panels) > 0
    begun = finished = written = 0
    while finished < n_frames:
        if not is_gram and begun > finished:
            _choose_from_samples(seats, problem.atoms, panel)
        for seat in range(len(seats.progress)):
            if seats.progress[seat].frame == EMPTY and begun < n_frames:
                _begin(_seat(seats, seat), problem, begun, queue)
                begun += 1
            if is_gram:
                _choose_from_correlations(_seat(seats, seat), width)
        for seat in range(len(seats.progress)):
            if seats.progress[seat].frame != EMPTY:
                aim(_seat(seats, seat), problem.heads, is_gram)
        for seat in range(len(seats.progress)):
            active, progress = _seat(seats, seat), seats.progress[seat]
            if progress.frame == EMPTY or _step(active, problem):
                continue
            starts[progress.frame], sizes[progress.frame] = written, progress.size
            for slot in range(progress.size):
                values[np.uint64(written + slot)] = active.residual[np.uint64(width + slot)]
                indices[np.uint64(written + slot)] = active.support[slot]
            written += progress.size
            progress.frame = EMPTY
            finished += 1
    return written


@kernel
def pursue(fields: tuple[Any, ...], limit: int, n_seats: int) -> tuple[Array, ...]:
    """Codes of up to `limit` atoms, for the fields of a `Problem`, which Numba takes faster bare.

    Return the values and atoms in the order that they were found, and each frame's start and size.
    """
    problem, slots = Problem(*fields), limit + 1
    (n_frames, dimension), width = problem.frames.shape, problem.heads.shape[1]
    vectors = width // WIDTH + vectors_for(slots)
    seats = ActiveSet(
        np.empty(n_seats, PROGRESS),
        aligned((n_seats, vectors * WIDTH)),
        aligned((n_seats, vectors, slots, WIDTH)),
        np.empty((n_seats, slots, slots), np.float32),
        np.empty((n_seats, slots), np.int32),
        np.empty((n_seats, slots), np.float32),
    )
    for seat in range(n_seats):
        seats.progress[seat].frame = EMPTY
        seats.residual[seat] = 0
    values, indices = np.empty(n_frames * limit, np.float32), np.empty(n_frames * limit, np.int32)
    starts, sizes = np.empty(n_frames, np.int32), np.empty(n_frames, np.int32)
    queue, panel = aligned((QUEUED_FRAMES, width)), aligned((dimension, WIDTH))
    written = _code_all(problem, seats, queue, panel, (values, indices, starts, sizes))
    return values[:written], indices[:written], starts, sizes
