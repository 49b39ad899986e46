import numpy as np

from spkdask.halves import from_half, to_half


def test_every_half_widens_as_numpy_widens_it():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(256, 256)
    np.testing.assert_array_equal(from_half(halves), halves.astype(np.float32), strict=True)


def test_any_float_narrows_as_numpy_narrows_it():
    bits = np.random.default_rng(0).integers(1 << 32, size=200_000, dtype=np.uint32)
    ties = (bits & 0xFFFFE000) | 0x1000
    singles = np.concatenate([bits, ties]).view(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        np.testing.assert_array_equal(to_half(singles), singles.astype(np.float16), strict=True)
