"""`onnxray precision` inside If, Loop and Scan. Other programs measure what it writes."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

import onnxray
from builder import Graph, scopes
from command import faults_of, remark_of, report
from control_flow_models import (
    EVERY_BRANCH,
    NEGATIVE,
    POSITIVE,
    UNUSUAL,
    branching,
    counting,
    growing,
    nodes_of,
    quantizable_branches,
    quantizable_loop,
    recurrent,
    spiking,
    stepping,
    summing,
)
from precision_models import UNSIGNED, X, harmless, overflow
from precision_oracle import error_in_numpy, narrow_share, relative_error, run


@pytest.fixture
def repair(save, tmp_path):
    """Runs the command, and holds the written model to the promised error in ONNX Runtime."""

    def go(model, sets, *flags, copy=None):
        path = tmp_path / "mixed.onnx"
        inputs = [word for each in sets for word in ("-i", save(each))]
        models = [save(model), *([copy] if copy else [])]
        fields = report("precision", *models, *inputs, "-o", path, *flags)
        written = onnx.load(path)
        onnx.checker.check_model(written, full_check=True)
        assert len(scopes(written)) == len(scopes(model)) - len(model.functions)
        assert fields["repaired_error"] <= fields["max_error"]
        if "bfloat16" not in flags:
            assert _worst(model, path, sets) <= fields["max_error"]
        return fields, written

    return go


def _worst(model, other, sets):
    return max(relative_error(run(model, feeds), run(other, feeds)) for feeds in sets)


def _kept(fields):
    return {row["tensor"] for row in fields["rows"] if row["status"] == "kept"}


def _row(fields, tensor):
    [row] = [row for row in fields["rows"] if row["tensor"] == tensor]
    return row


def test_an_overflow_that_builds_up_over_the_turns(repair):
    model, culprit = growing()
    fields, written = repair(model, [X], "--all")
    [finding] = faults_of(fields)
    # The Neg before it overflows too, but only on the turn after.
    assert (finding["reason"], finding["nodes"][0]) == ("overflow", f"node_{culprit}")
    assert "in the body of node 'node_loop" in finding["message"]
    assert {nodes_of(model)[name].op_type for name in finding["nodes"]} == {"Mul", "Neg", "Log"}
    weight, bias = (numpy_helper.to_array(each) for each in model.graph.initializer[:2])
    peak = (np.abs(X["x"] @ weight + bias).max() + 1) * 1.5**40
    assert _row(fields, culprit)["peak"] == pytest.approx(peak, rel=1e-4)
    assert nodes_of(model).keys() <= nodes_of(written).keys()
    assert onnxray.precision(growing(turns=10)[0], inputs=X).verdict == "ok"


def test_an_overflow_on_one_turn_in_the_middle(repair):
    model, culprit = spiking()
    fields, _ = repair(model, [X], "--all")
    [finding] = faults_of(fields)
    assert (finding["reason"], finding["tensors"][0]) == ("overflow", culprit)
    assert _row(fields, culprit)["error"] != 0
    assert len(_kept(fields)) == 2


@pytest.mark.parametrize("to", ["float16", "bfloat16"])
def test_a_sum_over_a_scan_is_kept(repair, to):
    model, culprit = summing()
    fields, written = repair(model, [X], "--all", "--to", to, "--probes", 0)
    assert fields["error"] > fields["max_error"]
    assert _kept(fields) == {culprit}
    total, item = scopes(written)[1].input
    assert total.type.tensor_type.elem_type == TensorProto.FLOAT
    assert item.type.tensor_type.elem_type == getattr(TensorProto, to.upper())


def test_a_loop_that_would_never_end_is_a_loss(repair):
    model, culprit = counting()
    fields, written = repair(model, [X], "--all", "--probes", 0)
    assert fields["verdict"] == "fault"
    assert "the outputs are lost" in fields["summary"]
    assert "instead of ending after 3000" in remark_of(fields, "control_flow_changes")
    assert culprit in _kept(fields)
    assert {node.op_type for node in scopes(written)[1].node} <= {"Add", "Less", "Identity", "Cast"}


def test_a_loop_that_takes_other_turns_is_a_loss(repair):
    model, culprit = stepping()
    fields, _ = repair(model, [X], "--all", "--probes", 0)
    time, turns = np.float16(0), 0
    while time < np.float16(9.995):
        time, turns = time + np.float16(0.01), turns + 1
    assert f"takes {turns} turns instead of 1000" in remark_of(fields, "control_flow_changes")
    assert fields["verdict"] == "fault"
    assert culprit in _kept(fields)


def test_a_weight_that_a_loop_passes_on_is_converted(repair):
    model, _ = recurrent()
    fields, written = repair(model, [X])
    assert fields["verdict"] == "ok"
    assert fields["narrow_weights"] == narrow_share(written) == 1
    assert "Cast" not in {node.op_type for node in scopes(written)[1].node}
    assert error_in_numpy(model, written, X) == pytest.approx(fields["repaired_error"], rel=0.1)
    emulated = onnxray.precision(model, inputs=X).to_dict()["error"]
    assert emulated == pytest.approx(fields["repaired_error"], rel=0.1)


def test_each_sample_s_branch_is_entered(repair):
    model, culprits = branching(overflow, overflow)
    fields, written = repair(model, EVERY_BRANCH)
    assert {each["tensors"][0] for each in faults_of(fields)} == set(culprits[:2])
    assert fields["coverage"]["compared"] == fields["coverage"]["total"]
    assert narrow_share(written) > 0.99
    errors = [error_in_numpy(model, written, feeds) for feeds in EVERY_BRANCH]
    assert max(errors) == pytest.approx(fields["repaired_error"], rel=0.3)
    assert repair(branching(harmless)[0], EVERY_BRANCH)[0]["verdict"] == "ok"


def test_a_branch_that_no_sample_takes_stays_as_it_is(repair):
    model, _ = branching(overflow, overflow)
    fields, written = repair(model, [NEGATIVE])
    assert len(faults_of(fields)) == 1
    assert "the then_branch of node 'node_if" in remark_of(fields, "branch_not_taken")
    weights = {each.name: each for scope in scopes(written) for each in scope.initializer}
    [outer] = [node for node in model.graph.node if node.op_type == "If"]
    inner = helper.get_node_attr_value(outer, "then_branch").node[-1]
    originals = {each.name: each for scope in scopes(model) for each in scope.initializer}
    for node in (node for attribute in inner.attribute for node in attribute.g.node):
        assert nodes_of(written)[node.name] == node
        for name in set(node.input) & originals.keys():
            assert weights[name].raw_data == originals[name].raw_data
    assert _worst(model, written, EVERY_BRANCH) < 0.01
    result = onnxray.precision(branching(overflow)[0], inputs=NEGATIVE)
    assert (result.verdict, result.unchecked_reasons) == ("unchecked", ["nodes_not_examined"])


def test_a_captured_tensor_that_overflows_joins_nodes_of_two_graphs(repair):
    g = Graph()
    large = g.Mul(g.Mul(g.input("x", [8, 16]), 1e3), 1e3)
    body = Graph(outer=g)
    body.input("turn", [], TensorProto.INT64)
    going = body.Identity(body.input("going", [], TensorProto.BOOL))
    state = body.Add(body.input("state", [8, 16]), small := body.Div(large, 1e4))
    model = g.model(g.Loop(2, np.True_, "x", body=body.graph((going, TensorProto.BOOL), state)))
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    [finding] = faults_of(repair(model, [X])[0])
    assert finding["tensors"] == [large, small]


def test_an_if_that_takes_its_other_branch_is_a_loss(repair):
    model, _ = branching(harmless)
    barely = np.zeros((8, 16), "f")
    barely[0, :2] = 1.0002, -1
    fields, _ = repair(model, [{"x": barely}])
    assert fields["verdict"] == "fault"
    assert "takes its other branch" in remark_of(fields, "control_flow_changes")


def test_the_subgraph_of_another_operator_is_unchecked():
    g = Graph()
    body = Graph(outer=g)
    each = body.graph(body.Exp(body.input("item", [8, 16])))
    mapped = g.SequenceMap(g.SequenceConstruct(g.linear(g.input("x", [8, 16]), 16, 16)), body=each)
    fields = onnxray.precision(g.model(g.SequenceAt(mapped, 0)), inputs=X).to_dict()
    assert (fields["verdict"], fields["unchecked_reasons"]) == ("unchecked", ["nodes_not_examined"])
    assert "1 node," in remark_of(fields, "bodies_not_examined")


def test_a_loop_that_fills_a_sequence(repair):
    g = Graph()
    x = g.input("x", [8, 16])
    body = Graph(outer=g)
    body.input("turn", [], TensorProto.INT64)
    going = body.Identity(body.input("going", [], TensorProto.BOOL))
    body.inputs.append(helper.make_tensor_sequence_value_info("items", 1, None))
    item, culprit = overflow(body, x)
    graph = body.graph((going, TensorProto.BOOL), longer := body.SequenceInsert("items", item))
    graph.output[1].CopyFrom(helper.make_tensor_sequence_value_info(longer, 1, None))
    items = g.Loop(4, np.True_, g.SequenceEmpty(), body=graph)
    model = g.model(g.ConcatFromSequence(items, axis=0))
    model.graph.output[0].CopyFrom(
        helper.make_tensor_value_info(g.nodes[-1].output[0], 1, [32, 16])
    )
    fields, _ = repair(model, [X])
    assert [each["tensors"][0] for each in faults_of(fields)] == [culprit]
    assert "bodies_not_examined" not in fields["remark_reasons"]


@pytest.mark.parametrize("middle", [harmless, overflow])
@pytest.mark.parametrize("form", UNUSUAL)
def test_unusual_forms_of_a_body(repair, form, middle):
    model, culprit = UNUSUAL[form](middle)
    fields, _ = repair(model, [X], "--memory", "1M")
    assert fields["verdict"] == ("ok" if middle is harmless else "fault")
    assert [each["tensors"][0] for each in faults_of(fields)] == [culprit] * (middle is overflow)
    assert fields["coverage"]["compared"] == fields["coverage"]["total"]


def test_a_loop_without_turns_stays_as_it_is(repair):
    model, culprit = growing(turns=0)
    fields, written = repair(model, [X])
    assert fields["verdict"] == "unchecked"
    assert "the body of node 'node_loop" in remark_of(fields, "branch_not_taken")
    assert nodes_of(written)[f"node_{culprit}"] == nodes_of(model)[f"node_{culprit}"]


@pytest.fixture
def quantize(save, tmp_path):
    def go(model, **more):
        path = tmp_path / "int8.onnx"
        more |= {"weight_type": UNSIGNED["weight_type"], "extra_options": {"EnableSubgraph": True}}
        quantization.quantize_dynamic(save(model), path, **more)
        return path

    return go


def _check_exclusion(repair, quantize, model, sets):
    copy = quantize(model)
    fields, written = repair(model, sets, "--all", copy=copy)
    assert fields["error"] == pytest.approx(_worst(model, copy, sets), rel=1e-3)
    assert fields["repaired_error"] == pytest.approx(_worst(model, written, sets), rel=1e-3)
    assert "MatMulInteger" in {node.op_type for node in scopes(written)[1].node}
    assert not fields["remarks"]
    again = quantize(model, nodes_to_exclude=fields["nodes_to_exclude"])
    assert _worst(model, again, sets) == pytest.approx(fields["quantizer_error"], rel=1e-3)
    return fields


def test_a_quantized_layer_in_a_loop_is_ranked_and_excluded(repair, quantize):
    model, culprit = quantizable_loop()
    fields = _check_exclusion(repair, quantize, model, [X])
    assert fields["nodes_to_exclude"] == [f"node_{culprit}"]
    assert fields["coverage"]["compared"] == fields["coverage"]["total"] == 3
    assert max(fields["rows"], key=lambda row: row["error"])["node"] == f"node_{culprit}"


@pytest.mark.parametrize("same_nodes", [False, True])
def test_quantized_branches_that_share_names(repair, quantize, same_nodes):
    model, culprit = quantizable_branches(same_nodes)
    fields = _check_exclusion(repair, quantize, model, [POSITIVE, NEGATIVE])
    assert fields["nodes_to_exclude"] == [culprit]
    assert "in the then_branch" in faults_of(fields)[0]["message"]
    assert sum(row["status"] == "kept" for row in fields["rows"]) == 1 + same_nodes


def test_a_quantized_branch_that_no_sample_takes_is_unchecked(repair, quantize):
    model, _ = quantizable_branches(False)
    fields, _ = repair(model, [NEGATIVE], copy=quantize(model))
    assert fields["verdict"] == "unchecked"
    assert "2 nodes, left quantized" in remark_of(fields, "branch_not_taken")
    assert (fields["coverage"]["compared"], fields["coverage"]["total"]) == (2, 4)


def test_a_model_whose_quantized_layers_are_never_run_is_unchecked(repair, quantize):
    model, _ = quantizable_loop()
    [turns] = [each for each in model.graph.initializer if each.data_type == TensorProto.INT64]
    turns.CopyFrom(numpy_helper.from_array(np.array(0), turns.name))
    fields, _ = repair(
        model, [X], copy=quantize(model, nodes_to_exclude=[model.graph.node[0].name])
    )
    assert (fields["verdict"], fields["coverage"]["compared"]) == ("unchecked", 0)
