"""Half precision. NumPy converts one value at a time, which would take longer than scoring."""

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.jit import kernel

# As the bits of a float32.
SMALLEST_NORMAL, TOO_LARGE, INFINITY = 0x38800000, 0x47800000, 0x7F800000
EXPONENT_SHIFT = 0x38000000  # the difference between the two formats' biases
ONE_HALF = 0x3F000000  # in a sum with 0.5, a float32 has the spacing of the subnormal halves


def halved(values: Array) -> Floats:
    """Values rounded to half precision, which the store then keeps in two bytes each."""
    return from_half(to_half(values))


def to_half(values: Array) -> Array:
    singles = np.ascontiguousarray(values, np.float32)
    return _to_half(singles.reshape(-1).view(np.int32)).view(np.float16).reshape(singles.shape)


def from_half(halves: Array) -> Floats:
    bits = np.ascontiguousarray(halves).reshape(-1).view(np.uint16)
    return _from_half(bits).view(np.float32).reshape(halves.shape)


@kernel
def _to_half(bits: Array) -> Array:
    """To the nearest, and ties to even."""
    halves = np.empty(len(bits), np.uint16)
    for i in range(len(bits)):
        size = np.int32(bits[i] & 0x7FFFFFFF)
        normal = np.int32(size - EXPONENT_SHIFT + 0xFFF + (size >> 13 & 1)) >> 13
        summed = np.float32(np.int32(size).view(np.float32) + np.float32(0.5))
        subnormal = np.float32(summed).view(np.int32) - ONE_HALF
        finite = subnormal if size < SMALLEST_NORMAL else normal
        beyond = 0x7E00 if size > INFINITY else 0x7C00
        halves[i] = (finite if size < TOO_LARGE else beyond) | (bits[i] >> 16 & 0x8000)
    return halves


@kernel
def _from_half(halves: Array) -> Array:
    bits = np.empty(len(halves), np.int32)
    for i in range(len(halves)):
        size = np.int32(halves[i] & 0x7FFF)
        normal = np.int32((size << 13) + EXPONENT_SHIFT * (1 + (size >= 0x7C00)))
        subnormal = np.float32(np.float32(size) * np.float32(2.0**-24)).view(np.int32)
        bits[i] = (subnormal if size < 0x400 else normal) | (np.int32(halves[i] & 0x8000) << 16)
    return bits
