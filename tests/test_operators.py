"""The float64 evaluator's operators, against ONNX's tests, ONNX Runtime, PyTorch and NumPy."""

import collections
import re

import ml_dtypes
import numpy as np
import onnx
import onnx.reference
import onnxruntime
import pytest

import classical_cases
import fused_cases
import node_tests
import onnxray
import operator_cases
from command import ROOT, RUNTIME, report
from operator_cases import Case, Draw, ints, model_of

FAMILIES = operator_cases.FAMILIES + fused_cases.FAMILIES + classical_cases.FAMILIES
SEEDS = 120


def named(families):
    return pytest.mark.parametrize("family", families, ids=lambda f: f"{f.__module__}.{f.__name__}")


def evaluate(case, **settings):
    return onnxray.ExtendedReferenceEvaluator(case.model(), **settings).run(None, {})


def compute(op_type, *inputs, opset=23, **attributes):
    return evaluate(Case(op_type, [np.asarray(x) for x in inputs], attributes, opset))[0]


def assert_close(got, expected, tolerance, case=None):
    expected = np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), case
    if expected.dtype.kind == "f":
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        np.testing.assert_allclose(got, expected, 0, tolerance * largest, err_msg=repr(case))
    else:
        np.testing.assert_array_equal(got, expected, err_msg=repr(case))


def test_onnx_node_tests_fail_only_where_the_docs_say():
    cases = node_tests.collect()
    failed = node_tests.failures(cases)
    assert not failed[node_tests.UNEXPLAINED]
    assert sum(map(len, failed.values())) < 0.03 * len(cases)
    docs = (ROOT / "docs/evaluator.md").read_text()
    if f"onnx {onnx.__version__}" in docs:
        assert node_tests.table(cases, failed) in docs


@named(FAMILIES)
def test_random_nodes_agree_with_onnx_runtime(family):
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    for seed in range(SEEDS):
        case = family(Draw(seed))
        session = onnxruntime.InferenceSession(case.model().SerializeToString(), settings)
        for got, expected in zip(evaluate(case), session.run(None, {}), strict=True):
            if case.op_type.startswith("Q") and expected.dtype.itemsize == 1:
                # A near-tie may fall the other way.
                off = got.astype(int) - expected
                assert np.abs(off).max() <= 1, case
                assert np.count_nonzero(off) <= 1 + off.size // 20, case
            else:
                assert_close(got, expected, 1e-4, case)


_WITHOUT_TORCH_KERNELS = ("detection", "quantization", "attention")


@named([f for f in operator_cases.FAMILIES if f.__name__ not in _WITHOUT_TORCH_KERNELS])
def test_random_nodes_agree_with_torch_kernels_in_float64(family):
    compared = 0
    for seed in range(SEEDS):
        case = family(Draw(seed)).widened()
        try:
            results = onnxray.TorchOnnxEvaluator(case.model()).run(None, {})
        except onnxray.Error as error:
            if "NotImplementedError" in str(error):
                continue
            raise
        compared += 1
        for got, expected in zip(evaluate(case), results, strict=True):
            # A default attribute is a float32 here, and a float64 there.
            assert_close(
                got, expected.numpy(), 1e-7 if None in case.attributes.values() else 1e-12, case
            )
    assert compared > SEEDS / 4


