"""`onnxray precision`, held against NumPy's float16 and ONNX Runtime's converter and quantizer."""

import ast

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnxruntime import quantization

import onnxray
import zoo
from builder import Graph
from command import call, faults_of, refusal, remark_of, report
from precision_models import (
    FIRST_STEP,
    NEXT_STEP,
    UNSIGNED,
    X,
    chain,
    harmless,
    merged_decoder,
    overflow,
    overflowing,
)
from precision_oracle import (
    Reader,
    error_in_numpy,
    generated_inputs,
    narrow_share,
    relative_error,
    run,
)


def _underflow(g, x):
    small = g.Mul(x, 1e-4)
    return g.Div(g.Div(square := g.Mul(small, small), 1e-4), 1e-4), square


def _cancellation(g, x):
    return (g.Sub(g.Add(x, 3000.0), 3000.0),) * 2


def _large_constant(g, x):
    return (g.Div(g.Mul(x, 1e3), 1e5),) * 2


def _printed_list(text, variable):
    start = text.index(f"{variable} = ") + len(f"{variable} = ")
    return ast.literal_eval(text[start:].split("\n\n")[0])


def test_overflowing_norms_are_repaired_and_the_list_serves_the_converter(save, tmp_path):
    from onnxruntime.transformers.onnx_model import OnnxModel

    model, mixed = overflowing(zoo.decoder, layers=1, width=128), tmp_path / "mixed.onnx"
    feeds = generated_inputs(model, 0)
    flags = "--max-error", "2%", "--probes", 0, "-o", mixed
    fields = report("precision", save(model), "-i", save(feeds), *flags)
    assert {(each["reason"], each["op_type"]) for each in faults_of(fields)} == {
        ("overflow", "Pow")
    }
    assert fields["error"] > 0.5
    written = onnx.load(mixed)
    assert (written.graph.input, written.graph.output) == (model.graph.input, model.graph.output)
    assert narrow_share(written) > 0.9
    assert fields["narrow_weights"] == pytest.approx(narrow_share(written))
    assert error_in_numpy(model, written, feeds) == pytest.approx(fields["repaired_error"], rel=0.3)
    assert relative_error(run(model, feeds), run(mixed, feeds)) < 0.02

    def converted(block_list):
        copy = OnnxModel(onnx.shape_inference.infer_shapes(model))
        copy.convert_float_to_float16(False, node_block_list=block_list, op_block_list=[])
        copy.topological_sort()
        return error_in_numpy(model, copy.model, feeds)

    assert converted(fields["node_block_list"]) < 0.02 < 0.5 < converted([])


@pytest.mark.parametrize(
    ("middle", "reason", "kept"),
    [
        (overflow, "overflow", 2),
        (_underflow, "underflow", 2),
        (_cancellation, "cancellation", 2),
        (_large_constant, "overflow", 1),
    ],
)
def test_each_way_to_lose_a_result_is_named_with_the_fewest_nodes(
    save, tmp_path, middle, reason, kept
):
    model, culprit = chain(middle)
    fields = report("precision", save(model), "-i", save(X), "-o", tmp_path / "mixed.onnx")
    [finding] = faults_of(fields)
    assert (finding["reason"], finding["tensors"][0]) == (reason, culprit)
    assert len(fields["node_block_list"]) == kept
    assert error_in_numpy(model, onnx.load(tmp_path / "mixed.onnx"), X) < 0.01


def test_the_emulated_error_is_that_of_real_float16():
    model, _ = chain(_cancellation)
    plain = onnxray.precision(model, inputs=X).to_dict()["error"]
    w1, b1, _, _, w2, b2 = (onnx.numpy_helper.to_array(each) for each in model.graph.initializer)

    def product(a, b):
        return (a.astype("e").astype("f") @ b.astype("e").astype("f")).astype("e")

    middle = product(X["x"], w1) + b1.astype("e") + np.float16(3000) - np.float16(3000)
    assert plain == pytest.approx(
        relative_error(run(model, X), [product(middle, w2) + b2.astype("e")]), rel=1e-3
    )


def test_an_overflow_that_no_output_feels_is_only_a_note():
    model, culprit = chain(lambda g, x: (g.Reciprocal(g.Add(e := g.Exp(g.Mul(x, 5.0)), 1.0)), e))
    result = onnxray.precision(model, inputs=X)
    assert result.verdict == "ok"
    assert ("overflow", [culprit]) in [(each.reason, each.tensors) for each in result.findings]


