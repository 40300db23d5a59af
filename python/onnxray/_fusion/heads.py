"""Moves between (batch, sequence, heads * size) and (batch, heads, sequence, size)."""

from __future__ import annotations

import onnx_ir as ir

from .editing import Editor
from .matching import (
    Dims,
    attribute,
    dims,
    numbers,
    only_reader,
    producer,
    same,
    shape_elements,
)

SWAP_HEADS = (0, 2, 1, 3)
SWAP_LAST = (0, 1, 3, 2)


def _permutation(node: ir.Node | None) -> tuple[int, ...]:
    return () if node is None else tuple(attribute(node, "perm", ()))


def transpose(editor: Editor, value: ir.Value, order: tuple[int, ...]) -> ir.Value:
    """Permutes the axes, and undoes an earlier Transpose rather than adding a second.

    A graph output is never bypassed: the caller may later turn it into an input.
    """
    if not value.is_graph_output() and (earlier := _permutation(producer(value, "Transpose"))):
        value, order = value.producer().inputs[0], tuple(earlier[axis] for axis in order)
    if order == tuple(range(len(order))):
        return value
    shape = dims(value) or (None,) * len(order)
    return editor.add("Transpose", [value], tuple(shape[axis] for axis in order), perm=order)


def join_heads(editor: Editor, value: ir.Value, width: int) -> ir.Value:
    """(batch, sequence, heads, size) as (batch, sequence, width)."""
    shape = (*(dims(value) or (None, None))[:2], width)
    reshape = None if value.is_graph_output() else producer(value, "Reshape")
    if reshape and same(dims(reshape.inputs[0]), shape):
        return reshape.inputs[0]
    return editor.add("Reshape", [value, [0, 0, width]], shape)


def split_heads(editor: Editor, value: ir.Value, heads: int, size: int) -> ir.Value:
    """(batch, sequence, heads * size) as (batch, sequence, heads, size)."""
    return editor.add("Reshape", [value, [0, 0, heads, size]], (*dims(value)[:2], heads, size))


def after_idle_reshapes(value: ir.Value, shape: Dims) -> ir.Value:
    """The last of the Reshape nodes after ``value`` that leave it in its ``shape``."""
    while (reshape := only_reader(value, "Reshape")) and same(dims(reshape.outputs[0]), shape):
        value = reshape.outputs[0]
    return value


def replace_heads(editor: Editor, old: ir.Value, new: ir.Value, heads: int, size: int) -> None:
    """Replaces ``old``, which has an axis of heads, by ``new``, which has them joined.

    If the graph goes on to join the heads itself, ``new`` replaces the result of that.
    """
    batch, sequence, _ = dims(new)
    swap = only_reader(after_idle_reshapes(old, (batch, heads, sequence, size)), "Transpose")
    if swap is None or _permutation(swap) != SWAP_HEADS:
        editor.replace(old, transpose(editor, split_heads(editor, new, heads, size), SWAP_HEADS))
    elif (join := only_reader(swap.outputs[0], "Reshape")) and same(
        dims(join.outputs[0]), dims(new)
    ):
        editor.replace(join.outputs[0], new)
    else:
        editor.replace(swap.outputs[0], split_heads(editor, new, heads, size))


def before_key_transpose(value: ir.Value) -> ir.Value | None:
    """The tensor of rank 4 that ``value`` is with its last two axes swapped.

    The exporter's SDPA joins the leading axes first, and parts them again afterwards.
    """
    if value.is_graph_output():
        return None
    if _permutation(producer(value, "Transpose")) == SWAP_LAST:
        return value.producer().inputs[0]
    parted = producer(value, "Reshape")
    swap = parted and producer(parted.inputs[0], "Transpose")
    joined = swap and producer(swap.inputs[0], "Reshape")
    if not (parted and joined) or _permutation(swap) != (0, 2, 1):
        return None
    if len(shape := dims(joined.inputs[0])) != 4:
        return None
    batch, heads, length, size = shape
    inner, outer = (shape_elements(node.inputs[1]) or () for node in (joined, parted))
    swapped = same(inner[1:], (length, size)) and same(outer, (batch, heads, size, length))
    return joined.inputs[0] if swapped else None


def before_repeat(value: ir.Value) -> ir.Value:
    """Keys or values before each of their heads is repeated for its group of query heads."""
    reshape = None if value.is_graph_output() else producer(value, "Reshape")
    expand = reshape and producer(reshape.inputs[0], "Expand")
    unsqueeze = expand and producer(expand.inputs[0], "Unsqueeze")
    if not (expand and unsqueeze) or numbers(unsqueeze.inputs[1]) not in ([2], [-3]):
        return value
    source, repeated = unsqueeze.inputs[0], dims(expand.outputs[0])
    if len(dims(source)) != 4 or len(repeated) != 5:
        return value
    (batch, heads, length, size), group = dims(source), repeated[2]
    if not (isinstance(heads, int) and isinstance(group, int)):
        return value
    shapes = (batch, heads, group, length, size), (batch, heads * group, length, size)
    return source if all(map(same, (repeated, dims(value)), shapes)) else value
