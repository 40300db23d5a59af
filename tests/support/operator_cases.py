"""Seeded random nodes of the standard operators, with their inputs, over all opsets from 7."""

import dataclasses
import random

import numpy as np
import onnx
from onnx import helper, numpy_helper

# The newest that the oldest ONNX Runtime in the tests knows.
NEWEST = 24


@dataclasses.dataclass
class Case:
    op_type: str
    inputs: list
    attributes: dict
    opset: int
    outputs: int = 1
    domain: str = ""
    ml_opset: int = 3

    def node(self, prefix=""):
        inputs = ["" if x is None else f"{prefix}x{i}" for i, x in enumerate(self.inputs)]
        while inputs and not inputs[-1]:
            inputs.pop()
        outputs = [f"{prefix}y{i}" for i in range(self.outputs)]
        node = helper.make_node(self.op_type, inputs, outputs, domain=self.domain)
        for name, value in self.attributes.items():
            if value is not None and not (isinstance(value, list) and not value):
                node.attribute.append(helper.make_attribute(name, value))
        return node

    def weights(self, prefix=""):
        named = ((f"{prefix}x{i}", x) for i, x in enumerate(self.inputs) if x is not None)
        return [numpy_helper.from_array(np.asarray(x), name) for name, x in named]

    def model(self):
        return model_of([self])

    def widened(self):
        """With float64 data; the scales of Resize stay float32."""
        fixed = range(1, 4) if self.op_type in ("Resize", "Upsample") else ()
        inputs = [
            x.astype(np.float64)
            if x is not None and x.dtype == np.float32 and i not in fixed
            else x
            for i, x in enumerate(self.inputs)
        ]
        return dataclasses.replace(self, inputs=inputs)


def model_of(cases):
    """One model with the cases side by side; they have one opset."""
    nodes = [case.node(f"{i}.") for i, case in enumerate(cases)]
    weights = [each for i, case in enumerate(cases) for each in case.weights(f"{i}.")]
    outputs = [onnx.ValueInfoProto(name=name) for node in nodes for name in node.output]
    opsets = [helper.make_opsetid("", cases[0].opset), helper.make_opsetid("com.microsoft", 1)]
    if any(case.domain == "ai.onnx.ml" for case in cases):
        opsets.append(helper.make_opsetid("ai.onnx.ml", cases[0].ml_opset))
    graph = helper.make_graph(nodes, "cases", [], outputs, weights)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


