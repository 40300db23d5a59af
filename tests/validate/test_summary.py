"""The keys that describe an exported file, against the onnx package's reading of it."""

import collections

import pytest
from onnx import TensorProto, helper

import zoo
from builder import scopes
from onnxray._validate import summary
from onnxray._validate.exporters import Exported
from onnxray._validate.files import Builder
from onnxray._validate.tasks import Layout


def unread(path):
    return Builder(Exported({}, {}, path), Layout(())).unread_inputs()


@pytest.mark.parametrize("make", [zoo.looping, zoo.scanning, zoo.decoder])
def test_counts_reach_into_subgraphs_and_functions(save, make):
    model = make()
    model.graph.input.append(helper.make_tensor_value_info("idle", TensorProto.FLOAT, [1]))
    keys = summary.of_files([path := save(model)])
    nodes = [node for scope in scopes(model) for node in scope.node]
    counts = collections.Counter(f"op_onnx_{node.domain}_{node.op_type}" for node in nodes)
    assert {key: count for key, count in keys.items() if key.startswith("op_")} == counts
    assert keys["export_opset"] == model.opset_import[0].version
    graph = model.graph
    parts = {"nodes": nodes, "functions": model.functions, "initializer": graph.initializer}
    parts |= {"inputs": graph.input, "outputs": graph.output}
    assert {key: keys[f"onnx_n_{key}"] for key in parts} == {k: len(x) for k, x in parts.items()}
    assert unread(path) == ["idle"]


def test_an_input_that_only_a_branch_reads_is_in_use(save):
    model = zoo.looping()
    model.graph.input.append(helper.make_tensor_value_info("inner", TensorProto.FLOAT, [1]))
    next(node for node in scopes(model)[-1].node if node.op_type == "Mul").input[1] = "inner"
    assert unread(save(model)) == []
