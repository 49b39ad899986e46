"""CAM++'s context-aware masks, computed once for each segment and not for each frame.

A mask depends on the mean of its segment and of the recording, so it is the same for all of a
segment's frames. As exported, the network repeats those means for every frame first.
"""

from functools import cache

import numpy as np

from spkdask.systems.embedding.graph import Graph, Node

MASK_LAYERS = ("Conv", "Relu", "Conv", "Add")  # from the sigmoid backwards
REPEATING = ("Slice", "Reshape", "Expand", "Unsqueeze")


def mask_by_segment(graph: Graph) -> int:
    """Rewrite every mask in `graph`, and count them. Other architectures have none."""
    masks = [found for node in graph.nodes() if (found := _match(graph, node))]
    # Every masked layer has as many frames as the first, so all can share its segments.
    segments = cache(lambda length: _segments(graph, masks[0][1], length))
    for layers, frames, length in masks:
        averaging, owners = segments(length)
        mask = _swapped(graph, graph.add("MatMul", averaging, _swapped(graph, frames)))
        for layer in reversed(layers):
            mask = graph.add(layer.kind, mask, *layer.inputs[1:], **layer.attributes)
        repeated = graph.add("Gather", _swapped(graph, mask), owners, axis=1)
        graph.replace(layers[0].output, _swapped(graph, repeated))
    return len(masks)


def _match(graph: Graph, sigmoid: Node) -> tuple[list[Node], str, int] | None:
    """If `sigmoid` ends a mask: its layers, last first, the frames it reads, a segment's length."""
    if sigmoid.kind != "Sigmoid":
        return None
    layers = [sigmoid]
    for kind in MASK_LAYERS:
        if not (layer := graph.maker(layers[-1].inputs[0], kind)):
            return None
        layers.append(layer)
    whole, part = layers.pop().inputs
    while repeating := graph.maker(part, *REPEATING):
        part = repeating.inputs[0]
    mean, pool = graph.maker(whole, "ReduceMean"), graph.maker(part, "AveragePool")
    return (layers, mean.inputs[0], pool.attributes["strides"][0]) if mean and pool else None


def _segments(graph: Graph, frames: str, length: int) -> tuple[str, str]:
    """A matrix (segments, frames) that adds the recording's mean to each segment's, and each
    frame's segment."""
    add, zero, one = graph.add, np.int64(0), np.int64(1)
    count = add("Gather", add("Shape", frames), np.int64(2))
    owners = add("Div", add("Range", zero, count, one), np.int64(length))
    starts = add("Reshape", add("Range", zero, count, np.int64(length)), np.array([-1, 1]))
    inside = add("Equal", add("Div", starts, np.int64(length)), owners)
    sizes = add("Min", _as_float(graph, add("Sub", count, starts)), np.float32(length))
    own = add("Div", _as_float(graph, inside), sizes)
    return add("Add", own, add("Reciprocal", _as_float(graph, count))), owners


def _as_float(graph: Graph, name: str) -> str:
    return graph.add("Cast", name, to=1)


def _swapped(graph: Graph, name: str) -> str:
    """Channels and frames exchanged. Beside 8-bit layers, ONNX Runtime cancels these."""
    return graph.add("Transpose", name, perm=[0, 2, 1])
