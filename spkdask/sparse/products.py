"""Products of frames with atoms, on a tile of sums that stays in registers.

Unlike a BLAS product, these add each sum's terms in one order whatever the matrices' sizes, so a
frame's code does not depend on its neighbours, and they start no threads.
"""

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.jit import kernel
from spkdask.simd import (
    WIDTH,
    Vector,
    aligned,
    broadcast,
    first_equal,
    inlined,
    lane_value,
    largest,
    load,
    magnitude,
    multiply_add,
    store,
    vectors_for,
    where_greater,
)

TILE_ROWS = 4


@inlined
def transpose(rows: Floats, panel: Floats) -> None:
    """Fill the lanes of a panel (d, WIDTH) with the first d values of each row, then zeros."""
    for axis in range(len(panel)):
        store(panel, (axis, 0), 0)
        for lane in range(len(rows)):
            panel[axis, lane] = rows[lane, axis]


@kernel
def pack(rows: Floats) -> Floats:
    """Rows (n, d) as panels (⌈n / WIDTH⌉, d, WIDTH), with a row in each lane."""
    panels = aligned((vectors_for(len(rows)), rows.shape[1], WIDTH))
    for panel in range(len(panels)):
        transpose(rows[panel * WIDTH : (panel + 1) * WIDTH], panels[panel])
    return panels


@inlined
def combine(start: Vector, weights: Floats, panel: Floats, count: int | np.uint64) -> Vector:
    """`start` plus a weighted sum of the first `count` vectors of a panel."""
    for row in range(count):
        start = multiply_add(weights[row], load(panel, (row, 0)), start)
    return start


@inlined
def _tile(rows: Floats, first: int, panel: Floats) -> tuple[Vector, Vector, Vector, Vector]:
    """Four rows times one panel. Past the end, the last row is repeated."""
    last = len(rows) - 1
    row_a, row_b = rows[first], rows[min(first + 1, last)]
    row_c, row_d = rows[min(first + 2, last)], rows[min(first + 3, last)]
    a = b = c = d = broadcast(0)
    for axis in range(len(panel)):
        lanes = load(panel, (axis, 0))
        a = multiply_add(row_a[axis], lanes, a)
        b = multiply_add(row_b[axis], lanes, b)
        c = multiply_add(row_c[axis], lanes, c)
        d = multiply_add(row_d[axis], lanes, d)
    return a, b, c, d


@kernel
def multiply(rows: Floats, panels: Floats, products: Floats) -> None:
    """Fill `products` (≥ n, panels · WIDTH) with each row's product with each packed row."""
    last = len(rows) - 1
    for panel in range(len(panels)):
        for first in range(0, len(rows), TILE_ROWS):
            a, b, c, d = _tile(rows, first, panels[panel])
            store(products, (first, panel * WIDTH), a)
            store(products, (min(first + 1, last), panel * WIDTH), b)
            store(products, (min(first + 2, last), panel * WIDTH), c)
            store(products, (min(first + 3, last), panel * WIDTH), d)


@inlined
def keep_larger(peaks: Vector, places: Vector, lanes: Vector, at: int) -> tuple[Vector, Vector]:
    """One step of an arg-max: each lane's largest value so far, and where its vector starts."""
    return where_greater(lanes, peaks, lanes, peaks), where_greater(lanes, peaks, at, places)


@inlined
def find_peak(peaks: Vector, places: Vector) -> tuple[np.float32, np.uint64]:
    """The end of an arg-max: the largest value and its index."""
    peak = largest(peaks)
    lane = first_equal(peaks, peak)
    return peak, np.uint64(np.int32(lane_value(places, lane))) + lane


@inlined
def _stronger(chosen: Vector, products: Vector, atom: int, lanes: Vector) -> tuple[Vector, Vector]:
    new, old = magnitude(lanes), magnitude(products)
    return where_greater(new, old, atom, chosen), where_greater(new, old, lanes, products)


@inlined
def match(panel: Floats, atoms: Floats) -> tuple[Vector, Vector]:
    """For the frame in each lane, the first atom of largest |product|, and that product.

    With a frame in each lane the arg-max needs no shuffles, and no product reaches memory.
    """
    chosen = products = broadcast(0)
    for first in range(0, len(atoms), TILE_ROWS):
        a, b, c, d = _tile(atoms, first, panel)
        chosen, products = _stronger(chosen, products, first, a)
        chosen, products = _stronger(chosen, products, first + 1, b)
        chosen, products = _stronger(chosen, products, first + 2, c)
        chosen, products = _stronger(chosen, products, first + 3, d)
    return chosen, products


@kernel
def best_atoms(panels: Floats, atoms: Floats) -> tuple[Array, Floats]:
    """`match` for every lane of packed frames, the padding included."""
    indices = np.empty(len(panels) * WIDTH, np.int32)
    values = np.empty(len(panels) * WIDTH, np.float32)
    for panel in range(len(panels)):
        chosen, products = match(panels[panel], atoms)
        store(values, (panel * WIDTH,), products)
        for lane in range(WIDTH):
            indices[panel * WIDTH + lane] = lane_value(chosen, lane)
    return indices, values
