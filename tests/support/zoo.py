"""Small models of the three families in which faults are planted."""

import numpy as np
from onnx import AttributeProto, TensorProto, helper

from builder import Graph

INT64, BOOL = TensorProto.INT64, TensorProto.BOOL


def _layer_norm(g, x, width):
    centred = g.Sub(x, g.ReduceMean(x, axes=[-1]))
    variance = g.ReduceMean(g.Pow(centred, 2.0), axes=[-1])
    scaled = g.Div(centred, g.Sqrt(g.Add(variance, 1e-5)))
    return g.Add(g.Mul(scaled, g.weight(width, scale=0.1, mean=1)), g.weight(width, scale=0.1))


def _gelu(g, x):
    return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)), 0.5)


def encoder(layers=2, width=32, heads=4, seed=0):
    """BERT as TorchScript exports it: every normalization and activation spelled out."""
    g = Graph(seed)
    ids = g.input("input_ids", ["batch", "sequence"], INT64)
    mask = g.input("attention_mask", ["batch", "sequence"], INT64)
    positions = g.Range(0, g.Gather(g.Shape(ids), 1), 1)
    x = g.Add(
        g.Gather(g.weight(50, width, scale=1), ids),
        g.Gather(g.weight(2048, width, scale=1), positions),
    )
    bias = g.Mul(g.Sub(1.0, g.Cast(g.Unsqueeze(mask, [1, 2]), to=1)), np.finfo("f").min)
    x = _layer_norm(g, x, width)
    for _ in range(layers):
        q, k, v = (
            g.Transpose(
                g.Reshape(g.linear(x, width, width), [0, 0, heads, width // heads]), perm=perm
            )
            for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = g.Add(g.Div(g.MatMul(q, k), (width / heads) ** 0.5), bias)
        mixed = g.Transpose(g.MatMul(g.Softmax(scores, axis=-1), v), perm=[0, 2, 1, 3])
        attended = g.linear(g.Reshape(mixed, [0, 0, width]), width, width)
        x = _layer_norm(g, g.Add(attended, x), width)
        hidden = _gelu(g, g.linear(x, width, 4 * width))
        x = _layer_norm(g, g.Add(g.linear(hidden, 4 * width, width), x), width)
    return g.model(x, opset=17)


def _rms_norm(g, x, width):
    root = g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, 2.0), [-1]), 1e-6))
    return g.Mul(g.Div(x, root), g.weight(width, scale=0.1, mean=1))


