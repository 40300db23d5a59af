"""compare: each real edit once, and nothing else."""

import re

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxray
import planted_edits
import rewrites
import zoo
from builder import Graph, clone, scopes
from command import call, report


def node_of(model, op_type, index=0):
    return [node for scope in scopes(model) for node in scope.node if node.op_type == op_type][
        index
    ]


@pytest.fixture
def differences(save):
    """The reason and the message of each finding, with the candidate scrambled."""

    def compare(reference, candidate, *flags):
        fields = report("compare", save(reference), save(rewrites.scramble(candidate)[0]), *flags)
        return [(each["reason"], each["message"]) for each in fields["findings"]]

    return compare


@pytest.mark.parametrize("name", planted_edits.MODELS)
def test_names_and_order_are_no_edit_and_planted_edits_are_isolated(differences, name):
    model = planted_edits.MODELS[name]()
    assert differences(model, model) == []
    edited, planted = planted_edits.plant(model, 2, np.random.default_rng(0))
    assert len(differences(model, edited, "--columns")) == len(planted)
    for seed in range(12):
        [(kind, isolated)], spurious, found = planted_edits.trial(model, 1, seed)
        assert (isolated, spurious) == (True, 0), (kind, found)


@pytest.mark.parametrize("seed", [14, 28, 46, 56, 58, 64, 78])
def test_a_rewired_node_does_not_shift_the_pairs_between_other_edits(seed):
    results, spurious, found = planted_edits.trial(planted_edits.plain_chain(), 3, seed)
    assert "rewired" in dict(results)
    assert ([isolated for _, isolated in results], spurious) == ([True] * 3, 0), found


def test_how_constants_and_functions_are_written_is_no_edit(differences):
    import onnx.inliner

    model = zoo.scanning()
    other = onnx.inliner.inline_local_functions(model)
    for tensor in other.graph.initializer:
        other.graph.node.insert(0, helper.make_node("Constant", [], [tensor.name], value=tensor))
    del other.graph.initializer[:]
    assert differences(model, other) == []


def test_an_edit_in_a_function_is_one_edit_however_often_it_is_called(differences):
    model = zoo.scanning()
    node_of(edited := clone(model), "Div").op_type = "Mul"
    [(reason, message)] = differences(model, edited)
    assert reason == "operator_changed"
    assert re.search(r"Mul\b.*\bDiv\b.*\bfunction", message)
    node_of(edited := clone(model), "Centre").attribute[0].f = 0.25
    [finding] = onnxray.compare(model, edited).findings
    assert finding.nodes == [node_of(model, "Centre").name]
    assert finding.reason == "attribute_changed"
    assert re.search(r"alpha\D+0\.25\D+0\.2\b", finding.message)


def test_one_bit_of_a_shared_weight_is_one_edit(differences):
    g = Graph()
    weight = g.weight(64, 64)
    model = g.model(g.MatMul(g.Relu(g.MatMul(g.input("x", [1, 64]), weight)), weight))
    values = numpy_helper.to_array(model.graph.initializer[0]).copy()
    values[20, 7] = np.nextafter(values[20, 7], np.float32(9))
    (edited := clone(model)).graph.initializer[0].CopyFrom(numpy_helper.from_array(values, weight))
    [(reason, message)] = differences(model, edited)
    assert reason == "weight_changed"
    assert "[20,7]" in message
    assert differences(model, edited, "--no-weights") == []


def test_weights_that_trade_places_are_two_edits(differences):
    model = zoo.decoder(layers=3)
    first, second = node_of(edited := clone(model), "MatMul", 5), node_of(edited, "MatMul", 13)
    first.input[1], second.input[1] = second.input[1], first.input[1]
    assert [reason for reason, _ in differences(model, edited)] == ["weight_changed"] * 2


def test_other_weights_throughout_leave_the_structure_matched(differences):
    found = differences(zoo.encoder(seed=0), zoo.encoder(seed=1))
    weights = [each for each in zoo.encoder().graph.initializer if np.prod(each.dims) > 8]
    assert [reason for reason, _ in found] == ["weight_changed"] * len(weights)


@pytest.mark.parametrize(
    "make", [zoo.encoder, planted_edits.identical_layers, planted_edits.plain_chain]
)
def test_a_layer_more_or_less_is_one_edit(differences, make):
    assert [reason for reason, _ in differences(make(3), make(4))] == ["node_added"]
    assert [reason for reason, _ in differences(make(4), make(3))] == ["node_removed"]


@pytest.mark.parametrize("make", [planted_edits.identical_layers, planted_edits.plain_chain])
def test_an_edit_in_every_layer_folds_into_one_line(save, make):
    model, edited = make(32), make(32)
    for node in edited.graph.node:
        if node.op_type == "Softmax":
            node.attribute[0].i = 0
    paths = save(model), save(rewrites.scramble(edited)[0])
    text = call("compare", *paths).stdout
    assert text.count("axis") == 1
    assert "the same in 31 more layers" in text
    assert len(report("compare", *paths)["findings"]) == 32
    assert call("compare", *paths, "--all").stdout.count("axis") == 32


