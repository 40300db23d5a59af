"""Printed advice is pasted into the tool that it is for, and the result measured without us."""

import ast
import os
import platform
import re
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from onnxruntime import quantization
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.onnx_model import OnnxModel

import onnxray
from builder import Graph, clone
from command import call, remark_of
from control_flow_models import EVERY_BRANCH, branching, growing, recurrent
from misoptimized import flat_layer_norm, padded_pool
from precision_models import (
    FIRST_STEP,
    NEXT_STEP,
    UNSIGNED,
    X,
    chain,
    harmless,
    merged_decoder,
    overflow,
)
from precision_oracle import Reader, error_in_numpy, relative_error, run
from slow_models import PATTERNS


def _paste(text):
    """Runs the script in a report as it is printed, and gives its variables."""
    script, names = re.search(r"^# .*?(?=\n\n(?!import)|\Z)", text, re.DOTALL | re.MULTILINE), {}
    exec(script.group(), names)
    return names


def _as_constants(model, named):
    """As Paddle exports: every weight is a Constant node."""
    nodes = [
        helper.make_node("Constant", [], [each.name], f"{each.name}_node" * named, value=each)
        for each in model.graph.initializer
    ]
    graph = helper.make_graph(
        [*nodes, *model.graph.node], "g", model.graph.input, model.graph.output
    )
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _huge_constant(g, x):
    return g.Div(g.Mul(x, 1e3), 1e6), None


def _tiny_constant(g, x):
    return g.Mul(g.Mul(x, 1e4), 1e-9), None


def _rescaled(middle, factor):
    return chain(lambda g, x: (g.Mul(middle(g, x)[0], factor), None))[0]


def _shared_initializer(g, x):
    """The second reader does no harm in float16, but makes the converter clamp the constant."""
    huge = g.constant(1e6)
    return g.Add(g.Mul(g.Div(g.Mul(x, 1e3), huge), 1e3), g.Div(x, huge)), None


def _unnamed():
    model = chain(overflow)[0]
    for node in model.graph.node:
        node.name = ""
    return model


def _declared():
    """As PyTorch's exporter writes: initializers have a value_info."""
    model = _rescaled(_huge_constant, 1e3)
    for each in model.graph.initializer:
        model.graph.value_info.append(helper.make_tensor_value_info(each.name, 1, each.dims))
    return model


def _listed_as_inputs():
    model = _rescaled(_huge_constant, 1e3)
    for each in model.graph.initializer:
        model.graph.input.append(helper.make_tensor_value_info(each.name, 1, each.dims))
    return model


def _around_overflow(more):
    return chain(lambda g, x: (more(g, overflow(g, x)[0]), None))[0]


def _resized(g, x):
    """In float16 the scale is less than a third, and 48 columns would become 15."""
    return g.Resize(g.Concat(x, x, x, axis=1), "", [1, 0.33334])


CONVERTIBLE = {
    "unnamed Constant": lambda: _as_constants(_rescaled(_huge_constant, 1e3), False),
    "named Constant": lambda: _as_constants(_rescaled(_huge_constant, 1e3), True),
    "tiny Constant": lambda: _as_constants(_rescaled(_tiny_constant, 5e4), False),
    "shared initializer": lambda: chain(_shared_initializer)[0],
    "unnamed nodes": _unnamed,
    "declared initializers": _declared,
    "initializers as inputs": _listed_as_inputs,
    "value_float": lambda: _around_overflow(lambda g, x: g.Mul(x, g.Constant(value_float=0.5))),
    "blocked operator": lambda: _around_overflow(lambda g, x: g.Max(g.CumSum(x, 1), 0.1)),
    "float32 operator": lambda: _around_overflow(lambda g, x: g.Celu(x)),
    "scales": lambda: _as_constants(_around_overflow(_resized), True),
}