def decoder(layers=2, width=32, heads=4, seed=0):
    """Llama with rotary positions and a cache."""
    g, size = Graph(seed), width // heads
    ids = g.input("input_ids", ["batch", "sequence"], INT64)
    mask = g.input("attention_mask", ["batch", "total"], INT64)
    positions = g.input("position_ids", ["batch", "sequence"], INT64)
    frequencies = np.tile(100.0 ** -np.linspace(0, 1, size // 2), 2)
    angles = g.Mul(g.Cast(g.Unsqueeze(positions, [1, 3]), to=1), frequencies)
    cos, sin = g.Cos(angles), g.Sin(angles)
    earlier = g.LessOrEqual(
        g.Range(0, g.Gather(g.Shape(mask), 1), 1), g.Unsqueeze(positions, [1, 3])
    )
    visible = g.And(earlier, g.Cast(g.Unsqueeze(mask, [1, 2]), to=BOOL))
    bias = g.Where(visible, 0.0, np.finfo("f").min)

    def rotate(t):
        halves = g.Slice(t, [0], [size // 2], [3]), g.Slice(t, [size // 2], [size], [3])
        return g.Add(g.Mul(t, cos), g.Mul(g.Concat(g.Neg(halves[1]), halves[0], axis=-1), sin))

    x, present = g.Gather(g.weight(50, width, scale=1), ids), []
    for layer in range(layers):
        h = _rms_norm(g, x, width)
        q, k, v = (
            g.Transpose(
                g.Reshape(g.linear(h, width, width, False), [0, 0, heads, size]), perm=[0, 2, 1, 3]
            )
            for _ in range(3)
        )
        k, v = (
            g.Concat(
                g.input(f"past_key_values.{layer}.{kind}", ["batch", heads, "past", size]),
                new,
                axis=2,
            )
            for kind, new in (("key", rotate(k)), ("value", v))
        )
        present += [k, v]
        scores = g.Mul(g.MatMul(rotate(q), g.Transpose(k, perm=[0, 1, 3, 2])), size**-0.5)
        mixed = g.Transpose(g.MatMul(g.Softmax(g.Add(scores, bias), axis=-1), v), perm=[0, 2, 1, 3])
        x = g.Add(x, g.linear(g.Reshape(mixed, [0, 0, width]), width, width, False))
        h = _rms_norm(g, x, width)
        gate, up = g.Split(g.linear(h, width, 4 * width, False), axis=-1, num_outputs=2, outputs=2)
        x = g.Add(x, g.linear(g.Mul(g.Mul(gate, g.Sigmoid(gate)), up), 2 * width, width, False))
    return g.model(g.linear(_rms_norm(g, x, width), width, 50, False), *present)


def _convolve(g, x, size_in, size_out, kernel=3, stride=1, group=1):
    shape = (size_out, size_in // group, kernel, kernel)
    weight = g.weight(*shape, scale=np.prod(shape[1:]) ** -0.5)
    y = g.Conv(x, weight, pads=[kernel // 2] * 4, strides=[stride] * 2, group=group)
    statistics = (g.weight(size_out, scale=0.15, mean=mean) for mean in (1, 0, 0, 1))
    return g.BatchNormalization(y, *statistics, epsilon=1e-5)


def resnet(blocks=3, width=8, seed=0):
    g = Graph(seed)
    x = g.Relu(_convolve(g, g.input("x", ["batch", 3, 24, 24]), 3, width))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for _ in range(blocks):
        y = _convolve(g, g.Relu(_convolve(g, x, width, width)), width, width)
        x = g.Relu(g.Add(y, x))
    x = g.AveragePool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, count_include_pad=1)
    x = g.Flatten(g.GlobalAveragePool(x))
    logits = g.Gemm(x, g.weight(10, width), g.weight(10), transB=1, alpha=1.0)
    return g.model(logits, opset=17)


def unet(width=8, seed=0):
    """Depthwise convolutions, squeeze and excitation, and an upsampling path."""
    g = Graph(seed)
    top = g.LeakyRelu(_convolve(g, g.input("x", ["batch", 3, 16, 16]), 3, width), alpha=0.1)
    x = g.Clip(_convolve(g, top, width, width, stride=2, group=width), 0.0, 2.0)
    gate = g.HardSigmoid(_convolve(g, g.GlobalAveragePool(x), width, width, 1), alpha=0.2)
    x = g.Tanh(_convolve(g, g.Mul(x, gate), width, width, 1))
    x = g.Concat(g.Resize(x, "", [1.0, 1.0, 2.0, 2.0], mode="linear"), top, axis=1)
    x = g.Conv(
        g.Pad(x, [0, 0, 1, 1, 0, 0, 1, 1], mode="reflect"), g.weight(4, 2 * width, 3, 3, scale=0.1)
    )
    x = g.InstanceNormalization(x, g.weight(4, mean=1), g.weight(4), epsilon=1e-5)
    return g.model(g.Softmax(x, axis=1), opset=17)


def _branch(outer, x, width, activation):
    g = Graph(outer=outer)
    return g.graph(g.Mul(getattr(g, activation)(g.linear(x, width, width)), 1.5))


def _choose(g, x, width):
    positive = g.Greater(g.ReduceSum(x, keepdims=0), 0.0)
    then, otherwise = _branch(g, x, width, "Tanh"), _branch(g, x, width, "Sigmoid")
    return g.If(positive, then_branch=then, else_branch=otherwise)


def looping(width=8, seed=0):
    """An If, then a Loop with another If inside."""
    g = Graph(seed)
    x = _choose(g, g.Relu(g.linear(g.input("x", ["batch", width]), width, width)), width)
    body = Graph(outer=g)
    step, going = body.input("step", [], INT64), body.input("going", [], BOOL)
    state = body.input("state", ["batch", width])
    mixed = body.Add(body.linear(state, width, width), body.Mul(x, body.Cast(step, to=1)))
    state = body.Sub(_choose(body, body.Softmax(mixed, axis=-1), width), body.Mul(state, 0.5))
    outputs = (body.Identity(going), BOOL), state, body.ReduceMean(state, [-1], keepdims=0)
    last, trail = g.Loop(5, np.True_, x, body=body.graph(*outputs), outputs=2)
    return g.model(g.linear(last, width, 4), g.Transpose(trail, perm=[1, 0]))


def scanning(width=8, seed=0):
    """A gated recurrent cell under Scan, between calls of nested local functions."""
    inner = Graph(seed)
    y = inner.LeakyRelu(inner.Div(inner.Sub("v", inner.ReduceMean("v", [-1])), 1.7))
    inner.nodes[-1].attribute.append(helper.make_attribute_ref("alpha", AttributeProto.FLOAT))
    centre = inner.function("Centre", ["v"], [y], ["alpha"])
    outer = Graph(outer=inner)
    y = outer.Add(outer.Centre(outer.MatMul("u", "w"), domain="local", alpha=0.2), outer.Tanh("u"))
    block = outer.function("Block", ["u", "w"], [y])

    g = Graph(outer=inner)
    x = g.Block(g.input("x", ["sequence", 3, width]), g.weight(width, width), domain="local")
    body = Graph(outer=g)
    state, item = body.input("state", [3, width]), body.input("item", [3, width])
    gate = body.Sigmoid(
        body.Add(body.linear(item, width, width), body.MatMul(state, g.weight(width, width)))
    )
    fresh = body.Tanh(body.linear(item, width, width))
    state = body.Add(body.Mul(gate, state), body.Mul(body.Sub(1.0, gate), fresh))
    last, states = g.Scan(
        g.weight(3, width),
        x,
        body=body.graph(state, body.Neg(state)),
        num_scan_inputs=1,
        scan_input_directions=[0],
        outputs=2,
    )
    y = g.Block(states, g.weight(width, width), domain="local")
    return g.model(y, g.Exp(last), functions=[centre, block])


def language_head(words, width=64):
    """A small model whose logits are large."""
    g = Graph()
    ids = g.input("input_ids", ["batch", "sequence"], TensorProto.INT64)
    x = g.Gather(g.weight(words, width), ids)
    x = g.Add(x, g.linear(g.Relu(g.linear(x, width, 4 * width)), 4 * width, width))
    return g.model(
        g.MatMul(g.LayerNormalization(x, g.weight(width, mean=1)), g.weight(width, words))
    )


def endless():
    """Runs until it is stopped."""
    g = Graph()
    body = Graph(outer=g)
    body.input("turn", [], 7)
    going, x = body.input("going", [], 9), body.input("state", [4])
    graph = body.graph((body.Identity(going), 9), body.Sin(x))
    return g.model(g.Loop(2**62, True, g.input("x", [4]), body=graph))


FAMILIES = {
    "transformer": (encoder, decoder),
    "convolutional": (resnet, unet),
    "control flow": (looping, scanning),
}
MODELS = {make.__name__: make for family in FAMILIES.values() for make in family}
