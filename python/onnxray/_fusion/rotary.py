"""Fuses rotary position embeddings.

The operator looks its cosines and sines up by position. It is given those that the graph computes,
one row for each token, so the way in which the model derives them does not matter.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Hashable

import onnx_ir as ir

from .editing import MICROSOFT, Editor, rewrite
from .heads import SWAP_HEADS, join_heads, split_heads, transpose
from .matching import (
    FUSED_TYPES,
    Dims,
    attribute,
    dims,
    either_order,
    is_axis,
    last_axis_slice,
    numbers,
    only_reader,
    producer,
    same,
    scalar,
)


@dataclasses.dataclass
class _Rotation:
    source: ir.Value
    result: ir.Value
    cos: ir.Value
    sin: ir.Value
    # Whether a pair is two neighbours, rather than one element from each half.
    interleaved: bool


def _joins_last_axis(node: ir.Node | None) -> bool:
    rank = len(dims(node.outputs[0])) if node else 0
    return node is not None and rank > 0 and is_axis(attribute(node, "axis"), rank - 1, rank)


def _before_new_last_axis(value: ir.Value) -> ir.Value | None:
    unsqueeze, rank = producer(value, "Unsqueeze"), len(dims(value))
    on_last = unsqueeze and is_axis(scalar(unsqueeze.inputs[1]), rank - 1, rank)
    return unsqueeze.inputs[0] if unsqueeze and on_last else None


def _before_doubling(value: ir.Value) -> ir.Value | None:
    """The tensor of which ``value`` has each element twice in a row, along the last axis."""
    reshape = producer(value, "Reshape")
    expand = reshape and producer(reshape.inputs[0], "Expand")
    source = expand and _before_new_last_axis(expand.inputs[0])
    if not (expand and source) or not same(dims(expand.outputs[0]), (*dims(source), 2)):
        return None
    return source if same(dims(source)[:-1], dims(value)[:-1]) else None


def _columns(value: ir.Value) -> list[Hashable]:
    """A label for each index of the last axis. Equal labels prove equal contents."""
    shape, node = dims(value), value.producer()
    if not shape or not isinstance(width := shape[-1], int):
        return []
    labels: list[Hashable] = []
    if part := last_axis_slice(value):
        whole = _columns(part[0])
        labels = [whole[index] for index in part[1]]
    elif single := _before_doubling(value):
        labels = [(node, label) for label in _columns(single) for _ in range(2)]
    elif _joins_last_axis(producer(value, "Concat")):
        labels = [label for each in node.inputs for label in _columns(each)]
    elif producer(value, "Cos", "Sin", "Cast", "Unsqueeze"):
        labels = [(node, label) for label in _columns(node.inputs[0])]
    elif producer(value, "Mul"):
        sources = [x for x, factor in either_order(node) if scalar(factor) is not None]
        labels = [(node, label) for label in _columns(sources[0])] if sources else []
    elif producer(value, "Gather") and attribute(node, "axis", 0) == 0:
        row = numbers(node.inputs[1])
        if row and len(dims(node.inputs[0])) > 1:
            labels = [(tuple(row), label) for label in _columns(node.inputs[0])]
    return labels if len(labels) == width else [(value, index) for index in range(width)]


def _pairs(width: int, interleaved: bool) -> tuple[range, range]:
    """The indices of the first and of the second element of each pair."""
    if interleaved:
        return range(0, width, 2), range(1, width, 2)
    return range(width // 2), range(width // 2, width)


def _paired_source(
    first: ir.Value | None, second: ir.Value | None, interleaved: bool
) -> ir.Value | None:
    """The tensor of whose pairs these are the first and the second elements, or None."""
    parts = [part and last_axis_slice(part) for part in (first, second)]
    if not parts[0]:
        return None
    source, width = parts[0][0], 2 * len(parts[0][1])
    expected = [(source, indices) for indices in _pairs(width, interleaved)]
    return source if parts == expected and dims(source)[-1] == width else None


def _turned_source(value: ir.Value, interleaved: bool) -> ir.Value | None:
    """``x``, if ``value`` has (-b, a) in the place of each pair (a, b) of ``x``."""
    reshape = producer(value, "Reshape") if interleaved else None
    concat = producer(reshape.inputs[0] if reshape else value, "Concat")
    if concat is None or len(concat.inputs) != 2 or not _joins_last_axis(concat):
        return None
    minus, first = map(_before_new_last_axis, concat.inputs) if interleaved else concat.inputs
    negation = producer(minus, "Neg")
    source = _paired_source(first, negation and negation.inputs[0], interleaved)
    return source if same(dims(source), dims(value)) else None


def _has_one_angle_per_pair(table: ir.Value, width: int, interleaved: bool) -> bool:
    labels = _columns(table)
    pairs = zip(*_pairs(width, interleaved), strict=True)
    return len(labels) == width and all(labels[first] == labels[second] for first, second in pairs)


def _match_whole(add: ir.Node) -> _Rotation | None:
    """Matches ``x * cos + turned(x) * sin``."""
    for (straight, other), interleaved in itertools.product(either_order(add), (False, True)):
        for turned, sin in either_order(producer(other, "Mul")):
            source = _turned_source(turned, interleaved)
            for x, cos in either_order(producer(straight, "Mul")):
                if (
                    x is source
                    and isinstance(width := dims(x)[-1], int)
                    and all(_has_one_angle_per_pair(t, width, interleaved) for t in (cos, sin))
                ):
                    return _Rotation(x, add.outputs[0], cos, sin, interleaved)
    return None


def _match_halves(add: ir.Node) -> _Rotation | None:
    """Matches ``concat(a * cos - b * sin, b * cos + a * sin)``, for the halves a and b."""
    concat = only_reader(add.outputs[0], "Concat")
    if concat is None or concat.inputs[1:] != (add.outputs[0],) or not _joins_last_axis(concat):
        return None
    if (difference := producer(concat.inputs[0], "Sub")) is None:
        return None
    summed = {frozenset(term.inputs) for x in add.inputs if (term := producer(x, "Mul"))}
    terms = (either_order(producer(term, "Mul")) for term in difference.inputs)
    for (a, cos), (b, sin) in itertools.product(*terms):
        source = _paired_source(a, b, False)
        is_rotation = summed == {frozenset((b, cos)), frozenset((a, sin))}
        if source and is_rotation and same(dims(cos)[-1:], dims(a)[-1:]):
            return _Rotation(source, concat.outputs[0], cos, sin, False)
    return None


def _with_unrotated_part(source: ir.Value, result: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The whole heads before and after, where only their first part is rotated."""
    part, concat = last_axis_slice(source), only_reader(result, "Concat")
    if part and concat and len(concat.inputs) == 2 and _joins_last_axis(concat):
        whole, width = part[0], len(part[1])
        rest = last_axis_slice(concat.inputs[1])
        size = dims(whole)[-1]
        if isinstance(size, int) and (part[1], rest) == (range(width), (whole, range(width, size))):
            return whole, concat.outputs[0]
    return source, result