@pytest.mark.parametrize("case", CONVERTIBLE)
def test_the_printed_script_gives_the_promised_error(save, case):
    model = CONVERTIBLE[case]()
    result = onnxray.precision(save(model), inputs=X)
    fields, mixed = result.to_dict(), _paste(str(result))["mixed"].model
    assert fields["error"] > 0.01 >= fields["converter_error"]
    assert f" {100 * fields['converter_error']:.2g}%:" in str(result)
    assert error_in_numpy(model, mixed, X) == pytest.approx(fields["converter_error"], rel=0.25)
    assert relative_error(run(model, X), run(mixed, X)) < 0.01
    assert "float16" in onnx.printer.to_text(mixed)


@pytest.mark.parametrize("case", ["unnamed Constant", "named Constant", "shared initializer"])
def test_the_list_alone_serves_the_converter_s_defaults(case):
    model = CONVERTIBLE[case]()
    fields = onnxray.precision(model, inputs=X).to_dict()

    def error_with(names):
        mixed = OnnxModel(clone(model))
        mixed.convert_float_to_float16(node_block_list=names)
        mixed.topological_sort()
        return error_in_numpy(model, mixed.model, X)

    kept = [row["node"] for row in fields["rows"] if row["status"] == "kept"]
    assert error_with(fields["node_block_list"]) < 0.01 < 0.5 < error_with(kept)


def test_the_script_serves_a_model_with_fused_operators(save):
    model = _around_overflow(lambda g, x: g.Gelu(x, domain="com.microsoft"))
    result = onnxray.precision(save(model), inputs=X)
    mixed = _paste(str(result))["mixed"].model
    assert relative_error(run(model, X), run(mixed, X)) < 0.01
    types = {each.name: each.type.tensor_type.elem_type for each in mixed.graph.value_info}
    kept = [node for node in mixed.graph.node if node.name in result.to_dict()["node_block_list"]]
    assert {types[node.output[0]] for node in kept} == {TensorProto.FLOAT}


@pytest.mark.parametrize(
    ("model", "sets", "blocked"),
    [
        (branching(harmless, after=overflow)[0], EVERY_BRANCH, {"Mul"}),
        (recurrent(overflow)[0], [X], {"Loop"}),
        (growing()[0], [X], {"Loop", "Log"}),
    ],
    ids=["beside bodies", "in a body", "in and after a body"],
)
def test_the_script_converts_a_body_whole_or_blocks_its_node(save, model, sets, blocked):
    result = onnxray.precision(save(model), inputs=sets)
    fields, mixed = result.to_dict(), _paste(str(result))["mixed"].model
    listed = [node for node in model.graph.node if node.name in fields["node_block_list"]]
    assert {node.op_type for node in listed} == blocked
    assert len(listed) == len(fields["node_block_list"])
    assert max(relative_error(run(model, feeds), run(mixed, feeds)) for feeds in sets) < 0.01
    # The converter's sort overlooks what a body captures, and ONNX's evaluator needs the order.
    casts_first = sorted(mixed.graph.node, key=lambda node: "graph_input_cast" not in node.name)
    mixed.graph.ClearField("node")
    mixed.graph.node.extend(casts_first)
    errors = [error_in_numpy(model, mixed, feeds) for feeds in sets]
    assert max(errors) == pytest.approx(fields["converter_error"], rel=0.25)


def _in_function():
    g = Graph()
    inner = Graph(outer=g)
    function = inner.function("Square", ["a"], [overflow(inner, "a")[0]])
    return g.model(g.Square(g.input("x", [8, 16]), domain="local"), functions=[function])


def _truncated(g, x):
    """The converter removes the first of two casts."""
    return g.Cast(g.Cast(g.Floor(g.Mul(x, 0.1)), to=TensorProto.BOOL), to=TensorProto.FLOAT)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (merged_decoder(overflow), {"inputs": [FIRST_STEP, NEXT_STEP]}, "of one name"),
        (branching(overflow)[0], {"inputs": EVERY_BRANCH}, "converted tensors from outside"),
        (_in_function(), {}, "functions"),
        (_around_overflow(lambda g, x: g.SequenceAt(g.SequenceConstruct(x), 0)), {}, "sequences"),
        (_around_overflow(lambda g, x: g.Add(x, _truncated(g, g.Sub(-15.0, x)))), {}, "any list"),
        (chain(overflow)[0], {"to": "bfloat16", "max_error": 0.002}, "float16"),
    ],
    ids=["shared names", "captures", "function", "sequence", "casts", "bfloat16"],
)
def test_no_list_is_given_where_the_converter_cannot_keep_the_promise(model, options, cause):
    result = onnxray.precision(model, **{"inputs": X} | options)
    fields = result.to_dict()
    assert fields["verdict"] == "fault"
    assert (fields["node_block_list"], fields["converter_error"]) == ([], None)
    assert "node_block_list =" not in str(result)
    remark = remark_of(fields, "no_block_list")
    assert cause in remark
    assert "-o" in remark


