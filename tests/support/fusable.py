"""Seeded random graphs that chain the patterns which ONNX Runtime's optimizers look for.

Each pattern takes a four-dimensional tensor and gives another. Its details are drawn so that it is
often just beside what the optimizer expects: another axis, type, order or broadcast.
"""

import random

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from builder import Graph


class Chain(Graph):
    """``x`` is the last tensor so far, and ``shape`` its shape."""

    def __init__(self, seed):
        super().__init__(seed)
        self.draw = random.Random(seed)
        side = self.draw.choice((4, 6))
        self.shape = [self.draw.choice((1, 2)), self.draw.choice((3, 4, 16)), side, side]
        self.x = self.input("x", self.shape)
        self.extra_outputs = []

    def one(self, *options):
        return self.draw.choice(options)

    def either_way(self, op_type, a, b):
        return getattr(self, op_type)(*self.one((a, b), (b, a)))

    def broadcast(self, mean=0.0):
        _, channels, height, width = self.shape
        shape = self.one((1,), (width,), (width,), (height, 1), (channels, 1, 1), (1, 1, 1, width))
        return self.weight(*shape, scale=0.5, mean=mean)

    def activate(self, x):
        bounds = sorted(self.draw.sample((-1.0, -0.25, 0.0, 0.5, 6.0), 2))
        return self.one(
            lambda: self.Relu(x),
            lambda: self.Tanh(x),
            lambda: self.Sigmoid(x),
            lambda: self.LeakyRelu(x, alpha=0.2),
            lambda: self.HardSigmoid(x, alpha=0.3),
            lambda: self.Clip(x, *bounds),
            lambda: self.Clip(self.Relu(x), *bounds),
            lambda: x,
        )()

    def batch_norm(self, x, size):
        scale, bias, mean = (self.weight(size, scale=0.5, mean=m) for m in (1, 0, 0))
        variance = self.random.uniform(0.01, 1, size)
        return self.BatchNormalization(x, scale, bias, mean, variance, epsilon=self.one(1e-5, 0.1))

    def quantized(self, x):
        dtype = self.one(np.uint8, np.int8)
        scale, zero = self.one(0.02, 0.05), dtype(self.one(0, 3, 100))
        return self.DequantizeLinear(self.QuantizeLinear(x, scale, zero), scale, zero)


def padded_window(g):
    pads = [0, 0, 1, 1, 0, 0, 1, 1]
    x = g.Pad(g.x, pads, g.one(0.0, 0.0, 1.0), mode=g.one("constant", "constant", "edge"))
    channels = g.shape[1]
    return g.one(
        lambda: g.MaxPool(x, kernel_shape=[3, 3]),
        lambda: g.AveragePool(x, kernel_shape=[3, 3], count_include_pad=g.one(0, 1)),
        lambda: g.AveragePool(x, kernel_shape=[5, 5], pads=[1] * 4, count_include_pad=g.one(0, 1)),
        lambda: g.Conv(x, g.weight(channels, channels, 3, 3, scale=0.2)),
    )()


