"""Dictionaries that are hard in different ways, and the conditions that define a solution."""

import numpy as np


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def gaussian(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def random_atoms(n_atoms, dimension, seed=1):
    return unit(gaussian(n_atoms, dimension, seed=seed))


_BASE = random_atoms(30, 12)

# Those with many atoms for their dimension are coded without a Gram matrix.
DICTIONARIES = {
    "overcomplete": random_atoms(256, 34),
    "nearly square": random_atoms(171, 160),
    "coherent": unit(gaussian(100, 70) + 2),
    "duplicates": np.concatenate([_BASE, _BASE, -_BASE]),
    "near duplicates": unit(np.concatenate([_BASE, _BASE + 1e-3 * gaussian(30, 12, seed=2)])),
    "low rank": unit(gaussian(90, 5) @ gaussian(5, 30)),
    "one atom": random_atoms(1, 7),
    "one dimension": random_atoms(5, 1),
    "wide": random_atoms(1000, 9),
    "wide duplicates": np.tile(_BASE, (25, 1)),
    "wide and long": random_atoms(3500, 70),
}


def kkt_error(frames, atoms, codes, penalty):
    """How far codes are from the lasso's optimality conditions, in float64."""
    codes = codes.toarray().astype(float)
    correlations = (frames - codes @ atoms) @ atoms.T
    on_support = np.abs(correlations - penalty * np.sign(codes))
    return np.where(codes != 0, on_support, np.abs(correlations) - penalty).max(initial=0)