def test_an_output_that_is_listed_twice_is_no_edit(differences):
    model = zoo.decoder(layers=1)
    model.graph.output.append(model.graph.output[0])
    assert differences(model, clone(model)) == []


def test_an_attribute_that_is_set_twice_is_compared_twice(differences):
    model = zoo.decoder(layers=1)
    softmax = next(node for node in model.graph.node if node.op_type == "Softmax")
    softmax.attribute.extend([helper.make_attribute("twice", value) for value in (1, 2)])
    before = clone(model)
    assert differences(before, model) == []
    softmax.attribute[-1].i = 3
    assert [reason for reason, _ in differences(before, model)] == ["attribute_changed"]


def test_unused_twins_that_read_only_a_weight_are_no_edit(differences):
    model = zoo.decoder(layers=1)
    weight = model.graph.initializer[0].name
    model.graph.node.extend(helper.make_node("Neg", [weight], [name]) for name in ("a", "b"))
    assert differences(model, clone(model)) == []


def test_the_interface_and_opsets(differences):
    model = zoo.decoder(layers=1)

    def reasons(edit):
        edit(edited := clone(model))
        return [reason for reason, _ in differences(model, edited)]

    def fix_batch(m):
        m.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1

    def expose(m):
        m.graph.output.append(helper.make_empty_tensor_value_info(node_of(m, "Softmax").output[0]))

    def rename(m):
        node_of(m, "MatMul", -1).output[0] = m.graph.output[0].name = "logits"
        m.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"

    def reorder(m):
        m.graph.input.insert(0, m.graph.input.pop())

    for edit in (fix_batch, expose, reorder, lambda m: m.graph.output.pop()):
        assert reasons(edit) == ["interface_changed"]
    assert reasons(lambda m: setattr(m.opset_import[0], "version", 19)) == ["opset_changed"]
    assert reasons(rename) == []


def test_declared_types_do_not_repeat_the_edit_that_changed_them(differences):
    import onnx.shape_inference

    def casting(to):
        g = Graph()
        model = g.model((g.Neg(g.Abs(g.Cast(g.input("x", [2]), to=to))), to))
        return onnx.shape_inference.infer_shapes(model)

    model = casting(TensorProto.FLOAT16)
    [(reason, message)] = differences(model, casting(TensorProto.DOUBLE))
    assert reason == "attribute_changed"
    assert re.search(r"\bto\b.*float64.*float16", message)
    (edited := clone(model)).graph.value_info[1].type.tensor_type.shape.dim[0].dim_value = 3
    assert [reason for reason, _ in differences(model, edited)] == ["type_changed"]


def test_swapped_branches_are_one_edit_and_swapped_addends_a_note(differences):
    model = zoo.looping()
    first, second = node_of(edited := clone(model), "If").attribute
    first.name, second.name = second.name, first.name
    [(reason, message)] = differences(model, edited)
    assert reason == "wiring_changed"
    assert "subgraphs" in message
    node_of(edited := clone(model), "Add").input.reverse()
    found = onnxray.compare(model, edited)
    assert (found.verdict, [each.severity for each in found.findings]) == ("ok", ["note"])


def test_missing_weights_are_unchecked_but_hide_no_edit(tmp_path, save):
    path = save(zoo.encoder(), save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    fields = report("compare", path, save(zoo.encoder()))
    assert (fields["verdict"], fields["unchecked_reasons"]) == ("unchecked", ["weights_missing"])
    fields = report("compare", path, path, "--no-weights")
    assert (fields["verdict"], fields["remark_reasons"]) == ("ok", ["weights_not_compared"])
    node_of(edited := zoo.encoder(), "Erf").op_type = "Tanh"
    [finding] = report("compare", path, save(edited))["findings"]
    assert (finding["reason"], finding["op_type"]) == ("operator_changed", "Tanh")
    assert "Erf" in finding["message"]


def test_columns_align_the_two_graphs():
    def through(*operators):
        g = Graph()
        x = g.input("x", [1])
        for name in operators:
            x = getattr(g, name)(x)
        return g.model(x)

    before, after = (
        through("Abs", "Cos", "Neg", "Erf", "Sin", "Exp"),
        through("Abs", "Neg", "Erf", "Tan", "Exp"),
    )
    rows = onnxray.compare(before, after, columns=True).rows[1:-1]
    assert [(row["reference"][:3], row["edit"], (row["candidate"] or "")[:3]) for row in rows] == [
        ("Abs", "", "Abs"),
        ("Cos", "<", ""),
        ("Neg", "", "Neg"),
        ("Erf", "", "Erf"),
        ("Sin", "|", "Tan"),
        ("Exp", "", "Exp"),
    ]
