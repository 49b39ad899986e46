"""One vector for a stretch of speech: how the frames that use each atom differ from the usual.

An atom counts as two cells, one for each sign of its coefficient. A frame belongs to its cells in
proportion to the size of its coefficients.
"""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from spkdask.arrays import Array, Floats
from spkdask.jit import kernel

Coded = tuple[Floats, csr_array, Floats]
"""Frames (n, d), their codes (n, atoms) and their weights (n)."""

PRIOR_FRAMES = 20  # a rare cell's deviation leans on that of all the frames


def pool(coded: Coded, *, pieces: int = 1) -> Floats:
    """Each cell's weighted sum of [1, frame], for equal runs of frames: (pieces, cells, 1 + d)."""
    frames, codes, weights = coded
    sums = np.zeros((pieces, 2 * codes.shape[1], 1 + frames.shape[1]), np.float32)
    _add_frames(frames, codes.data, codes.indices, codes.indptr, weights, sums)
    return sums


def cell_moments(recordings: Iterable[Coded]) -> tuple[Floats, Floats]:
    """The mean and the deviation (cells, d) of the frames in each cell."""
    totals = sum(
        pool((np.hstack([frames, frames**2]), codes, weights))[0].astype(np.float64)
        for frames, codes, weights in recordings
    )
    counts = totals[:, :1] + 1e-6
    sums, squares = np.hsplit(totals[:, 1:], 2)
    overall = squares.sum(axis=0) / counts.sum() - (sums.sum(axis=0) / counts.sum()) ** 2
    variances = (squares - sums**2 / counts + PRIOR_FRAMES * overall) / (counts + PRIOR_FRAMES)
    deviations = np.sqrt(np.maximum(variances, 1e-8))
    return (sums / counts).astype(np.float32), deviations.astype(np.float32)


def residual_vectors(
    sums: Floats, means: Floats, deviations: Floats, *, relevance: float
) -> Floats:
    """Unit vectors (pieces, cells × d) of standardised mean residuals, shrunk in rare cells."""
    counts = sums[..., :1]
    residuals = (sums[..., 1:] - counts * means) / ((counts + relevance) * deviations)
    return unit(residuals.reshape(len(sums), -1))


def unit(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors) + np.float32(1e-30))
    return vectors / lengths[..., None]


@kernel
def _add_frames(
    frames: Floats, values: Floats, atoms: Array, starts: Array, weights: Floats, sums: Floats
) -> None:
    for t in range(len(frames)):
        frame, piece = frames[t], sums[t * len(sums) // len(frames)]
        for at in range(starts[t], starts[t + 1]):
            share, cell = weights[t] * abs(values[at]), piece[2 * atoms[at] + (values[at] > 0)]
            cell[0] += share
            for i in range(len(frame)):
                cell[i + 1] += share * frame[i]
