"""A small time-delay network of rectified layers, and Adam (Kingma and Ba, 2015) to train it."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.jit import kernel

Layers = Sequence[Floats]
"""Each layer is (inputs + 1, outputs): its weights, and its biases in the last row."""
Context = tuple[int, ...]
"""Offsets from a frame."""

MOMENTUM, SMOOTHING = np.float32(0.9), np.float32(0.99)
NO_DENORMALS = np.float32(1e-20)  # an idle unit's averages would decay into slow arithmetic


def random_layer(inputs: int, outputs: int, rng: np.random.Generator) -> Floats:
    return np.vstack([rng.normal(0, inputs**-0.5, (inputs, outputs)), np.zeros(outputs)], dtype="f")


def in_context(values: Floats, context: Context, frames: Array | None = None) -> Floats:
    """Each frame's neighbours side by side. The first and last frames repeat past the ends."""
    frames = np.arange(len(values)) if frames is None else frames
    neighbours: Array = np.add.outer(frames, context)
    return values.take(neighbours, axis=0, mode="clip").reshape(len(frames), -1)


def activations(inputs: Floats, layers: Layers, contexts: Sequence[Context]) -> list[Floats]:
    """What each layer takes, a row for each frame, and then the outputs, which are not rectified.

    `contexts` are those of the layers after the first.
    """
    values = [inputs]
    for layer, context in zip_longest(layers, contexts):
        outputs = values[-1] @ layer[:-1]
        outputs += layer[-1]
        if context:
            np.maximum(outputs, 0, out=outputs)
        values.append(outputs if context in (None, (0,)) else in_context(outputs, context))
    return values


def gradients(
    values: Sequence[Floats], layers: Layers, slopes: Floats, contexts: Sequence[Context]
) -> list[Floats]:
    """A loss's gradient for each layer, from `activations` and its `slopes` at the outputs."""
    found = [np.empty_like(layer) for layer in layers]
    for depth in reversed(range(len(layers))):
        np.matmul(values[depth].T, slopes, out=found[depth][:-1])
        found[depth][-1] = slopes.sum(axis=0)
        if depth:
            slopes = slopes @ layers[depth][:-1].T
            slopes = _passed_down(slopes, values[depth], np.array(contexts[depth - 1]))
    return found


@kernel
def _passed_down(slopes: Floats, values: Floats, context: Array) -> Floats:
    """The transpose of rectifying and `in_context`, which gave `values`."""
    width = slopes.shape[1] // len(context)
    below = np.zeros((len(slopes), width), slopes.dtype)
    for t in range(len(slopes)):
        for at, offset in enumerate(context):
            total, part = below[min(max(t + offset, 0), len(slopes) - 1)], at * width
            slope, value = slopes[t, part : part + width], values[t, part : part + width]
            for i in range(width):
                total[i] += slope[i] if value[i] > 0 else np.float32(0)
    return below


class Adam:
    """Moves `layers`, in place, against their gradients."""

    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self._moments = [np.zeros((2, layer.size), np.float32) for layer in layers]
        self._steps = 0

    def step(self, slopes: Layers, rate: float) -> None:
        self._steps += 1
        rate *= np.sqrt(1 - SMOOTHING**self._steps) / (1 - MOMENTUM**self._steps)
        for layer, slope, (mean, square) in zip(self._layers, slopes, self._moments, strict=True):
            _descend(layer.reshape(-1), slope.reshape(-1), mean, square, np.float32(rate))


@kernel
def _descend(
    weights: Floats, slope: Floats, mean: Floats, square: Floats, rate: np.float32
) -> None:
    one = np.float32(1)
    for i in range(len(weights)):
        mean[i] = MOMENTUM * mean[i] + (one - MOMENTUM) * slope[i] + NO_DENORMALS
        square[i] = SMOOTHING * square[i] + (one - SMOOTHING) * slope[i] * slope[i] + NO_DENORMALS
        weights[i] -= rate * mean[i] / (np.sqrt(square[i]) + np.float32(1e-8))
