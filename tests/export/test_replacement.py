import math
import runpy
from pathlib import Path

import onnx
import onnx.parser
import onnx.reference
import pytest
import torch

import onnxray
from exported_runs import DYNAMIC, Calls, assert_agrees, export, operators
from onnxray import EagerDirectReplacementWithOnnx as Replacement


def function(signature, body, opset=22):
    header = f'<domain: "onnx_plug", opset_import: ["" : {opset}]>'
    return onnx.parser.parse_function(f"{header} f {signature} {{ {body} }}")


def subtract(x, y):
    return torch.from_numpy(x.numpy() - y.numpy())


def broadcast(x, y):
    return torch.empty(torch.broadcast_shapes(x.shape, y.shape), dtype=x.dtype)


SUB = function("(x, y) => (z)", "z = Sub(x, y)")
NEGATED = function("(x, y) => (z)", "n = Neg(y) z = Add(x, n)")
REVERSED = function("(x, y) => (z)", "n = Sub(y, x) z = Neg(n)")
PAIR = (torch.randn(3, 4), torch.randn(3, 1))


def test_the_operator_exports_as_the_function():
    replacement = Replacement(subtract, broadcast, SUB, 2, 1)
    model = Calls(lambda x: torch.ops.onnx_plug.subtract(x, x.sum(1, keepdim=True)).abs())
    proto = export(model, PAIR[:1], (({0: DYNAMIC},),), opset_version=18)
    onnx.checker.check_model(proto, full_check=True)
    assert operators(proto.graph) == ["ReduceSum", "Sub", "Abs"]
    assert_agrees(model, proto, (torch.randn(5, 4),))
    assert replacement.target_name == "onnx_plug::subtract"


@pytest.mark.parametrize(
    ("opset", "dtype", "expected"),
    [
        (18, torch.float32, ["Sub"]),
        (21, torch.float32, ["Neg", "Add"]),
        (21, torch.float64, ["Sub", "Neg"]),
    ],
)
@pytest.mark.parametrize("selected", [False, True])
def test_versions_are_chosen_by_opset_and_type(opset, dtype, expected, selected):
    versions, selector = {18: SUB, 20: NEGATED, (19, torch.float64): REVERSED}, None
    if selected:
        versions = {"old": SUB, "new": NEGATED, "double": REVERSED}

        def selector(opset, x, y):
            return "double" if x.dtype == torch.float64 else "new" if opset > 19 else "old"

    model = Calls(Replacement(subtract, broadcast, versions, version_selector=selector))
    args = tuple(tensor.to(dtype) for tensor in PAIR)
    proto = export(model, args, opset_version=opset, optimize=False)
    assert operators(proto.graph) == expected
    assert_agrees(model, proto, args)


def test_constants_several_outputs_and_an_older_opset():
    def leak(x, alpha, axis):
        return torch.nn.functional.leaky_relu(x, alpha), x.amax(1, keepdim=True).softmax(axis)

    body = """y = LeakyRelu <alpha: float = @alpha> (x)
              m = ReduceMax <axes = [1]> (x) z = Softmax <axis: int = @axis> (m)"""
    proto = function("<alpha, axis> (x) => (y, z)", body, opset=13)
    replacement = Replacement(leak, leak, proto, kwargs={"alpha": 0.1, "axis": 0})
    model = Calls(lambda x: (replacement(x), replacement(x, alpha=0.7)[0]))
    assert_agrees(model, export(model, PAIR[:1]), PAIR[:1])
    assert [diff["abs"] < 1e-6 for diff in replacement.verify(PAIR[0], alpha=0.3).diffs] == [
        True
    ] * 2


def test_an_optional_input():
    def cap(x, low, high):
        return x.clamp(low, high)

    proto = function("(x, low, high) => (y)", "y = Clip(x, low, high)")
    replacement = Replacement(cap, lambda x, *bounds: torch.empty_like(x), proto)
    model = Calls(lambda x: replacement(x, None, x.mean()))
    assert_agrees(model, export(model, PAIR[:1]), PAIR[:1])


def test_verify_tells_right_from_wrong(tmp_path):
    right = Replacement(subtract, broadcast, SUB).verify(*PAIR, dump_onnx_model=tmp_path / "f.onnx")
    assert right.diffs[0]["abs"] == 0
    torch.testing.assert_close(right.onnx_outputs, right.eager_outputs)
    assert operators(onnx.load(tmp_path / "f.onnx").graph) == ["Sub"]
    wrong = Replacement(subtract, broadcast, function("(x, y) => (z)", "z = Add(x, y)"))
    diff = wrong.verify(*PAIR, engine=onnx.reference.ReferenceEvaluator).diffs[0]
    assert diff["abs"] == pytest.approx(2 * PAIR[1].abs().max().item(), rel=1e-5)
    widened = function("(x, y) => (z)", "d = Sub(x, y) z = Cast <to = 11> (d)")
    assert Replacement(subtract, broadcast, widened).verify(*PAIR).diffs[0]["abs"] == math.inf


def test_mistakes():
    with pytest.raises(onnxray.Error, match=r"shape_fn says torch.float32 \[3, 1\]"):
        Replacement(subtract, lambda x, y: y, SUB).verify(*PAIR)
    with pytest.raises(onnxray.Error, match="no version for opset 18"):
        Replacement(subtract, broadcast, {23: SUB}).verify(*PAIR, opset=18)
    with pytest.raises(ValueError, match="3 inputs"):
        Replacement(subtract, broadcast, SUB, n_inputs=3)
    with pytest.raises(ValueError, match="minus has 2 inputs and 2 outputs"):
        Replacement(subtract, broadcast, SUB, n_outputs=2, name="minus")
    with pytest.raises(TypeError, match="FunctionProto"):
        Replacement(subtract, broadcast, "Sub")
    gelu = function("(x) => (y)", "y = Gelu(x)")
    with pytest.raises(onnxray.Error, match="cannot be converted to opset 18"):
        Replacement(torch.nn.functional.gelu, torch.empty_like, gelu).verify(PAIR[0], opset=18)


def test_the_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(Path(__file__).parents[2] / "examples" / "replace_function.py")
    printed = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    assert float(printed["function"]) < 1e-6
    assert float(printed["model"]) < 1e-6
    assert "Tanh" in operators(onnx.load("clip.onnx").graph)


def test_the_default_opset_chooses_what_is_verified():
    versions = {18: SUB, 20: function("(x, y) => (z)", "z = Add(x, y)")}
    old, new = (Replacement(subtract, broadcast, versions, default_opset=n) for n in (19, 21))
    assert old.get_function_proto(19, *PAIR) == SUB
    assert [each.verify(*PAIR).diffs[0]["abs"] > 0 for each in (old, new)] == [False, True]
