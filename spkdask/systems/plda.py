"""How vectors vary within and between speakers: the mathematics of WCCN, LDA and PLDA.

All three use one change of basis, in which a speaker's vectors have unit covariance and the
speakers' means a diagonal one. PLDA is the two-covariance model in that basis (Ioffe, 2006).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from spkdask.arrays import Array, Arrays

SMALLEST_RIDGE = 1e-9  # keeps a covariance invertible when some dimension never varies


class Basis(NamedTuple):
    """A vector x has the coordinates (x − mean) @ axes."""

    mean: Array
    axes: Array
    """(d, k), those that best tell speakers apart first."""
    between: Array
    """(k,) the variance of speakers along each axis. Within a speaker it is 1."""


def unit(vectors: Array) -> Array:
    """Each vector at length 1, unless it is zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def scatter(speakers: Sequence[Array]) -> Arrays:
    """Statistics of some speakers' vectors, each (n, d). Those of other speakers add to them."""
    counts = np.array([len(vectors) for vectors in speakers])
    means = np.array([vectors.mean(axis=0, dtype=np.float64) for vectors in speakers])
    deviations = np.concatenate(speakers) - np.repeat(means, counts, axis=0)
    return {
        "counts": np.array([len(counts), counts.sum(), (1 / counts).sum()]),
        "means": means.sum(axis=0),
        "between": means.T @ means,
        "within": deviations.T @ deviations,
    }


def covariances(totals: Arrays) -> tuple[Array, Array, Array]:
    """The mean, and unbiased covariances within and between speakers, from summed `scatter`.

    Every speaker counts equally in the mean and between, however many vectors they have.
    """
    speakers, vectors, reciprocals = totals["counts"]
    mean = totals["means"] / speakers
    within = totals["within"] / (vectors - speakers)
    observed = (totals["between"] - speakers * np.outer(mean, mean)) / (speakers - 1)
    return mean, within, observed - within * reciprocals / speakers


def diagonalise(totals: Arrays, *, ridge: float) -> Basis:
    """The basis for summed `scatter`. `ridge` draws both covariances towards a sphere."""
    mean, within, between = covariances(totals)
    ratios, axes = eigh(_shrunk(between, ridge), _shrunk(within, max(ridge, SMALLEST_RIDGE)))
    return Basis(mean, axes[:, ::-1], np.maximum(ratios[::-1], 0))


def model_terms(mean: Array, count: float, between: Array) -> Array:
    """A speaker with `count` vectors of this `mean`, in the basis's coordinates.

    Its product with `trial_terms` is the log-likelihood ratio of the same speaker to another.
    """
    uncertainty = between / (count * between + 1)
    expected, same, other = count * uncertainty * mean, 1 + uncertainty, 1 + between
    constant = (np.log(other / same) - expected**2 / same).sum() / 2
    return np.concatenate([expected / same, (1 / other - 1 / same) / 2, [constant]])


def trial_terms(test: Array) -> Array:
    """[x, x², 1] for a test's coordinates x."""
    return np.concatenate([test, test**2, [1]])


def _shrunk(covariance: Array, ridge: float) -> Array:
    sphere = np.eye(len(covariance)) * np.trace(covariance) / len(covariance)
    return (covariance + ridge * sphere) / (1 + ridge)