def test_layers_agree_with_torch_functions_in_float64():
    import torch
    from torch.nn import functional

    for seed in range(SEEDS):
        d = Draw(seed)
        x, weight, query, key = (
            torch.from_numpy(d.numpy.standard_normal(shape))
            for shape in ((2, 4, *d.sizes(2, 7, 11)), (4, 2, 3, 3), (2, 4, 5, 3), (2, 2, 5, 3))
        )
        strides, dilations, pads = d.sizes(2, 1, 3), d.sizes(2, 1, 2), d.sizes(2, 0, 1)
        window = {"strides": strides, "pads": pads * 2, "kernel_shape": [3, 3]}
        dilated, up, flag = window | {"dilations": dilations}, d.flag(), d.flag()
        sizes, mode = d.sizes(2, 2, 15), d.one("linear cubic")
        resizing = {"mode": mode, "antialias": flag, "exclude_outside": flag}
        resizing["cubic_coeff_a"] = -0.5 if flag else -0.75
        resizing["coordinate_transformation_mode"] = "align_corners" if up > flag else "half_pixel"
        for got, expected in (
            (
                compute("Conv", x, weight, group=2, **dilated),
                functional.conv2d(x, weight, None, strides, pads, dilations, 2),
            ),
            (
                compute("ConvTranspose", x, weight, group=2, **dilated),
                functional.conv_transpose2d(x, weight, None, strides, pads, 0, 2, dilations),
            ),
            (
                compute("MaxPool", x, ceil_mode=up, **dilated),
                functional.max_pool2d(x, 3, strides, pads, dilations, bool(up)),
            ),
            (
                compute("AveragePool", x, ceil_mode=up, count_include_pad=flag, **window),
                functional.avg_pool2d(x, 3, strides, pads, bool(up), bool(flag)),
            ),
            (
                compute("Resize", x, [], [], [2, 4, *sizes], **resizing),
                functional.interpolate(
                    x, sizes, None, f"bi{mode}", up > flag, antialias=bool(flag)
                ),
            ),
            (
                compute("Attention", query, key, -key, is_causal=flag),
                functional.scaled_dot_product_attention(
                    query, key, -key, is_causal=bool(flag), enable_gqa=True
                ),
            ),
        ):
            assert_close(got, expected.numpy(), 1e-12, seed)


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_products_across_many_tiles_agree_with_numpy(threads):
    d = Draw(threads)
    for m, k, n in ((1, 700, 1100), (9, 1100, 530), (600, 300, 513), (1030, 3, 2)):
        a, b, flip = d.floats(m, k), d.floats(k, n), d.flag()
        case = Case("Gemm", [a, b.T if flip else b], {"transB": flip}, 13)
        [got] = evaluate(case, rounding="none", threads=threads)
        assert_close(got, a.astype(float) @ b.astype(float), 1e-14, (m, k, n))