class Draw(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.numpy = np.random.default_rng(self.getrandbits(32))

    def flag(self):
        return self.randint(0, 1)

    def one(self, words):
        return self.choice(words.split())

    def maybe(self, value):
        return value if self.flag() else None

    def sizes(self, count, low=1, high=4):
        return [self.randint(low, high) for _ in range(count)]

    def shape(self, lowest=1, highest=4, low=1):
        return self.sizes(self.randint(lowest, highest), low)

    def axis(self, rank, opset=NEWEST):
        return self.randrange(-rank if opset >= 11 else 0, rank)

    def opset(self, since=7):
        return self.randint(since, NEWEST)

    def floats(self, *shape):
        return self.numpy.standard_normal(shape).astype(np.float32)

    def positive(self, *shape, high=1.0):
        return self.numpy.uniform(high / 5, high, shape).astype(np.float32)

    def integers(self, low, high, *shape, dtype=np.int64):
        return np.asarray(self.numpy.integers(low, high, shape, dtype))

    def codes(self, dtype, *shape):
        return self.integers(
            np.iinfo(dtype).min // 2, np.iinfo(dtype).max // 2, *shape, dtype=dtype
        )

    def narrower(self, shape):
        """A shape that broadcasts to this one."""
        return [self.choice((1, size, size)) for size in shape[self.randint(0, len(shape)) :]]


def ints(values):
    return np.array(values, np.int64)


def either(op_type, x, opset, since, attributes, outputs=1, **lists):
    """With ``lists`` as inputs from the opset ``since`` on, and as attributes before."""
    if opset < since:
        return Case(op_type, [x], attributes | lists, opset, outputs)
    given = [None if each is None else ints(each) for each in lists.values()]
    return Case(op_type, [x, *given], attributes, opset, outputs)


def unary(d):
    name = d.one(
        "Abs Neg Ceil Floor Round Sign Exp Erf Sin Cos Tanh Atan Asinh Sinh Cosh Relu Sigmoid "
        "Softplus Softsign HardSwish Mish Elu Celu Selu LeakyRelu HardSigmoid ThresholdedRelu Gelu"
    )
    has_alpha = "alpha" in onnx.defs.get_schema(name).attributes
    attributes = {"alpha": d.maybe(d.choice((0.25, 1.5)))} if has_alpha else {}
    if name == "Gelu":
        attributes["approximate"] = d.one("none tanh")
    return Case(name, [3 * d.floats(*d.shape(0, low=0))], attributes, 21)


def binary(d):
    name = d.one("Add Sub Mul Div Max Min Pow Less Greater Equal PRelu Mod Where")
    shape = d.shape(0, low=0)
    a, b = d.floats(*shape if name == "PRelu" else d.narrower(shape)), d.floats(*d.narrower(shape))
    if name not in ("Pow", "PRelu") and d.flag():
        a, b = (np.asarray(np.ceil(x * 9) * 2 + 1).astype(np.int64) for x in (a, b))
    inputs = {"Pow": [abs(a), b], "Where": [d.floats(*d.narrower(shape)) > 0, a, b]}.get(
        name, [a, b]
    )
    attributes = {"fmod": int(a.dtype == np.float32 or d.flag())} if name == "Mod" else {}
    return Case(name, inputs, attributes, d.opset(16))


def clip(d):
    opset, bounds = d.opset(), [d.maybe(-0.5), d.maybe(0.25)]
    if opset < 11:
        return Case("Clip", [d.floats(9)], dict(zip(("min", "max"), bounds, strict=True)), opset)
    return Case("Clip", [d.floats(9), *(b and np.float32(b) for b in bounds)], {}, opset)


def reduction(d):
    name = "Reduce" + d.one("Sum Mean Max Min Prod L1 L2 SumSquare LogSum LogSumExp")
    shape, opset = d.shape(), d.opset()
    axes = d.sample(range(len(shape)), d.randint(0, len(shape)))
    axes = [axis - len(shape) * (opset >= 11 and d.flag()) for axis in axes]
    x = d.positive(*shape) if name == "ReduceLogSum" else d.floats(*shape)
    since = 13 if name == "ReduceSum" else 18
    return either(name, x, opset, since, {"keepdims": d.flag()}, axes=axes or None)


def along_axis(d):
    name, shape = d.one("Softmax LogSoftmax Hardmax ArgMax ArgMin CumSum TopK Flatten"), d.shape()
    opset = d.opset(11 if name in ("CumSum", "TopK") else 7)
    axis, x = d.axis(len(shape), opset), d.floats(*shape).round()
    if name == "CumSum":
        return Case(name, [x, ints(axis)], {"exclusive": d.flag(), "reverse": d.flag()}, opset)
    if name == "TopK":
        k = ints([d.randint(1, shape[axis])])
        return Case(name, [x, k], {"axis": axis, "largest": d.flag()}, opset, 2)
    attributes = {"axis": axis}
    if name.startswith("Arg"):
        attributes |= {"keepdims": d.flag(), "select_last_index": d.flag() if opset > 11 else None}
    return Case(name, [x], attributes, opset)


def slicing(d):
    shape, opset = d.shape(), d.opset()
    axes = d.sample(range(len(shape)), d.randint(1, len(shape)))
    starts, ends = ([d.choice((*range(-6, 7), 2**62, -(2**62))) for _ in axes] for _ in range(2))
    steps = {"steps": [d.choice((-3, -1, 1, 2)) for _ in axes]} if opset >= 10 else {}
    return either(
        "Slice", d.floats(*shape), opset, 10, {}, starts=starts, ends=ends, axes=axes, **steps
    )


def padding(d):
    shape, opset = d.sizes(d.randint(1, 4), 3, 5), d.opset()
    mode = d.one("constant edge reflect" + " wrap" * (opset >= 19))
    pads = d.sizes(2 * len(shape), -1 if mode == "constant" else 0, 2)
    return either("Pad", d.floats(*shape), opset, 11, {"mode": mode}, pads=pads)


def rearranging(d):
    shape, opset = d.shape(), d.opset(14)
    x, rank, axis = d.floats(*shape), len(shape), d.axis(len(shape))
    parts, older = d.sizes(3, 0), d.opset()
    image = d.floats(2, 8, 4, 6)
    lengths = {"batch_axis": (first := d.flag()), "time_axis": 1 - first}
    return d.choice(
        (
            Case("Transpose", [x], {"perm": d.maybe(d.sample(range(rank), rank))}, older),
            Case("Tile", [x, ints(d.sizes(rank, 0, 3))], {}, older),
            Case("Expand", [d.floats(*d.narrower(shape)), ints(d.narrower(shape))], {}, opset),
            Case("Reshape", [x, ints([0, -1, 1])], {}, older),
            Case("Concat", [x, x[..., :1] if axis == -1 else x], {"axis": axis}, opset),
            Case("Trilu", [image, ints(d.randint(-5, 7))], {"upper": d.flag()}, opset),
            Case("DepthToSpace", [image], {"blocksize": 2, "mode": d.one("DCR CRD")}, opset),
            Case("SpaceToDepth", [image], {"blocksize": 2}, older),
            Case("ReverseSequence", [d.floats(3, 3, 2), d.integers(1, 4, 3)], lengths, opset),
            Case("NonZero", [x.round()], {}, opset),
            Case("Unique", [x.round()], {"sorted": d.flag(), "axis": d.maybe(axis)}, opset, 4),
            Case("Compress", [x, d.floats(shape[axis]) > 0], {"axis": d.maybe(axis)}, opset),
            either("Split", d.floats(sum(parts), 2), older, 13, {}, 3, split=parts),
            either("Squeeze", d.floats(1, 2, 1), older, 13, {}, axes=d.maybe([2])),
            either("Unsqueeze", x, older, 13, {}, axes=[rank + 1, 0]),
        )
    )


def indexing(d):
    shape, opset = d.shape(), d.opset(18)
    x, axis, depth = d.floats(*shape), d.axis(len(shape)), d.randint(1, len(shape))
    inside = [d.randint(1, size) for size in shape]
    elements = d.integers(-shape[axis], shape[axis], *inside)
    tuples = np.stack([d.integers(-size, size, shape[0], 2) for size in shape[:depth]], -1)
    combined = {"reduction": d.one("add mul max min")}
    hot = [d.integers(-5, 5, *shape), ints(4), d.floats(2)]
    return d.choice(
        (
            Case("Gather", [x, elements], {"axis": axis}, opset),
            Case("GatherElements", [x, elements], {"axis": axis}, opset),
            Case("GatherND", [x, tuples[..., (b := int(depth > 1)) :]], {"batch_dims": b}, opset),
            Case(
                "ScatterElements",
                [x, elements, d.floats(*inside)],
                {"axis": axis} | combined,
                opset,
            ),
            Case("ScatterND", [x, tuples, d.floats(shape[0], 2, *shape[depth:])], combined, opset),
            Case("OneHot", hot, {"axis": axis}, opset),
        )
    )


def product(d):
    # Sizes on either side of the evaluator's tiles.
    m, n, k = (d.choice((1, 2, 5, 70, 530 if i == d.randrange(9) else 3)) for i in range(3))
    if d.flag():
        batch = d.shape(0, 2)
        a = d.floats(*d.choice(([k], [*d.narrower(batch), m, k])))
        return Case("MatMul", [a, d.floats(*d.choice(([k], [*d.narrower(batch), k, n])))], {}, 13)
    attributes = {
        "transA": d.flag(),
        "transB": d.flag(),
        "alpha": d.maybe(0.5),
        "beta": d.maybe(2.0),
    }
    a, b = d.floats(m, k), d.floats(k, n)
    operands = [a.T if attributes["transA"] else a, b.T if attributes["transB"] else b]
    return Case("Gemm", [*operands, d.floats(*d.narrower([m, n]))], attributes, d.opset())


def einsum(d):
    sizes = dict(zip("abcd", d.sizes(4), strict=True))
    terms = ["".join(d.choices("abcd", k=d.randint(1, 3))) for _ in range(d.randint(1, 3))]
    labels, batch = sorted({*"".join(terms)}), d.shape(0, 2)
    result = "".join(d.sample(labels, d.randint(0, len(labels))))
    dots = "..." if batch else ""
    equation = ",".join(dots + term for term in terms) + (
        f"->{dots}{result}" if dots or d.flag() else ""
    )
    inputs = [d.floats(*batch, *(sizes[label] for label in term)) for term in terms]
    return Case("Einsum", inputs, {"equation": equation}, 12)


def window(d, rank, dilated=True):
    kernel = d.sizes(rank, 1, 3)
    attributes = {"kernel_shape": kernel, "strides": d.maybe(d.sizes(rank, 1, 3))}
    if d.randrange(3):
        attributes["pads"] = [d.randrange(size) for size in kernel * 2]
        attributes["dilations"] = d.maybe(d.sizes(rank, 1, 2)) if dilated else None
    else:
        attributes["auto_pad"] = d.one("VALID SAME_UPPER SAME_LOWER")
        attributes["strides"] = [d.randint(1, size) for size in kernel]
    return attributes


def convolution(d):
    rank, (groups, each, filters) = d.randint(1, 3), d.sizes(3, 1, 3)
    attributes = window(d, rank) | {"group": groups}
    x, kernel = d.floats(2, groups * each, *d.sizes(rank, 5, 8)), attributes["kernel_shape"]
    bias = d.maybe(d.floats(groups * filters))
    if d.flag():
        return Case(
            "Conv", [x, d.floats(groups * filters, each, *kernel), bias], attributes, d.opset()
        )
    if "pads" in attributes and attributes["strides"]:
        attributes["output_padding"] = [d.randrange(step) for step in attributes["strides"]]
    weight = d.floats(groups * each, filters, *kernel)
    return Case("ConvTranspose", [x, weight, bias], attributes, d.opset(11))


def pooling(d):
    name, rank, opset = d.one("MaxPool AveragePool LpPool"), d.randint(1, 3), d.opset(19)
    attributes = window(d, rank)
    attributes["ceil_mode"] = d.flag() if "pads" in attributes else None
    extra = {"MaxPool": "storage_order", "AveragePool": "count_include_pad", "LpPool": "p"}[name]
    attributes[extra] = d.flag() + (name == "LpPool")
    x = d.floats(2, 2, *d.sizes(rank, 5, 8))
    return Case(name, [x], attributes, opset, 2 if name == "MaxPool" else 1)


def normalization(d):
    shape = [2, 4, *d.sizes(d.randint(1, 2), 2)]
    x, axis, small = d.floats(*shape), d.axis(len(shape)), {"epsilon": d.maybe(0.125)}
    affine, last = [d.floats(4), d.floats(4)], d.floats(*shape[axis:])
    return d.choice(
        (
            Case("LayerNormalization", [x, last, d.maybe(-last)], small | {"axis": axis}, 17),
            Case("RMSNormalization", [x, last], small | {"axis": axis}, 23),
            Case("InstanceNormalization", [x, *affine], small, d.opset()),
            Case("GroupNormalization", [x, *affine], small | {"num_groups": 2}, 21),
            Case("BatchNormalization", [x, *affine, d.floats(4), d.positive(4)], small, d.opset()),
            Case("LpNormalization", [x], {"axis": axis, "p": 1 + d.flag()}, d.opset()),
            Case("LRN", [d.floats(2, 5, 2, 3)], {"size": 3, "alpha": 0.5, "beta": 0.5}, d.opset()),
            Case(d.one("GlobalAveragePool GlobalMaxPool"), [x], {}, d.opset()),
        )
    )


def resizing(d):
    x, opset, mode = d.floats(1, 2, *d.sizes(2, 2, 7)), d.opset(), d.one("nearest linear")
    scales = np.float32([1, 1, *d.choices((1.5, 2, 2.25, 3) + (0.5, 0.75) * (opset > 9), k=2)])
    if opset < 9:
        return Case("Upsample", [x], {"mode": mode, "scales": scales.tolist()}, opset)
    if opset < 11:
        return Case("Upsample" if opset < 10 else "Resize", [x, scales], {"mode": mode}, opset)
    mode = d.one("nearest linear cubic")
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": d.one(
            "half_pixel pytorch_half_pixel align_corners asymmetric"
            + " half_pixel_symmetric" * (opset >= 19)
        ),
        "nearest_mode": d.one("round_prefer_floor round_prefer_ceil floor ceil"),
        "exclude_outside": d.flag() if mode == "cubic" else None,
        "cubic_coeff_a": d.maybe(-0.5),
    }
    nothing, sizes = np.float32([]), ints([1, 2, *d.choices((1, 2, 4, 8, 16), k=2)])
    return Case("Resize", [x, nothing, *d.choice(([scales], [nothing, sizes]))], attributes, opset)


