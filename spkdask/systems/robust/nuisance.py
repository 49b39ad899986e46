"""The directions in which one speaker's vectors vary with the words and the noise.

This is within-class covariance normalisation (Hatch, Kajarekar and Stolcke, 2006), with the
covariance taken as a ridge plus its leading directions.
"""

import numpy as np

from spkdask.arrays import Array, Floats

RIDGE = 2.0  # times the mean variance


def learn_nuisance(
    vectors: Floats, speakers: Array, *, rank: int, seed: int
) -> tuple[Floats, Floats]:
    """The mean speaker (d), and directions N (≤ rank, d) with I − NᵀN ∝ the inverse covariance.

    `vectors` (n, d) is overwritten. `speakers` (n) is sorted.
    """
    from sklearn.utils.extmath import randomized_svd

    groups = np.split(vectors, np.flatnonzero(np.diff(speakers)) + 1)
    origin = np.zeros(vectors.shape[1], np.float32)
    for group in groups:
        mean = group.mean(axis=0)
        group -= mean
        origin += mean / len(groups)
    ridge = RIDGE * np.einsum("ij,ij->i", vectors, vectors).sum() / vectors.shape[1]
    if not rank or not ridge:
        return origin, np.zeros((1, len(origin)), np.float32)
    _, spreads, directions = randomized_svd(
        vectors, min(rank, *vectors.shape), n_iter=1, random_state=seed
    )
    return origin, directions * (spreads / np.sqrt(spreads**2 + ridge))[:, None]


def discriminant(offset: Floats, nuisance: Floats) -> Floats:
    """What a test's vector is multiplied by, for a speaker at `offset` from the mean speaker.

    The speaker has unit length in the whitened space. The test's length there is the same for
    every claim and cohort model, so a test never has to be whitened.
    """
    direction = offset - (nuisance @ offset) @ nuisance
    return direction / np.sqrt(max(direction @ offset, np.float32(1e-12)))
