"""Replaces SimplifiedLayerNormalization, which onnxscript's fusions add but ONNX lacks."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from .interface import graphs

_OPSET_WITH_AXES_INPUT = 18
_OPSET_WITH_RMS_NORMALIZATION = 23


class _Expansion:
    """Builds the nodes that replace one node, under names that the model does not use."""

    def __init__(self, onnx: ModuleType, node: Any, taken: set[str]) -> None:
        self._onnx, self._node, self._taken = onnx, node, taken
        self.nodes: list[Any] = []

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self._node.output[0]}_{op_type}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        made = self._onnx.helper.make_node(op_type, inputs, [name], **attributes)
        made.metadata_props.extend(self._node.metadata_props)
        self.nodes.append(made)
        return name

    def constant(self, dtype: int, dims: list[int], value: float) -> str:
        return self.add("Constant", value=self._onnx.helper.make_tensor("", dtype, dims, [value]))

    def cast(self, name: str, dtype: int, wanted: int) -> str:
        return name if dtype == wanted else self.add("Cast", name, to=wanted)


def _expand(
    onnx: ModuleType, node: Any, opset: int, dtypes: dict[str, int], taken: set[str]
) -> list[Any]:
    """The pattern that ONNX Runtime fuses into this operator again as it loads the model."""
    given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    x, scale = node.input
    if given.get("axis", -1) != -1 or not (dtypes.get(x) and dtypes.get(scale)):
        return [node]
    stash, graph = given.get("stash_type", onnx.TensorProto.FLOAT), _Expansion(onnx, node, taken)
    wide = graph.cast(x, dtypes[x], stash)
    squares = graph.add("Pow", wide, graph.constant(stash, [], 2))
    if opset >= _OPSET_WITH_AXES_INPUT:
        mean = graph.add("ReduceMean", squares, graph.constant(onnx.TensorProto.INT64, [1], -1))
    else:
        mean = graph.add("ReduceMean", squares, axes=[-1])
    padded = graph.add("Add", mean, graph.constant(stash, [], given.get("epsilon", 1e-5)))
    normalized = graph.add("Div", wide, graph.add("Sqrt", padded))
    graph.add("Mul", graph.cast(normalized, stash, dtypes[scale]), scale)
    graph.nodes[-1].name, graph.nodes[-1].output[0] = node.name, node.output[0]
    return graph.nodes


def _is_fused_norm(node: Any) -> bool:
    return (node.domain, node.op_type, len(node.output)) == ("", "SimplifiedLayerNormalization", 1)


def has_fused_norms(model: Any) -> bool:
    scopes = (scope for top in (model.graph, *model.functions) for scope in graphs(top))
    return any(_is_fused_norm(node) for scope in scopes for node in scope.node)


def standardize_norms(onnx: ModuleType, model: Any) -> None:
    """Writes each SimplifiedLayerNormalization with ONNX's own operators, where it can."""
    opset = max((each.version for each in model.opset_import if not each.domain), default=0)
    scopes = list(graphs(model.graph))
    dtypes = {
        each.name: each.type.tensor_type.elem_type
        for scope in scopes
        for each in (*scope.input, *scope.output, *scope.value_info)
    } | {each.name: each.data_type for scope in scopes for each in scope.initializer}
    taken = {*dtypes, *(name for scope in scopes for node in scope.node for name in node.output)}
    for scope in scopes:
        for index in reversed(range(len(scope.node))):
            if not _is_fused_norm(node := scope.node[index]):
                continue
            if opset >= _OPSET_WITH_RMS_NORMALIZATION:
                node.op_type = "RMSNormalization"
                continue
            *before, last = _expand(onnx, node, opset, dtypes, taken)
            node.CopyFrom(last)
            for each in reversed(before):
                scope.node.insert(index, each)
