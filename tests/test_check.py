"""`check`: the file, the optimizers, the kernels and the numbers."""

import re
import runpy

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from onnx.shape_inference import infer_shapes

import fusable
import onnxray
import zoo
from builder import Graph
from command import ROOT, faults_of, refusal, remark_of, report
from misoptimized import flat_layer_norm, normalize, padded_pool


def _stages(fields):
    return {row["stage"]: row["status"] for row in fields["stages"]}


def _normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _widening_norm():
    g = Graph()
    chain = normalize(g, g.input("x", [5, 1]), g.weight(6))
    return g.model(chain[-1], opset=17), chain[2:]


def _double_clip():
    g = Graph()
    bounds = [f"bound{i}" for i in range(2)]
    g.initializers += [
        helper.make_tensor(n, TensorProto.DOUBLE, [], [i]) for i, n in enumerate(bounds)
    ]
    rectified = g.Relu(g.Neg(g.input("x", [9], TensorProto.DOUBLE)))
    clipped = g.Clip(rectified, *bounds)
    return g.model((g.Abs(clipped), TensorProto.DOUBLE)), [rectified, clipped]


@pytest.mark.parametrize(
    ("case", "reason", "cure"),
    [
        (padded_pool("MaxPool"), "optimizer_changes_result", ["Pad_Fusion"]),
        (
            flat_layer_norm(),
            "optimizer_changes_result",
            ["LayerNormFusionL1", "SimplifiedLayerNormFusion"],
        ),
        (_widening_norm(), "optimizer_fails", ["SimplifiedLayerNormFusion"]),
        (_double_clip(), "optimizer_fails", ["FuseReluClip"]),
    ],
    ids=["pad", "keepdims", "widening", "double"],
)
def test_an_optimizers_fault_has_its_nodes_and_its_cure(save, older_runtime, case, reason, cure):
    model, tensors = case
    fields = report("check", save(model), "--ort-lib", older_runtime)
    [fault] = faults_of(fields)
    assert (fault["tensors"], sorted(fault["optimizers"])) == (tensors, cure)
    assert fault["reason"] == reason
    assert _stages(fields)["optimizers"] == "failed"


def test_two_faults_deep_in_a_model_are_told_apart(save, older_runtime):
    g = Graph()
    x = g.input("x", [1, 4, 6, 6])
    for depth in range(8):
        x = g.Add(x, g.Tanh(g.Conv(x, g.weight(4, 4, 3, 3, scale=0.2), pads=[1] * 4)))
        if depth == 2:
            padded = g.Pad(x, [0, 0, 1, 1, 0, 0, 1, 1])
            x = pooled = g.MaxPool(padded, kernel_shape=[3, 3])
        if depth == 5:
            chain = normalize(g, x, g.weight(6, mean=1), power=4.0)
            x = g.Add(chain[-1], g.weight(6))
    faults = faults_of(report("check", save(g.model(x, opset=17)), "--ort-lib", older_runtime))
    found = {fault["optimizers"][0]: fault["tensors"] for fault in faults}
    assert len(faults) == 2
    assert found.pop("Pad_Fusion") == [padded, pooled]
    assert set(chain[2:]) <= set(found.popitem()[1])


def test_faults_side_by_side_have_a_cure_each(save, older_runtime):
    g = Graph()
    x = g.input("x", [1, 2, 4, 4])
    pooled = g.MaxPool(g.Pad(x, [0, 0, 1, 1, 0, 0, 1, 1]), kernel_shape=[2, 2])
    clipped = g.Clip(g.Relu(g.Cast(x, to=TensorProto.DOUBLE)), "low")
    g.initializers.append(helper.make_tensor("low", TensorProto.DOUBLE, [], [0.5]))
    model = save(g.model(g.Tanh(pooled), (g.Neg(clipped), TensorProto.DOUBLE)))
    fields = report("check", model, "--ort-lib", older_runtime)
    assert fields["remark_reasons"] == ["joined_cures", "fix_may_help"]
    assert {each["tensors"][-1]: each["optimizers"] for each in faults_of(fields)} == {
        pooled: ["Pad_Fusion"],
        clipped: ["FuseReluClip"],
    }


