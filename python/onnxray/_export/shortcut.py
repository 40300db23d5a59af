"""Skips torch.onnx.export's decomposition pass for a program that barely needs it.

It runs the whole program twice more, a third of the time of an export, to remove writes in place
and operators without a translation. Most transformers have only casts and reshapes to replace.
"""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch._export.utils import _is_cia_op, _is_preservable_cia_op
from torch.export.graph_signature import OutputKind
from torch.onnx._internal.exporter import _fx_passes

from .patches.registry import swapped

_aten = torch.ops.aten
_CASTS = (_aten.to.dtype, _aten.to.device, _aten.to.dtype_layout, _aten.type_as.default)
_SYNONYMS = {
    _aten.__and__.Tensor: _aten.bitwise_and.Tensor,
    _aten.__or__.Tensor: _aten.bitwise_or.Tensor,
}
# Decomposition would make views of these.
_LIKE_VIEWS = (_aten.reshape.default, _aten.contiguous.default)
_ASSERTIONS = (_aten._assert_tensor_metadata.default, _aten._assert_scalar.default)


def _is_idle_dropout(node: Any) -> bool:
    return node.target is _aten.dropout.default and node.args[2:] == (False,)


def _is_ready(node: Any, registry: Any) -> bool:
    target, value = node.target, node.meta.get("val")
    if torch.is_tensor(value) and value.is_complex():
        return False
    if target in (*_CASTS, *_SYNONYMS, *_LIKE_VIEWS, *_ASSERTIONS) or _is_idle_dropout(node):
        return True
    if not isinstance(target, torch._ops.OpOverload):
        return not isinstance(target, torch._ops.HigherOrderOperator) and registry.is_registered(
            target
        )
    kept = not _is_cia_op(target) or _is_preservable_cia_op(target)
    return kept and not target._schema.is_mutable and registry.is_registered(target)


def _replace(node: Any) -> None:
    if node.target in _SYNONYMS:
        node.target = _SYNONYMS[node.target]
    elif node.target in _CASTS and node.meta["val"].dtype != node.args[0].meta["val"].dtype:
        node.target, node.args = _aten._to_copy.default, node.args[:1]
        node.kwargs = {"dtype": node.meta["val"].dtype}
    elif node.target in _CASTS or _is_idle_dropout(node):
        node.target, node.args, node.kwargs = _aten.alias.default, node.args[:1], {}


@contextlib.contextmanager
def decomposing_less() -> Iterator[None]:
    original = _fx_passes.decompose_with_registry

    def decompose(program: Any, registry: Any) -> Any:
        calls = [node for node in program.graph.nodes if node.op == "call_function"]
        outputs = program.graph_signature.output_specs
        pure = all(spec.kind == OutputKind.USER_OUTPUT for spec in outputs)
        if not pure or not all(_is_ready(node, registry) for node in calls):
            return original(program, registry)
        # Translate reshape as view: its own translation reads a size of 0 as "keep this dimension".
        registry.register_op(
            _aten.reshape.default, registry.get_decomps(_aten.view.default)[0].onnx_function
        )
        # The exporter goes on to change the graph, and the caller keeps the program.
        graph = copy.deepcopy(program.graph)
        for node, source in zip(graph.nodes, program.graph.nodes, strict=True):
            # Copying renames what shadows a builtin, such as `input`, which the signature names.
            node.name = source.name
            _replace(node)
        graph.eliminate_dead_code()
        simplified = copy.copy(program)
        simplified._graph_module = torch.fx.GraphModule(program.graph_module, graph)
        return simplified

    with swapped(_fx_passes, "decompose_with_registry", decompose):
        yield
