"""`check`: other sizes, the rows of a batch, and a decoder's cache."""

import re

import numpy as np
import pytest
from onnx import TensorProto, helper

import rewrites
import zoo
from builder import Graph
from command import faults_of, report


def _tokens(g):
    return g.Tanh(g.linear(g.input("x", ["batch", "length", 4]), 4, 6))


@pytest.mark.parametrize(
    ("freeze", "constant", "symbol"),
    [
        (lambda g, x, c: g.Reshape(x, c), [-1, 7, 2, 3], "length"),
        (lambda g, x, c: g.Reshape(x, c), [0, -1, 3], None),
        (lambda g, x, c: g.Reshape(x, c), [5, 0, 2, 3], "batch"),
        (lambda g, x, c: g.Add(x, c), np.ones((1, 11, 6)), "length"),
    ],
    ids=["length", "legal", "batch", "table"],
)
def test_the_constant_that_froze_a_dimension_is_named(save, freeze, constant, symbol):
    g = Graph()
    name = g.constant(constant)
    frozen = freeze(g, _tokens(g), name)
    faults = faults_of(report("check", save(g.model(g.Relu(frozen)))))
    assert [fault["tensors"] for fault in faults] == [[frozen]] * bool(symbol)
    for fault in faults:
        assert fault["reason"] == "frozen_dimension"
        # The first line is about that dimension, and not about the other.
        assert re.findall("batch|length", fault["message"].splitlines()[0]) == [symbol]
        assert f"'{name}'" in fault["message"]


def test_a_length_that_is_frozen_without_a_failure(save):
    g = Graph()
    cut = g.Slice(_tokens(g), [0], [5], [1])
    model = g.model(g.Relu(cut))
    output = model.graph.output[0]
    output.CopyFrom(
        helper.make_tensor_value_info(output.name, TensorProto.FLOAT, ["batch", "length", 6])
    )
    inputs = save({"x": np.ones((2, 5, 4), np.float32)})
    [fault] = faults_of(report("check", save(model), "-i", inputs))
    assert (fault["reason"], fault["tensors"]) == ("frozen_dimension", [cut])


def test_a_squeeze_breaks_one_row_and_a_window_may_need_a_length(save):
    g = Graph()
    windows = g.Conv(g.Transpose(_tokens(g), perm=[0, 2, 1]), g.weight(5, 6, 3))
    squeezed = g.Squeeze(g.GlobalMaxPool(windows))
    model = g.model(g.Softmax(squeezed, axis=-1))
    model.graph.output[0].type.tensor_type.shape.dim.add(dim_param="batch")
    model.graph.output[0].type.tensor_type.shape.dim.add(dim_value=5)
    fields = report("check", save(model))
    assert [(each["severity"], each["reason"], each["tensors"]) for each in fields["findings"]] == [
        ("fault", "squeeze_without_axes", [squeezed]),
        ("note", "refuses_size_one", [windows]),
    ]


@pytest.mark.parametrize(("symbol", "severity"), [("batch", "fault"), ("length", "note")])
def test_only_a_batch_must_take_every_size(save, symbol, severity):
    g = Graph()
    pairs = g.Reshape(g.input("x", [symbol, 3]), [-1, 2])
    first = report("check", save(g.model(pairs)))["findings"][0]
    assert (first["reason"], first["tensors"]) == ("refuses_some_sizes", [pairs])
    assert first["severity"] == severity


def test_a_declaration_that_holds_at_one_size_only(save):
    g = Graph()
    x = _tokens(g)
    model = g.model(g.Reshape(g.Relu(x), g.Shape(x)))
    model.graph.value_info.append(helper.make_tensor_value_info(x, TensorProto.FLOAT, [2, 8, 6]))
    [fault] = faults_of(report("check", save(model)))
    assert (fault["reason"], fault["tensors"]) == ("wrong_declaration", [x])


