"""A network's convolutions in 8-bit integers, with a step size for each channel.

ONNX Runtime's own quantiser gives a whole tensor one step size, and leaves batch normalisation in
floating point. Here each channel's step is folded into the weights on either side, and
normalisation becomes a convolution, so a dense block stays in bytes from end to end.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from spkdask.arrays import Array
from spkdask.systems.embedding.graph import Graph, Node

KINDS = ("Conv", "BatchNormalization", "Add", "Concat")
FEWEST_POSITIONS = 16  # a layer with fewer outputs a channel on a probe is not worth rounding

# Real speech stirs channels that the probes leave nearly still, and clipping costs more than
# rounding. So every channel gets room for a multiple of the median channel's peak, and then some.
LEAST_PEAK = 1.8
HEADROOM = 1.6

ONE = np.float32(1)

Probe = Callable[[bytes], Iterable[list[Array]]]
"""Gives a model's outputs on each of some inputs."""


class Extent(NamedTuple):
    """What a tensor held on the probes. The arrays broadcast over one item of its batch."""

    peaks: Array
    means: Array
    signed: bool


class Bytes(NamedTuple):
    """A tensor whose values are (byte − zero) × the channel's step."""

    name: str
    steps: Array
    zero: np.uint8


def quantise(graph: Graph, probe: Probe) -> None:
    """Every tensor keeps its name, and turns back into floats only if a float layer reads it."""
    quantiser = _Quantiser(graph, probe)
    for node in graph.nodes():
        quantiser.rewrite(node)