def sampling(d):
    rank = d.randint(2, 3)
    attributes = {
        "mode": d.one("linear nearest" + " cubic" * (rank == 2)),
        "padding_mode": d.one("zeros border reflection"),
        "align_corners": d.flag(),
    }
    inputs = [d.floats(2, 2, *d.sizes(rank, 2)), d.floats(2, *d.sizes(rank), rank)]
    return Case("GridSample", inputs, attributes, 20)


def detection(d):
    x, corners = d.floats(2, 2, 6, 7), np.sort(3 * abs(d.floats(3, 2, 2)), 1).reshape(3, 4)
    bins = {"output_height": 2, "output_width": 3, "sampling_ratio": d.randint(0, 2)}
    regions = np.concatenate([np.float32([[0], [1], [1]]), corners], 1)
    limits = [ints([3]), np.float32([0.2]), d.maybe(np.float32([0.1]))]
    boxes = [d.positive(2, 9, 4), d.floats(2, 2, 9), *limits]
    return d.choice(
        (
            Case(
                "RoiAlign",
                [x, corners, ints([1, 0, 1])],
                bins | {"spatial_scale": 1.5},
                d.randint(10, 21),
            ),
            Case("MaxRoiPool", [x, regions], {"pooled_shape": [2, 2]}, 17),
            Case("NonMaxSuppression", boxes, {"center_point_box": d.flag()}, 11),
            Case(
                "AffineGrid",
                [d.floats(2, 2, 3), ints([2, 1, 3, 4])],
                {"align_corners": d.flag()},
                20,
            ),
        )
    )


