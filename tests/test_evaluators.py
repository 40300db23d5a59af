"""The float64 evaluator as a runner of `run` and `sbs`, and the three Python evaluators."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference.op_run import OpRun

import onnxray
import zoo
from builder import Graph, clone
from command import call, faults_of, refusal, remark_of, report

MODELS = [zoo.encoder, zoo.decoder, zoo.resnet, zoo.unet, zoo.looping, zoo.scanning]
EVALUATORS = ["ExtendedReferenceEvaluator", "OnnxruntimeEvaluator", "TorchOnnxEvaluator"]
X = np.float32([[1, 2], [3, 5]])


def parse(text, opset=21):
    domains = f'"": {opset}, "com.microsoft": 1, "local": 1'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{domains}]> {text}")


def with_inverse():
    """An operator that only ONNX Runtime has, between two that both have."""
    return parse(
        "g (float[2,2] x) => (float[2,2] y)"
        "{ a = Exp(x) [invert] b = com.microsoft.Inverse(a) y = Neg(b) }"
    )


def feeds_of(model):
    names = [each.name for each in model.graph.input]
    return onnxray.run(model, tensors=names)


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("flags", [["--runtime"], ["--rounding", "none", "--reference-runtime"]])
def test_a_model_agrees_with_itself_across_runtimes(save, make, flags):
    path = save(make())
    fields = report("sbs", path, path, *flags, "ref", "--memory", "1M")
    assert (fields["verdict"], fields["findings"]) == ("ok", [])
    assert fields["coverage"]["compared"] > 0.7 * fields["coverage"]["total"]


@pytest.mark.parametrize(
    "flags", [["--runtime"], ["--reference-runtime"], ["--runtime", "ref", "--reference-runtime"]]
)
def test_sbs_finds_a_fault_with_the_evaluator_on_either_side(save, tmp_path, flags):
    wrong = clone(zoo.encoder())
    node = next(each for each in wrong.graph.node if each.op_type == "Erf")
    node.op_type = "Tanh"
    models = save(zoo.encoder()), save(wrong)
    [fault] = faults_of(report("sbs", *models, *flags, "ref", "--repro", tmp_path))
    assert fault["nodes"] == [node.name]
    assert fault["repro"]


def test_the_evaluator_needs_no_onnx_runtime(save, tmp_path):
    path, nowhere = save(zoo.decoder()), {"ONNXRAY_ORT_LIB": str(tmp_path / "nothing")}
    for name, flags, env in (("a", ["--runtime", "ref"], nowhere), ("b", [], {})):
        assert not call("run", path, "-o", tmp_path / f"{name}.npz", *flags, env=env).returncode
    got, expected = (dict(np.load(tmp_path / f"{name}.npz")) for name in "ab")
    assert onnxray.max_diff(expected, got)["abs"] < 1e-5
    both = ("--runtime", "ref", "--reference-runtime", "ref")
    assert report("sbs", path, path, *both, env=nowhere)["verdict"] == "ok"


def test_without_openblas_it_is_right_and_says_why_it_is_slow(save, tmp_path):
    path = save(zoo.encoder())
    env = {"ONNXRAY_OPENBLAS_LIB": str(tmp_path / "nothing.so")}
    fields = report("sbs", path, path, "--runtime", "ref", env=env)
    assert fields["verdict"] == "ok"
    assert fields["remark_reasons"] == ["no_blas"]


@pytest.mark.parametrize(
    ("text", "x", "expected", "reason"),
    [
        ("y = ReduceLogSumExp(x)", [-np.inf] * 4, [-np.inf], "one_sided_nan"),
        (
            "s = Constant<value_floats=[1.,1.,1.,1.]>() y = LayerNormalization<epsilon=0.>(x, s)",
            [30000.25, 30000.5, 30000.25, 30000.5],
            [-1, 1, -1, 1],
            "engines_differ",
        ),
    ],
)
def test_it_is_right_where_an_older_runtime_is_wrong(
    save, older_runtime, text, x, expected, reason
):
    model = parse(f"g (float[4] x) => (float[n] y) {{ {text} }}")
    inputs = {"x": np.float32(x)}
    np.testing.assert_array_equal(onnxray.run(model, inputs, runtime="ref")["y"], expected)
    flags = ("-i", save(inputs), "--reference-runtime", "ref", "--ort-lib", older_runtime)
    [fault] = faults_of(report("sbs", save(model), save(model), *flags))
    assert (fault["reason"], fault["nodes"]) == (reason, ["y"])


def test_results_are_rounded_to_their_types_or_not_at_all(save):
    model = parse("g (float16[1] x) => (float16[1] y) { square = Mul(x, x) y = Sqrt(square) }")
    inputs = {"x": np.float16([300])}
    rounded, precise = (
        onnxray.run(model, inputs, runtime="ref", rounding=how)["y"] for how in ("declared", "none")
    )
    assert (rounded.dtype, rounded.item()) == (np.float16, np.inf)
    assert (precise.dtype, precise.item()) == (np.float64, 300)
    assert "add --runtime ref" in refusal("run", save(model), "--rounding", "none")


def test_outputs_that_drift_apart_do_not_pass(save):
    g = Graph()
    x = g.input("x", [8])
    for _ in range(40):
        x = g.Sin(g.Mul(x, 4.0))
    path = save(g.model(x))
    fields = report("sbs", path, path, "--reference-runtime", "ref", "--rounding", "none")
    assert (fields["verdict"], fields["unchecked_reasons"]) == ("unchecked", ["outputs_drift"])


def test_a_missing_operator_is_named_or_falls_back_unchecked(save):
    path, inputs = save(with_inverse()), save({"x": X})
    for line in (("run", path), ("sbs", path, path, "--fallback", "none")):
        assert "node 'invert' (com.microsoft.Inverse)" in refusal(*line, "--runtime", "ref")
    got = onnxray.run(path, [X], runtime="ref", fallback="onnxruntime", rounding="none")["y"]
    np.testing.assert_allclose(got, -np.linalg.inv(np.exp(X)), 1e-4)

    fields = report("sbs", path, path, "-i", inputs, "--reference-runtime", "ref", "--all")
    assert (fields["verdict"], fields["coverage"]) == ("unchecked", {"compared": 2, "total": 3})
    assert [row["status"] for row in fields["rows"]] == ["ok", "unchecked", "ok"]
    assert fields["unchecked_reasons"] == ["no_second_opinion"]
    assert "com.microsoft.Inverse" in remark_of(fields, "borrowed")


def test_a_fused_operator_with_an_unknown_attribute_is_not_guessed_at(save):
    model = parse("g (float[2] x) => (float[2] y) { y = com.microsoft.Gelu<novel=1>(x) }")
    assert "its attribute 'novel'" in refusal("run", save(model), "--runtime", "ref")


@pytest.mark.parametrize(("fallback", "verdict"), [("onnxruntime", "ok"), ("none", "unchecked")])
def test_random_numbers_are_no_fault(save, fallback, verdict):
    path = save(parse("g (float[9] x) => (float[9] y) { r = RandomNormalLike(x) y = Add(x, r) }"))
    fields = report("sbs", path, path, "--runtime", "ref", "--fallback", fallback)
    assert (fields["verdict"], fields["coverage"]["compared"]) == (verdict, 1)
    assert fields["remark_reasons"] == ["random"]


def test_outputs_that_differ_where_onnx_leaves_the_result_open_are_unchecked(save):
    path = save(parse("g (float[2] x) => (int32[2] y) { y = Cast<to=6>(x) }"))
    inputs = save({"x": np.float32([1, 1e20])})
    fields = report("sbs", path, path, "-i", inputs, "--reference-runtime", "ref")
    assert fields["verdict"] == "unchecked"
    assert "undefined_result" in fields["unchecked_reasons"]


def test_an_opset_that_is_newer_than_the_evaluator_gets_a_remark(save):
    model = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    model.opset_import[0].version = 99
    fields = report("run", save(model), "--runtime", "ref")
    assert (fields["verdict"], fields["remark_reasons"]) == ("ok", ["newer_opset"])


LOOP = """g (float[2,2] x, int64 turns) => (float[2] y, float[n,2] rows) {
    start = Constant<value_floats=[0., 0.]>()
    y, rows = Loop<body=body (int64 i, bool go, float[2] sum)
        => (bool on, float[2] next, float[2] row) {
        on = Identity(go) [pick] row = Gather(x, i) next = Add(sum, row) }>(turns, "", start) }"""


def test_a_failure_inside_a_loop_names_the_inner_node(save):
    inputs = save({"x": X, "turns": np.int64(3)})
    [fault] = faults_of(report("run", save(parse(LOOP)), "-i", inputs, "--runtime", "ref"))
    assert fault["reason"] == "node_fails"
    assert "'pick' (Gather)" in fault["message"]
    assert "index 2" in fault["message"]


def test_a_function_may_return_its_input():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (float[2] x) => (float[2] y) { y = local.Same(x) }
        <domain: "local", opset_import: ["": 21]> Same(a) => (a) {}""")
    assert onnxray.run(model, [np.float32([1, 2])], runtime="ref")["y"].tolist() == [1, 2]


