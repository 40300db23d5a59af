"""Adds fused nodes to a graph, and removes what they replace."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from .matching import Dims

MICROSOFT = "com.microsoft"
# The first opset in which reductions take their axes as an input.
_OLDEST_OPSET = 18

# A list stands for a constant vector of int64.
Operand: TypeAlias = ir.Value | list[int] | None


class Editor:
    """Inserts nodes before the ``anchor`` node, whose source lines they take."""

    def __init__(self, model: ir.Model) -> None:
        self.model, self.graph = model, model.graph
        self.anchor: ir.Node = None
        self._made: dict[Hashable, Any] = {}
        self._serial = itertools.count()
        self._places = {node: place for place, node in enumerate(self.graph)}

    @functools.cached_property
    def _names(self) -> set[str]:
        scopes = list(self.model.graphs())
        names = {name for scope in scopes for name in scope.initializers}
        names.update(value.name for scope in scopes for value in scope.inputs)
        names.update(
            each.name for scope in scopes for node in scope for each in (node, *node.outputs)
        )
        return names

    def _name(self, stem: str) -> str:
        names = (f"fused_{stem}_{serial}" for serial in self._serial)
        return next(name for name in names if name not in self._names)

    def place(self, node: ir.Node) -> int:
        """Where a node stood before the edits. Those added, or in a subgraph, come after all."""
        return self._places.get(node, len(self._places))

    def depends(self, values: Sequence[ir.Value], nodes: Sequence[ir.Node]) -> bool:
        """Whether any of ``values`` is computed from one of ``nodes``, which were not added."""
        first = min(map(self.place, nodes), default=len(self._places))
        pending, seen = [value.producer() for value in values], {None}
        while pending:
            node = pending.pop()
            if node in nodes:
                return True
            if node not in seen and self.place(node) >= first:
                seen.add(node)
                # A control flow node also reads what its subgraphs do.
                pending += node.predecessors()
                for body in node.attributes.values():
                    pending += body.value if body.type == ir.AttributeType.GRAPH else ()
        return False

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """Calls ``make`` the first time that it sees ``key``, so that layers share the result."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def constant(self, content: int | list[int]) -> ir.Value:
        """An initializer named for its content, so that graphs fused apart can share it."""
        array = np.array(content, np.int64)
        numerals = [str(number).replace("-", "minus") for number in array.flat]
        name = "_".join(["fused_ints" if array.ndim else "fused_int", *numerals])
        if name not in self.graph.initializers:
            tensor = ir.tensor(array, name=name)
            value = ir.val(name, tensor.dtype, tensor.shape, const_value=tensor)
            self.graph.register_initializer(value)
        return self.graph.initializers[name]

    def node(
        self,
        op_type: str,
        operands: Sequence[Operand],
        shapes: Sequence[Dims | None],
        domain: str = "",
        dtype: ir.DataType | None = None,
        **attributes: Any,
    ) -> Sequence[ir.Value]:
        """Adds a node with an output for each shape. A shape of None omits that output.

        The outputs have the type of the first operand, unless ``dtype`` is given.
        """
        inputs = [self.constant(each) if isinstance(each, list) else each for each in operands]
        dtype = dtype or next(each for each in inputs if each is not None).dtype
        outputs = [
            ir.Value(name="") if shape is None else ir.val(self._name(op_type), dtype, list(shape))
            for shape in shapes
        ]
        name = self._name(f"node_{op_type}")
        node = ir.node(op_type, inputs, attributes, domain=domain, outputs=outputs, name=name)
        node.metadata_props.update(self.anchor.metadata_props)
        self.graph.insert_before(self.anchor, node)
        if domain:
            self.graph.opset_imports.setdefault(domain, 1)
        return outputs

    def add(self, op_type: str, operands: Sequence[Operand], shape: Dims, **more: Any) -> ir.Value:
        """Adds a node with one output."""
        return self.node(op_type, operands, [shape], **more)[0]

    def sizes(self, value: ir.Value, start: int, end: int) -> ir.Value:
        """The sizes of some axes at run time, as a vector."""
        span = {"start": start, "end": end}
        return self.add("Shape", [value], (end - start,), dtype=ir.DataType.INT64, **span)

    def replace(self, old: ir.Value, new: ir.Value) -> None:
        """Gives a value that was just added the readers, name and declared shape of ``old``."""
        old.replace_all_uses_with(new, replace_graph_outputs=True)
        old.name, new.name = new.name, old.name
        if old.shape is not None and (new.is_graph_output() or not old.shape.has_unknown_dim()):
            new.shape = old.shape
        new.metadata_props.update(old.metadata_props)


def rewrite(model: ir.Model, op_type: str, fuse: Callable[[Editor, ir.Node], bool]) -> int:
    """Offers each node of ``op_type`` in the main graph to ``fuse``, and counts those it took."""
    if model.opset_imports.get("", 0) < _OLDEST_OPSET:
        return 0
    editor, count = Editor(model), 0
    for node in list(model.graph):
        if (node.domain, node.op_type) == ("", op_type):
            editor.anchor = node
            count += fuse(editor, node)
    if count:
        RemoveUnusedNodesPass()(model)
        model.graph.sort()
    return count