def test_an_optimizers_fault_inside_a_branch(save, older_runtime):
    g = Graph()
    x, wrong, right = g.input("x", [1, 2, 6, 6]), Graph(outer=g), Graph(outer=g)
    pooled = wrong.MaxPool(wrong.Pad(x, [0, 0, 1, 1, 0, 0, 1, 1]), kernel_shape=[2, 2])
    branches = wrong.graph(wrong.Tanh(pooled)), right.graph(right.Relu(x))
    chosen = g.If(
        g.input("flag", [], TensorProto.BOOL), then_branch=branches[0], else_branch=branches[1]
    )
    [fault] = faults_of(report("check", save(g.model(chosen)), "--ort-lib", older_runtime))
    assert (fault["tensors"][0], fault["optimizers"]) == (pooled, ["Pad_Fusion"])


def test_the_advice_and_the_reproducer_work_in_onnxruntime_itself(save, tmp_path):
    model, _ = flat_layer_norm()
    path, inputs = save(model), {"x": _normal(7, 7)}
    faults = faults_of(report("check", path, "-i", save(inputs), "--repro", tmp_path / "faults"))

    def run(options):
        return onnxruntime.InferenceSession(path, options).run(None, inputs)[0]

    options, plain = onnxruntime.SessionOptions(), onnxruntime.SessionOptions()
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    assert len(faults) == (not np.allclose(run(options), run(plain), atol=1e-5))
    for fault in faults:
        exec(re.search("Python: (.*)", fault["message"])[1], {"options": options})
        np.testing.assert_allclose(run(options), run(plain), atol=1e-5)
        script = tmp_path / "faults/fault-1/repro.py"
        assert len(script.read_text().splitlines()) <= 10
        with pytest.raises(AssertionError, match="Mismatched elements"):
            runpy.run_path(script)


def test_a_quantization_step_is_a_note_and_a_harmless_fusion_nothing(save, older_runtime):
    g = Graph()

    def quantized(x):
        return g.DequantizeLinear(g.QuantizeLinear(x, 0.04, np.uint8(121)), 0.04, np.uint8(121))

    pooled = g.AveragePool(quantized(g.input("x", [1, 3, 12, 12])), kernel_shape=[2, 2])
    model = infer_shapes(g.model(quantized(pooled), opset=19))
    fields = report("check", save(model), "--ort-lib", older_runtime)
    [note] = fields["findings"]
    assert (fields["verdict"], note["reason"]) == ("ok", "optimizer_quantization")
    assert pooled in note["tensors"]
    harmless = save(padded_pool("AveragePool")[0])
    assert report("check", harmless, "--ort-lib", older_runtime)["findings"] == []


def test_a_step_is_no_fault_however_small_the_signal_after_it(save):
    g = Graph()

    def quantized(x, scale):
        return g.DequantizeLinear(g.QuantizeLinear(x, scale, np.uint8(99)), scale, np.uint8(99))

    x = quantized(g.Mul(g.input("x", [1, 3, 12, 12]), 0.05), 0.04)
    pooled = quantized(g.AveragePool(x, kernel_shape=[2, 2]), 0.04)
    fields = report("check", save(infer_shapes(g.model(g.Abs(quantized(g.Tanh(pooled), 0.001))))))
    assert fields["verdict"] == "ok"
    assert [note["reason"] for note in fields["findings"]] == ["optimizer_quantization"]


def _shifted_norm(g, x, mean):
    return g.LayerNormalization(g.Add(x, mean), np.ones(24))


@pytest.mark.parametrize("mean", [2000.0, 50000.0])
def test_a_kernel_that_cancels_is_blamed_with_its_inputs_spread(save, older_runtime, mean):
    g = Graph()
    norm = _shifted_norm(g, g.input("x", [6, 24]), mean)
    [fault] = faults_of(report("check", save(g.model(g.Neg(norm))), "--ort-lib", older_runtime))
    assert (fault["reason"], fault["tensors"]) == ("wrong_kernel", [norm])
    told = re.search(r"mean\D*([\d.e+]+).*spread\D*([\d.]+)", fault["message"])
    assert float(told[1]) == pytest.approx(mean, abs=1)
    assert 0.5 < float(told[2]) < 1.5


def test_a_kernel_is_found_in_a_late_iteration_of_a_loop(save, older_runtime):
    g = Graph()
    x, body = g.input("x", [2, 24]), Graph(outer=g)
    body.input("i", [], TensorProto.INT64)
    going = body.Identity(body.input("go", [], TensorProto.BOOL))
    offset = body.input("offset", [])
    norm = _shifted_norm(body, x, offset)
    graph = body.graph((going, TensorProto.BOOL), body.Mul(offset, 30.0), norm)
    _, stacked = g.Loop(np.int64(4), True, 1.0, outputs=2, body=graph)
    [fault] = faults_of(report("check", save(g.model(stacked)), "--ort-lib", older_runtime))
    assert (fault["reason"], fault["tensors"]) == ("wrong_kernel", [norm])