def test_the_worst_input_set_counts_and_the_list_is_valid_python(save):
    model, _ = chain(lambda g, x: (g.Sqrt(square := g.Mul(x, x)), square))
    model.graph.node[2].name = 'a "b"\\\n\x1b[2J\u202e😀'
    path, calm, wild = save(model), save(X), save({"x": 300 * X["x"]})
    assert onnxray.precision(path, inputs=[calm, X]).verdict == "ok"
    result = call("precision", path, "-i", wild, "-i", calm)
    assert result.returncode == 1
    assert "\x1b" not in result.stdout
    assert _printed_list(result.stdout, "node_block_list") == [
        n.name for n in model.graph.node[2:4]
    ]


@pytest.mark.parametrize("to", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ["encoder", "unet", "looping", "scanning"])
def test_the_written_model_is_valid_and_as_close_as_claimed(tmp_path, name, to):
    model, path = zoo.MODELS[name](), tmp_path / "mixed.onnx"
    feeds = generated_inputs(model, 0)
    for output, value in zip(model.graph.output, run(model, feeds), strict=True):
        output.CopyFrom(helper.make_tensor_value_info(output.name, 1, [None] * value.ndim))
    model = onnx.shape_inference.infer_shapes(model)
    fields = onnxray.precision(model, inputs=feeds, to=to, output=path).to_dict()
    written = onnx.load(path)
    onnx.checker.check_model(written, full_check=True)
    assert getattr(TensorProto, to.upper()) in {
        each.data_type for each in written.graph.initializer
    }
    assert 0 < fields["repaired_error"] <= fields["max_error"]
    if to == "float16":
        assert relative_error(run(model, feeds), run(path, feeds)) <= fields["max_error"]


def test_what_was_not_examined_is_unchecked():
    g = Graph()
    half = g.Cast(g.input("x", [8, 16]), to=TensorProto.FLOAT16)
    hidden = g.model(g.Cast(g.Sqrt(g.Mul(half, half)), to=TensorProto.FLOAT))
    fields = onnxray.precision(hidden, inputs={"x": 300 * X["x"]}).to_dict()
    assert (fields["verdict"], fields["remark_reasons"]) == ("unchecked", ["already_narrow"])
    nothing, _ = chain(lambda g, x: (g.Log(g.Neg(g.Exp(x))),) * 2)
    assert onnxray.precision(nothing, inputs=X).unchecked_reasons == ["no_finite_output"]


def test_both_branches_of_a_merged_decoder_are_repaired(save, tmp_path):
    model, mixed = merged_decoder(overflow), tmp_path / "mixed.onnx"
    sets = "-i", save(FIRST_STEP), "-i", save(NEXT_STEP)
    fields = report("precision", save(model), *sets, "-o", mixed)
    [finding] = faults_of(fields)
    cached = helper.get_node_attr_value(model.graph.node[0], "then_branch")
    assert finding["reason"] == "overflow"
    assert finding["nodes"] == [node.name for node in cached.node[4:6]]
    assert fields["coverage"]["compared"] == fields["coverage"]["total"] == 11
    written = onnx.load(mixed)
    onnx.checker.check_model(written, full_check=True)
    assert (written.graph.input, written.graph.output) == (model.graph.input, model.graph.output)
    assert narrow_share(written) > 0.99
    errors = [error_in_numpy(model, written, feeds) for feeds in (FIRST_STEP, NEXT_STEP)]
    assert max(errors) == pytest.approx(fields["repaired_error"], rel=0.3)
    assert relative_error(run(model, FIRST_STEP), run(mixed, FIRST_STEP)) < 0.01


def test_a_branch_that_no_input_takes_is_unchecked(save, tmp_path):
    path, mixed = save(model := merged_decoder(overflow)), tmp_path / "mixed.onnx"
    fields = report("precision", path, "-i", save(FIRST_STEP), "-o", mixed)
    assert fields["verdict"] == "unchecked"
    assert "'use_cache_branch' true" in remark_of(fields, "branch_not_taken")
    assert error_in_numpy(model, onnx.load(mixed), NEXT_STEP) < 1e-5
    assert (
        onnxray.precision(merged_decoder(harmless), inputs=[FIRST_STEP, NEXT_STEP]).verdict == "ok"
    )


def test_a_model_that_differs_from_itself_is_unchecked(save, custom_ops):
    model, _ = chain(lambda g, x: (g.Noise(x, domain="test"),) * 2)
    fields = report("precision", save(model), "--custom-ops", custom_ops)
    assert (fields["verdict"], fields["findings"]) == ("unchecked", [])
    assert fields["unchecked_reasons"] == ["random_model"]