def recurrent(d):
    name, way = d.one("RNN GRU LSTM"), d.one("forward reverse bidirectional")
    ways, (steps, batch, inputs, size) = 1 + (way == "bidirectional"), d.sizes(4)
    width, state = {"RNN": 1, "GRU": 3, "LSTM": 4}[name] * size, (ways, batch, size)
    given = [
        d.floats(steps, batch, inputs),
        d.floats(ways, width, inputs),
        d.floats(ways, width, size),
    ]
    lengths = d.integers(1, steps + 1, batch, dtype=np.int32)
    given += map(d.maybe, (d.floats(ways, 2 * width), lengths, d.floats(*state)))
    attributes = {"hidden_size": size, "direction": way}
    if name == "LSTM":
        given += map(d.maybe, (d.floats(*state), d.floats(ways, 3 * size)))
        attributes["input_forget"] = d.flag()
    if name == "GRU":
        attributes |= {"linear_before_reset": d.flag(), "clip": d.maybe(0.75)}
        if d.flag():
            attributes |= {"activations": ["HardSigmoid", "Softsign"] * ways}
            attributes |= {"activation_alpha": [0.25] * ways, "activation_beta": [0.5] * ways}
    return Case(name, given, attributes, d.opset(), 3 if name == "LSTM" else 2)