def test_a_row_of_masks_is_the_kernels_fault(save, older_runtime):
    g = Graph()
    total = g.ReduceLogSumExp(g.input("x", [5]))
    inputs = save({"x": np.full(5, -np.inf, np.float32)})
    [fault] = faults_of(
        report("check", save(g.model(total)), "-i", inputs, "--ort-lib", older_runtime)
    )
    assert (fault["reason"], fault["tensors"]) == ("wrong_kernel", [total])


def test_cancellation_ties_and_random_numbers_are_no_faults(save):
    g = Graph()
    column = _normal(256, 1) * 100
    cancelled = g.MatMul(
        g.Add(g.Mul(g.input("x", [3, 512]), 1e-3), 1.0), np.vstack([column, -column])
    )
    image = g.input("image", [1, 1, 3, 4])
    modes = {"nearest_mode": "floor", "coordinate_transformation_mode": "half_pixel_symmetric"}
    resized = g.Resize(image, "", "", [1, 1, 1, 16], **modes)
    noisy = g.Add(image, g.RandomNormalLike(image))
    fields = report("check", save(g.model(cancelled, resized, noisy, opset=19)))
    assert fields["verdict"] == "ok"
    assert fields["coverage"]["compared"] == fields["coverage"]["total"] - 1
    assert ("tied_pixels", [resized]) in [(f["reason"], f["tensors"]) for f in fields["findings"]]


def test_a_node_without_a_second_opinion_is_unchecked(save):
    g = Graph()
    fields = report("check", save(g.model(g.Inverse(g.input("x", [3, 3]), domain="com.microsoft"))))
    assert (fields["verdict"], _stages(fields)["kernels"]) == ("unchecked", "not checked")
    assert fields["unchecked_reasons"] == ["stage_incomplete"]
    assert "Inverse" in remark_of(fields, "no_second_opinion")


def test_a_nan_is_blamed_where_it_first_appears(save, tmp_path):
    g = Graph()
    root = g.Sqrt(g.linear(g.input("x", [4, 6]), 6, 5))
    model = save(g.model(g.Softmax(g.linear(root, 5, 3))))
    [fault] = faults_of(report("check", model, "--repro", tmp_path / "faults"))
    assert (fault["reason"], fault["tensors"]) == ("nan_origin", [root])
    assert re.search(r"float32\[4,5\] from -\S+ to \d", fault["message"])
    with pytest.raises(AssertionError):
        runpy.run_path(f"{fault['repro']}/repro.py")


def test_masks_and_guarded_infinities_are_no_faults(save):
    g = Graph()
    x, keep = g.input("x", [4, 4]), np.tri(4, dtype=bool)
    masked = g.Softmax(g.Where(keep, x, -np.inf))
    logged = g.Softmax(g.Add(x, g.Log(g.Cast(keep, to=TensorProto.FLOAT))))
    half = g.Cast(g.Add(x, np.where(keep, 0, -1e9)), to=TensorProto.FLOAT16)
    empty = g.Softmax(g.Where(np.tri(4, k=-1, dtype=bool), x, -np.inf))
    guarded = g.Where(g.IsNaN(empty), 0.0, empty)
    model = g.model(masked, logged, (g.Softmax(half), TensorProto.FLOAT16), guarded, g.Log(x))
    fields = report("check", save(infer_shapes(model)))
    assert (fields["verdict"], fields["findings"]) == ("ok", [])


def test_a_float16_overflow_is_found_though_the_output_is_right(save):
    g = Graph()
    x = g.input("x", [3, 16], TensorProto.FLOAT16)
    square = g.Mul(x, x)
    unit = g.Div(x, g.Sqrt(g.ReduceMean(square, [-1])))
    path, inputs = (
        save(g.model((unit, TensorProto.FLOAT16))),
        {"x": np.float16(300 * _normal(3, 16))},
    )
    assert np.abs(onnxruntime.InferenceSession(path).run(None, inputs)[0]).max() > 1
    [fault] = faults_of(report("check", path, "-i", save(inputs)))
    assert (fault["reason"], fault["tensors"]) == ("overflow", [square])


def test_an_overflow_behind_many_guarded_nans_is_not_passed(save):
    g = Graph()
    x = g.Tanh(g.input("x", [16]))
    for _ in range(64):
        x = g.Where(g.Greater(x, 0.0), g.Sqrt(x), x)
    large = g.Cast(g.Mul(x, 1e6), to=TensorProto.FLOAT16)
    model = g.model(g.Reciprocal(g.Cast(large, to=TensorProto.FLOAT)))
    assert report("check", save(model))["verdict"] != "ok"


