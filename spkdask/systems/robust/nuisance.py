"""The directions that say little about who is speaking, and a model that discounts them.

This is within-class covariance normalisation (Hatch, Kajarekar and Stolcke, 2006), with the
covariance taken as a ridge plus its leading directions. Directions are the rows of a matrix N,
scaled so that I − NᵀN is the inverse covariance times the ridge.
"""

from typing import NamedTuple

import numpy as np

from spkdask.arrays import Array, Floats

SESSION_SHARE = 0.4  # of the covariance between speakers
SPEAKERS_PER_DIRECTION = 2


class Nuisance(NamedTuple):
    origin: Floats
    """The mean speaker (d)."""
    within: Floats
    """Directions (k, d) in which one speaker's vectors vary with the words, noise and channel."""
    between: Floats
    """More rows for N: the main directions between speakers. A background seldom has a speaker
    in two sessions, so these are where its microphones and rooms show."""


def learn_nuisance(
    vectors: Floats,
    speakers: Array,
    *,
    ridge: float,
    within_rank: int,
    between_rank: int,
    seed: int,
) -> Nuisance:
    """`vectors` (n, d) is overwritten. Each speaker's rows are together in `speakers` (n).

    `ridge` is a multiple of the mean variance within a speaker.
    """
    from sklearn.utils.extmath import randomized_svd

    groups = np.split(vectors, np.flatnonzero(np.diff(speakers)) + 1)
    means = np.array([group.mean(axis=0) for group in groups])
    for group, mean in zip(groups, means, strict=True):
        group -= mean
    origin = means.mean(axis=0)
    ridge = ridge * float(np.einsum("ij,ij->i", vectors, vectors).sum()) / len(origin) + 1e-9

    rank = min(within_rank, *vectors.shape)
    _, spreads, axes = randomized_svd(vectors, max(rank, 1), n_iter=1, random_state=seed)
    within = (axes * (spreads / np.sqrt(spreads**2 + ridge))[:, None])[:rank]

    # Woodbury's identity adds the speakers' offsets to a covariance that is already inverted.
    offsets = (means - origin) * (SESSION_SHARE * len(vectors) / len(means)) ** 0.5
    whitened = _discounted(offsets, within)
    variances, mixtures = np.linalg.eigh(whitened @ offsets.T)
    leading = np.argsort(-variances)[: min(between_rank, len(means) // SPEAKERS_PER_DIRECTION)]
    weights = mixtures[:, leading] / np.sqrt(np.abs(variances[leading]) + ridge)
    return Nuisance(origin, within, weights.T @ whitened)


def discriminants(vectors: Array, nuisance: Nuisance) -> Floats:
    """What a test is multiplied by (2, n, d): discounting `within` alone, and `between` as well.

    Each speaker's row of `vectors` (n, d) gets unit length in each whitened space. A test's length
    there is the same for every claim and cohort model, so a test never has to be whitened.
    """
    offsets = vectors - nuisance.origin
    noisy = _discounted(offsets, nuisance.within)
    both = np.stack([noisy, noisy - (offsets @ nuisance.between.T) @ nuisance.between])
    return both / np.sqrt(np.maximum(np.vecdot(both, offsets), 1e-12))[..., None]


def _discounted(vectors: Floats, directions: Floats) -> Floats:
    return vectors - (vectors @ directions.T) @ directions
