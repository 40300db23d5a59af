"""Seeded random nodes of ONNX Runtime's fused operators, and damaged copies of any case."""

import copy

import numpy as np

from operator_cases import Case, ints, window


def fused(op_type, inputs, attributes=None, outputs=1):
    return Case(op_type, list(inputs), attributes or {}, 21, outputs, "com.microsoft")


def activation(d):
    x = 2 * d.floats(2, 3, 4)
    return d.choice(
        (
            fused("Gelu", [x]),
            fused("BiasGelu", [x, d.floats(4)]),
            fused("FastGelu", [x, d.maybe(d.floats(4))]),
            fused("QuickGelu", [x], {"alpha": d.maybe(1.25)}),
        )
    )


def linear(d):
    flags = {name: d.flag() for name in ("transA", "transB", "transBatchA", "transBatchB")}
    name, parameters = d.choice(
        (("Relu", []), ("Sigmoid", []), ("LeakyRelu", [0.25]), ("HardSigmoid", [0.25, 0.5]))
    )
    named = dict(zip(("activation_alpha", "activation_beta"), parameters, strict=False))
    attributes = window(d, 2) | {"activation": name, "activation_params": parameters}
    if d.flag():
        attributes |= {"activation": "Clip", "activation_params": [0.0, 1.5]}
    image = [d.floats(1, 2, 6, 7), d.floats(3, 2, *attributes["kernel_shape"]), d.floats(3)]
    same = {"activation": "Relu", "pads": [1] * 4}
    return d.choice(
        (
            fused("FusedMatMul", d.floats(2, 3, 3, 3, 3), flags | {"alpha": 0.5}),
            fused("FusedGemm", d.floats(3, 4, 4), {"activation": name, "transB": d.flag()} | named),
            fused("FusedConv", image, attributes),
            fused("FusedConv", [image[0], d.floats(2, 2, 3, 3), d.floats(2), -image[0]], same),
        )
    )


def normalization(d):
    x, small = d.floats(2, 3, 8), {"epsilon": d.maybe(0.125)}
    skip, (scale, beta, bias) = d.floats(*d.choice(([2], [1], [])), 3, 8), d.floats(3, 8)
    ids, segments, positions = (d.integers(0, n, 2, 3, dtype=np.int32) for n in (5, 2, 4))
    tables = [d.floats(5, 8), d.floats(4, 8), d.floats(2, 8), scale, beta]
    mask = np.int32([[1, 1, 1], [1, 1, 0]])
    codes = [d.codes(np.uint8, *each.shape) for each in tables]
    codes += [mask, *d.positive(5, high=0.05), *d.codes(np.uint8, 5)]
    return d.choice(
        (
            fused("QEmbedLayerNormalization", [ids, segments, *codes], {"epsilon": 0.125}, 2),
            fused("SkipLayerNormalization", [x, skip, scale, d.maybe(beta), d.maybe(bias)], small),
            fused("SkipLayerNormalization", [x, -x / 2, scale, beta, bias], small, 4),
            fused("SkipSimplifiedLayerNormalization", [x, skip, scale, d.maybe(bias)], small),
            fused(
                "EmbedLayerNormalization",
                [ids, segments, *tables, mask, d.maybe(positions)],
                small,
                3,
            ),
            Case("SimplifiedLayerNormalization", [x, scale], small | {"axis": -1}, 17),
        )
    )


def attention(d):
    batch, heads, count, past = d.sizes(4, 1, 3)
    size, cached = 4, d.flag()
    hidden, total = heads * size, count + past * cached
    flags = d.integers(0, 2, batch, total, dtype=np.int32) | (np.arange(total) == 0)
    ends = d.integers(1, total + 1, batch, dtype=np.int32)
    mask = d.choice((None, flags, ends, flags[:, None].repeat(count, 1)))
    bias = d.maybe(d.floats(d.choice((1, batch)), d.choice((1, heads)), count, total))
    cache = d.floats(2, batch, heads, past, size)
    attributes = {"num_heads": heads, "unidirectional": d.flag(), "scale": d.maybe(0.25)}
    if d.flag():
        inputs = [d.floats(batch, count, 5), d.floats(5, 3 * hidden), d.floats(3 * hidden), mask]
        return fused(
            "Attention", [*inputs, *([cache] if cached else [None, bias])], attributes, 1 + cached
        )
    inputs = [*d.floats(3, batch, count, hidden), d.maybe(d.floats(3 * hidden)), mask, bias]
    return fused("MultiHeadAttention", [*inputs, *cache[: 2 * cached]], attributes, 1 + 2 * cached)


