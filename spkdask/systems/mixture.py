"""Gaussian mixtures with diagonal covariances: EM and MAP adaptation."""

from collections.abc import Iterator

import numpy as np

from spkdask.arrays import Array, Arrays, Floats
from spkdask.jit import kernel

BLOCK_VALUES = 1 << 17  # log densities held at once: half a megabyte stays in cache
VARIANCE_FLOOR = 0.01  # of the variance of all the frames
NEGLIGIBLE_LOG_RATIO = np.float32(-9)  # a ten-thousandth of the best component's posterior
SUMMED_FRAMES = 4096  # in float32, before the sums go on in float64


def statistics(frames: Floats, mixture: Arrays) -> Array:
    """The E-step: (components, 1 + 2d) sums of the posterior times [1, x, x²]."""
    natural = mixture["natural"]
    totals = np.zeros(natural.shape)
    for first in range(0, len(frames), SUMMED_FRAMES):
        part = np.zeros(totals.shape, np.float32)
        for moments in moment_blocks(frames[first : first + SUMMED_FRAMES], len(natural)):
            _add_posteriors(moments, moments @ natural.T, part)
        totals += part
    return totals


def maximise(totals: Array) -> Arrays:
    """The M-step. A trace of the overall statistics keeps an empty component alive."""
    overall = totals.sum(axis=0, keepdims=True) / totals[:, 0].sum()
    counts, means, variances = _moments(totals + 1e-3 * overall)
    floor = np.maximum(VARIANCE_FLOOR * _moments(overall)[2], 1e-8)
    return make_mixture(counts / counts.sum(), means, np.maximum(variances, floor))


def make_mixture(weights: Array, means: Array, variances: Array) -> Arrays:
    """A mixture, with the `natural` parameters that give log densities in one product."""
    spread = (np.log(2 * np.pi * variances) + means**2 / variances).sum(axis=1)
    natural = np.column_stack([np.log(weights) - spread / 2, means / variances, -0.5 / variances])
    arrays = {"weights": weights, "means": means, "variances": variances, "natural": natural}
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def grow(frames: Floats, *, components: int, rng: np.random.Generator) -> Arrays:
    """A start for EM: split the heaviest components until there are enough.

    `frames` must be in random order: each size is refined on just enough of the first ones, so
    the whole costs about as much as a few passes at the final size.
    """
    mixture = make_mixture(np.ones(1), frames.mean(axis=0)[None], frames.var(axis=0)[None] + 1e-8)
    while (size := len(mixture["weights"])) < components:
        mixture = _split(mixture, min(size, components - size), rng)
        for _ in range(4):
            mixture = maximise(statistics(frames[: max(100 * size, 10_000)], mixture))
    return mixture


def adapt_means(frames: Floats, mixture: Arrays, *, relevance: float) -> Floats:
    """MAP estimates (components, d) of the means (Reynolds, Quatieri and Dunn, 2000)."""
    totals = statistics(frames, mixture)
    counts, sums = totals[:, :1], totals[:, 1 : 1 + frames.shape[1]]
    return ((sums + relevance * mixture["means"]) / (counts + relevance)).astype(np.float32)


def moment_blocks(frames: Floats, components: int) -> Iterator[Floats]:
    """Blocks of [1, x, x²]. Their product with `natural` is the weighted log densities."""
    rows = max(256, BLOCK_VALUES // components)
    for first in range(0, len(frames), rows):
        block = frames[first : first + rows]
        yield np.hstack([np.ones((len(block), 1), np.float32), block, block * block])


def _moments(totals: Array) -> tuple[Array, Array, Array]:
    means, squares = np.hsplit(totals[:, 1:] / totals[:, :1], 2)
    return totals[:, 0], means, squares - means**2


def _split(mixture: Arrays, count: int, rng: np.random.Generator) -> Arrays:
    weights, means, variances = (mixture[name].copy() for name in ("weights", "means", "variances"))
    heaviest = np.argsort(-weights, kind="stable")[:count]
    step = 0.2 * np.sqrt(variances[heaviest]) * rng.choice([-1, 1], (count, means.shape[1]))
    weights[heaviest] /= 2
    means[heaviest] -= step
    return make_mixture(
        np.concatenate([weights, weights[heaviest]]),
        np.concatenate([means, means[heaviest] + 2 * step]),
        np.concatenate([variances, variances[heaviest]]),
    )


@kernel
def ordered_bits(bits: np.int32) -> np.int32:
    """A float's bits as an integer of the same order, or back. Integer maxima vectorise."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@kernel
def _add_posteriors(moments: Floats, log_densities: Floats, totals: Floats) -> None:
    """Add each frame's moments to the few components that have more than a trace of it."""
    bits, columns = log_densities.view(np.int32), log_densities.shape[1]
    likely, shares = np.empty(columns + 1, np.uint32), np.empty(columns, np.float32)
    for t in range(len(moments)):
        highest = np.int32(-(2**31))
        for k in range(columns):
            highest = max(highest, ordered_bits(bits[t, k]))
        peak = np.int32(ordered_bits(highest)).view(np.float32)
        count, total = np.uint64(0), np.float32(0)
        for k in range(columns):  # without a branch, which would be a guess each time
            likely[count] = k
            count += np.uint64(log_densities[t, k] - peak > NEGLIGIBLE_LOG_RATIO)
        for at in range(count):
            shares[at] = np.exp(log_densities[t, likely[at]] - peak)
            total += shares[at]
        for at in range(count):
            component, posterior = likely[at], shares[at] / total
            for i in range(moments.shape[1]):
                totals[component, i] += posterior * moments[t, i]