def _with_outlier(after):
    """One weight ruins the scale of the first product."""
    g = Graph()
    weight = g.random.standard_normal((16, 16)) / 4
    weight[0, 0] = 60
    x = g.input("x", [8, 16])
    middle = after(g, g.MatMul(x, weight), x)
    return g.model(g.MatMul(middle, g.weight(16, 16)))


def _reshaped(g, y, x):
    return g.Tanh(g.Reshape(g.Transpose(y), [8, 16]))


def _residual(g, y, x):
    return g.Add(y, g.MatMul(x, g.weight(16, 16)))


def _quantized_twice(save, model, top=1, **settings):
    """The report, and the error that the quantizer gives for the printed list."""
    original, copy = save(model), save(model)

    def quantize(**more):
        quantization.quantize_static(original, copy, Reader(X), **settings, **more)
        return relative_error(run(original, X), run(copy, X))

    quantize()
    result = onnxray.precision(original, copy, inputs=X, top=top)
    if not result.to_dict()["nodes_to_exclude"]:
        return result, None
    return result, quantize(nodes_to_exclude=_paste(str(result))["nodes_to_exclude"])


@pytest.mark.parametrize("constants", [False, True], ids=["initializers", "Constants"])
@pytest.mark.parametrize(
    ("after", "settings"),
    [
        (_reshaped, {}),
        (_residual, {}),
        (_residual, {"op_types_to_quantize": ["MatMul"]}),
        (_reshaped, {"quant_format": quantization.QuantFormat.QOperator, **UNSIGNED}),
    ],
    ids=["reshaped", "residual", "only products", "QOperator"],
)
def test_the_quantizer_gives_the_promised_error(save, after, settings, constants):
    model = _with_outlier(after)
    result, error = _quantized_twice(
        save, _as_constants(model, False) if constants else model, **settings
    )
    assert error == pytest.approx(result.to_dict()["quantizer_error"], rel=1e-3)
    assert f" {100 * error:.2g}%:" in str(result)


def test_no_error_is_promised_where_the_quantizer_calibrates_anew(save):
    def sliced(g, y, x):
        part = g.Slice(y, [8], [16], [1])
        return g.MatMul(part, g.weight(8, 16))

    result, error = _quantized_twice(save, _with_outlier(sliced), top=2)
    fields = result.to_dict()
    assert error != pytest.approx(fields["repaired_error"], rel=0.05)
    assert fields["quantizer_error"] is None
    assert "Slice" in fields["script"]


def test_no_list_is_given_for_nodes_without_a_name(save):
    model = _with_outlier(_reshaped)
    model.graph.node[0].name = ""
    result, error = _quantized_twice(save, model)
    assert error is None
    assert "no_exclusion_list" in result.to_dict()["remark_reasons"]


SESSION_IN_PYTHON = """
import sys, numpy, onnxruntime
def outputs(options):
    session = onnxruntime.InferenceSession(sys.argv[1], options)
    [x] = session.get_inputs()
    return session.run(None, {x.name: numpy.fromfile(sys.argv[2], "f").reshape(x.shape)})[0]
options = onnxruntime.SessionOptions()
%s
sys.stdout.buffer.write(outputs(options).tobytes())
"""

