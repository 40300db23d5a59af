"""`sbs` also runs the candidate as it is deployed, and blames each cause once."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, shape_inference

import oracle
from builder import Graph
from command import faults_of, report
from pairs import built, witness_of

INT64, BOOL = TensorProto.INT64, TensorProto.BOOL


@pytest.mark.parametrize("command", ["sbs", "check"])
def test_a_declaration_that_breaks_an_ordinary_session(save, tmp_path, command):
    g = Graph()
    x, past = g.input("x", [1, "sequence", 8]), g.input("past", [1, "before", 8])
    first = g.linear(x, 8, 8, False)
    keys = g.Concat(past, g.linear(g.Sin(first), 8, 8, False), axis=1)
    scores = g.Softmax(g.MatMul(x, g.Transpose(keys, perm=[0, 2, 1])))
    model = g.model(g.MatMul(scores, keys))
    wrong = shape_inference.infer_shapes(model)
    [declared] = [each for each in wrong.graph.value_info if each.name == keys]
    declared.type.tensor_type.shape.dim[1].dim_param = "sequence"
    paths = [save(model)] * (command == "sbs") + [save(wrong)]
    [fault] = faults_of(report(command, *paths, "--repro", tmp_path))
    assert (fault["reason"], fault["tensors"]) == ("wrong_declaration", [keys])
    with pytest.raises(Exception, match="Shape mismatch"):
        onnxruntime.InferenceSession(paths[-1]).run(None, witness_of(fault))


def test_a_dropout_that_only_the_candidate_has_on_is_named(save):
    pair = built(lambda g, on: g.Dropout(g.input("x", [8, 32]), 0.3, np.bool_(on)), False, True)
    [fault] = faults_of(report("sbs", *map(save, pair)))
    assert fault["op_type"] == "Dropout"
    assert "two runs differ" in fault["message"]


def test_random_numbers_in_both_models_are_a_note_at_their_node(save):
    [model] = built(lambda g, _: g.Add(x := g.input("x", [8, 32]), g.RandomNormalLike(x)), None)
    fields = report("sbs", save(model), save(model))
    [note] = fields["findings"]
    assert (fields["verdict"], note["reason"]) == ("ok", "not_repeatable")
    assert note["op_type"] == "RandomNormalLike"


def test_the_element_that_differs_in_a_long_attribute_is_shown(save):
    def scaled(g, wrong):
        scales = [1.0 + (wrong and i == 150) for i in range(200)]
        return g.Scaler(g.input("x", [2, 200]), scale=scales, offset=[0.0] * 200)

    pair = built(scaled, False, True)
    for model in pair:
        model.graph.node[0].domain = "ai.onnx.ml"
        model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    [fault] = faults_of(report("sbs", *map(save, pair)))
    assert "150" in fault["message"].splitlines()[0]


@pytest.mark.parametrize("turns", [6000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_an_edit_that_shows_late_in_a_loop_is_blamed_in_the_body(save, turns):
    def counted(g, limit):
        body = Graph(outer=g)
        turn, total = body.input("turn", [], INT64), "total"
        going = body.Identity(body.input("going", [], BOOL))
        body.input(total, [4])
        step = body.Where(body.Less(turn, limit), "x", 0.0)
        graph = body.graph((going, BOOL), body.Add(total, step))
        return g.Loop(turns, np.True_, g.input("x", [4]), body=graph)

    [fault] = faults_of(report("sbs", *map(save, built(counted, turns, turns - 1000))))
    assert fault["op_type"] == "Less"


def test_a_small_bias_that_is_fused_into_a_gemm_is_no_fault(save):
    def head(g, fused):
        x, weight, bias = g.input("x", [2, 200]), g.weight(200, 2, scale=1), g.weight(2, scale=1e-4)
        return g.Softmax(g.Gemm(x, weight, bias) if fused else g.Add(g.MatMul(x, weight), bias))

    pair = built(head, False, True)
    feeds = oracle.inputs_for(pair[0])
    assert oracle.difference(*(oracle.outputs(each, feeds) for each in pair)) < 1e-5
    fields = report("sbs", *map(save, pair))
    assert (fields["verdict"], fields["findings"]) == ("ok", [])