def convolution(g):
    channels = g.shape[1]
    group, kernel = g.one(1, channels), g.one(1, 3)
    weight = g.weight(channels, channels // group, kernel, kernel, scale=0.3)
    bias = g.one((), (g.weight(channels),))
    x = g.Conv(g.x, weight, *bias, group=group, pads=[kernel // 2] * 4)
    x = g.one(
        lambda: g.batch_norm(x, channels),
        lambda: g.either_way(g.one("Add", "Mul"), x, g.broadcast()),
        lambda: g.either_way("Add", x, g.x),
        lambda: g.either_way("Add", x, g.GlobalAveragePool(g.x)),
    )()
    return g.activate(x)


def normalization(g):
    axes = g.one([-1], [-1], [3], [2], [2, 3], [1])
    x = g.either_way("Add", g.x, g.Tanh(g.x)) if g.one(0, 1) else g.x
    x = g.Sub(x, g.ReduceMean(x, axes)) if g.one(0, 1) else x
    variance = g.ReduceMean(g.Pow(x, g.one(2.0, 2.0, 4.0)), g.one(axes, axes, [-1]))
    unit = g.Div(x, g.Sqrt(g.either_way("Add", variance, g.one(1e-5, 1e-2))))
    scaled = g.either_way("Mul", unit, g.broadcast(1))
    return g.either_way("Add", scaled, g.broadcast()) if g.one(0, 1) else scaled


def skip_normalization(g):
    shape, width = g.shape, g.shape[3]
    x = g.Reshape(g.x, [shape[0], -1, width])
    biased = g.Add(g.MatMul(x, g.weight(width, width)), g.weight(width))
    total = g.either_way("Add", g.one(biased, g.Tanh(x)), x)
    axis = g.one(-1, -1, 1)
    return g.Reshape(g.LayerNormalization(total, g.weight(width, mean=1), axis=axis), shape)


def gelu(g):
    x = g.either_way("Add", g.x, g.broadcast()) if g.one(0, 1) else g.x
    if g.one(0, 1):
        return g.either_way("Mul", x, g.Sigmoid(g.either_way("Mul", x, g.one(1.702, 1.0, -2.0))))
    inner = g.Add(g.Erf(g.Div(x, g.one(2**0.5, 2**0.5, 1.4))), 1.0)
    return g.Mul(g.Mul(x, inner), 0.5) if g.one(0, 1) else g.Mul(g.Mul(x, 0.5), inner)


def product(g):
    width = g.shape[3]
    x = g.Transpose(g.x, perm=[0, 1, 3, 2]) if g.one(0, 1) else g.x
    x = g.one(lambda: g.Mul(x, 0.5), lambda: g.Div(x, [[2.0]]), lambda: x)()
    other = g.one(g.weight(width, width), g.Transpose(g.Tanh(g.x), perm=[0, 1, 3, 2]))
    x = g.MatMul(x, other)
    return g.one(
        lambda: g.Div(x, 3.0),
        lambda: g.Div(3.0, g.Add(g.Abs(x), 1.0)),
        lambda: g.either_way("Add", x, g.broadcast()),
    )()


def gemm(g):
    width = g.shape[3]
    x = g.Reshape(g.x, [-1, width])
    turned = g.one(0, 1)
    x = g.one(
        lambda: g.MatMul(x, g.weight(width, width)),
        lambda: g.Gemm(
            g.Transpose(x, perm=[1, 0] if turned else [0, 1]),
            g.weight(width, width),
            transA=turned,
            transB=g.one(0, 1),
            alpha=g.one(1.0, 0.5),
            beta=g.one(1.0, 2.0),
        ),
    )()
    x = g.one(
        lambda: g.batch_norm(x, width),
        lambda: g.Sum(x, g.weight(width)),
        lambda: g.Add(x, g.weight(width)),
    )()
    return g.Reshape(g.activate(x), g.shape)


def transposed(g):
    order = g.draw.sample(range(4), 4)
    x, axis = g.Transpose(g.x, perm=order), g.draw.randrange(-4, 4)
    x = g.one(
        lambda: g.Softmax(x, axis=axis),
        lambda: g.Sub(x, g.ReduceMax(x, [axis])),
        lambda: g.Slice(x, [-1], [-99], [axis], [-1]),
        lambda: g.CumSum(x, np.int64(axis)),
        lambda: g.activate(x),
    )()
    return g.Transpose(x, perm=np.argsort(order).tolist())


def casts(g):
    middle = g.one(TensorProto.INT32, TensorProto.BOOL, TensorProto.DOUBLE, TensorProto.INT8)
    last = g.one(TensorProto.INT64, TensorProto.BOOL, TensorProto.DOUBLE, TensorProto.FLOAT)
    x = g.Cast(g.Cast(g.Mul(g.Tanh(g.x), 3.0), to=middle), to=last)
    return g.Add(g.Cast(x, to=TensorProto.FLOAT), g.x)


def near_identities(g):
    safe = g.Add(g.Abs(g.x), 1.0)
    return g.one(
        lambda: g.either_way(g.one("Add", "Sub"), g.x, g.one(0.0, [0.0])),
        lambda: g.either_way(g.one("Mul", "Div"), safe, g.one(1.0, [[1.0]])),
        lambda: g.either_way("Mul", g.Div(g.one(1.0, 2.0), safe), g.x),
        lambda: g.Where(g.Not(g.Less(g.x, 0.0)), g.x, g.Neg(safe)),
        lambda: g.Expand(g.Dropout(g.Identity(g.x)), g.one([1], g.shape)),
        lambda: g.Slice(g.x, [0], [2**63 - 1], [g.one(1, -1)]),
    )()


def rearranged(g):
    axis = g.one(2, 3, -1)
    order = g.draw.sample(range(g.shape[3]), g.shape[3])
    if g.one(0, 1):
        return g.Concat(*(g.Gather(g.x, [i], axis=axis) for i in order), axis=axis)
    rows = g.Unsqueeze(g.Gather(g.Shape(g.x), np.int64(g.one(0, 1, 2))), [0])
    return g.Reshape(g.Softmax(g.Reshape(g.x, g.Concat(rows, [-1], axis=0))), g.shape)


def quantized(g):
    x = g.quantized(g.x)
    x = g.one(
        lambda: g.activate(x),
        lambda: g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4),
        lambda: g.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=g.one(0, 1)),
        lambda: g.either_way(g.one("Add", "Mul"), x, g.quantized(g.Tanh(g.x))),
        lambda: g.Softmax(x, axis=g.one(1, -1)),
        lambda: g.Transpose(x, perm=[0, 1, 3, 2]),
    )()
    return g.quantized(x)


def masked_softmax(g):
    mask = g.Where(g.Less(g.broadcast(), -0.3), g.one(-1e4, -1e9), 0.0)
    x = g.Softmax(g.either_way("Add", g.x, mask), axis=g.one(-1, 2))
    return g.MatMul(x, g.Tanh(g.x))


def resampled(g):
    channels, order = g.shape[1], g.one([0, 2, 3, 1], [0, 1, 2, 3])
    mapping = g.one("asymmetric", "half_pixel", "align_corners")
    scales = np.float32([1, 1, 2, 2])[order]
    x = g.Conv(g.x, g.weight(channels, channels, 1, 1))
    x = g.Resize(
        g.Transpose(x, perm=order),
        "",
        scales,
        mode=g.one("nearest", "linear"),
        coordinate_transformation_mode=mapping,
    )
    x = g.Transpose(x, perm=np.argsort(order).tolist())
    pool = g.one(g.MaxPool, g.AveragePool)
    return pool(
        x,
        kernel_shape=[g.one(2, 3)] * 2,
        strides=[2, 2],
        auto_pad=g.one("SAME_UPPER", "SAME_LOWER"),
    )


def integer_product(g):
    width = g.shape[3]
    codes, scale, zero = g.DynamicQuantizeLinear(g.x, outputs=3)
    weight = g.random.integers(-60, 60, (width, width), np.int8)
    whole = g.Cast(g.MatMulInteger(codes, weight, zero, np.int8(g.one(0, 2))), to=TensorProto.FLOAT)
    factor = g.Mul(scale, g.Abs(g.Mul(g.one(g.broadcast(1), 1.0), 0.02)))
    x = g.either_way("Mul", whole, factor)
    return g.either_way("Add", x, g.broadcast()) if g.one(0, 1) else x


def quantized_weights(g):
    channels, width = g.shape[1], g.shape[3]
    is_product = g.one(0, 1)
    shape = (width, width) if is_product else (channels, channels, 1, 1)
    axis = g.one(0, 1)
    scales = g.one(np.float32(0.01), g.random.uniform(0.005, 0.02, shape[axis]))
    codes = g.random.integers(-60, 60, shape, np.int8)
    weight = g.DequantizeLinear(codes, scales, np.zeros(np.shape(scales), np.int8), axis=axis)
    x = (g.MatMul if is_product else g.Conv)(g.one(g.quantized, g.Identity)(g.x), weight)
    return g.one(g.quantized, g.Identity)(g.activate(x))


PATTERNS = [
    *(padded_window, convolution, normalization, skip_normalization, gelu, product, gemm),
    *(transposed, casts, near_identities, rearranged, quantized, masked_softmax, resampled),
    *(integer_product, quantized_weights),
]


def graph(seed):
    g = Chain(seed)
    for _ in range(g.draw.randint(2, 5)):
        g.x = g.draw.choice(PATTERNS)(g)
        if g.draw.random() < 0.1:
            g.extra_outputs.append(g.x)
    model = g.model(*dict.fromkeys([g.x, *g.extra_outputs]))
    needed, nodes = {each.name for each in model.graph.output}, []
    for node in reversed(g.nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    weights = [each for each in g.initializers if each.name in needed]
    live = helper.make_graph(nodes[::-1], "chain", g.inputs, model.graph.output, weights)
    model.graph.CopyFrom(live)
    return model


def inputs(model):
    shape = [each.dim_value for each in model.graph.input[0].type.tensor_type.shape.dim]
    return {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}


def error(model, disabled=()):
    """The relative error that optimizing causes in the first output, without onnxray."""
    options, data = onnxruntime.SessionOptions(), model.SerializeToString()
    options.intra_op_num_threads = 1
    try:
        optimized = onnxruntime.InferenceSession(data, options, disabled_optimizers=disabled)
        got = optimized.run(None, inputs(model))[0]
    except Exception:
        return np.inf
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = onnxruntime.InferenceSession(data, options).run(None, inputs(model))[0]
    return np.linalg.norm(got - expected) / (np.linalg.norm(expected) or 1)
