"""`check` and `sbs` against the evaluator judge a kernel by one rule, so they never disagree."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import fused_cases
import onnxray
import operator_cases
from builder import Graph

FAMILIES = operator_cases.FAMILIES + fused_cases.FAMILIES


def _wrong_nodes(model, inputs=None, **settings):
    """The operators that each command blames for their kernel."""
    checked = onnxray.check(model, inputs, **settings)
    compared = onnxray.sbs(model, model, inputs, reference_runtime="ref", **settings)
    return (
        {each.op_type for each in checked.findings if each.reason == "wrong_kernel"},
        {each.op_type for each in compared.findings if each.severity == "fault"},
    )


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_they_agree_on_random_nodes(first):
    tried = 0
    for seed in range(first, first + 50):
        model = FAMILIES[seed % len(FAMILIES)](operator_cases.Draw(seed)).model()
        try:
            onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})
        except Exception:
            continue
        by_check, by_sbs = _wrong_nodes(model)
        assert by_check == by_sbs, seed
        tried += 1
    assert tried > 25


@pytest.mark.parametrize(("mean", "blamed"), [(0, set()), (1000, {"LayerNormalization"})])
def test_they_agree_on_a_kernel_that_cancels(older_runtime, mean, blamed):
    g = Graph()
    model = g.model(g.LayerNormalization(g.input("x", [4, 64]), np.ones(64, "f")))
    x = np.random.default_rng(0).normal(mean, 1, (4, 64)).astype("f")
    assert _wrong_nodes(model, {"x": x}, ort_lib=older_runtime) == (blamed, blamed)


def test_neither_blames_a_cast_of_a_number_that_does_not_fit():
    g = Graph()
    model = g.model((g.Cast(g.input("x", [3]), to=6), 6))
    assert _wrong_nodes(model, {"x": np.array([1, 1e20, np.nan], "f")}) == (set(), set())


def test_neither_blames_a_result_that_nothing_reads():
    """The runtime's mask is all false here, and the evaluator's all true."""
    header = '<ir_version: 8, opset_import: ["" : 9]>'
    model = onnx.parser.parse_model(
        f"{header} g (float[4] x) => (float[4] y) {{ y, mask = Dropout(x) }}"
    )
    assert _wrong_nodes(model) == (set(), set())
    rows = onnxray.check(model).rows
    assert {row["tensor"]: row["status"] for row in rows} == {"y": "ok", "mask": "unused"}


def test_outputs_that_differ_after_an_undefined_result_are_unchecked():
    g = Graph()
    model = g.model(g.Cast(g.Cast(g.input("x", [2]), to=6), to=1))
    report = onnxray.sbs(model, model, {"x": np.array([1, 1e20], "f")}, reference_runtime="ref")
    assert (report.verdict, report.unchecked_reasons) == ("unchecked", ["undefined_result"])
