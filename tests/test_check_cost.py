"""`check` on deep quantized models and large outputs. c/test_check_cost.c counts its work."""

import numpy as np
import pytest
from onnx import TensorProto

import zoo
from builder import Graph
from command import INSTALLED, faults_of, remark_of, report
from watching import watch


def _stage(fields, name):
    return next(row for row in fields["stages"] if row["stage"] == name)


@pytest.mark.parametrize("wrong_layer", [None, 1, 28])
def test_a_wrong_fusion_is_found_among_many_layers_that_are_a_step_off(save, wrong_layer):
    """ONNX Runtime applies scales for the rows of a square weight to its columns."""
    g, width, planted = Graph(), 16, []

    def rounded(x):
        return g.DequantizeLinear(g.QuantizeLinear(x, 0.04, np.uint8(121)), 0.04, np.uint8(121))

    x = rounded(g.input("x", [1, 4, 40, width]))
    for layer in range(30):
        x = rounded(g.AveragePool(x, kernel_shape=[2, 1]))
        codes = g.random.integers(-60, 60, (width, width), np.int8)
        scales, zeros = np.linspace(0.004, 0.014, width), np.zeros(width, np.int8)
        x = g.MatMul(x, g.DequantizeLinear(codes, scales, zeros, axis=int(layer != wrong_layer)))
        planted += [x] * (layer == wrong_layer)
        x = rounded(g.Sin(x))
    fields = report("check", save(g.model(x, opset=19)), "--probes", "0")
    assert fields["verdict"] == ("fault" if planted else "ok")
    for fault, product in zip(faults_of(fields), planted, strict=True):
        assert product in fault["tensors"]
        assert fault["optimizers"] == ["QDQSelectorActionTransformer"]


def test_a_fusion_is_not_blamed_for_a_code_that_a_dynamic_quantizer_flips(save):
    g, width = Graph(), 256
    x = g.input("x", [1, 1024, width])
    for _ in range(3):
        centred = g.Sub(x, g.ReduceMean(x, axes=[-1]))
        spread = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), axes=[-1]), 1e-5))
        normal = g.Add(g.Mul(g.Div(centred, spread), g.weight(width, mean=1)), g.weight(width))
        codes, scale, zero = g.DynamicQuantizeLinear(normal, outputs=3)
        weight = g.random.integers(0, 255, (width, width), np.uint8)
        product = g.MatMulInteger(codes, weight, zero, np.uint8(127))
        x = g.Mul(g.Cast(product, to=TensorProto.FLOAT), g.Mul(scale, 1e-3))
    assert report("check", save(g.model(x, opset=17)), "--probes", "0")["verdict"] == "ok"


@pytest.mark.parametrize("command", ["check", "precision"])
def test_large_logits_take_the_budget_and_two_copies_at_most(save, command):
    words, tokens, budget = 8000, 2048, 64 << 20
    inputs = save({"input_ids": np.random.default_rng(0).integers(0, words, (1, tokens))})
    model = save(zoo.language_head(words))
    line = [INSTALLED, command, model, "-i", inputs, "--memory", str(budget), "--threads", "1"]
    _, peak, fields = watch([*line, "--json"])
    assert peak <= budget + 2 * 4 * words * tokens
    assert not faults_of(fields)
    if command == "check":
        assert _stage(fields, "shapes")["status"] == "passed"
        assert "starting from sequence=128" in _stage(fields, "shapes")["detail"]
        assert "--memory" in remark_of(fields, "not_probed")


@pytest.mark.parametrize(
    ("plant", "reason"),
    [
        (lambda g, x: g.Reshape(x, [0, 512, 8]), "frozen_dimension"),
        (lambda g, x: g.Reshape(x, [-1, 512, 8]), "frozen_dimension"),
        (lambda g, x: g.Sub(x, g.ReduceMean(x, [0])), "rows_mixed"),
    ],
    ids=["frozen", "folded", "mixed"],
)
def test_faults_of_sizes_are_found_behind_large_outputs(save, plant, reason):
    g = Graph()
    x = plant(g, g.Tanh(g.input("x", ["batch", "length", 8])))
    model = save(g.model(g.MatMul(x, g.weight(8, 1024))))
    [fault] = faults_of(report("check", model, "--dim", "length=512", "--memory", "16M"))
    assert fault["reason"] == reason


def test_a_batch_whose_outputs_pass_the_budget_is_unchecked(save):
    g = Graph()
    model = save(g.model(g.Expand(g.input("x", ["batch", 1]), [1, 1 << 20])))
    arguments = ("check", model, "--dim", "batch=1", "--memory")
    short = report(*arguments, "8M")
    assert (short["verdict"], _stage(short, "shapes")["status"]) == ("unchecked", "not checked")
    assert "raise --memory" in _stage(short, "shapes")["detail"]
    assert report(*arguments, "128M")["verdict"] == "ok"