def test_the_files_flaws(save):
    g = Graph()
    g.input("spare", [1])
    x, weight = g.input("x", [2, 4]), _normal(4, 4)
    weight[1, 2] = np.nan
    dead, rectified = g.Exp(x), g.Relu(x)
    product = g.MatMul(x, weight)
    model = infer_shapes(g.model(rectified, product))
    model.graph.output[0].CopyFrom(
        helper.make_tensor_value_info(rectified, TensorProto.FLOAT, [2, 5])
    )
    findings = report("check", save(model))["findings"]
    assert [(each["severity"], each["reason"], each["tensors"]) for each in findings] == [
        ("fault", "weight_not_finite", [product]),
        ("fault", "wrong_declaration", [rectified]),
        ("note", "unused_input", []),
        ("note", "dead_node", [dead]),
    ]
    assert "[1,2]" in findings[0]["message"]
    assert "spare" in findings[2]["message"]


def _parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {graph}')


FILES = {
    ("no_outputs", "fault"): "g (float[2] x) => () {y = Neg(x)}",
    ("node_fails", "fault"): "g (float[2] x) => (float y) <int64 i = {9}> {y = Gather(x, i)}",
    ("hidden_name", "note"): """g (float[2] x, bool c) => (float[2] y) <float w = {2}> {
        a = Add(x, w)
        y = If(c) <then_branch = t () => (float[2] p) <float w = {3}> {p = Mul(a, w)},
                   else_branch = e () => (float[2] q) {q = Neg(a)}>}""",
}


@pytest.mark.parametrize(("reason", "severity"), FILES)
def test_a_file_with_one_flaw_has_one_finding(save, reason, severity):
    [finding] = report("check", save(_parse(FILES[reason, severity])))["findings"]
    assert (finding["reason"], finding["severity"]) == (reason, severity)


def test_a_missing_kernel_that_the_optimizers_fold_away_is_no_fault(save, older_runtime):
    model = _parse("""g (float[2] x) => (float[2] y) <bool c = {1}> {
        y = If(c) <then_branch = t () => (float[2] p) {p = Neg(x)},
                   else_branch = e () => (float[2] q) {
                     d = Cast<to = 11>(x) f = Erf(d) q = Cast<to = 1>(f)}>}""")
    fields = report("check", save(model), "--ort-lib", older_runtime)
    assert (fields["verdict"], fields["remark_reasons"]) == ("unchecked", ["runs_only_optimized"])
    assert [each["reason"] for each in fields["findings"]] == ["unsupported"]


def _cancelling(g):
    column = _normal(256, 1) * 100
    nearly_one = g.Add(g.Mul(g.input("x", [3, 512]), 1e-6), 1.0)
    return g.MatMul(nearly_one, np.vstack([column, -column]))


def _amplified_fusion(g):
    image = g.Conv(g.input("x", [1, 4, 8, 8]), g.weight(4, 4, 3, 3))
    folded = g.BatchNormalization(image, g.weight(4), g.weight(4), g.weight(4), np.ones(4))
    return g.Sin(g.Mul(folded, 1e5))


ROUNDINGS = {
    "near_zero": lambda g: g.Sigmoid(g.Sub(g.input("x", [4, 16]), 16.0)),
    "ill_conditioned": _cancelling,
    "optimizer_rounding": _amplified_fusion,
}


@pytest.mark.parametrize("reason", ROUNDINGS)
def test_a_large_error_that_rounding_explains_is_a_note(save, reason):
    g = Graph()
    fields = report("check", save(infer_shapes(g.model(ROUNDINGS[reason](g)))))
    assert fields["verdict"] == "ok"
    assert [note["reason"] for note in fields["findings"]] == [reason]


def test_weights_beyond_half_the_budget_are_not_prepacked(save):
    g = Graph()
    path = save(g.model(g.linear(g.input("x", [4, 512]), 512, 512)))
    fields = report("check", path, "--memory", "1M")
    assert fields["verdict"] == "ok"
    assert "not_prepacked" in fields["remark_reasons"]