def signal(d):
    length, parts = d.choice((1, 4, 6, 7, 15, 16, 30)), 1 + d.flag()
    x, one_sided = d.floats(2, length + d.randint(0, 9), parts), int(parts == 1 and d.flag())
    if d.flag():
        inputs = [x, ints(d.randint(1, 3)), d.maybe(d.floats(length)), ints(length)]
        return Case("STFT", [x[..., :1], *inputs[1:]], {"onesided": one_sided}, 17)
    attributes = {"onesided": one_sided, "inverse": 0 if one_sided else d.flag()}
    return Case("DFT", [x, d.maybe(ints(length))], attributes, d.opset(17))


def attention(d):
    batch, shared, each, queries, keys, past, size = d.sizes(7, 1, 3)
    heads, cached = shared * each, d.flag()
    inputs = [d.floats(batch, heads, queries, size), *d.floats(2, batch, shared, keys, size)]
    mask = d.floats(*d.choice(([], [batch, heads], [batch, 1])), queries, keys + cached * past)
    inputs.append(d.choice((None, mask, (mask > 0) | (np.arange(mask.shape[-1]) == 0))))
    inputs += list(d.floats(2 * cached, batch, shared, past, size))
    # ONNX Runtime lets a lone query see every new key, against the specification.
    causal = d.flag() and (queries > 1 or keys == 1)
    attributes = {"is_causal": int(causal), "scale": d.maybe(0.25), "softcap": d.maybe(2.0)}
    return Case("Attention", inputs, attributes, 23, 1 + 2 * cached)