def test_weights_that_are_listed_as_inputs(tmp_path):
    model, path = chain(overflow)[0], tmp_path / "mixed.onnx"
    for each in model.graph.initializer:
        model.graph.input.append(helper.make_tensor_value_info(each.name, 1, each.dims))
    onnxray.precision(model, inputs=X, output=path)
    assert onnx.load(path).graph.input == model.graph.input
    model.ir_version = 3
    onnxray.precision(model, inputs=X, output=path)
    assert [each.name for each in onnx.load(path).graph.input] == ["x"]
    assert error_in_numpy(model, onnx.load(path), X) < 0.01


def _with_outlier():
    """A convolution and three products; in the second, one weight ruins the scale of all."""
    g = Graph()
    x = g.Relu(
        g.Conv(g.Reshape(g.input("x", [8, 16]), [8, 1, 4, 4]), g.weight(4, 1, 3, 3), g.weight(4))
    )
    x = g.Tanh(g.MatMul(g.Reshape(x, [8, 16]), g.weight(16, 16)))
    weight = g.random.standard_normal((16, 16)) / 4
    weight[0, 0] = 40
    x = g.Tanh(culprit := g.Gemm(x, weight, g.weight(16)))
    return g.model(g.MatMul(x, g.weight(16, 16))), f"node_{culprit}"


def _static(form, **settings):
    def quantize(source, target, **more):
        kind = getattr(quantization.QuantFormat, form)
        quantization.quantize_static(source, target, Reader(X), kind, **settings, **more)

    return quantize


PRODUCTS = {"op_types_to_quantize": ["Conv", "Relu", "MatMul", "Gemm"]}


@pytest.mark.parametrize(
    "quantize",
    [
        lambda *paths, **more: quantization.quantize_dynamic(
            *paths, weight_type=UNSIGNED["weight_type"], **more
        ),
        _static("QDQ", **PRODUCTS),
        _static("QDQ"),
        _static("QOperator", **PRODUCTS, **UNSIGNED),
    ],
    ids=["dynamic", "QDQ products", "QDQ everything", "QOperator"],
)
def test_the_quantizer_gives_what_was_promised_for_the_list(save, tmp_path, quantize):
    model, culprit = _with_outlier()
    original, copy, mixed = save(model), tmp_path / "int8.onnx", tmp_path / "mixed.onnx"

    def error_of(path):
        return relative_error(run(original, X), run(path, X))

    quantize(original, copy)
    fields = report("precision", original, copy, "-i", save(X), "--max-error", "4%", "-o", mixed)
    assert fields["error"] == pytest.approx(error_of(copy), rel=1e-3)
    assert faults_of(fields)[0]["nodes"] == [culprit]
    assert not fields["remarks"]
    assert fields["repaired_error"] == pytest.approx(error_of(mixed), rel=1e-3)
    quantize(original, copy, nodes_to_exclude=fields["nodes_to_exclude"])
    assert error_of(copy) == pytest.approx(fields["quantizer_error"], rel=1e-3)
    assert error_of(copy) < 0.04 < fields["error"]


def test_a_copy_that_differs_beyond_quantization_is_not_called_repaired(save, tmp_path):
    model, _ = _with_outlier()
    original = save(model)
    next(node for node in model.graph.node if node.op_type == "Tanh").op_type = "Sigmoid"
    _static("QDQ", **PRODUCTS)(save(model), tmp_path / "int8.onnx")
    fields = onnxray.precision(original, tmp_path / "int8.onnx", inputs=X).to_dict()
    assert fields["verdict"] == "fault"
    assert fields["repaired_error"] > fields["max_error"]
    assert "beyond" in fields["summary"]
    assert fields["remark_reasons"] == ["differs_in_float"]


def test_refusals(save):
    path = save(chain(overflow)[0])
    before = path.read_bytes()
    assert "overwrite the model itself" in refusal("precision", path, "-o", path)
    assert path.read_bytes() == before
    assert "use one of .onnx" in refusal("precision", path, "-o", "a.png", "-o", "b.html")
    assert "absent.npz" in refusal("precision", path, "-i", save(X), "-i", "absent.npz")
    for words, arguments, options in [
        ("float16 or bfloat16", [], {"to": "int8"}),
        ("such as 0.02 or 2%", [], {"max_error": "much"}),
        ("--top counts", [], {"top": 3}),
        ("no quantized layer", [path], {}),
        ("in its interface", [zoo.encoder()], {}),
    ]:
        with pytest.raises(onnxray.Error, match=words):
            onnxray.precision(path, *arguments, **options)
