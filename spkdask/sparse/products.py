"""Products of frames with atoms, on a tile of sums that stays in registers.

Unlike a BLAS product, these add each sum's terms in one order whatever the matrices' sizes, so a
frame's code does not depend on its neighbours, and they start no threads.
"""

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.jit import kernel
from spkdask.sparse.simd import (
    WIDTH,
    Vector,
    aligned,
    broadcast,
    inlined,
    load,
    magnitude,
    multiply_add,
    store,
    vectors_for,
    where_greater,
)

TILE_ROWS = 4


def pack(rows: Floats) -> Floats:
    """Transpose (n, d) into panels (⌈n / WIDTH⌉, d, WIDTH): a row in each lane, then zeros."""
    panels = aligned(vectors_for(len(rows)), rows.shape[1], WIDTH)
    _transpose(rows, panels)
    return panels


@kernel
def _transpose(rows: Floats, panels: Floats) -> None:
    for panel in range(len(panels)):
        lanes = min(WIDTH, len(rows) - panel * WIDTH)
        for axis in range(rows.shape[1]):
            store(panels, (panel, axis, 0), 0)
            for lane in range(lanes):
                panels[panel, axis, lane] = rows[np.uint64(panel * WIDTH + lane), axis]


@inlined
def _tile(rows: Floats, first: int, panels: Floats, panel: int) -> tuple[Vector, ...]:
    """Four rows times one panel. Past the end, the last row is repeated."""
    last = len(rows) - 1
    i, j = np.uint64(first), np.uint64(min(first + 1, last))
    k, n = np.uint64(min(first + 2, last)), np.uint64(min(first + 3, last))
    a = b = c = d = broadcast(0)
    for axis in range(rows.shape[1]):
        lanes = load(panels, (panel, axis, 0))
        a = multiply_add(rows[i, axis], lanes, a)
        b = multiply_add(rows[j, axis], lanes, b)
        c = multiply_add(rows[k, axis], lanes, c)
        d = multiply_add(rows[n, axis], lanes, d)
    return a, b, c, d


@kernel
def multiply(rows: Floats, panels: Floats, products: Floats) -> None:
    """Fill `products` (≥ n, panels · WIDTH) with each row's product with each packed row."""
    last = len(rows) - 1
    for panel in range(len(panels)):
        for first in range(0, len(rows), TILE_ROWS):
            a, b, c, d = _tile(rows, first, panels, panel)
            store(products, (first, panel * WIDTH), a)
            store(products, (min(first + 1, last), panel * WIDTH), b)
            store(products, (min(first + 2, last), panel * WIDTH), c)
            store(products, (min(first + 3, last), panel * WIDTH), d)


@inlined
def _stronger(a: Vector, a_atom: Vector, b: Vector, b_atom: Vector) -> tuple[Vector, Vector]:
    size_a, size_b = magnitude(a), magnitude(b)
    return where_greater(size_b, size_a, b, a), where_greater(size_b, size_a, b_atom, a_atom)


@kernel
def _match(panels: Floats, atoms: Floats, chosen: Floats, values: Floats) -> None:
    for panel in range(len(panels)):
        best = atom = broadcast(0)
        for first in range(0, len(atoms), TILE_ROWS):
            a, b, c, d = _tile(atoms, first, panels, panel)
            best, atom = _stronger(best, atom, a, first)
            best, atom = _stronger(best, atom, b, first + 1)
            best, atom = _stronger(best, atom, c, first + 2)
            best, atom = _stronger(best, atom, d, first + 3)
        store(values, (panel * WIDTH,), best)
        store(chosen, (panel * WIDTH,), atom)


def best_atoms(panels: Floats, atoms: Floats) -> tuple[Array, Floats]:
    """For each lane of packed frames, the first atom of largest |product|, and that product.

    With a frame in each lane the arg-max needs no shuffles, and no product reaches memory.
    """
    chosen, values = np.empty((2, len(panels) * WIDTH), np.float32)
    _match(panels, atoms, chosen, values)
    return chosen.astype(np.int32), values