def test_a_folder_has_a_verdict_for_each_file(tmp_path):
    def simple(op_type="Relu", **attributes):
        g = Graph()
        return g.model(getattr(g, op_type)(g.input("x", [2]), **attributes))

    models = {name: simple() for name in ("future", "good", "loose", "mistyped")}
    models["future"].opset_import[0].version = 99
    models["loose"].graph.node[0].input[0] = "nowhere"
    models["mistyped"].graph.output[0].type.tensor_type.elem_type = TensorProto.INT64
    models |= {"custom": simple("Mine", domain="mine"), "root": simple("Sqrt")}
    for name, model in models.items():
        onnx.save(model, tmp_path / f"{name}.onnx")
    np.savez(tmp_path / "root.npz", x=np.float32([1, -1]))
    (tmp_path / "inner").mkdir()
    onnx.save(zoo.resnet(), tmp_path / "inner/bare.onnx", save_as_external_data=True, location="w")
    (tmp_path / "inner/w").unlink()
    (tmp_path / "text.onnx").write_text("no model")
    fields = report("check", ".", cwd=tmp_path)
    verdicts = {row["model"]: row["verdict"] for row in fields["models"]}
    assert (verdicts.pop("./good.onnx"), verdicts.pop("./text.onnx")) == ("ok", "unchecked")
    assert fields["unchecked_reasons"] == ["model_unchecked"]
    found = [(each["message"].split(":")[0], each["reason"]) for each in fields["findings"]]
    assert dict(found).keys() == verdicts.keys()
    assert found == [
        ("./custom.onnx", "unsupported"),
        ("./future.onnx", "unsupported"),
        ("./inner/bare.onnx", "unreadable_graph"),
        ("./loose.onnx", "unreadable_graph"),
        ("./mistyped.onnx", "does_not_load"),
        ("./mistyped.onnx", "wrong_declaration"),
        ("./root.onnx", "nan_origin"),
    ]
    assert "text.onnx" in refusal("check", tmp_path / "text.onnx")


def test_sound_models_pass(tmp_path):
    for name, make in zoo.MODELS.items():
        onnx.save(make(), tmp_path / f"{name}.onnx")
    rows = report("check", tmp_path)["models"]
    assert [row["verdict"] for row in rows] == ["ok"] * len(zoo.MODELS)
    assert "cache agrees" in report("check", tmp_path / "decoder.onnx")["stages"][-1]["detail"]


@pytest.mark.parametrize("seed", range(4, 12))
def test_random_fusable_graphs_get_onnxruntimes_own_verdict(seed):
    model = fusable.graph(seed)
    findings = onnxray.check(model, fusable.inputs(model)).findings
    cure = [name for each in findings for name in each.optimizers]
    quantized = any(each.reason == "optimizer_quantization" for each in findings)
    assert fusable.error(model, cure) < (0.1 if quantized else 1e-3)
    assert not cure or fusable.error(model) > 1e-4


def test_the_documented_faults_are_onnxruntimes_own():
    page = (ROOT / "docs/runtime-faults.md").read_text()
    examples = re.findall(r"```onnx\n(.*?)```", page, re.DOTALL)
    assert examples
    for model in map(onnx.parser.parse_model, examples):
        onnx.checker.check_model(model, full_check=True)
        findings = onnxray.check(model, fusable.inputs(model)).findings
        cure = [name for each in findings for name in each.optimizers]
        assert bool(cure) == (fusable.error(model) > 1e-2)
        assert all(f"`{name}`" in page for name in cure)
        assert fusable.error(model, cure) < 1e-5


def test_sbs_compares_one_model_across_levels_and_releases(save, older_runtime):
    model, tensors = padded_pool("MaxPool")
    [fault] = faults_of(report("sbs", save(model), "--optimize", "all", "--ort-lib", older_runtime))
    assert sorted(fault["tensors"]) == sorted(tensors)
    g = Graph()
    norm = _shifted_norm(g, g.input("x", [6, 24]), 50000.0)
    path = save(g.model(g.Neg(norm)))
    fields = report("sbs", path, "--reference-ort-lib", older_runtime)
    assert [fault["tensors"] for fault in faults_of(fields)] == [[norm]]
    assert "against ONNX Runtime 1.26" in fields["runtime"]
    assert "two models" in refusal("sbs", path)
    assert "no provider 'abacus'" in refusal("sbs", path, "--reference-provider", "abacus")


def test_in_a_test_suite(save, older_runtime):
    model, _ = padded_pool("MaxPool")
    checked = onnxray.check(model, ort_lib=older_runtime)
    assert not checked
    assert checked.stages["optimizers"] == "failed"
    assert [each.optimizers for each in checked.findings] == [["Pad_Fusion"]]
    onnxray.testing.assert_same(model, model)
    with pytest.raises(AssertionError, match="FAULT"):
        onnxray.testing.assert_same(model, padded_pool("AveragePool")[0])


def test_a_real_model_passes(hub_file):
    checked = onnxray.check(hub_file("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    assert set(checked.stages.values()) == {"passed"}