SESSION_IN_C = """
#include <onnxruntime_c_api.h>
#include <stdio.h>
int main(int count, char **arguments) {
  const OrtApi *api = OrtGetApiBase()->GetApi(20);
  OrtEnv *environment; OrtSessionOptions *options; OrtSession *session; OrtAllocator *allocator;
  OrtValue *x, *y = NULL; OrtTensorTypeAndShapeInfo *layout; void *data; size_t size;
  const int64_t dims[] = {%(dims)s};
  api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "test", &environment);
  api->CreateSessionOptions(&options);
  %(cure)s
  if (api->CreateSession(environment, arguments[1], options, &session)) return 1;
  api->GetAllocatorWithDefaultOptions(&allocator);
  api->CreateTensorAsOrtValue(allocator, dims, sizeof dims / sizeof *dims, 1, &x);
  api->GetTensorMutableData(x, &data);
  fread(data, 4, %(size)d, fopen(arguments[2], "rb"));
  if (api->Run(session, NULL, (const char *[]){"x"}, (const OrtValue *[]){x}, 1,
               (const char *[]){"%(output)s"}, 1, &y)) return 1;
  api->GetTensorMutableData(y, &data);
  api->GetTensorTypeAndShape(y, &layout);
  api->GetTensorShapeElementCount(layout, &size);
  fwrite(data, 4, size, stdout);
}
"""


@pytest.mark.parametrize("language", ["Python", "C"])
@pytest.mark.parametrize(
    "model", [padded_pool("MaxPool")[0], flat_layer_norm()[0]], ids=["one", "two optimizers"]
)
def test_the_cure_that_check_prints_works(
    tmp_path, save, older_runtime, ort_headers, model, language
):
    path, feed = save(model), tmp_path / "x.bin"
    dims = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    x = np.random.default_rng(0).standard_normal(dims, np.float32)
    x.tofile(feed)
    printed = call("check", path, "--ort-lib", older_runtime).stdout
    [cure] = re.findall(rf"^ +{language}: +(.*)", printed, re.MULTILINE)
    [library] = (older_runtime / "capi").glob("libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(library)
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "LD_LIBRARY_PATH": str(tmp_path)}
    environment["PYTHONPATH"] = str(older_runtime.parent)

    def error_with(line):
        program = [sys.executable, "-c", SESSION_IN_PYTHON % line]
        if language == "C":
            program = [tmp_path / "session"]
            output = model.graph.output[0].name
            fields = {"dims": str(dims)[1:-1], "size": x.size, "output": output, "cure": line}
            (source := tmp_path / "session.c").write_text(SESSION_IN_C % fields)
            build = ["cc", "-w", "-I", ort_headers, source, library, "-o", *program]
            subprocess.run(build, check=True)
        got = subprocess.check_output([*program, path, feed], env=environment)
        return relative_error([run(model, {"x": x})[0].ravel()], [np.frombuffer(got, "f")])

    assert error_with(cure) < 1e-5 < 0.01 < error_with("")


def test_the_joined_cure_of_two_faults_works(tmp_path, save, older_runtime):
    g = Graph()
    x = g.input("x", [1, 2, 4, 4])
    pooled = g.MaxPool(g.Pad(x, [0, 0, 1, 1, 0, 0, 1, 1]), kernel_shape=[2, 2])
    clipped = g.Clip(g.Relu(g.Cast(x, to=TensorProto.DOUBLE)), "low")
    g.initializers.append(helper.make_tensor("low", TensorProto.DOUBLE, [], [0.5]))
    path = save(g.model(g.Add(pooled, g.Cast(g.ReduceMean(clipped), to=TensorProto.FLOAT))))
    printed = call("check", path, "--ort-lib", older_runtime).stdout
    line, other = re.findall(r"Python: (.*)", printed)
    assert line == other
    x = -np.random.default_rng(0).random((1, 2, 4, 4), np.float32)
    x.tofile(tmp_path / "x.bin")
    got = subprocess.check_output(
        [sys.executable, "-c", SESSION_IN_PYTHON % line, path, tmp_path / "x.bin"],
        env=os.environ | {"ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": str(older_runtime.parent)},
    )
    assert relative_error([run(path, {"x": x})[0].ravel()], [np.frombuffer(got, "f")]) < 1e-5


def _advice(model):
    findings = onnxray.profile(model, threads=1, repeat=3, warmup=1).findings
    return {each.reason: each.message for each in findings}


def _exported(module, x, opset):
    import torch

    return torch.onnx.export(module.eval(), (x,), opset_version=opset, verbose=False).model_proto