def quantization(d):
    dtype, shape = d.choice((np.uint8, np.int8)), d.shape(2)
    axis, block = d.axis(len(shape)), d.choice((0, 0, 2))
    blocks = [-(-size // 2) if i == axis % len(shape) else size for i, size in enumerate(shape)]
    each = blocks if block else d.choice(([], [shape[axis]]))
    parameters = [d.positive(*each, high=0.05), d.codes(dtype, *each)]
    attributes = {"axis": axis, "block_size": block}

    def operand(*sizes):
        return d.codes(np.uint8, *sizes), d.positive(high=0.05), d.codes(np.uint8)

    a, b, x, w, y = (
        operand(2, 3, 5),
        operand(5, 4),
        operand(1, 2, 6, 5),
        operand(3, 2, 2, 2),
        operand(),
    )
    windowed = window(d, 2) | {"kernel_shape": [2, 2]}
    return d.choice(
        (
            Case("QuantizeLinear", [d.floats(*shape), *parameters], attributes, 21),
            Case("DequantizeLinear", [d.codes(dtype, *shape), *parameters], attributes, 21),
            Case("DynamicQuantizeLinear", [d.floats(*shape)], {}, 11, 3),
            Case("MatMulInteger", [a[0], b[0], a[2], b[2]], {}, 10),
            Case("QLinearMatMul", [*a, *b, *y[1:]], {}, 10),
            Case("ConvInteger", [x[0], w[0], x[2], w[2]], windowed, 10),
            Case(
                "QLinearConv", [*x, *w, *y[1:], d.codes(np.int8, 3).astype(np.int32)], windowed, 10
            ),
        )
    )


FAMILIES = [unary, binary, clip, reduction, along_axis, slicing, padding, rearranging, indexing]
FAMILIES += [product, einsum, convolution, pooling, normalization, resizing, sampling, detection]
FAMILIES += [recurrent, signal, attention, quantization]