def _rows(editor: Editor, table: ir.Value, width: int, interleaved: bool) -> ir.Value:
    """The table with a row for each token and a column for each pair."""
    first, _ = _pairs(width, interleaved)
    if dims(table)[-1] == width:
        bounds = [[0], [first.stop], [-1], [first.step]]
        table = editor.add("Slice", [table, *bounds], (*dims(table)[:-1], len(first)))
    return editor.add("Reshape", [table, [-1, len(first)]], (None, len(first)))


def _row_numbers(editor: Editor, table: ir.Value, axis: int, tokens: ir.Value) -> ir.Value:
    """The row of each token. ``axis`` is that of the table's positions, counted from the end."""
    count = editor.add("ReduceProd", [editor.sizes(table, 0, len(dims(table)) - 1)], (), keepdims=0)
    indices = editor.add("Range", [editor.constant(0), count, editor.constant(1)], (None,))
    layout = editor.add("Concat", [[-1], editor.sizes(table, axis, axis + 1)], (2,), axis=0)
    batch, length = dims(tokens)[:2]
    if dims(table)[-4:-3] == (batch,):
        return editor.add("Reshape", [indices, layout], (batch, length))
    shared = editor.add("Reshape", [indices, layout], (1, length))
    return editor.add("Expand", [shared, editor.sizes(tokens, 0, 2)], (batch, length))


def _heads_axis(shape: Dims, table: Dims) -> int | None:
    """The axis, 1 or 2, over which the table is broadcast, if it has a row for each token."""
    if len(table) < 3:
        # Its positions can only be the last axis but one.
        return 1 if len(shape) == 4 and None not in shape and table[:-1] == shape[2:3] else None
    table = (1,) * (4 - len(table)) + table
    if len(shape) != 4 or len(table) != 4 or None in shape or table[0] not in (1, shape[0]):
        return None
    return next((at for at in (1, 2) if (table[at], table[3 - at]) == (1, shape[3 - at])), None)


def _fuse(editor: Editor, add: ir.Node) -> bool:
    if (found := _match_whole(add) or _match_halves(add)) is None:
        return False
    cos, sin, interleaved = found.cos, found.sin, found.interleaved
    source, result = _with_unrotated_part(found.source, found.result)
    axis = _heads_axis(dims(source), dims(cos))
    if axis is None or source.dtype not in FUSED_TYPES or not same(dims(cos), dims(sin)):
        return False
    heads, size, width = dims(source)[axis], dims(source)[3], dims(found.source)[3]
    if not (isinstance(heads, int) and isinstance(size, int) and isinstance(width, int)):
        return False
    order = SWAP_HEADS if axis == 1 else (0, 1, 2, 3)
    tokens = join_heads(editor, transpose(editor, source, order), heads * size)
    cos_rows, sin_rows = editor.once(
        (cos, sin, width, interleaved),
        lambda: [_rows(editor, table, width, interleaved) for table in (cos, sin)],
    )
    positions = editor.once(
        (cos, axis, dims(tokens)[:2]), lambda: _row_numbers(editor, cos, -1 - axis, tokens)
    )
    fused = editor.add(
        "RotaryEmbedding",
        [tokens, positions, cos_rows, sin_rows],
        dims(tokens),
        domain=MICROSOFT,
        num_heads=heads,
        rotary_embedding_dim=width,
        interleaved=int(interleaved),
    )
    editor.replace(result, transpose(editor, split_heads(editor, fused, heads, size), order))
    return True


def fuse_rotary_embeddings(model: ir.Model) -> int:
    return rewrite(model, "Add", _fuse)
