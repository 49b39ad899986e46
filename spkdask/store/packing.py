"""Arrays in fewer bytes, with no loss. A packed array's name is NAME@FORM."""

from collections.abc import Sequence

import numpy as np

from spkdask.arrays import Array, Arrays
from spkdask.halves import from_half, to_half
from spkdask.jit import kernel

MOST_LEVELS = 512
SLOTS = 4096


def packed(items: Sequence[Arrays]) -> list[Arrays]:
    """The items, each name's arrays in the smallest form that suits them all."""
    results: list[Arrays] = [{} for _ in items]
    for name in items[0] if items else ():
        arrays = [np.ascontiguousarray(item[name]) for item in items]
        common = np.result_type(*{array.dtype for array in arrays})
        arrays = [array.astype(common, copy=False) for array in arrays]
        forms = _narrowed(arrays) or _by_level(arrays) or {"": arrays}
        for form, parts in forms.items():
            for result, part in zip(results, parts, strict=True):
                result[f"{name}@{form}" if form else name] = part
    return results


def unpacked(item: Arrays) -> Arrays:
    arrays = {}
    for stored, array in item.items():
        name, _, form = stored.partition("@")
        if form == "low":
            arrays[name] = _from_levels(array, item[f"{name}@high"], item[f"{name}@levels"])
        elif form == "float32":
            arrays[name] = from_half(array)
        elif dtype := unpacked_type(stored, array.dtype.name):
            arrays[name] = array.astype(dtype, copy=False)
    return arrays


def unpacked_type(stored: str, dtype: str) -> str | None:
    """The type that a stored array unpacks to, or None if it only helps another."""
    form = stored.partition("@")[2]
    return {"": dtype, "low": "float32", "high": None, "levels": None}.get(form, form)


def _narrowed(arrays: list[Array]) -> dict[str, list[Array]]:
    """Small whole numbers as bytes, and what has only half precision as that."""
    dtype, narrow = arrays[0].dtype, []
    if dtype.name not in ("float32", "uint16"):
        return {}
    for array in arrays:
        narrow.append(part := to_half(array) if dtype.kind == "f" else array.astype(np.uint8))
        if not np.array_equal(from_half(part) if dtype.kind == "f" else part, array):
            return {}
    return {dtype.name: narrow}


def _by_level(arrays: list[Array]) -> dict[str, list[Array]]:
    """Warped features take a few hundred values, so nine bits can name each."""
    if arrays[0].dtype != np.float32 or arrays[0].ndim != 2:
        return {}
    found = []
    for array in arrays:
        low, high, levels = _to_levels(array.view(np.uint32))
        if len(levels) > MOST_LEVELS:
            return {}
        found.append((low, high, levels.view(np.float32)))
    if sum(part.nbytes for parts in found for part in parts) >= sum(a.nbytes for a in arrays):
        return {}
    return dict(zip(("low", "high", "levels"), map(list, zip(*found, strict=True)), strict=True))


@kernel
def _to_levels(bits: Array) -> tuple[Array, Array, Array]:
    """Each value's number among the distinct ones, as its low byte and its ninth bit; and those."""
    rows, columns = bits.shape
    low, high = np.empty((rows, columns), np.uint8), np.zeros((rows, (columns + 7) // 8), np.uint8)
    levels, numbers = np.empty(MOST_LEVELS + 1, np.uint32), np.full(SLOTS, -1, np.int16)
    count = 0
    for t in range(rows):
        for i in range(columns):
            slot = (np.int64(bits[t, i]) * 0x9E3779B1 >> 20) & (SLOTS - 1)
            while numbers[slot] >= 0 and levels[numbers[slot]] != bits[t, i]:
                slot = (slot + 1) & (SLOTS - 1)
            if numbers[slot] < 0:
                numbers[slot], levels[count] = count, bits[t, i]
                count += 1
                if count > MOST_LEVELS:
                    return low, high, levels
            low[t, i] = numbers[slot] & 255
            high[t, i >> 3] |= (numbers[slot] >> 8) << (i & 7)
    return low, high, levels[:count]


@kernel
def _from_levels(low: Array, high: Array, levels: Array) -> Array:
    values = np.empty(low.shape, np.float32)
    for t in range(len(low)):
        for i in range(low.shape[1]):
            values[t, i] = levels[np.int64(low[t, i]) | (high[t, i >> 3] >> (i & 7) & 1) << 8]
    return values
