"""The locator, on planted faults and harmless rewrites that ONNX Runtime confirms."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import faults
import onnxray
import oracle
import planted_faults
import rewrites
import zoo
from builder import Graph, clone
from command import call, faults_of, remark_of, report


@pytest.mark.parametrize("name", zoo.MODELS)
@pytest.mark.slow("encoder", "unet", "scanning")
def test_each_planted_fault_is_blamed_exactly(save, name):
    model = zoo.MODELS[name]()
    reference, inputs = save(model), save(oracle.inputs_for(model))
    cases = [
        case
        for case in planted_faults.planted_cases(model, seed=7, trios=2)
        if case[1] == "scrambled"
    ]
    assert len(cases) > 10
    for kind, _, candidate, blamed in cases:
        found = faults_of(report("sbs", reference, save(candidate), "-i", inputs))
        assert planted_faults.is_exact(found, candidate, blamed), (kind, blamed, found)


@pytest.mark.parametrize("name", zoo.MODELS)
@pytest.mark.slow("decoder", "resnet", "looping")
def test_harmless_rewrites_raise_no_alarm(save, name):
    model = zoo.MODELS[name]()
    inputs = save(oracle.inputs_for(model))
    cases = [case for case in planted_faults.harmless_cases(model) if "scrambled" in case[0]]
    assert len(cases) > 10
    for rewrite, reference, candidate in cases:
        fields = report("sbs", save(reference), save(candidate), "-i", inputs)
        assert fields["verdict"] == "ok", (rewrite, faults_of(fields))


def edit(model, op_type, position, change, nth=0):
    """A copy in which a constant input of the nth such node is changed, and that node."""
    model = clone(model)
    node = [each for each in model.graph.node if each.op_type == op_type][nth]
    tensor = next(each for each in model.graph.initializer if each.name == node.input[position])
    array = numpy_helper.to_array(tensor).copy()
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(change(array), array.dtype), tensor.name))
    return model, node


def poke(array):
    array.flat[5] += (
        0.5 if array.dtype.kind == "f" else 100 if array.flat[5] < 128 else np.int16(-100)
    )
    return array


def only_fault(*arguments, **options):
    [fault] = [
        each for each in onnxray.sbs(*arguments, **options).findings if each.severity == "fault"
    ]
    return fault


def test_the_finding_says_what_differs_and_where_in_python():
    model = zoo.resnet()
    node = model.graph.node[0]
    trace = 'File "/a/net.py", line 7, in forward\n  x\nFile "/b/torch/nn/conv.py", line 9, in f'
    node.metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)
    node.metadata_props.add(
        key="pkg.torch.onnx.name_scopes", value="['', 'stem', 'stem.conv', 'conv2d']"
    )
    fault = only_fault(model, rewrites.scramble(edit(model, "Conv", 1, poke)[0])[0])
    assert fault.reason == "weight_differs"
    assert " 1 of 216 " in fault.message
    assert "[0,0,1,2]" in fault.message
    assert (fault.module, fault.source) == ("stem.conv", "net.py:7")


def test_faults_are_ranked_by_their_effect_on_the_outputs():
    def build(early, late):
        g = Graph()
        x = g.input("x", [64])
        return g.model(g.Add(g.Mul(g.Mul(x, early), 1e-3), g.Mul(x, late)))

    first, second = onnxray.sbs(build(1.0, 1.0), build(2.0, 1.01)).findings
    assert (first.error, first.effect) == pytest.approx((0.01, 0.01), rel=0.01)
    assert (second.error, second.effect) == pytest.approx((1, 0.001), rel=0.01)


def test_a_shared_constant_is_one_finding_even_if_the_inputs_hide_it():
    def build(epsilon):
        g = Graph()
        shared = g.constant(epsilon)
        return g.model(g.Add(g.Exp(g.Add(g.Exp(g.input("x", [9])), shared)), shared))

    fault = only_fault(build(1e-12), build(1.001e-12))
    assert (fault.reason, len(fault.nodes)) == ("weight_differs", 2)
    assert re.search(r"1\.001e-12\D+1e-12", fault.message)


@pytest.mark.parametrize(
    ("name", "rewrite", "op_type", "position", "change"),
    [
        ("resnet", rewrites.optimized, "FusedConv", 1, poke),
        ("encoder", rewrites.optimized, "LayerNormalization", 2, lambda bias: bias * 1.01),
        ("encoder", rewrites.half, "MatMul", 1, poke),
        ("encoder", rewrites.half, "Pow", 1, lambda exponent: exponent * 2),
        ("encoder", rewrites.dynamic_int8, "MatMulInteger", 1, poke),
        ("encoder", rewrites.dynamic_int8, "MatMulInteger", 3, lambda zero: zero + 20),
        ("resnet", rewrites.static_int8, "DequantizeLinear", 1, lambda scale: scale * 1.2),
        (
            "resnet",
            lambda model: rewrites.static_int8(model, "QOperator"),
            "QLinearConv",
            4,
            lambda scale: scale * 1.2,
        ),
    ],
)
def test_a_fault_is_found_among_fusions_and_expected_loss(name, rewrite, op_type, position, change):
    model = zoo.MODELS[name]()
    candidate, node = edit(rewrite(model), op_type, position, change, nth=1)
    candidate, names = rewrites.scramble(candidate)
    assert names[node.output[0]] in only_fault(model, candidate, oracle.inputs_for(model)).tensors


def test_quantized_layers_are_ranked_by_the_error_that_each_adds():
    g = Graph()
    x = g.linear(g.linear(g.input("x", [16, 64]), 64, 64, False), 64, 64, False)
    model = g.model(g.linear(x, 64, 64, False))

    def with_outlier(weight):
        weight[0, 0] = 6
        return weight

    model, node = edit(model, "MatMul", 1, with_outlier, nth=1)
    notes = onnxray.sbs(model, rewrites.dynamic_int8(model), max_error=1).findings
    assert [note.reason for note in notes] == ["quantization"] * 3
    assert notes[0].tensors[0] == node.output[0]


def test_float16_overflow_is_one_fault_at_its_origin():
    g = Graph()
    x = g.Mul(g.input("x", [4, 16]), 300.0)
    model = g.model(g.Div(x, g.Sqrt(g.ReduceMean(g.Mul(x, x), [-1]))))
    fault = only_fault(model, rewrites.half(model))
    assert (fault.reason, fault.nodes[0]) == ("overflow", model.graph.node[1].name)
    assert onnxray.sbs(rewrites.half(model), rewrites.half(model)).findings == []


def _pair(reference, candidate, shape=(4, 16)):
    graphs = Graph(), Graph()
    return [
        g.model(build(g, g.input("x", shape)))
        for g, build in zip(graphs, (reference, candidate), strict=True)
    ]


def _quantized(g, x, scale, scale_back):
    return g.DequantizeLinear(g.QuantizeLinear(x, scale, np.int8(0)), scale_back, np.int8(0))


STEPS = np.random.default_rng(0).integers(-100, 100, (16, 16), np.int8)

FAULT_BY_REASON = {
    "value_differs": (lambda g, x: g.Tanh(x), lambda g, x: g.Erf(x)),
    "wire_differs": (lambda g, x: g.Sub(g.Tanh(x), x), lambda g, x: g.Sub(x, g.Tanh(x))),
    "shape_differs": (lambda g, x: g.Reshape(x, [8, 8]), lambda g, x: g.Reshape(x, [2, 32])),
    "one_sided_nan": (lambda g, x: g.Abs(x), lambda g, x: g.Sqrt(x)),
    "node_fails": (lambda g, x: g.Reshape(x, [64]), lambda g, x: g.Reshape(x, [7])),
    "output_type": (
        lambda g, x: g.Floor(x),
        lambda g, x: (g.Cast(g.Floor(x), to=TensorProto.INT64), TensorProto.INT64),
    ),
    "wrong_scale": (lambda g, x: g.Tanh(x), lambda g, x: g.Tanh(_quantized(g, x, 0.03, 0.045))),
    "loss_over_bound": (
        lambda g, x: g.Tanh(x),
        lambda g, x: g.Tanh(_quantized(g, x, 2.0, 2.0)),
    ),
    "weight_off_step": (
        lambda g, x: g.MatMul(x, STEPS * 0.01),
        lambda g, x: g.MatMul(x, g.DequantizeLinear(STEPS[::-1].copy(), 0.01, np.int8(0))),
    ),
    "wrong_zero_point": (
        lambda g, x: g.MatMul(x, STEPS * 0.01),
        lambda g, x: g.MatMul(x, g.DequantizeLinear(STEPS, 0.01, np.int8(9))),
    ),
}


@pytest.mark.parametrize("reason", FAULT_BY_REASON)
def test_a_fault_has_the_code_of_its_cause(save, reason):
    [fault] = faults_of(report("sbs", *map(save, _pair(*FAULT_BY_REASON[reason]))))
    assert fault["reason"] == reason


LOSS_IN_FLOAT16 = {
    "rounding": lambda g, x: g.Softmax(g.Mul(x, 9.0)),
    "type_too_narrow": lambda g, x: g.Sub(g.Add(x, 3000.0), 3000.0),
    "near_ties": lambda g, x: (g.Greater(g.Add(g.Mul(x, 1e-3), 1.0), 1.0), TensorProto.BOOL),
}


@pytest.mark.parametrize("reason", LOSS_IN_FLOAT16)
def test_the_largest_loss_in_float16_has_the_code_of_its_cause(save, reason):
    g = Graph()
    model = g.model(LOSS_IN_FLOAT16[reason](g, g.input("x", [4, 16])))
    assert report("sbs", save(model), save(rewrites.half(model)))["findings"][0]["reason"] == reason


def test_rounding_that_adds_up_in_a_loop_is_a_note(save):
    def summed(g, x, dtype=TensorProto.FLOAT):
        body = Graph(outer=g)
        body.input("i", [], TensorProto.INT64)
        going = body.Identity(body.input("go", [], TensorProto.BOOL))
        total = body.Add(body.input("total", [4], dtype), x)
        return g.Loop(3000, np.True_, x, body=body.graph((going, TensorProto.BOOL), (total, dtype)))

    def in_float16(g, x):
        total = summed(g, g.Cast(x, to=TensorProto.FLOAT16), TensorProto.FLOAT16)
        return g.Cast(total, to=TensorProto.FLOAT)

    fields = report("sbs", *map(save, _pair(summed, in_float16, [4])), "--max-error", 1)
    assert (fields["verdict"], fields["findings"][0]["reason"]) == ("ok", "loop_rounding")


def test_integers_that_rounding_moves_by_a_step_are_a_note(save):
    def quantized(g, x):
        return g.QuantizeLinear(x, 0.03, np.int8(0)), TensorProto.INT8

    def rounded_first(g, x):
        return quantized(g, g.Cast(g.Cast(x, to=TensorProto.FLOAT16), to=TensorProto.FLOAT))

    fields = report("sbs", *map(save, _pair(quantized, rounded_first, (64, 64))))
    assert (fields["verdict"], fields["findings"][0]["reason"]) == ("ok", "quantization_step")


def test_bfloat16_runs_in_float32_and_says_so(save):
    g = Graph()
    narrow = g.Tanh(g.Cast(g.input("x", [4]), to=TensorProto.BFLOAT16))
    path = save(g.model(g.Cast(narrow, to=TensorProto.FLOAT)))
    fields = report("sbs", path, path)
    assert fields["verdict"] == "ok"
    assert "widened" in fields["remark_reasons"]


def test_an_output_that_is_a_weight_differs_without_a_node():
    def constant(values):
        return lambda g, x: g.constant(values)

    fault = only_fault(*_pair(constant([1.0, 2.0]), constant([1.0, 3.0])))
    assert (fault.reason, fault.nodes) == ("output_differs", [])


def test_a_missing_output_has_only_its_inputs_as_a_reproducer(tmp_path, save):
    fewer = clone(model := zoo.decoder(layers=1))
    fewer.graph.output.pop()
    fields = report("sbs", save(model), save(fewer), "--repro", tmp_path / "faults")
    [fault] = faults_of(fields)
    assert [each.name for each in Path(fault["repro"]).iterdir()] == ["model_inputs.npz"]


SAME_BY_OTHER_MEANS = {
    "shape with -1": (lambda g, x: g.Reshape(x, [8, 8]), lambda g, x: g.Reshape(x, [-1, 8])),
    "reciprocal": (lambda g, x: g.Div(x, 3.0), lambda g, x: g.Mul(1 / 3, x)),
    "folded factors": (
        lambda g, x: g.Mul(g.Mul(x, 3.0), 5.0),
        lambda g, x: g.Mul(g.Mul(x, 5.0), 3.0),
    ),
    "softmax shift": (
        lambda g, x: g.Softmax(g.Sub(x, g.ReduceMax(x, [-1]))),
        lambda g, x: g.Softmax(x),
    ),
    "mask value": tuple(
        (lambda g, x, low=low: g.Softmax(g.Where(g.Greater(x, -0.5), x, low)))
        for low in (-np.inf, -1e4)
    ),
    "large angles": (
        lambda g, x: g.Sin(g.Div(x, 3e-5)),
        lambda g, x: g.Sin(g.Mul(x, 1 / np.float32(3e-5))),
    ),
    "random numbers": (lambda g, x: g.Add(x, g.RandomNormalLike(x)),) * 2,
    "sequences": (
        lambda g, x: g.ConcatFromSequence(g.SequenceInsert(g.SequenceEmpty(), x), axis=0),
        lambda g, x: g.Identity(x),
    ),
    "optionals": (lambda g, x: g.Relu(x), lambda g, x: g.Relu(g.OptionalGetElement(g.Optional(x)))),
}


@pytest.mark.parametrize("case", SAME_BY_OTHER_MEANS)
def test_the_same_result_by_other_means_is_no_fault(save, case):
    one, other = map(save, _pair(*SAME_BY_OTHER_MEANS[case]))
    for models in ((one, other), (other, one)):
        fields = report("sbs", *models)
        assert fields["verdict"] == "ok", fields


def _masked(g, scores):
    return g.Softmax(g.Add(scores, np.triu(np.full((4, 16), -1e12), 9)))


def _saturated(g, x):
    return g.Softmax(g.Mul(x, 8.0))


HIDDEN_BY_LARGER_VALUES = {
    "Add": (lambda g, x: _masked(g, g.Div(x, 4.0)), _masked),
    "Sub": tuple(
        (lambda g, x, op=op: g.Mul(g.Add(getattr(g, op)(1e5, g.Tanh(x)), -1e5), 2.0))
        for op in ("Add", "Sub")
    ),
    "Max": (
        lambda g, x: g.Log(_saturated(g, x)),
        lambda g, x: g.Log(g.Max(_saturated(g, x), 1e-7)),
    ),
}


def _gap(models, inputs):
    return oracle.difference(*(oracle.outputs(model, inputs) for model in models))


@pytest.mark.parametrize("op_type", HIDDEN_BY_LARGER_VALUES)
def test_an_error_beside_larger_values_is_not_taken_for_rounding(save, op_type):
    models = _pair(*HIDDEN_BY_LARGER_VALUES[op_type])
    inputs = oracle.inputs_for(models[0])
    assert _gap(models, inputs) > 0.05
    [fault] = faults_of(report("sbs", *map(save, models), "-i", save(inputs)))
    assert (fault["reason"], fault["op_type"]) == ("hidden_error", op_type)


def test_a_single_error_beside_larger_values_is_found():
    def build(error):
        g, offsets = Graph(), np.full((64, 64), 1e7, "f")
        offsets[3, 5] = 0
        x = g.Add(g.Tanh(g.input("x", [64, 64])), offsets)
        if error:
            x = g.Max(x, 3.0)
        return g.model(g.Gather(g.Gather(x, 3), [5]))

    assert only_fault(build(False), build(True)).op_type == "Max"


@pytest.mark.parametrize(("steps", "verdict"), [(24, "ok"), (48, "unchecked")])
def test_rounding_that_the_model_amplifies_is_no_fault(save, steps, verdict):
    def chaos(third):
        def build(g, x):
            x = g.Sigmoid(third(g, x))
            for _ in range(steps):
                x = g.Mul(g.Mul(x, 3.9), g.Sub(1.0, x))
            return x

        return build

    models = _pair(chaos(lambda g, x: g.Div(x, 3.0)), chaos(lambda g, x: g.Mul(x, 1 / 3)))
    inputs = oracle.inputs_for(models[0])
    assert _gap(models, inputs) > 1e-3
    fields = report("sbs", *map(save, models), "-i", save(inputs))
    assert fields["verdict"] == verdict
    assert fields["findings"][0]["reason"] == "amplified"
    assert fields["unchecked_reasons"] == ["outputs_drift"] * (verdict == "unchecked")


def test_a_narrow_integer_type_is_one_fault():
    def through(dtype):
        return lambda g, x: g.Cast(g.Cast(g.Mul(x, 200.0), to=dtype), to=TensorProto.FLOAT)

    fault = only_fault(*_pair(through(TensorProto.INT64), through(TensorProto.INT8)))
    assert fault.reason == "attribute_differs"
    assert "'to'" in fault.message


def test_swapped_weights_are_not_blamed_on_the_quantizer_that_they_share():
    g = Graph()
    x = g.input("x", [16, 32])
    query, key, value = (g.linear(x, 32, 32) for _ in range(3))
    model = g.model(g.Add(g.Mul(query, g.Tanh(key)), value))
    candidate = rewrites.dynamic_int8(model)
    one, other, _ = (node for node in candidate.graph.node if node.op_type == "MatMulInteger")
    one.input[1], other.input[1] = other.input[1], one.input[1]
    found = planted_faults.faults_in(onnxray.sbs(model, candidate))
    assert len(found) == 2
    for node in (one, other):
        assert any(node.name in fault["nodes"] for fault in found)


def test_a_fault_in_a_late_iteration_or_an_untaken_branch_is_found():
    def build(late, untaken):
        g = Graph()
        body, then, otherwise = (Graph(outer=g) for _ in range(3))
        step, going, state = (
            body.input("i", [], TensorProto.INT64),
            body.input("go", [], TensorProto.BOOL),
            body.input("s", [4]),
        )
        cut = body.Cast(getattr(body, late)(step, 30), to=1)
        loop = body.graph((body.Identity(going), TensorProto.BOOL), body.Add(state, cut))
        x = g.Loop(40, np.True_, g.input("x", [4]), body=loop)
        branches = {
            "then_branch": then.graph(then.Neg(x)),
            "else_branch": otherwise.graph(otherwise.Mul(x, untaken)),
        }
        return g.model(g.If(g.Greater(g.ReduceSum(g.Abs(x), keepdims=0), 0.0), **branches))

    assert (
        only_fault(build("Greater", 2.0), build("GreaterOrEqual", 2.0)).op_type == "GreaterOrEqual"
    )
    fault = only_fault(build("Greater", 2.0), build("Greater", 3.0))
    assert (fault.reason, fault.op_type) == ("weight_differs", "Mul")
    assert "other branch" in fault.message


def test_a_difference_in_one_row_of_thousands_is_not_taken_as_harmless():
    def build(comparison):
        def masked(g, x):
            kept = getattr(g, comparison)(g.Range(0, g.Gather(g.Shape(x), 0), 1), 1234)
            return g.Tanh(g.Where(g.Unsqueeze(kept, [1]), x, g.Neg(x)))

        return masked

    assert (
        only_fault(*_pair(build("Less"), build("LessOrEqual"), (5000, 16))).op_type == "LessOrEqual"
    )


def test_what_cannot_be_compared_is_unchecked(save):
    nans = save(_pair(lambda g, x: g.Sqrt(g.Sub(g.Neg(g.Abs(x)), 1.0)), lambda g, x: g.Neg(x))[0])
    unchecked = "unchecked", ["outputs_not_compared"]
    fields = report("sbs", nans, nans)
    assert (fields["verdict"], fields["unchecked_reasons"]) == unchecked
    broken, sound = _pair(lambda g, x: g.Relu(g.Reshape(x, [7])), lambda g, x: g.Relu(x))
    fields = report("sbs", save(broken), save(sound))
    assert (fields["verdict"], fields["unchecked_reasons"]) == unchecked
    assert "node_reshape" in remark_of(fields, "reference_fails")


def test_outputs_that_are_missing_swapped_or_wrongly_declared_are_faults():
    model = zoo.decoder(layers=1)
    fewer, swapped, stale = clone(model), clone(model), clone(model)
    fewer.graph.output.pop()
    assert only_fault(model, fewer).reason == "output_missing"
    fields = onnxray.sbs(fewer, model).to_dict()
    assert (fields["verdict"], fields["remark_reasons"]) == ("ok", ["extra_output"])
    key, value = (each.name for each in model.graph.output[1:])
    for node in swapped.graph.node:
        for names in (node.input, node.output):
            names[:] = [{key: value, value: key}.get(name, name) for name in names]
    found = [(each.reason, each.tensors[0]) for each in onnxray.sbs(model, swapped).findings]
    assert sorted(found) == [("output_misnamed", name) for name in sorted([key, value])]
    stale.graph.value_info.append(helper.make_tensor_value_info("cos_5", TensorProto.FLOAT16, None))
    fault = only_fault(model, stale)
    assert (fault.reason, fault.tensors) == ("file_refused", ["cos_5"])
    fields = onnxray.sbs(stale, stale).to_dict()
    assert (fields["verdict"], fields["remark_reasons"]) == ("ok", ["refused_as_a_whole"])


def test_a_fixed_tolerance_overrides_the_judgement():
    model, other = _pair(lambda g, x: g.Mul(x, 1.0), lambda g, x: g.Mul(x, 1.001))
    assert onnxray.sbs(model, other, rtol=2e-3).verdict == "ok"
    assert only_fault(model, other, rtol=5e-4).reason == "beyond_tolerance"
    assert onnxray.sbs(model, rewrites.half(model), atol=1e-6).verdict == "fault"


@pytest.mark.parametrize("rewrite", [clone, rewrites.optimized])
def test_a_small_budget_gives_the_same_findings(save, rewrite):
    model = zoo.encoder(layers=3, width=128)
    inputs = oracle.inputs_for(model, sequence=96)
    candidate, blamed = faults.plant(
        rewrite(model), ["weight_element", "bias_zeroed"], inputs, seed=1
    )
    found = faults_of(
        report("sbs", save(model), save(candidate), "-i", save(inputs), "--memory", "1M")
    )
    assert planted_faults.is_exact(found, candidate, blamed)


@pytest.mark.parametrize("name", ["encoder", "looping", "scanning"])
@pytest.mark.parametrize(
    "kinds", [["weight_element", "activation"], ["rewired"], ["inserted_node"]]
)
def test_reproducers_are_small_valid_and_show_the_fault_in_the_runtime(tmp_path, save, name, kinds):
    model = zoo.MODELS[name]()
    inputs = oracle.inputs_for(model)
    candidate = rewrites.scramble(faults.plant(model, kinds, inputs, seed=3)[0])[0]
    found = faults_of(
        report("sbs", save(model), save(candidate), "-i", save(inputs), "--repro", tmp_path / "a/b")
    )
    assert len(found) == len(kinds)
    for folder in (tmp_path / fault["repro"] for fault in found):
        pair = [onnx.load(folder / f"{side}.onnx") for side in ("reference", "candidate")]
        onnx.checker.check_model(pair[0], full_check=True)
        assert len(pair[1].graph.node) == 1
        assert (
            oracle.difference(
                *(oracle.outputs(each, dict(np.load(folder / "inputs.npz"))) for each in pair)
            )
            > 1e-5
        )
        assert json.loads((folder / "repro.json").read_text())["format"] == 1


def test_the_screen_is_short_and_the_full_table_keeps_hostile_names_as_text(tmp_path, save):
    model = zoo.encoder()
    candidate, node = edit(model, "MatMul", 1, poke)
    node.name = '=HYPERLINK("x")\x1b[31m\n'
    paths = save(model), save(candidate)
    screen = call("sbs", *paths, "-o", tmp_path / "table.csv").stdout
    assert screen.startswith("FAULT: 1 fault")
    assert len(screen.splitlines()) < 25
    assert (
        "\x1b" not in screen + call("sbs", *paths, "--all").stdout + call("print", paths[1]).stdout
    )
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    assert len(rows) == len(model.graph.node)
    [blamed] = [row for row in rows if row["status"] == "fault"]
    assert blamed["node"].startswith('\'=HYPERLINK("x")')
    fields = report("sbs", *paths, "--all")
    assert faults_of(fields)[0]["nodes"] == [node.name]
    assert fields["coverage"] == {"compared": len(rows), "total": len(rows)}


def test_minilm_passes_optimized_and_has_its_int8_layers_ranked(tmp_path, hub_file):
    model, quantized = (
        hub_file("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")
        for name in ("model", "model_quantized")
    )
    oracle.session(
        model, rewrites.GraphOptimizationLevel.ORT_ENABLE_ALL, tmp_path / "optimized.onnx"
    )
    fields = report("sbs", model, tmp_path / "optimized.onnx")
    assert (fields["verdict"], fields["findings"]) == ("ok", [])
    onnx.save(rewrites.transformer_fusions(onnx.load(model)), tmp_path / "fused.onnx")
    assert "EmbedLayerNormalization" in call("print", tmp_path / "fused.onnx").stdout
    # The fused nodes read the mask as a length, which holds only for padding on the right.
    feeds = oracle.inputs_for(onnx.load(model))
    np.savez(tmp_path / "inputs.npz", **feeds)
    pair = model, tmp_path / "fused.onnx"
    assert report("sbs", *pair, "-i", tmp_path / "inputs.npz")["verdict"] == "ok"
    [fault] = faults_of(report("sbs", *pair, "--repro", tmp_path))
    witness = dict(np.load(Path(fault["repro"], "model_inputs.npz")))
    assert oracle.difference(*(oracle.outputs(each, witness) for each in pair)) > 0.1
    [excess] = faults_of(report("sbs", model, quantized))
    assert excess["reason"] == "loss_over_bound"
    fields = report("sbs", model, quantized, "--max-error", 1.1 * excess["effect"], "--probes", 0)
    errors = [note["error"] for note in fields["findings"]]
    assert fields["verdict"] == "ok"
    assert len(errors) >= 36
    assert errors == sorted(errors, reverse=True)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    "draw",
    [lambda g, x: g.Dropout(x, 0.5, np.True_), lambda g, x: g.Add(x, g.RandomNormalLike(x))],
    ids=["dropout", "noise"],
)
def test_both_sides_draw_the_same_numbers(draw, nested):
    def drawn(g, x):
        if not nested:
            return draw(g, x)
        one, other = Graph(outer=g), Graph(outer=g)
        branches = {
            "then_branch": one.graph(draw(one, x)),
            "else_branch": other.graph(other.Neg(x)),
        }
        return g.If(g.Greater(g.ReduceMax(x, keepdims=0), 0.0), **branches)

    models = _pair(
        lambda g, x: drawn(g, g.Div(x, 2.0)), lambda g, x: drawn(g, g.Mul(g.Identity(x), 0.5))
    )
    fields = onnxray.sbs(*models).to_dict()
    assert (fields["verdict"], fields["outputs"][0]["max_abs"]) == ("ok", 0)


def test_an_operator_that_never_repeats_itself_is_unchecked(save, custom_ops):
    paths = map(save, _pair(*[lambda g, x: g.Noise(x, domain="test")] * 2))
    assert report("sbs", *paths, "--custom-ops", custom_ops)["verdict"] == "unchecked"