def rotation(d, size):
    angles = d.floats(12, size // 2)
    return [np.cos(angles), np.sin(angles)]


def grouped_attention(d):
    shared, each, count, past = d.sizes(4, 1, 3)
    heads, size, rotary = shared * each, 16, d.flag()
    batch, count, past = d.choice(((2, count, 0), (2, 1, past), (1, count, past)))
    total = count + past
    operands = [d.floats(batch, count, n * size) for n in (heads, shared, shared)]
    if d.flag():
        operands = [np.concatenate(operands, -1), None, None]
    last = np.int32([total - 1, d.randrange(total) if count == 1 else total - 1][:batch])
    inputs = [*operands, *d.floats(2, batch, shared, past, size), last, np.int32(total)]
    inputs += rotation(d, size) if rotary else [None, None]
    inputs += [None, d.maybe(d.floats(batch, 1, count, total)), d.maybe(d.floats(heads))]
    attributes = {"num_heads": heads, "kv_num_heads": shared, "scale": d.maybe(0.125)}
    attributes |= {"do_rotary": rotary, "rotary_interleaved": d.flag(), "softcap": d.maybe(2.0)}
    attributes |= {"local_window_size": d.maybe(2), "smooth_softmax": d.flag()}
    return fused("GroupQueryAttention", inputs, attributes, 3)


def rotary_embedding(d):
    turned, x = d.choice((4, 8)), d.floats(*d.choice(([2, 3, 16], [2, 2, 3, 8])))
    attributes = {"interleaved": d.flag(), "num_heads": 2, "rotary_embedding_dim": turned}
    if d.flag():
        inputs = [x, *rotation(d, turned), d.integers(0, 12, 2, 3)]
        return Case("RotaryEmbedding", inputs, attributes, 23)
    positions = d.choice((d.integers(0, 12, 2, 3), ints([4])))
    return fused("RotaryEmbedding", [x, positions, *rotation(d, turned)], attributes)


def packed_weights(d):
    bits, block, n, k = (
        d.choice((2, 4, 8)),
        d.choice((16, 32)),
        d.randint(1, 9),
        d.choice((32, 48, 70)),
    )
    blocks = -(-k // block)

    def data(*shape):
        return d.integers(0, 256, *shape, dtype=np.uint8)

    scales, zeros = d.floats(n, blocks) / 50, data(n, -(-blocks * bits // 8))
    if d.randrange(3) or k % block:
        zeros = d.choice((None, zeros, d.positive(n, blocks, high=9) if bits == 4 else None))
        inputs = [d.floats(2, 3, k), data(n, blocks, block * bits // 8), scales, zeros, None]
        attributes = {"K": k, "N": n, "bits": bits, "block_size": block}
        return fused("MatMulNBits", [*inputs, d.maybe(d.floats(n))], attributes)
    inputs = [data(n, k * bits // 8), d.integers(-n, n, 2, 3), scales, d.maybe(zeros)]
    return fused("GatherBlockQuantized", inputs, {"bits": bits, "block_size": block})


def quantized(d):
    dtype = d.choice((np.uint8, np.int8))

    def operand(*shape, dtype=dtype):
        return d.codes(dtype, *shape), d.positive(high=0.05), d.codes(dtype)

    x, other, result = operand(2, 3, 4, 5), operand(*d.narrower([2, 3, 4, 5])), operand()[1:]
    a, b, last = operand(3, 5, dtype=np.uint8), operand(5, 4), {"channels_last": d.flag()}
    columns = d.choice((b[1:], (d.positive(4, high=0.05), d.codes(dtype, 4))))
    bias, pooled = d.maybe(d.floats(4)), window(d, 2, dilated=False)
    shares = [np.float32(1 / 256), dtype(np.iinfo(dtype).min)]
    kernel = operand(2, 5 if last["channels_last"] else 3, 2, 2)
    projection = [d.codes(np.uint8, 2, 3, 5), d.codes(dtype, 5, 12), d.floats(12), a[1], b[1] / 9]
    return d.choice(
        (
            fused(d.one("QLinearAdd QLinearMul"), [*x, *other, *result]),
            fused("QLinearSigmoid", [*x, *result]),
            fused("QLinearLeakyRelu", [*x, *result], {"alpha": 0.3}),
            fused(
                "QLinearSoftmax", [*x, *shares], {"axis": d.axis(4), "opset": d.choice((11, 13))}
            ),
            fused("QLinearAveragePool", [*x, *result], pooled | last),
            fused("QLinearGlobalAveragePool", [*x, *result], last),
            fused("QLinearConcat", [*result, *x, *operand(2, 1, 4, 5)], {"axis": 1}),
            fused("QLinearWhere", [d.floats(4, 5) > 0, *x, *other, *result]),
            fused("QLinearConv", [*x, *kernel, *result], last),
            fused("NhwcMaxPool", x[:1], pooled),
            fused("QGemm", [*a, b[0], *columns, np.int32([5, -70, 0, 900])], {"alpha": 0.5}),
            fused("QGemm", [*a, b[0].T, *columns, None, *a[1:]], {"transB": 1}),
            fused("MatMulIntegerToFloat", [a[0], b[0], a[1], columns[0], a[2], columns[1], bias]),
            fused("DynamicQuantizeMatMul", [d.floats(2, 3, 5), b[0], *columns, bias]),
            fused("QAttention", [*projection, None, a[2], b[2]], {"num_heads": 2}),
        )
    )


def quantized_recurrence(d):
    each = d.choice(([2], [2, 8]))
    inputs = [
        d.floats(3, 2, 5),
        d.codes(np.int8, 2, 5, 8),
        d.codes(np.int8, 2, 2, 8),
        d.floats(2, 16),
    ]
    inputs += [None] * 4 + [d.positive(*each, high=0.02), np.zeros(each, np.int8)] * 2
    return fused("DynamicQuantizeLSTM", inputs, {"hidden_size": 2, "direction": "bidirectional"}, 3)


FAMILIES = [activation, linear, normalization, attention, grouped_attention, rotary_embedding]
FAMILIES += [packed_weights, quantized, quantized_recurrence]

# Small ones pass the first checks; large ones cannot be allocated, and overflow when multiplied.
_WILD = (-3, -1, 0, 0, 1, 2, 3, 9, 2**40, 2**62, -(2**62), 2**63 - 1, -(2**63))


def _wild_array(d, x):
    x = np.array(x)
    kind = d.randrange(7)
    if kind == 0 and x.size and x.dtype.kind in "if":
        x.flat[d.randrange(x.size)] = (
            np.array(d.choice(_WILD)).astype(x.dtype)
            if x.dtype.kind == "i"
            else d.choice((np.nan, np.inf, -np.inf, 0, -1, 1e30))
        )
        return x
    if kind == 1:
        return d.choice((None, np.zeros(x.shape, np.int64), np.full(x.shape, "a", object), x != 0))
    if x.dtype == object:
        x = x.astype(str)
    if kind == 6:
        return np.zeros([d.choice((0, 1, size)) for size in x.shape], x.dtype)
    shape = list(x.shape)
    if kind == 2 or not shape:
        shape.insert(d.randint(0, len(shape)), d.randint(0, 2))
    elif kind == 3:
        del shape[d.randrange(len(shape))]
    else:
        shape[d.randrange(len(shape))] = d.choice((0, 0, 1, 2, 7))
    return np.resize(x, shape) if x.size else np.zeros(shape, x.dtype)


def damaged(d, case):
    """A copy with wrong shapes, types, indices or attributes."""
    case = copy.deepcopy(case)
    for _ in range(d.randint(1, 2)):
        name = d.choice([*case.attributes, *range(len(case.inputs))] or [0])
        if isinstance(name, int):
            if case.inputs and case.inputs[name] is not None:
                case.inputs[name] = _wild_array(d, case.inputs[name])
            continue
        value = case.attributes[name]
        if isinstance(value, list) and value and isinstance(value[0], int):
            value[d.randrange(len(value))] = d.choice(_WILD)
            case.attributes[name] = d.choice((value, value, value[1:], [*value, 1]))
        else:
            case.attributes[name] = d.choice(_WILD) if isinstance(value, int) else None
    return case
