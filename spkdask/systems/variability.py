"""Total variability (Dehak et al., 2011): Baum-Welch statistics, i-vectors and their EM.

An *extractor* has `loadings` (rank, components × d), in units of the mixture's deviations, and
`precisions` (components, packed): what one frame of each component adds to an i-vector's posterior
precision. Symmetric matrices are packed as LAPACK's rectangular full format, which is half the size
and which its fast Cholesky routines take as it is. A batch then costs four matrix products.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.linalg import cholesky, lapack

from spkdask.arrays import Array, Arrays, Floats
from spkdask.systems import mixture

BATCH_VALUES = 1 << 22  # statistics and precisions held at once
EMPTY_COUNT = 1e-3  # frames: keeps the equations of an unused component solvable


def baum_welch(recordings: Sequence[Floats], ubm: Arrays) -> tuple[Floats, Floats]:
    """Counts (n, components), and centred, whitened sums (n, components × d), of some frames."""
    means, deviations = ubm["means"], np.sqrt(ubm["variances"])
    counts = np.empty((len(recordings), len(means)), np.float32)
    sums = np.empty((len(recordings), *means.shape), np.float32)
    for at, frames in enumerate(recordings):
        totals = mixture.statistics(frames, ubm)
        counts[at] = totals[:, 0]
        sums[at] = (totals[:, 1 : 1 + means.shape[1]] - totals[:, :1] * means) / deviations
    return counts, sums.reshape(len(recordings), -1)


def make_extractor(loadings: Array, components: int) -> Arrays:
    loadings = np.ascontiguousarray(loadings, np.float32)
    rows, columns = _packing(len(loadings))
    precisions = np.empty((components, len(rows)), np.float32)
    for at, block in enumerate(np.hsplit(loadings, components)):
        precisions[at] = (block @ block.T)[rows, columns]
    return {"loadings": loadings, "precisions": precisions}


def start(counts: Floats, sums: Floats, *, rank: int, rng: np.random.Generator) -> Arrays:
    """A start for EM: the principal axes of the sums, each scaled so that its noise is even."""
    from sklearn.utils.extmath import randomized_svd  # slow to import, and only training needs it

    width = sums.shape[1] // counts.shape[1]
    scaled = (sums.reshape(*counts.shape, width) / np.sqrt(counts + 1)[..., None]).reshape(
        sums.shape
    )
    _, sizes, axes = randomized_svd(scaled, rank, n_iter=2, random_state=rng.integers(2**32))
    usual = np.sqrt(counts.sum(axis=0) + len(counts)).repeat(width)
    return make_extractor(sizes[:, None] * axes / usual, counts.shape[1])


def ivectors(counts: Floats, sums: Floats, extractor: Arrays) -> Floats:
    """The posterior means (n, rank)."""
    return _posteriors(counts, sums, extractor)[0]


def expectations(counts: Floats, sums: Floats, extractor: Arrays) -> Arrays:
    """The E-step. The results for several batches add up."""
    means, moments = _posteriors(counts, sums, extractor)
    rank = means.shape[1]
    rows, columns = _packing(rank)
    for mean, moment in zip(means, moments, strict=True):
        moment[:] = lapack.spftri(rank, moment)[0] + mean[rows] * mean[columns]
    return {
        "recordings": np.array([len(means)]),
        "moment": moments.sum(axis=0, dtype=np.float64),
        "weighted_moments": counts.T @ moments,
        "products": means.T @ sums,
    }


def maximise(totals: Arrays) -> Arrays:
    """The M-step, then the change of basis that makes the i-vectors' prior a unit Gaussian."""
    rank, components = len(totals["products"]), len(totals["weighted_moments"])
    moment, _ = lapack.dtfttr(rank, totals["moment"] / totals["recordings"])
    blocks = []
    for weighted, products in zip(
        totals["weighted_moments"], np.hsplit(totals["products"], components), strict=True
    ):
        factor, _ = lapack.dpftrf(rank, weighted + EMPTY_COUNT * _identity(rank))
        blocks.append(lapack.dpftrs(rank, factor, products)[0])
    return make_extractor(cholesky(moment) @ np.hstack(blocks), components)


def batch_size(extractor: Arrays) -> int:
    return max(32, BATCH_VALUES // sum(extractor[n].shape[1] for n in ("loadings", "precisions")))


def _posteriors(counts: Floats, sums: Floats, extractor: Arrays) -> tuple[Floats, Floats]:
    """The means, and the packed Cholesky factors of the precisions."""
    rank = len(extractor["loadings"])
    means, factors = sums @ extractor["loadings"].T, counts @ extractor["precisions"]
    for mean, factor in zip(means, factors, strict=True):
        factor[:] = lapack.spftrf(rank, factor + _identity(rank))[0]
        mean[:] = lapack.spftrs(rank, factor, mean[:, None])[0][:, 0]
    return means, factors


@cache
def _packing(size: int) -> tuple[Array, ...]:
    """The row and the column of each value in a packed matrix."""
    return tuple(lapack.dtrttf(grid)[0].astype(np.intp) for grid in np.indices((size, size)))


@cache
def _identity(size: int) -> Floats:
    return np.equal(*_packing(size)).astype(np.float32)