def _opset_in(advice, operator):
    return int(re.search(rf"opset (\d+) for (?:the )?{operator}", advice).group(1))


def test_attention_is_fused_at_the_opset_that_profile_names():
    import torch

    class Attention(torch.nn.Module):
        def forward(self, x):
            return torch.nn.functional.scaled_dot_product_attention(x, -x, x + 1)

    x = torch.ones(1, 2, 128, 4)
    advice = _advice(_exported(Attention(), x, 18))["unfused_attention"]
    assert "scaled_dot_product_attention" in advice
    fused = _exported(Attention(), x, _opset_in(advice, "Attention"))
    assert "Attention" in {node.op_type for node in fused.graph.node}
    assert "unfused_attention" not in _advice(fused)


def test_the_optimizer_that_profile_names_fuses_a_bert(hub_file):
    model = onnx.load(hub_file("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    fused = optimizer.optimize_model(model, opt_level=0).model
    assert "Softmax" not in {node.op_type for node in fused.graph.node}


@pytest.mark.parametrize("name", ["LayerNorm", "RMSNorm"])
def test_a_norm_is_fused_at_the_opset_that_profile_names(name):
    import torch

    g = Graph()
    spelled_out = g.model(PATTERNS["unfused normalization"](g, g.input("x", [96, 96])))
    advice = _advice(spelled_out)["unfused_normalization"]
    opset = _opset_in(advice, f"nn.{name}")
    fused = _exported(getattr(torch.nn, name)(96), torch.ones(96, 96), opset)
    assert [node.op_type for node in fused.graph.node] == [f"{name}alization"]
    assert not _advice(fused)


def test_work_on_weights_is_folded_once_they_are_no_inputs():
    g = Graph()
    model = g.model(PATTERNS["foldable"](g, g.input("x", [96, 96])))
    assert "inputs" in _advice(model)["foldable"]
    del model.graph.input[1:]
    assert not _advice(model)


def test_a_reshape_stands_in_for_a_transpose_of_ones():
    def model_with(move):
        g = Graph()
        return g.model(g.Neg(move(g, g.input("x", [96, 1, 96]))))

    before = model_with(lambda g, x: g.Transpose(x, perm=[1, 0, 2]))
    after = model_with(lambda g, x: g.Reshape(x, [1, 96, 96]))
    feeds = {"x": np.random.default_rng(0).standard_normal((96, 1, 96), np.float32)}
    assert "Reshape" in _advice(before)["needless_transpose"]
    assert not _advice(after)
    assert relative_error(run(before, feeds), run(after, feeds)) == 0


def _quantized_convolutions(save, **settings):
    """Each result has two readers, as in YOLO's SiLU."""
    g = Graph()
    x = g.input("x", [1, 16, 24, 24])
    for _ in range(3):
        y = g.Conv(x, g.weight(16, 16, 3, 3, scale=0.1), pads=[1] * 4)
        x = g.Mul(y, g.Sigmoid(y))
    feeds = {"x": g.random.standard_normal((1, 16, 24, 24), np.float32)}
    source = save(g.model(x, opset=21))
    target = source.with_suffix(".int8.onnx")
    if settings.pop("dynamic", False):
        quantization.quantize_dynamic(source, target, **settings)
    else:
        quantization.quantize_static(source, target, Reader(feeds), **settings)
    return target


def _integer_convolutions(path, entries=()):
    """How many the graph has that plain ONNX Runtime makes of the file."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(saved := path.with_suffix(".saved.onnx"))
    for key, value in dict(entries).items():
        options.add_session_config_entry(key, value)
    onnxruntime.InferenceSession(path, options)
    return sum(x.op_type in ("QLinearConv", "ConvInteger") for x in onnx.load(saved).graph.node)


def _integers_and_advice(path, entries=()):
    found = onnxray.profile(path, repeat=3, threads=1, runtime_options=dict(entries))
    integers = found.to_dict()["integers"]
    assert (integers["products"], integers["in_integers"]) == (
        3,
        _integer_convolutions(path, entries),
    )
    assert integers["share"] == pytest.approx(integers["in_integers"] / 3)
    kinds = "quantized in float", "dynamic convolution"
    return integers, {each.reason: each.message for each in found.findings if each.kind in kinds}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="ARM has signed integer kernels")
def test_both_cures_for_signed_activations_work(save):
    integers, advice = _integers_and_advice(signed := _quantized_convolutions(save))
    assert (integers["quantized_in_float"], list(advice)) == (3, ["signed_activations"])
    entry = re.search(r"entry (\S+) to (\d)", advice["signed_activations"]).groups()
    name = re.search(r"activation_type=QuantType\.(\w+)", advice["signed_activations"]).group(1)
    unsigned = _quantized_convolutions(save, activation_type=quantization.QuantType[name])
    for integers, advice in (_integers_and_advice(signed, [entry]), _integers_and_advice(unsigned)):
        assert (integers["in_integers"], advice) == (3, {})


@pytest.mark.parametrize(
    ("reason", "settings"),
    [
        (
            "result_not_quantized",
            {
                "op_types_to_quantize": ["Conv"],
                "extra_options": {"OpTypesToExcludeOutputQuantization": ["Conv"]},
            },
        ),
        ("no_integer_kernel", {"activation_type": quantization.QuantType.QUInt16}),
    ],
)
def test_profile_tells_why_a_quantized_product_runs_in_float(save, reason, settings):
    """The cure of each is to leave its setting out."""
    unsigned = {"activation_type": quantization.QuantType.QUInt8}
    integers, advice = _integers_and_advice(_quantized_convolutions(save, **unsigned | settings))
    assert (integers["quantized_in_float"], list(advice)) == (3, [reason])
    cured = unsigned | {"op_types_to_quantize": settings.get("op_types_to_quantize")}
    assert _integers_and_advice(_quantized_convolutions(save, **cured))[0]["in_integers"] == 3


def test_conv_integer_is_noted(save):
    settings = {"dynamic": True, "weight_type": quantization.QuantType.QUInt8}
    _, advice = _integers_and_advice(_quantized_convolutions(save, **settings))
    kept = ast.literal_eval(
        re.search(r"op_types_to_quantize=(.*)", advice["conv_integer"]).group(1)
    )
    assert not _integer_convolutions(
        _quantized_convolutions(save, **settings, op_types_to_quantize=kept)
    )


def test_blocks_of_weights_run_in_integers_at_the_level_that_profile_names():
    def profile_at(level):
        g = Graph()
        weights = g.random.integers(0, 255, (256, 8, 16), np.uint8)
        sizes = {"K": 256, "N": 256, "bits": 4, "block_size": 32, "accuracy_level": level}
        operands = g.input("x", [8, 256]), weights, np.ones(256 * 8, np.float32)
        return onnxray.profile(
            g.model(g.MatMulNBits(*operands, domain="com.microsoft", **sizes)), repeat=3
        )

    [note] = profile_at(0).findings
    assert note.reason == "weights_only"
    cured = profile_at(int(re.search(r"accuracy_level=(\d)", note.message).group(1)))
    assert (cured.to_dict()["integers"]["share"], cured.findings) == (1, [])


def test_denormal_weights_are_noted_until_they_are_zero():
    def model_with(weights):
        g = Graph()
        return g.model(g.MatMul(g.input("x", [96, 96]), weights))

    weights = np.random.default_rng(0).standard_normal((96, 96), np.float32)
    weights[::4] *= np.float32(1e-40)
    advice = _advice(model_with(weights))["denormal_weights"]
    least = float(re.search(r"below (\S+) to zero", advice).group(1))
    cured = model_with(np.where(abs(weights) < least, np.float32(0), weights))
    assert not _advice(cured)
    feeds = {"x": np.ones((96, 96), np.float32)}
    assert relative_error(run(model_with(weights), feeds), run(cured, feeds)) == 0


def test_the_float32_model_needs_no_inserted_casts():
    def advice_for(dtype):
        g = Graph()
        return _advice(g.model((g.Erf(g.input("x", [256, 256], dtype)), dtype)))

    assert "float32" in advice_for(TensorProto.FLOAT16)["inserted_cast"]
    assert not advice_for(TensorProto.FLOAT)
