"""Calls written for onnx-diagnostic, with arguments that onnxray's signatures do not show."""

import inspect
import operator

import numpy as np
import onnx
import pytest
import torch

import onnxray
from command import ROOT
from onnxray._compatibility import LEGACY
from onnxray._export import method


class Doubling(torch.nn.Module):
    def forward(self, x):
        return x * 2

    def other(self, y):
        return y


@pytest.mark.parametrize("name", LEGACY)
def test_an_ignored_argument_is_in_the_manual_and_not_in_the_signature(name):
    function = operator.attrgetter(name)(method if name.startswith("MethodExporter") else onnxray)
    parameters, legacy = inspect.signature(function).parameters, LEGACY[name]
    manual = (ROOT / "docs/migrating.md").read_text()
    for argument in legacy.ignored:
        assert argument not in parameters
        assert f"`{argument}`" in manual
    for argument in set(legacy.positional) - {*legacy.ignored, *legacy.synonyms}:
        assert parameters[argument].kind == inspect.Parameter.KEYWORD_ONLY


def test_an_argument_after_an_ignored_one_keeps_its_position():
    pairs = [(torch.ones(1, 1, 9, 2), torch.ones(1, 1, 9, 2))]
    assert onnxray.make_hybrid_cache(pairs, 100, 1, 4).layers[0].sliding_window == 4
    inputs = onnxray.ModelInputs(Doubling(), [(torch.ones(2),)], 0, "other", "main")
    assert inputs.method_name == "other"
    with onnxray.torch_export_patches(False, True, False) as patched:
        assert patched.applied
    with onnxray.torch_export_patches(True, False, False) as patched:
        assert not patched.applied


def test_ignored_keywords_change_nothing():
    x = np.ones(2, np.float32)
    assert onnxray.max_diff(x, x + 1, verbose=10) == onnxray.max_diff(x, x + 1)
    assert onnxray.max_diff([x], [[x]], 1, 2, True, ["label"])["abs"] == 0
    assert onnxray.string_type([x, x], False, False, False, True, 2) == "#2[A1r1,...]"
    assert onnxray.string_type(x, verbose=10) == "A1r1"
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 18]> g (float[2] x) => (float[2] y) { y = Neg(x) }'
    )
    evaluator = onnxray.OnnxruntimeEvaluator(model, whole=True)
    assert evaluator.run(None, {"x": x})[0].tolist() == [-1, -1]


def test_method_to_onnx_takes_the_ignored_arguments_of_to_onnx(tmp_path):
    exporter = onnxray.method_to_onnx(
        Doubling(), filename=tmp_path / "m.onnx", expand_batch_for={"x"}, inline=False
    )
    exporter(torch.ones(2))
    exporter(torch.ones(3))
    rows = exporter.check_discrepancies(1e-4, 0.1, (0.1,), True, False, verbose=1)
    assert [(row["SUCCESS"], "inputs" in row) for row in rows] == [(True, False)] * 2


def test_a_wrong_call_is_still_a_type_error():
    with pytest.raises(TypeError, match="unexpected keyword argument 'profile'"):
        onnxray.torch_export_patches(profile=True)
    with pytest.raises(TypeError, match="multiple values for argument 'sliding_window'"):
        onnxray.make_hybrid_cache([], None, None, 4, sliding_window=4)
    with pytest.raises(TypeError, match="positional argument"):
        onnxray.make_hybrid_cache([], None, None, 4, None, None)