def test_an_endless_loop_can_be_interrupted():
    script = """if True:
        import os, signal, sys, threading, onnx, onnxray
        model = onnx.parser.parse_model('''<ir_version: 10, opset_import: ["": 21]>
            g (bool go) => (bool y)
            { y = Loop<body=b (int64 i, bool c, bool s) => (bool c, bool s) {}>("", go, go) }''')
        evaluator = onnxray.ExtendedReferenceEvaluator(model)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            evaluator.run(None, {"go": True})
        except KeyboardInterrupt:
            onnxray.OnnxruntimeEvaluator
            print("torch" in sys.modules)"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert result.stdout == b"False\n", result.stderr


@pytest.mark.parametrize("name", EVALUATORS)
class TestEachEvaluator:
    @pytest.mark.parametrize("make", MODELS)
    def test_it_agrees_with_onnx_runtime(self, name, make, save):
        model = make()
        feeds = feeds_of(model)
        evaluator = getattr(onnxray, name)(save(model))
        expected = list(onnxray.run(model, feeds).values())
        for _ in range(2):
            assert onnxray.max_diff(expected, evaluator.run(None, feeds))["abs"] < 1e-4

    def test_it_gives_chosen_and_intermediate_results(self, name):
        model = parse(
            """g (float[2,2] x) => (float[2,2] y) { a = Neg(x) y = local.leaky<slope=0.5>(a) }
            <domain: "local", opset_import: ["": 21]>
            leaky <slope> (v) => (w) { w = LeakyRelu<alpha: float = @slope>(v) }"""
        )
        evaluator = getattr(onnxray, name)(model)
        assert (evaluator.input_names, evaluator.output_names) == (["x"], ["y"])
        np.testing.assert_array_equal(evaluator.run(["y", "a", "x"], {"x": X}), [-X / 2, -X, X])
        results = evaluator.run(None, {"x": X}, intermediate=True)
        np.testing.assert_array_equal([results[each] for each in "xay"], [X, -X, -X / 2])

    def test_it_takes_a_node_sequences_and_bfloat16(self, name):
        node = onnx.helper.make_node("ConcatFromSequence", ["items"], ["y"], axis=0)
        [got] = getattr(onnxray, name)(node).run(None, {"items": [X, X]})
        np.testing.assert_array_equal(got, np.concatenate([X, X]))
        narrow = X.astype(ml_dtypes.bfloat16)
        node = onnx.helper.make_node("Transpose", ["x"], ["y"])
        [got] = getattr(onnxray, name)(node).run(None, {"x": narrow})
        assert (got.dtype, got.tolist()) == (narrow.dtype, narrow.T.tolist())

    @pytest.mark.parametrize("turns", [0, 2])
    def test_it_loops(self, name, turns):
        total, rows = getattr(onnxray, name)(parse(LOOP)).run(
            None, {"x": X, "turns": np.int64(turns)}
        )
        np.testing.assert_array_equal(total, X[:turns].sum(0))
        np.testing.assert_array_equal(rows, X[:turns])

    def test_its_errors_are_one_line(self, name, tmp_path):
        evaluator = getattr(onnxray, name)(parse(LOOP))
        for attempt, words in (
            (lambda: evaluator.run(None, {"x": X, "turns": np.int64(3)}), "node '(pick|y)'"),
            (lambda: evaluator.run(None, {"x": X}), "turns"),
            (lambda: evaluator.run(["z"], {"x": X, "turns": np.int64(1)}), "no tensor 'z'"),
            (lambda: getattr(onnxray, name)(tmp_path / "absent.onnx"), "absent.onnx"),
        ):
            with pytest.raises(onnxray.Error, match=words) as caught:
                attempt()
            assert "\n" not in str(caught.value)


def test_a_user_adds_and_replaces_operators_in_python():
    class Inverse(OpRun):
        op_domain = "com.microsoft"

        def _run(self, x):
            return (np.linalg.inv(x),)

    def scaling(name, factor):
        return type(name, (OpRun,), {"_run": lambda _, x: (factor * x,)})

    new_ops = [Inverse, scaling("Neg_6", 2), scaling("Neg_13", 3), scaling("Neg_99", 4)]
    [got] = onnxray.ExtendedReferenceEvaluator(with_inverse(), new_ops=new_ops).run(None, {"x": X})
    np.testing.assert_allclose(got, 3 * np.linalg.inv(np.exp(X)), 1e-5)

    failing = type("Exp", (OpRun,), {"_run": lambda *_: 1 / 0})
    with pytest.raises(ZeroDivisionError):
        onnxray.ExtendedReferenceEvaluator(with_inverse(), new_ops=[failing]).run(None, {"x": X})


def test_an_added_operator_gets_its_attributes_inside_a_function():
    class Shift(OpRun):
        op_domain = "com.microsoft"

        def _run(self, x, absent, by=None):
            assert absent is None
            return x + by, x - by

    model = parse(
        """g (float[2,2] x) => (float[2,2] y) { y = local.spread<amount=2.>(x) }
        <domain: "local", opset_import: ["": 21, "com.microsoft": 1]> spread <amount> (v) => (w)
        { a, b = com.microsoft.Shift<by: float = @amount>(v, "") w = Mul(a, b) }"""
    )
    [got] = onnxray.ExtendedReferenceEvaluator(model, new_ops=[Shift]).run(None, {"x": X})
    np.testing.assert_array_equal(got, X * X - 4)


def test_the_torch_evaluator_keeps_torch_tensors_and_takes_new_kernels():
    import torch

    kernels = {("com.microsoft", "Inverse"): lambda _, x: x.inverse()}
    x = torch.from_numpy(X)
    [got] = onnxray.TorchOnnxEvaluator(with_inverse(), custom_kernels=kernels).run(None, {"x": x})
    torch.testing.assert_close(got, -x.exp().inverse())
    with pytest.raises(onnxray.Error, match=r"'invert' \(Inverse\).*no torch kernel"):
        onnxray.TorchOnnxEvaluator(with_inverse()).run(None, {"x": x})


@pytest.mark.parametrize("name", ["onnx/model.onnx", "onnx/model_quantized.onnx"])
def test_a_real_model_agrees_node_by_node(hub_file, name):
    path = hub_file("Xenova/all-MiniLM-L6-v2", name)
    found = onnxray.sbs(path, path, reference_runtime="ref", fallback="none")
    assert found, found
    assert found.coverage["compared"] == found.coverage["total"]


def test_the_first_provider_is_the_one_that_runs():
    model = parse("g (float[2,2] x) => (float[2,2] y) { y = Neg(x) }")
    providers = ["CPUExecutionProvider", "AbsentExecutionProvider"]
    [got] = onnxray.OnnxruntimeEvaluator(model, providers=providers).run(None, {"x": X})
    np.testing.assert_array_equal(got, -X)
    with pytest.raises(onnxray.Error, match="absent"):
        onnxray.OnnxruntimeEvaluator(model, providers=providers[::-1]).run(None, {"x": X})