class _Quantiser:
    def __init__(self, graph: Graph, probe: Probe) -> None:
        self._graph, self._readers = graph, graph.readers()
        self._bytes: dict[str, Bytes] = {}
        self._extents = self._measure(probe)

    def rewrite(self, node: Node) -> None:
        if node.kind not in KINDS or (result := self._result(node)) not in self._extents:
            return
        held = [self._bytes.get(name) for name in node.inputs]
        if node.kind == "Conv" and self._is_worth_rounding(node):
            made = self._convolution(node)
        elif node.kind == "BatchNormalization" and held[0]:
            made = self._normalisation(node, held[0])
        elif node.kind == "Add" and all(each and not np.ptp(each.steps) for each in held):
            made = self._sum(node)
        elif node.kind == "Concat" and node.attributes["axis"] == 1 and any(held):
            self._bytes[node.output] = self._concatenation(node)
            return
        else:
            return
        self._bytes[result] = made
        whole_steps = self._graph.add("DequantizeLinear", made.name, ONE, made.zero)
        self._graph.replace(result, self._graph.add("Mul", whole_steps, made.steps))

    def _measure(self, probe: Probe) -> dict[str, Extent]:
        nodes = [node for node in self._graph.nodes() if node.kind in KINDS]
        names = {name for node in nodes for name in (*node.inputs, self._result(node))}
        watched = sorted(names & self._graph.makers.keys())
        seen = defaultdict(list)
        for outputs in probe(self._graph.serialised(watched)):
            for name, values in zip(watched, outputs, strict=True):
                if values.ndim > 2 and values[0, 0].size >= FEWEST_POSITIONS:
                    over: Any = {"axis": tuple(range(1, values.ndim - 1)), "keepdims": True}
                    seen[name].append([f(values[0], **over) for f in (np.min, np.max, np.mean)])
        extents = {}
        for name, summaries in seen.items():
            lows, highs, means = np.swapaxes(summaries, 0, 1)
            extents[name] = Extent(np.maximum(-lows, highs).max(0), means.mean(0), lows.min() < 0)
        return extents

    def _result(self, node: Node) -> str:
        """A rectifier that alone follows `node` comes free, since bytes saturate at 0."""
        readers = self._readers[node.output]
        return readers[0].output if [each.kind for each in readers] == ["Relu"] else node.output

    def _is_worth_rounding(self, convolution: Node) -> bool:
        """A first layer that reads one channel is cheap, and is best left exact."""
        source, *parameters = convolution.inputs
        return (
            source in self._extents
            and all(name in self._graph.constants for name in parameters)
            and convolution.attributes.get("group", 1) == 1
            and len(self._extents[source].peaks) > 1
        )

    def _scale(self, name: str) -> tuple[Array, np.uint8]:
        """The steps and the zero of a tensor's bytes."""
        peaks, _, signed = self._extents[name]
        if peaks.ndim == 3 or any(reader.kind == "Add" for reader in self._readers[name]):
            peaks = np.full_like(peaks, peaks.max() / 1.15 or 1)  # `_sum` needs equal steps
        else:
            peaks = np.maximum(
                peaks, LEAST_PEAK * np.median(peaks[peaks > 0] if peaks.any() else 1)
            )
        steps = HEADROOM * peaks / (127 if signed else 255)
        return steps.astype(np.float32), np.uint8(128 if signed else 0)

    def _as_bytes(self, name: str) -> Bytes:
        if name in self._bytes:
            return self._bytes[name]
        steps, zero = self._scale(name)
        if np.ptp(steps):
            scaled = (self._graph.add("Mul", name, 1 / steps), ONE)
        else:
            scaled = (name, steps.flat[0])
        return Bytes(self._graph.add("QuantizeLinear", *scaled, zero), steps, zero)

    def _convolution(self, node: Node) -> Bytes:
        source = self._as_bytes(node.inputs[0])
        weights, *bias = (self._graph.constants[name] for name in node.inputs[1:])
        usual = self._extents[node.inputs[0]].means / source.steps
        return self._linear(node, source, weights * source.steps, sum(bias), usual, node.attributes)

    def _normalisation(self, node: Node, source: Bytes) -> Bytes:
        gain, bias, mean, variance = (self._graph.constants[name] for name in node.inputs[1:])
        gain = gain / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
        weights = (source.steps.T * gain).T[:, None]
        return self._linear(node, source, weights, bias - gain * mean, 0, {"group": len(gain)})

    def _linear(
        self, node: Node, source: Bytes, weights: Array, bias: Any, usual: Any, attributes: dict
    ) -> Bytes:
        """`weights` apply to the bytes of `source`, whose means are `usual`."""
        steps, zero = self._scale(self._result(node))
        weights, bias = weights / steps[:, None], bias / steps.ravel()
        within = tuple(range(1, weights.ndim))
        units = np.maximum(np.abs(weights).max(within) / 127, np.abs(bias) / 2**30 + 1e-12)
        rounded = np.rint(weights.T / units).T
        # Pooling over time averages out the rounding of activations, but not that of weights.
        bias = bias + ((weights - (rounded.T * units).T) * usual).sum(within)
        name = self._graph.add(
            "QLinearConv",
            *(source.name, ONE, source.zero),
            *(rounded.astype(np.int8, order="C"), units.astype(np.float32), np.int8(0)),
            *(ONE, zero, np.rint(bias / units).astype(np.int32)),
            **attributes,
        )
        return Bytes(name, steps, zero)

    def _sum(self, node: Node) -> Bytes:
        steps, zero = self._scale(self._result(node))
        terms = [self._bytes[name] for name in node.inputs]
        operands = [part for term in terms for part in (term.name, term.steps.flat[0], term.zero)]
        name = self._graph.add("QLinearAdd", *operands, steps.max(), zero, domain="com.microsoft")
        return Bytes(name, np.full_like(steps, steps.max()), zero)

    def _concatenation(self, node: Node) -> Bytes:
        """The parts must share a zero, so those without a sign are rounded again with one."""
        for name in node.inputs:
            if name in self._bytes and not self._bytes[name].zero:
                del self._bytes[name]
            self._extents[name] = self._extents[name]._replace(signed=True)
        parts = [self._as_bytes(name) for name in node.inputs]
        name = self._graph.add("Concat", *(part.name for part in parts), axis=1)
        return Bytes(name, np.concatenate([part.steps for part in parts]), parts[0].zero)
