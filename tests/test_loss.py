"""Quantized and float16 candidates: defects, the bound on loss, and outputs as they are read."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import hidden_faults
import oracle
import quantized_defects
import rewrites
import zoo
from builder import Graph, clone
from command import faults_of, report
from pairs import built, gap_at


def _int4(model):
    quantizer = MatMulNBitsQuantizer(clone(model), block_size=16)
    quantizer.process()
    return quantizer.model.model


QUANTIZERS = {"dynamic": rewrites.dynamic_int8, "static": rewrites.static_int8, "int4": _int4}


def _layers():
    g = Graph()
    x = g.input("x", [16, 64])
    return g.model(g.linear(g.Add(x, g.linear(g.Relu(g.linear(x, 64, 64)), 64, 64)), 64, 32))


@pytest.mark.parametrize("quantizer", QUANTIZERS)
def test_a_defect_is_a_fault_at_any_bound_and_sound_quantization_is_not(save, quantizer):
    model = _layers()
    quantized, reference = QUANTIZERS[quantizer](model), save(model)
    assert report("sbs", reference, save(quantized), "--max-error", 1e9)["verdict"] == "ok"
    subject, kinds = hidden_faults.Subject(quantized, [], [oracle.inputs_for(model)]), 0
    for kind, planter in quantized_defects.PLANTERS.items():
        # At 4 bits, that much noise is within a step.
        if (kind, quantizer) == ("other_checkpoint", "int4"):
            continue
        if planted := hidden_faults.plant(subject, planter, 0):
            kinds += 1
            assert faults_of(report("sbs", reference, save(planted[0]), "--max-error", 1e9)), kind
    assert kinds >= 4


def test_a_wrong_weight_is_found_though_its_inputs_are_zeros(save):
    codes = np.random.default_rng(0).integers(-127, 128, (16, 16), np.int8)

    def layer(g, scale):
        dead = g.Relu(g.Sub(g.Tanh(g.input("x", [4, 16])), 2.0))
        return g.MatMul(
            dead, g.DequantizeLinear(codes, scale, np.int8(0)) if scale else codes * 0.01
        )

    assert report("sbs", *map(save, built(layer, None, 0.01)))["verdict"] == "ok"
    [fault] = faults_of(report("sbs", *map(save, built(layer, None, 0.0115))))
    assert fault["reason"] == "wrong_scale"


@pytest.mark.parametrize(("factor", "verdict"), [(0.8, "fault"), (1.25, "ok")])
def test_sbs_and_precision_hold_a_quantized_model_to_one_bound(save, factor, verdict):
    model = _layers()
    quantized, feeds = _int4(model), oracle.inputs_for(model)
    [expected], [got] = (oracle.outputs(each, feeds) for each in (model, quantized))
    loss = np.linalg.norm(got - expected) / np.linalg.norm(expected)
    arguments = save(model), save(quantized), "-i", save(feeds)
    for command in ("sbs", "precision"):
        assert report(command, *arguments)["verdict"] == ("fault" if loss > 0.05 else "ok")
        assert report(command, *arguments, "--max-error", factor * loss)["verdict"] == verdict
    for fault in faults_of(report("sbs", *arguments, "--max-error", factor * loss)):
        assert (fault["reason"], fault["effect"]) == ("loss_over_bound", pytest.approx(loss, 0.01))


def _rounded(g, x, step):
    return g.DequantizeLinear(g.QuantizeLinear(x, step, np.uint8(0)), step, np.uint8(0))


def test_scores_that_share_a_scale_with_boxes_became_constant(save):
    def head(g, step):
        x = g.input("x", [1, 7, 50])
        boxes, scores = g.Split(x, [4, 3], axis=1, outputs=2)
        y = g.Concat(g.Add(g.Mul(boxes, 50.0), 300.0), g.Sigmoid(scores), axis=1)
        return _rounded(g, y, step) if step else y

    pair = built(head, None, 2.5)
    assert not oracle.outputs(pair[1], oracle.inputs_for(pair[1]))[0][:, 4:].any()
    [fault] = faults_of(report("sbs", *map(save, pair), "--max-error", 1e9))
    assert (fault["reason"], fault["op_type"]) == ("constant_slice", "QuantizeLinear")
    assert "channels 4 to 6 along axis 1" in fault["message"]


def test_scores_that_are_nearly_zero_have_no_large_error(save):
    def scores(g, step):
        y = g.Sigmoid(g.Sub(g.input("x", [4, 50]), 14.0))
        return _rounded(g, y, step) if step else y

    fields = report("sbs", *map(save, built(scores, None, 1 / 255)))
    assert (fields["verdict"], fields["remark_reasons"]) == ("ok", ["nearly_zero_output"])
    assert fields["outputs"][0]["error"] < 1e-3


def test_an_infinity_from_quantized_zeros_is_blamed_where_it_starts(save):
    def features(g, step):
        power = g.Pow(g.input("x", [4, 50]), 2.0)
        return g.Mul(g.Log(_rounded(g, power, step) if step else power), 10.0)

    [fault] = faults_of(report("sbs", *map(save, built(features, None, 0.06))))
    assert fault["op_type"] == "Log"


def test_a_loss_outside_the_calibration_is_unchecked_unless_the_inputs_are_given(save):
    def narrow(g, step):
        y = g.Abs(g.Mul(g.input("x", [4, 50]), 10.0))
        return _rounded(g, y, step) if step else y

    paths = [save(each) for each in built(narrow, None, 0.02)]
    assert report("sbs", *paths)["unchecked_reasons"] == ["outside_calibration"]
    for size, verdict in ((1, "fault"), (0.1, "ok")):
        feeds = {"x": np.random.default_rng(0).normal(0, size, (4, 50)).astype(np.float32)}
        assert report("sbs", *paths, "-i", save(feeds))["verdict"] == verdict


@pytest.mark.parametrize("make", [zoo.encoder, zoo.resnet])
def test_a_sound_conversion_to_float16_is_ok(save, make):
    model = make()
    assert report("sbs", save(model), save(rewrites.half(model)))["verdict"] == "ok"


def test_a_clamped_constant_is_the_cause_and_not_the_node_that_amplifies_it(save):
    g = Graph()
    tiny = g.constant(np.float32(1e-9))
    x = g.Mul(g.Abs(g.input("x", [4, 16])), tiny)
    model = g.model(g.Log(g.Add(g.Mul(x, 3e4), 1e-4)))
    half = rewrites.half(model)
    [clamped] = [each for each in half.graph.initializer if each.name == tiny]
    assert float(onnx.numpy_helper.to_array(clamped)) > 5e-8
    assert clamped.data_type == TensorProto.FLOAT16
    [fault] = faults_of(report("sbs", save(model), save(half)))
    assert (fault["reason"], fault["tensors"][0]) == ("constant_clamped", x)


@pytest.mark.parametrize("quantizer", ["dynamic", "int4"])
def test_a_bias_that_a_fused_node_takes_over_is_not_missed_in_the_product(save, quantizer):
    def layer(g, fused):
        x = g.MatMul(g.input("x", [8, 64]), g.weight(64, 64))
        bias = g.weight(64, scale=0.1)
        if not fused:
            return g.Gelu(g.Add(x, bias), domain="com.microsoft")
        return g.BiasGelu(x, bias, domain="com.microsoft")

    reference, fused = built(layer, False, True)
    quantized = QUANTIZERS[quantizer](fused)
    assert report("sbs", save(reference), save(quantized), "--max-error", 1)["verdict"] == "ok"


def test_a_loss_has_a_witness(save, tmp_path):
    pair = _layers(), _int4(_layers())
    [fault] = faults_of(report("sbs", *map(save, pair), "--max-error", "1%", "--repro", tmp_path))
    assert gap_at(fault, *pair) > 0.01


def test_a_length_that_rounding_changes_is_loss_and_no_defect(save):
    def repeated(g, step):
        x = g.Abs(g.input("x", [50]))
        total = g.ReduceSum(g.Ceil(g.Mul(_rounded(g, x, step) if step else x, 20.0)))
        return g.Expand(g.ReduceMax(x), g.Cast(total, to=TensorProto.INT64))

    [fault] = faults_of(report("sbs", *map(save, built(repeated, None, 0.03))))
    assert fault["reason"] == "loss_over_bound"


def test_a_product_of_two_quantized_constants_has_a_scale_for_each(save):
    g = Graph()
    table = g.MatMul(g.weight(32, 16, scale=1), g.weight(16, 32, scale=0.9))
    model = g.model(g.Add(g.input("x", [32, 32]), table))
    assert report("sbs", save(model), save(rewrites.dynamic_int8(model)))["verdict"] == "ok"


def test_a_small_step_that_moved_across_a_transpose_is_not_taken_for_an_inserted_one(save):
    def centred(g, moved):
        x = g.linear(g.input("x", [2, 56, 64]), 64, 64, False)
        x = x if moved else g.Transpose(x, perm=[0, 2, 1])
        x = g.Sub(x, g.Mul(g.ReduceMean(x, [1 if moved else 2]), 0.3))
        x = g.Transpose(x, perm=[0, 2, 1]) if moved else x
        return g.Div(x, g.Sqrt(g.ReduceMean(g.Pow(x, 2.0), [2])))

    reference, moved = built(centred, False, True)
    assert report("sbs", save(reference), save(_int4(moved)), "--max-error", 1)["verdict"] == "ok"


@pytest.mark.parametrize("factor", [1, 1.15])
def test_a_layer_between_activations_that_were_written_out_is_judged_alone(save, factor):
    codes = np.random.default_rng(0).integers(-127, 128, (32, 32), np.int8)

    def layers(g, quantized):
        x = g.input("x", [16, 32])
        for layer in range(6):
            scale = 0.004 * (factor if quantized and layer == 3 else 1)
            x = g.MatMul(x, g.DequantizeLinear(codes, scale) if quantized else codes * scale)
            x = (
                g.Mul(x, _rounded(g, g.HardSigmoid(x, alpha=1 / 6), 1 / 255))
                if quantized
                else g.HardSwish(x)
            )
        return x

    faults = faults_of(report("sbs", *map(save, built(layers, False, True)), "--max-error", 1e9))
    assert [each["reason"] for each in faults] == ["wrong_scale"] * (factor != 1)


def test_the_loss_of_an_output_is_blamed_on_a_node_that_reaches_it(save):
    def model(g, lossy):
        def coarse(x, step):
            zero = np.int8(0)
            return g.DequantizeLinear(g.QuantizeLinear(x, step, zero), step, zero) if lossy else x

        x = g.input("x", [64, 64])
        # The second quantizer is coarser, but its error is drowned. The first's is amplified.
        near = g.Sub(coarse(g.Add(x, 8.0), 0.1), 8.0)
        return g.Sin(g.Mul(near, 8.0)), g.Add(coarse(g.Tanh(x), 0.1), g.Mul(x, 50.0))

    paths = []
    for lossy in (False, True):
        g = Graph()
        paths.append(save(g.model(*model(g, lossy))))
    x = {"x": np.random.default_rng(0).standard_normal((64, 64), np.float32)}
    [fault] = faults_of(report("sbs", *paths, "-i", save(x), "--probes", 0))
    nodes = onnx.load(paths[1]).graph.node
    first, second = (each.name for each in nodes if each.op_type == "QuantizeLinear")
    assert first in fault["nodes"]
    assert second not in fault["nodes"]
