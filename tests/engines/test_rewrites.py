"""fix on other engines. ONNX Runtime, on the original, says what each rewrite must compute."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import onnxray
import oracle
import other_engines
from builder import Graph
from command import SUPPORT, faults_of, report

ADAPTER = SUPPORT / "planted_adapter.py"
X = {"x": 3 * np.random.default_rng(0).standard_normal((2, 4, 4, 6), np.float32)}


def real(g, x):
    return g.Cast(x, to=TensorProto.FLOAT)


def each_of(g, x, op_types, **attributes):
    return [getattr(g, op_type)(x, **attributes) for op_type in op_types.split()]


def activations(g, x):
    yield from each_of(g, x, "HardSwish Softsign Mish Selu Reciprocal Sign Ceil Tan Sinh Cosh Gelu")
    yield from each_of(g, x, "LeakyRelu ThresholdedRelu Celu HardSigmoid", alpha=0.3)
    yield from (g.Gelu(x, approximate="tanh"), g.Shrink(x, lambd=1.0, bias=0.5))
    yield from (g.PRelu(x, g.weight(6)), g.Clip(x, "", 1.0), g.Sum(x, x, g.weight(6)))


def basics(g, x):
    yield from each_of(g, x, "Elu Sigmoid Softplus")
    yield g.MaxPool(x, kernel_shape=[2, 3], strides=[2, 2], pads=[1, 0, 0, 1], ceil_mode=1)
    yield g.MaxPool(x, kernel_shape=[2, 2], dilations=[1, 2])
    above, below = g.GreaterOrEqual(x, 0.0), g.LessOrEqual(x, 1.0)
    yield from (real(g, g.Xor(above, below)), real(g, g.IsNaN(x)), g.Pow(x, 5.0))


def reductions(g, x):
    for op_type in ("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceMin"):
        yield getattr(g, op_type)(x, [1, -1], keepdims=0)
    yield from (g.ReduceLogSum(g.Abs(x), [2]), real(g, g.ArgMin(x, axis=2)))
    yield from each_of(g, x, "GlobalAveragePool GlobalMaxPool")
    yield from each_of(g, x, "Softmax LogSoftmax", axis=1)
    scale, bias = g.weight(4, mean=1), g.weight(4)
    yield g.LayerNormalization(x, g.weight(4, 6), axis=2, epsilon=0.1)
    yield g.InstanceNormalization(x, scale, bias)
    yield g.BatchNormalization(x, scale, bias, g.weight(4), [0.5, 1.0, 2.0, 3.0])


def movements(g, x):
    for mode in ("edge", "reflect", "wrap"):
        yield g.Pad(x, [0, 0, 2, 1, 0, 0, 0, 3], mode=mode)
    yield g.Resize(x, "", [1.0, 1.0, 1.5, 2.0], mode="nearest")
    yield g.Resize(x, "", "", [7, 3], mode="cubic", axes=[2, 3], exclude_outside=1)
    yield g.Resize(x, "", [1.0, 1.0, 1.0, 0.34], mode="linear", antialias=1)
    yield g.DFT(g.Reshape(x, [0, 4, 12, 2]), "", np.int64(1), inverse=1)
    yield g.OneHot(g.Cast(x, to=TensorProto.INT64), [5], [0.5, 2.0], axis=1)
    yield g.Compress(x, [True, False, True], axis=3)
    yield g.Einsum(x, x, equation="b...qd,b...kd->b...qk")
    yield g.Einsum(x, g.weight(6, 3), g.weight(4), equation="biid,de,k")


def attention(g, x):
    flat, two = g.Reshape(x, [0, 4, 24]), g.Slice(x, [0], [2], [1])
    mask = np.tril(np.ones((4, 8), bool), 2) & (np.arange(4) != 1)[:, None]
    yield from g.Attention(x, two, two, mask, g.Neg(two), two, outputs=3, scale=0.1)
    yield g.Attention(flat, flat, flat, q_num_heads=3, kv_num_heads=3, is_causal=1, softcap=5.0)
    places = g.Cast(
        g.Abs(g.Reshape(g.Slice(x, [0, 0], [1, 1], [1, 3]), [0, 4])), to=TensorProto.INT64
    )
    yield g.RotaryEmbedding(x, g.weight(20, 3), g.weight(20, 3), places)
    tables = g.weight(20, 2), g.weight(20, 2)
    yield g.RotaryEmbedding(
        flat, *tables, places, num_heads=3, interleaved=1, rotary_embedding_dim=4
    )
    yield g.STFT(g.Reshape(x, [0, 96, 1]), np.int64(5), np.hanning(16))


def quantizers(g, x):
    scales, zeros = [0.02, 0.05, 0.03, 0.1], np.int8([0, 3, -5, 9])
    yield g.DequantizeLinear(g.QuantizeLinear(x, scales, zeros, axis=2), scales, zeros, axis=2)
    yield g.DequantizeLinear(g.QuantizeLinear(x, 0.05, np.uint8(100)), 0.05, np.uint8(100))


# The operators that remain for the engine to have.
HELPERS = {"Cast", "Abs", "Neg", "Reshape", "Slice"}


@pytest.mark.parametrize(
    "write", [activations, basics, reductions, movements, attention, quantizers]
)
def test_operators_that_an_engine_lacks_are_written_with_others(write, save, tmp_path):
    g = Graph()
    model = g.model(*write(g, g.input("x", ["batch", 4, 4, 6])), opset=23)
    model.ir_version = 11
    lacking = {node.op_type for node in model.graph.node} - HELPERS
    np.savez(tmp_path / "x.npz", **X)
    flags = ("--runtime", ADAPTER, f"--runtime-option=lacks={'+'.join(lacking)}", "--probes", 0)
    fields = report(
        "fix", save(model), "-i", tmp_path / "x.npz", "-o", tmp_path / "out.onnx", *flags
    )
    assert fields["verdict"] == "ok", (fields["summary"], faults_of(fields))
    result = onnx.load(tmp_path / "out.onnx")
    assert not lacking & {node.op_type for node in result.graph.node}
    other = {"x": np.concatenate([X["x"], -X["x"][:1]]) * np.float32(0.9)}
    for right, got in zip(oracle.outputs(model, other), oracle.outputs(result, other), strict=True):
        np.testing.assert_allclose(got, right, atol=1e-5 * np.abs(right).max(), strict=True)


def test_a_fusion_is_broken_at_each_of_its_places_and_nowhere_else(tmp_path):
    g = Graph()
    x = g.input("x", [2, 4, 4, 6])
    for _ in range(3):
        x = g.Softsign(g.Exp(g.Neg(g.Softsign(x))))
    settings = {"runtime": ADAPTER, "runtime_options": {"fusion": "Softsign+Neg"}, "probes": 0}
    [edit] = onnxray.fix(g.model(x), tmp_path / "out.onnx", **settings).to_dict()["edits"]
    assert (edit["edit"], len(edit["nodes"])) == ("barrier", 3)
    assert len(onnx.load(tmp_path / "out.onnx").graph.node) == 12 + 3


def test_a_fault_of_the_whole_model_gets_the_rewrites_of_its_rarer_operators(save, tmp_path):
    g = Graph()
    x = g.input("x", ["batch", 4, "length", 6])
    model = g.model(g.Einsum(g.Attention(x, x, x, is_causal=1), equation="abcd->adc"), opset=23)
    model.ir_version = 11
    settings = {"runtime": ADAPTER, "runtime_options": {"needs_sizes": "Einsum"}, "probes": 0}
    result = onnxray.fix(save(model), tmp_path / "out.onnx", **settings)
    assert [each["op_type"] for each in result.to_dict()["edits"]] == ["Einsum"], str(result)
    got = oracle.outputs(onnx.load(tmp_path / "out.onnx"), X)[0]
    assert oracle.difference(oracle.outputs(model, X)[0], got) < 1e-5


def test_an_operator_without_a_rewrite_is_named_and_nothing_is_written(save, tmp_path):
    g = Graph()
    model = g.model(g.Softsign(wrong := g.Atan(g.input("x", [2, 4]))))
    flags = ("--runtime", ADAPTER, "--runtime-option=lacks=Softsign+Atan")
    fields = report("fix", save(model), "-o", tmp_path / "out.onnx", *flags)
    assert [each["tensors"] for each in faults_of(fields)] == [[wrong]]
    assert [each["op_type"] for each in fields["edits"]] == ["Softsign"]
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(
    ("runtime", "kind", "seed"),
    [
        ("openvino", "operators", 14),
        ("opencv", "graphs", 123),
        ("tract", "operators", 218),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in (
                ("opencv", "graphs", 7),
                ("opencv", "operators", 361),
                ("tract", "graphs", 110),
                ("tract", "operators", 6),
                ("tract", "operators", 164),
            )
        ),
    ],
)
def test_a_real_fault_is_cured_on_the_engine_alone(runtime, kind, seed, tmp_path):
    model, inputs = other_engines.RANDOM_MODELS[kind](seed)
    result = onnxray.fix(model, tmp_path / "out.onnx", inputs, runtime=runtime, threads=1, probes=0)
    assert result, str(result)
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "inputs.npz", **inputs)
    expected = other_engines.plain_run(model, inputs)
    before, after = (
        other_engines.error_alone(runtime, tmp_path / name, tmp_path / "inputs.npz", expected)
        for name in ("model.onnx", "out.onnx")
    )
    assert after < 1e-4 < before
