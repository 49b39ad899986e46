"""One vector for a stretch of speech: how the frames that use each atom differ from the usual.

An atom counts as two cells, one for each sign of its coefficient. A frame belongs to its cells in
proportion to the size of its coefficients.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from spkdask.arrays import Array, Floats
from spkdask.jit import kernel

RARE_CELL = 10.0  # a squared residual about as large as one frame leaves
PRIOR_FRAMES = 20  # a rare cell's deviation leans on that of all the frames


class Coded(NamedTuple):
    """Frames (n, d), their weights (n), and their codes (n, atoms)."""

    frames: Floats
    weights: Floats
    codes: csr_array


def pool(coded: Coded, *, pieces: int = 1) -> Floats:
    """Each cell's weighted sum of [1, frame], for equal runs of frames: (pieces, cells, 1 + d)."""
    frames, weights, codes = coded
    sums = np.zeros((pieces, 2 * codes.shape[1], 1 + frames.shape[1]), np.float32)
    _add_frames(frames, weights, codes.indptr, codes.indices, codes.data, sums)
    return sums


def cell_moments(recordings: Iterable[Coded]) -> tuple[Floats, Floats]:
    """The mean and the deviation (cells, d) of the frames in each cell."""
    totals = np.zeros(())
    for coded in recordings:
        powers = np.hstack([coded.frames, coded.frames**2])
        totals = totals + pool(coded._replace(frames=powers))[0].astype(float)
    counts = totals[:, :1] + 1e-6
    sums, squares = np.hsplit(totals[:, 1:], 2)
    overall = squares.sum(axis=0) / counts.sum() - (sums.sum(axis=0) / counts.sum()) ** 2
    variances = (squares - sums**2 / counts + PRIOR_FRAMES * overall) / (counts + PRIOR_FRAMES)
    deviations = np.sqrt(np.maximum(variances, 1e-8))
    return (sums / counts).astype(np.float32), deviations.astype(np.float32)


def residual_vectors(sums: Floats, means: Floats, deviations: Floats) -> Floats:
    """Unit vectors (pieces, cells × d) of each cell's standardised residuals.

    Every cell that has more than a few frames counts alike, so no one sound can dominate.
    """
    residuals = (sums[..., 1:] - sums[..., :1] * means) / deviations
    return unit(unit(residuals, softness=RARE_CELL).reshape(len(sums), -1))


def unit(vectors: Array, *, softness: float = 1e-30) -> Floats:
    """Divide by length along the last axis. Squared lengths under `softness` stay short."""
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + softness)[..., None]


@kernel
def _add_frames(
    frames: Floats, weights: Floats, starts: Array, atoms: Array, values: Floats, sums: Floats
) -> None:
    for t in range(len(frames)):
        frame, piece = frames[t], sums[t * len(sums) // len(frames)]
        for at in range(starts[t], starts[t + 1]):
            share, cell = weights[t] * abs(values[at]), piece[2 * atoms[at] + (values[at] > 0)]
            cell[0] += share
            for i in range(len(frame)):
                cell[i + 1] += share * frame[i]