def test_a_transposed_weight_is_right_wherever_it_is_used():
    text = """<ir_version: 10, opset_import: ["": 18]> tied (float[2,3] x) => (float y, float z)
        <float[2,3] w = {1, 2, 3, 4, 5, 6}>
        { t = Transpose(w) y = MatMul(x, t) z = MatMul(t, x) }"""
    x, w = Draw(0).floats(2, 3), np.float32([[1, 2, 3], [4, 5, 6]])
    model = onnx.parser.parse_model(text)
    for count in (3, 2):
        del model.graph.node[count:], model.graph.output[count - 1 :]
        results = onnxray.ExtendedReferenceEvaluator(model).run(None, {"x": x})
        for got, expected in zip(results, (x @ w.T, w.T @ x), strict=False):
            assert_close(got, expected, 1e-6)
    assert_close(onnxray.run(model, [x], tensors=["t", "y"], runtime="ref")["t"], w.T, 0)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_integers_beyond_float64_stay_exact(dtype):
    d = Draw(1)
    a = d.integers(2**60, np.iinfo(dtype).max, 4, 4, dtype=dtype) | dtype(1)
    b, axis = d.integers(1, 2**40, 4, 4, dtype=dtype), ints([1])
    below = a - dtype(1)
    for got, expected in (
        (compute("Add", a, b), a + b),
        (compute("Sub", b, a), b - a),
        (compute("Mul", a, b), a * b),
        (compute("Div", a, b), a // b),
        (compute("Mod", a, b), a % b),
        (compute("Pow", b, dtype(3)), b**3),
        (compute("Max", below, a), a),
        (compute("Less", below, a), below < a),
        (compute("Equal", below, a), below == a),
        (compute("Clip", a, b[0, 0], below[0, 0]), a.clip(b[0, 0], below[0, 0])),
        (compute("Abs", a), a),
        (compute("MatMul", a, b), a @ b),
        (compute("Gemm", a, b, a, transB=1, beta=2.0), a @ b.T + a + a),
        (compute("Einsum", a, b, equation="ij,ij->i"), (a * b).sum(1)),
        (compute("ReduceSum", a, axis), a.sum(1, keepdims=True)),
        (compute("ReduceMin", a, axis), a.min(1, keepdims=True)),
        (compute("ReduceMean", [[a[0, 0]] * 3], axis), a[:1, :1]),
        (compute("CumSum", a, 1), a.cumsum(1)),
        (compute("ArgMax", [below[0, 0], a[0, 0]]), ints([1])),
        (compute("TopK", [below[0, 0], a[0, 0]], axis), a[0, :1]),
        (compute("ScatterND", a, [[1]], b[:1], reduction="add")[1], a[1] + b[0]),
        (compute("Cast", compute("Cast", a, to=8), to=7), a.astype(np.int64)),
        (compute("Range", 2**62 + 1, 2**62 + 6, 2), ints([2**62 + 1, 2**62 + 3, 2**62 + 5])),
        (compute("Cast", dtype(2**60 + 2**36 + 1), to=1), np.float32(2**60 + 2**37)),
    ):
        assert_close(got, expected, 0)


def test_formulas_stay_accurate_where_the_plain_ones_do_not():
    third = np.sqrt(1.5)
    for got, expected in (
        (compute("Softplus", [800.0, -700.0]), [800, np.exp(-700)]),
        (compute("Sigmoid", [-700.0, 800.0]), [np.exp(-700), 1]),
        (compute("Gelu", [-10.0]), [-7.619853024160526e-23]),
        (compute("Tanh", [1e-9, 0.13, 800.0]), np.tanh([1e-9, 0.13, 800])),
        (compute("LogSoftmax", [0.0, -40.0]), [-np.exp(-40), -40]),
        (compute("ReduceL2", [3e200, 4e200]), [5e200]),
        (compute("ReduceLogSumExp", [-np.inf, -np.inf]), [-np.inf]),
        (compute("ReduceMax", [1.0, np.nan, 2.0]), [np.nan]),
        (compute("ReduceSum", np.full(2**20, 0.1)), [0.1 * 2**20]),
        (
            compute("LayerNormalization", 1e15 + np.arange(3.0), np.ones(3), epsilon=0.0),
            [-third, 0, third],
        ),
    ):
        np.testing.assert_allclose(got, expected, 2e-14)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_a_result_is_the_float64_one_rounded_once(dtype):
    a, b = Draw(2).floats(2, 40, 40).astype(dtype)
    exact = a.astype(float) @ b.astype(float)
    got = compute("MatMul", a, b)
    assert got.dtype == dtype
    assert np.all(
        np.abs(got.astype(float) - exact)
        <= np.abs(exact.astype(dtype).astype(float) - exact) + 1e-14
    )


@pytest.mark.parametrize(
    ("name", "elements", "size"),
    re.findall(r'"(gguf:\w+)", (\d+), (\d+)', (ROOT / "src/reference/gguf_blocks.c").read_text()),
)
def test_gguf_blocks_agree_with_onnx(name, elements, size):
    data = Draw(name).integers(0, 256, 6 * int(size), dtype=np.uint8)
    case = Case("DequantizePacked", [data], {"format": name, "shape": [3, 2 * int(elements)]}, 29)
    with np.errstate(all="ignore"):
        expected = onnx.reference.ReferenceEvaluator(case.model()).run(None, {})
    np.testing.assert_array_equal(evaluate(case)[0], expected[0])


def test_patterns_match_as_in_python():
    words = ["", "a", "ab", "a-b", "é", "a\n", "]", "^", "a1_", "aaa", "a b", "\\", "a.b"]
    for pattern in (
        *(".", "..", "a*", "a+?b?", r"\w+", r"\W", r"[^\d]+", r"[]^\\]", r"[a\-]+b", "(?:a|é)+"),
        *(r"a\.b", r"\S\s\S", "a{2,3}", "^a$|ab", r"[^a-z]", r"a[\n]", "(a|)(b|)", r"[\w\W]*"),
    ):
        got = compute("RegexFullMatch", np.array(words, object), pattern=pattern)
        assert got.tolist() == [bool(re.fullmatch(pattern, w, re.ASCII)) for w in words], pattern


def test_random_operators_have_the_right_distributions():
    normal = compute("RandomNormal", shape=[20000], mean=3.0, scale=2.0)
    uniform = compute("RandomUniformLike", normal, low=-1.0, high=3.0)
    chosen = compute("Multinomial", np.log([[0.25, 0.75]]), sample_size=20000)
    dropped = compute("Dropout", np.ones(20000), 0.2, True)
    got = [
        normal.mean(),
        normal.std(),
        uniform.mean(),
        uniform.min(),
        chosen.mean(),
        dropped.mean(),
    ]
    got += [dropped.max(), compute("Bernoulli", np.full(20000, 0.3)).mean()]
    np.testing.assert_allclose(got, [3, 2, 1, -1, 0.75, 1, 1.25, 0.3], atol=0.04)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "cause"),
    [
        ("Gather", [[1.0, 2.0], [2]], {}, "index 2 is out of range for a size of 2"),
        ("ScatterND", [[1.0], [[-2]], [1.0]], {}, "index -2 is out of range"),
        ("Reshape", [[1.0, 2.0], [3]], {}, r"float64\[2\] cannot take the shape \[3\]"),
        ("Expand", [1.0, [2**40, 2**40]], {}, "too large for any machine"),
        ("Add", [[1.0, 2.0], [1.0, 2.0, 3.0]], {}, "the sizes 2 and 3 at axis -1 do not broadcast"),
        ("Add", [1.0, np.float32(1)], {}, "must have one type"),
        ("Div", [1, 0], {}, "divides an integer by zero"),
        ("MatMul", [np.ones((2, 3)), np.ones((2, 3))], {}, "inner sizes"),
        ("MaxPool", [np.ones((1, 1, 4))], {"kernel_shape": [2], "strides": [0]}, "strides is 0"),
        ("Transpose", [np.ones((2, 2))], {"perm": [0, 0]}, "no permutation"),
    ],
)
def test_an_invalid_node_is_named_with_the_cause(op_type, inputs, attributes, cause):
    with pytest.raises(onnxray.Error, match=rf"node '0.y0' \({op_type}\) fails: .*{cause}"):
        compute(op_type, *inputs, **attributes)


