"""A small network of rectified layers, and Adam (Kingma and Ba, 2015) to train it."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from spkdask.arrays import Floats
from spkdask.jit import kernel

Layers = Sequence[Floats]
"""Each layer is (inputs + 1, outputs): its weights, and its biases in the last row."""

MOMENTUM, SMOOTHING = np.float32(0.9), np.float32(0.99)
NO_DENORMALS = np.float32(1e-20)  # an idle unit's averages would decay into slow arithmetic


def random_layers(widths: Sequence[int], rng: np.random.Generator) -> list[Floats]:
    return [
        np.vstack([rng.normal(0, inputs**-0.5, (inputs, outputs)), np.zeros(outputs)], dtype="f")
        for inputs, outputs in pairwise(widths)
    ]


def activations(inputs: Floats, layers: Layers) -> list[Floats]:
    """The inputs (n, widths[0]), then each layer's outputs. The last layer is not rectified."""
    values = [inputs]
    for depth, layer in enumerate(layers, 1):
        outputs = values[-1] @ layer[:-1]
        outputs += layer[-1]
        values.append(outputs if depth == len(layers) else np.maximum(outputs, 0, out=outputs))
    return values


def gradients(values: Sequence[Floats], layers: Layers, slopes: Floats) -> list[Floats]:
    """A loss's gradient for each layer, from `activations` and its `slopes` at the outputs."""
    found = [np.empty_like(layer) for layer in layers]
    for depth in reversed(range(len(layers))):
        np.matmul(values[depth].T, slopes, out=found[depth][:-1])
        found[depth][-1] = slopes.sum(axis=0)
        if depth:
            slopes = slopes @ layers[depth][:-1].T
            slopes *= values[depth] > 0
    return found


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