@pytest.mark.parametrize(
    "mix",
    [
        lambda g, x: g.Softmax(x, axis=0),
        lambda g, x: g.CumSum(x, np.int64(0)),
        lambda g, x: g.ReduceMax(x),
    ],
    ids=["softmax", "cumsum", "maximum"],
)
def test_the_node_that_mixes_rows_is_named(save, mix):
    g = Graph()
    x = _tokens(g)
    flat = g.Reshape(g.Relu(g.Reshape(x, [-1, 6])), g.Shape(x))
    mixed = mix(g, g.Add(flat, x))
    [fault] = faults_of(report("check", save(g.model(g.linear(g.Mul(x, mixed), 6, 2)))))
    assert (fault["reason"], fault["tensors"]) == ("rows_mixed", [mixed])


def _decoder(flaw=None):
    """One head of attention, and the tensor at which the flaw first shows."""
    g = Graph()
    ids = g.input("input_ids", ["batch", "sequence"], TensorProto.INT64)
    past = g.input("past_key_values.0.key", ["batch", 1, "past", 8])
    cached, new = (g.Gather(g.Shape(x), np.int64(axis)) for x, axis in ((past, 2), (ids, 1)))
    total, zero, one = g.Add(cached, new), np.int64(0), np.int64(1)
    right, restarted = g.Range(cached, total, one), g.Range(zero, new, one)
    places = g.Gather(g.weight(64, 8, scale=1), restarted if flaw == "positions" else right)
    x = g.Unsqueeze(g.Add(g.Gather(g.weight(50, 8, scale=1), ids), places), [1])
    key = g.MatMul(x, g.weight(8, 8))
    keys = g.Concat(*((key, past) if flaw == "order" else (past, key)), axis=2)
    g.nodes.append(helper.make_node("Identity", [keys], ["present.0.key"]))
    rows = g.Unsqueeze(restarted if flaw == "mask" else right, [1])
    scores = g.MatMul(x, g.Transpose(keys, perm=[0, 1, 3, 2]))
    masked = g.Where(g.LessOrEqual(g.Range(zero, total, one), rows), scores, -np.inf)
    logits = g.linear(g.Squeeze(g.MatMul(g.Softmax(masked), keys), [1]), 8, 50)
    return g.model(logits, "present.0.key"), keys if flaw == "order" else restarted


@pytest.mark.parametrize("flaw", [None, "positions", "mask", "order"])
def test_stepping_with_the_cache_must_equal_one_pass(save, flaw):
    model, culprit = _decoder(flaw)
    fields = report("check", save(model))
    found = [(fault["reason"], fault["tensors"]) for fault in faults_of(fields)]
    assert found == [("cache_differs", [culprit])] * bool(flaw)
    assert ("cache agrees" in fields["stages"][-1]["detail"]) == (not flaw)


@pytest.mark.parametrize("fixed", [["past"], ["sequence"], ["batch", "past", "sequence"]])
def test_a_cache_that_cannot_be_stepped_is_unchecked(save, fixed):
    model, _ = _decoder("order")
    for each in model.graph.input:
        for dim in each.type.tensor_type.shape.dim:
            if dim.dim_param in fixed:
                dim.dim_value = 4
    fields = report("check", save(model))
    assert (fields["verdict"], fields["unchecked_reasons"]) == ("unchecked", ["stage_incomplete"])
    [stage] = [each for each in fields["stages"] if each["status"] == "not checked"]
    assert stage["stage"] == "shapes"
    assert "cache" in stage["detail"]


def test_dynamic_quantization_excuses_rows_and_steps_that_differ(save):
    fields = report("check", save(rewrites.dynamic_int8(zoo.decoder(layers=1))))
    assert fields["verdict"] == "ok"
    reasons = {note["reason"] for note in fields["findings"]}
    assert reasons >= {"rows_share_scale", "cache_quantization"}


def test_a_lone_layer_of_fixed_sizes_has_nothing_to_step(save):
    g = Graph()
    joined = g.Concat(g.input("past_key", [1, 2, 3, 4]), g.input("K", [1, 2, 1, 4]), axis=2)
    assert report("check", save(g.model(joined)))["verdict"] == "ok"
