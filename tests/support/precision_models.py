"""Models that lose their results in float16, and inputs for them."""

import itertools

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

from builder import Graph

X = {"x": np.random.default_rng(0).standard_normal((8, 16), np.float32)}


def chain(middle):
    g = Graph()
    result, culprit = middle(g, g.linear(g.input("x", [8, 16]), 16, 16))
    return g.model(g.linear(result, 16, 16)), culprit


def overflow(g, x):
    large = g.Mul(x, 1e3)
    return g.Mul(square := g.Mul(large, large), 1e-6), square


def merged_decoder(cached):
    """As optimum merges decoders: one If around two graphs that share weights and names."""
    g = Graph()
    x, past = g.input("x", [8, 16]), g.input("past", ["past", 16])
    first, second = g.weight(16, 64), g.weight(64, 16)

    def branch(middle, with_past):
        inner = Graph()
        inner.counter = itertools.count(100)
        # Without a cache, `past` is empty and the other branch would fail.
        state = inner.Add(x, inner.Gather(past, 0)) if with_past else inner.Neg(x)
        y, _ = middle(inner, inner.MatMul(state, first))
        graph = inner.graph(inner.MatMul(y, second), state)
        for output in graph.output:
            output.CopyFrom(helper.make_tensor_value_info(output.name, 1, [8, 16]))
        return graph

    outputs = g.If(
        g.input("use_cache_branch", [1], TensorProto.BOOL),
        then_branch=branch(cached, True),
        else_branch=branch(harmless, False),
        outputs=2,
    )
    model = g.model(*outputs)
    for output in model.graph.output:
        output.CopyFrom(helper.make_tensor_value_info(output.name, 1, [8, 16]))
    return model


def harmless(g, x):
    return (g.Tanh(x),) * 2


FIRST_STEP = X | {"past": np.zeros((0, 16), "f"), "use_cache_branch": np.array([False])}
NEXT_STEP = X | {"past": X["x"][:3], "use_cache_branch": np.array([True])}
UNSIGNED = dict.fromkeys(["activation_type", "weight_type"], quantization.QuantType.QUInt8)


def overflowing(make, **settings):
    """One of the zoo's transformers, with a few huge features, as real ones have."""
    model = make(**settings)
    table = next(each for each in model.graph.initializer if each.dims[:1] == [50])
    values = numpy_helper.to_array(table).copy()
    values[:, :2] *= 800
    table.CopyFrom(numpy_helper.from_array(values, table.name))
    return model
