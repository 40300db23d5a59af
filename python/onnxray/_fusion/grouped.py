"""Lets the query heads that share a key-value head read it once, where the graph copies it.

The queries of a group become more rows of one matrix product. Only the two products change, so it
does not matter what mask, cap or sink lies between them.

ONNX Runtime's operators for this do less. GroupQueryAttention refuses several new tokens on a cache
in a batch above 1, and a mask on CUDA. MultiHeadAttention would use one thread for each key head.
"""

from __future__ import annotations

import onnx_ir as ir

from .editing import MICROSOFT, Editor, Operand, rewrite
from .heads import after_idle_reshapes, before_repeat
from .matching import (
    FUSED_TYPES,
    Dim,
    Dims,
    attribute,
    dims,
    either_order,
    is_axis,
    only_reader,
    producer,
    same,
)
from .scores import QueryKeyProduct, before_nan_guard, before_scaling


def _shared_heads(left: Dims, right: Dims) -> tuple[int, int] | None:
    """The heads of both operands of a product, if those of the left come in groups."""
    if len(left) != 4 or len(right) != 4:
        return None
    heads, shared = left[1], right[1]
    if isinstance(heads, int) and isinstance(shared, int) and 0 < shared < heads:
        return None if heads % shared else (heads, shared)
    return None


def _with_heads(editor: Editor, value: ir.Value, heads: int, rows: Dim = None) -> ir.Value:
    batch, _, _, columns = dims(value)
    return editor.add("Reshape", [value, [0, heads, -1, 0]], (batch, heads, rows, columns))


def _after_scaling(value: ir.Value) -> ir.Value:
    while (reader := only_reader(value, "Mul", "Div")) and (
        before_scaling(reader.outputs[0])[0] is before_scaling(value)[0]
    ):
        value = reader.outputs[0]
    return value


def _fuse_scores(editor: Editor, product: ir.Node) -> bool:
    found = QueryKeyProduct.of(product)
    if (counts := _shared_heads(dims(found.query), found.key_dims)) is None:
        return False
    (heads, shared), (batch, _, length, _) = counts, found.key_dims
    result = _after_scaling(product.outputs[0])
    scores = editor.add(
        "FusedMatMul",
        [_with_heads(editor, found.query, shared), found.keys(editor)],
        (batch if batch == dims(found.query)[0] else None, shared, None, length),
        domain=MICROSOFT,
        transB=1,
        alpha=found.scale * before_scaling(result)[1],
    )
    editor.replace(result, _with_heads(editor, scores, heads, dims(found.query)[2]))
    return True


def _tiled(editor: Editor, mask: ir.Value, group: int) -> ir.Value:
    batch, _, _, columns = dims(mask)
    operands: list[Operand] = [mask, [1, 1, group, 1]]
    return editor.once(
        (mask, group), lambda: editor.add("Tile", operands, (batch, 1, None, columns))
    )


def _folded_softmax(editor: Editor, weights: ir.Value, shared: int) -> ir.Value | None:
    """The softmax of scores that stay folded, if all that they get is a mask for every head."""
    softmax = producer(weights, "Softmax")
    if softmax is None or not is_axis(attribute(softmax, "axis", -1), 3, 4):
        return None
    for scores, mask in either_order(producer(softmax.inputs[0], "Add")):
        unfold = producer(scores, "Reshape")
        if unfold is None or len(dims(scores)) != 4 or len(dims(mask)) != 4:
            continue
        (batch, heads, rows, columns), folded = dims(scores), unfold.inputs[0]
        shape = (batch, shared, None, columns)
        fits = any(same(dims(mask), (each, 1, rows, columns)) for each in (1, batch))
        if fits and isinstance(heads, int) and None not in dims(scores) and dims(folded) == shape:
            tiled = _tiled(editor, mask, heads // shared)
            return editor.add("Softmax", [editor.add("Add", [folded, tiled], shape)], shape)
    return None


def _fuse_weighted_sum(editor: Editor, product: ir.Node) -> bool:
    weights, values = product.inputs[0], before_repeat(product.inputs[1])
    if (counts := _shared_heads(dims(weights), dims(values))) is None:
        return False
    # In float16 a score and a finite mask can add up to -inf, so the guard has work to do.
    if weights.dtype == ir.DataType.FLOAT:
        weights = before_nan_guard(weights)
    (heads, shared), result = counts, product.outputs[0]
    batch, _, rows, size = dims(result)
    folded = _folded_softmax(editor, weights, shared) or _with_heads(editor, weights, shared)
    grouped = editor.add("MatMul", [folded, values], (batch, shared, None, size))
    editor.replace(
        after_idle_reshapes(result, dims(result)), _with_heads(editor, grouped, heads, rows)
    )
    return True


def _weighs_values(product: ir.Node) -> bool:
    """Whether the left operand is a softmax, or a cast, a part or a guarded copy of one."""
    value = product.inputs[0]
    while node := producer(value, "Cast", "Slice", "Where"):
        value = node.inputs[-1 if node.op_type == "Where" else 0]
    return producer(value, "Softmax") is not None


def _fuse(editor: Editor, product: ir.Node) -> bool:
    if product.outputs[0].dtype not in FUSED_TYPES or len(dims(product.outputs[0])) != 4:
        return False
    return (_fuse_weighted_sum if _weighs_values(product) else _fuse_scores)(editor, product)


def fuse_grouped_heads(model: ir.Model) -> int:
    """Counts the products, of which each attention has two."""
    return rewrite(model, "MatMul", _fuse)