def test_valid_and_damaged_nodes_end_alike_under_the_sanitizers(save):
    blas = next(RUNTIME.parent.glob("scipy_openblas32/lib/libscipy_openblas*.so"))
    groups = collections.defaultdict(list)
    for family in FAMILIES:
        for seed in range(SEEDS // 2):
            d = Draw(seed)
            case = fused_cases.damaged(d, family(d)) if seed % 5 else family(d)
            try:
                evaluate(case)
                groups[case.opset, case.ml_opset].append((case, False))
            except onnxray.Error as error:
                if "does not implement" not in str(error):
                    groups[case.opset, case.ml_opset].append((case, True))
    for group in groups.values():
        path = save(model_of([case for case, _ in group]))
        fields = report("run", path, "--runtime", "ref", env={"ONNXRAY_OPENBLAS_LIB": str(blas)})
        assert not fields["remarks"]
        blamed = {finding["nodes"][0] for finding in fields["findings"]}
        assert blamed == {f"{i}.y0" for i, (_, fails) in enumerate(group) if fails}
    assert sum(fails for group in groups.values() for _, fails in group) > 10 * len(FAMILIES)


def test_fused_operators_without_a_cpu_kernel_follow_their_formulas():
    def fused(op_type, *inputs, **attributes):
        return evaluate(fused_cases.fused(op_type, inputs, attributes))[0]

    x, (scale, bias) = Draw(3).floats(2, 4, 4), Draw(4).floats(2, 4)
    left, right = np.split(x + bias, 2, -1)
    normalized = compute(
        "GroupNormalization", x[None].transpose(0, 3, 1, 2), scale, bias, num_groups=2
    )
    for got, expected in (
        (fused("BiasAdd", x, bias, -x / 2), x / 2 + bias),
        (fused("BiasSplitGelu", x, bias), left * compute("Gelu", right)),
        (
            fused("GemmFastGelu", x, x[0], bias),
            compute("Gelu", x @ x[0] + bias, approximate="tanh"),
        ),
        (
            fused("GroupNorm", x[None], scale, bias, groups=2, activation=1),
            (normalized / (1 + np.exp(-normalized))).transpose(0, 2, 3, 1),
        ),
    ):
        assert_close(got, expected, 1e-6)


def test_scan_of_opset_8_stops_at_each_length():
    body = onnx.parser.parse_graph(
        "b (float s, float x) => (float t, float y) { t = Add(s, x) y = Identity(t) }"
    )
    inputs = [ints([3, 1]), np.float32([0, 10]), np.float32([[1, 2, 3], [4, 5, 6]])]
    total, running = evaluate(Case("Scan", inputs, {"body": body, "num_scan_inputs": 1}, 8, 2))
    assert (total.tolist(), running.tolist()) == ([6, 14], [[1, 3, 6], [14, 0, 0]])
