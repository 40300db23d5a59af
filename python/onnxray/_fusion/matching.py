"""Reads the nodes, constants and shapes of a graph, for the patterns to match."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import onnx_ir as ir

# A size, the name of one, or None where it is unknown.
Dim = int | str | None
Dims = tuple[Dim, ...]

# The types for which ONNX Runtime has the fused operators on both the CPU and CUDA.
FUSED_TYPES = (ir.DataType.FLOAT, ir.DataType.FLOAT16)
_LARGEST_CONSTANT_READ = 256


def is_op(node: ir.Node | None, *op_types: str) -> bool:
    return node is not None and not node.domain and node.op_type in op_types


def producer(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    """The node that computes ``value``, if it is one of these standard operators."""
    node = None if value is None else value.producer()
    return node if is_op(node, *op_types) else None


def only_reader(value: ir.Value, *op_types: str) -> ir.Node | None:
    """The one node that reads ``value``, if it is one of these operators and in the same graph."""
    readers = value.consumers()
    if len(readers) != 1 or value.is_graph_output() or readers[0].graph is not value.graph:
        return None
    return readers[0] if is_op(readers[0], *op_types) else None


def either_order(node: ir.Node | None) -> Iterator[tuple[ir.Value, ir.Value]]:
    """The operands of a commutative node, both ways round. None has no operands."""
    if node is not None:
        left, right = node.inputs
        yield left, right
        yield right, left


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    return node.attributes[name].value if name in node.attributes else default


def numbers(value: ir.Value | None) -> list[Any] | None:
    """The elements of a small constant. Weights are never read."""
    if value is None or value.is_graph_input():
        return None
    tensor = ir.convenience.get_const_tensor(value)
    if tensor is None or tensor.size > _LARGEST_CONSTANT_READ:
        return None
    return list(tensor.numpy().reshape(-1).tolist())


def scalar(value: ir.Value | None) -> Any:
    """The number in a constant that broadcasts without adding more than one axis, or None."""
    found = numbers(value)
    return found[0] if found and len(found) == 1 and len(dims(value)) <= 1 else None


def _dim(size: Any) -> Dim:
    if isinstance(size, int):
        return size
    name: str | None = size.value
    if name and not set(name) & set("()-"):
        # The exporter writes the terms of a sum in either order.
        return " + ".join(sorted(name.split(" + ")))
    return name


def dims(value: ir.Value | None) -> Dims:
    """The declared shape, which is empty if the rank is unknown."""
    return () if value is None or value.shape is None else tuple(map(_dim, value.shape))


def same(left: Dims, right: Dims) -> bool:
    """Whether two shapes are known to be equal."""
    return bool(left) and None not in left and left == right


def is_axis(axis: int | None, wanted: int, rank: int) -> bool:
    return axis in (wanted, wanted - rank)


def before_casts(value: ir.Value) -> ir.Value:
    """``value`` before any casts between float32 and float16."""
    while (cast := producer(value, "Cast")) and {value.dtype, cast.inputs[0].dtype} <= {
        *FUSED_TYPES
    }:
        value = cast.inputs[0]
    return value


def last_axis_slice(value: ir.Value) -> tuple[ir.Value, range] | None:
    """The tensor of which ``value`` is a part along the last axis, and the indices of that part."""
    node = producer(value, "Slice", "Split")
    shape = dims(node.inputs[0]) if node else ()
    if node is None or not shape or not isinstance(width := shape[-1], int):
        return None
    if node.op_type == "Split":
        widths = [size for part in node.outputs for size in dims(part)[-1:] if type(size) is int]
        on_last = is_axis(attribute(node, "axis", 0), len(shape) - 1, len(shape))
        if not on_last or len(widths) != len(node.outputs):
            return None
        start = sum(widths[: value.index()])
        return node.inputs[0], range(start, start + widths[value.index()])
    given = [*node.inputs[1:], None, None]
    start, end, axis = map(scalar, given[:3])
    step = 1 if given[3] is None else scalar(given[3])
    if None in (start, end, step) or step < 1 or not is_axis(axis, len(shape) - 1, len(shape)):
        return None
    return node.inputs[0], range(width)[start:end:step]


def shape_elements(value: ir.Value) -> Dims | None:
    """What a vector of sizes holds, as far as constants and declared shapes tell."""
    if (constant := numbers(value)) is not None:
        return tuple(constant)
    if node := producer(value, "Shape"):
        return dims(node.inputs[0])[attribute(node, "start") : attribute(node, "end")] or None
    if node := producer(value, "Concat"):
        parts = [shape_elements(part) for part in node.inputs]
        return None if None in parts else tuple(size for part in parts for size in part or ())
    if (node := producer(value, "Slice")) and len(node.inputs) == 3:
        whole, start, end = shape_elements(node.inputs[0]), *map(scalar, node.inputs[1:])
        return None if whole is None or None in (start, end) else whole[start:end]
    return None
