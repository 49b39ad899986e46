"""A small speaker network with CAM++'s kinds of layer, laid out as PyTorch exports them.

Its weights are random. Pooled random features still tell generated voices apart.
"""

from itertools import count

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SEGMENT = 25


def write_network(
    path, *, seed=0, rectified=True, shape=("batch", "frames", 80), pooled=True, outlier=1
):
    """`outlier` multiplies one channel of a layer that the next ignores, which ruins rounding."""
    rng, numbers, nodes, constants = np.random.default_rng(seed), count(), [], []

    def node(kind, *inputs, **attributes):
        names = [each if isinstance(each, str) else constant(each) for each in inputs]
        nodes.append(helper.make_node(kind, names, [f"t{next(numbers)}"], **attributes))
        return nodes[-1].output[0]

    def constant(value):
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        constants.append(numpy_helper.from_array(array, f"c{next(numbers)}"))
        return constants[-1].name

    def convolve(x, inputs, outputs, *kernel, made=1, read=1, **attributes):
        weights = rng.normal(0, (inputs * np.prod(kernel)) ** -0.5, (outputs, inputs, *kernel))
        weights[0] *= made
        weights[:, 0] *= read
        pads = [size // 2 for size in kernel] * 2
        return node("Conv", x, weights, rng.normal(0, 0.1, outputs), pads=pads, **attributes)

    def normalise(x, channels):
        gain, variance = rng.uniform(0.5, 1.5, (2, channels))
        return node("BatchNormalization", x, gain, *rng.normal(0, 0.2, (2, channels)), variance)

    def mask(x):
        pooling = {"kernel_shape": [SEGMENT], "strides": [SEGMENT], "ceil_mode": 1}
        means = node("Unsqueeze", node("AveragePool", x, **pooling), [-1])
        repeated = node("Reshape", node("Expand", means, [1, 1, 1, SEGMENT]), [0, 0, -1])
        cut = node("Slice", repeated, [0], node("Gather", node("Shape", x), [2]), [2])
        context = node("Add", node("ReduceMean", x, axes=[-1]), cut)
        return node("Sigmoid", convolve(node("Relu", convolve(context, 32, 16, 1)), 16, 16, 1))

    x = node("Unsqueeze", node("Transpose", "feats", perm=[0, 2, 1]), [1])
    x = node("Relu", convolve(x, 1, 8, 3, 3, strides=[2, 1]))
    inner = node("Relu", convolve(x, 8, 8, 3, 3, made=outlier))
    shortcut = convolve(x, 8, 8, 1, 1)
    x = node("Relu", node("Add", convolve(inner, 8, 8, 3, 3, read=outlier == 1), shortcut))
    x = node("Relu", convolve(node("Reshape", x, [0, 320, -1]), 320, 64, 3, strides=[2]))
    for channels in (64, 80):
        inner = node("Relu", convolve(node("Relu", normalise(x, channels)), channels, 32, 1))
        x = node("Concat", x, node("Mul", convolve(inner, 32, 16, 3), mask(inner)), axis=1)
    x = node("Relu", convolve(node("Relu", normalise(x, 96)), 96, 96, 1))
    if pooled:
        x = node("MatMul", node("ReduceMean", x, axes=[-1], keepdims=0), rng.normal(size=(96, 48)))
    x = node("Relu", x) if rectified else x
    given = helper.make_tensor_value_info("feats", TensorProto.FLOAT, shape)
    result = helper.make_tensor_value_info(x, TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "tiny", [given], [result], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    onnx.save(model, path)
    return str(path)
