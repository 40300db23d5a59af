"""Fuses softmax attention, and the growth of its cache, into MultiHeadAttention.

The model's own mask becomes the operator's bias, so padding and windows keep their meaning.
"""

from __future__ import annotations

import dataclasses

import onnx_ir as ir

from .editing import MICROSOFT, Editor, rewrite
from .heads import SWAP_HEADS, join_heads, replace_heads, transpose
from .matching import (
    FUSED_TYPES,
    Dim,
    Dims,
    attribute,
    before_casts,
    dims,
    either_order,
    is_axis,
    producer,
    same,
)
from .scores import QueryKeyProduct, before_nan_guard, before_scaling


@dataclasses.dataclass
class _Scores:
    """``scale * product + sum(biases)``."""

    product: ir.Node
    scale: float
    biases: tuple[ir.Value, ...] = ()


@dataclasses.dataclass(frozen=True)
class _Sizes:
    batch: Dim
    heads: int
    queries: Dim
    keys: Dim
    head_size: int


def _match_scores(value: ir.Value, biases_left: int = 2) -> _Scores | None:
    value = before_casts(value)
    unscaled, scale = before_scaling(value)
    if product := producer(unscaled, "MatMul"):
        return _Scores(product, scale)
    for rest, bias in either_order(producer(value, "Add") if biases_left else None):
        if scores := _match_scores(rest, biases_left - 1):
            return dataclasses.replace(scores, biases=(*scores.biases, bias))
    return None


def _match_weights(weights: ir.Value) -> _Scores | None:
    """The scores under a softmax, unless the graph also returns it and so must compute it."""
    unguarded = before_casts(before_nan_guard(weights))
    softmax = producer(unguarded, "Softmax")
    if softmax is None or weights.is_graph_output() or unguarded.is_graph_output():
        return None
    on_keys = is_axis(attribute(softmax, "axis", -1), 3, 4)
    return _match_scores(softmax.inputs[0]) if on_keys else None


def _sizes(query: Dims, keys: Dims, values: Dims) -> _Sizes | None:
    if len(query) != 4 or None in query or len(keys) != 4 or not same(keys, values):
        return None
    batch, heads, queries, size = query
    if isinstance(heads, int) and isinstance(size, int) and keys == (batch, heads, keys[2], size):
        return _Sizes(batch, heads, queries, keys[2], size)
    return None


def _padded_dims(bias: ir.Value) -> Dims:
    return (1,) * (4 - len(dims(bias))) + dims(bias)


def _bias_fits(bias: ir.Value, sizes: _Sizes) -> bool:
    if bias.shape is None or len(shape := _padded_dims(bias)) != 4:
        return False
    return shape[0] in (1, sizes.batch) and shape[1] in (1, sizes.heads)


def _full_bias(
    editor: Editor, biases: tuple[ir.Value, ...], sizes: _Sizes, query: ir.Value, *keys: ir.Value
) -> ir.Value:
    """The sum of the biases, with a row for each query and a column for each key.

    ``query`` has its heads joined. ``keys`` have not, and together they hold every key.
    """
    axes = zip(*map(_padded_dims, biases), strict=True)
    shape = tuple(next((size for size in axis if size != 1), 1) for axis in axes)
    rank = max(len(dims(bias)) for bias in biases)
    bias = biases[0] if len(biases) == 1 else editor.add("Add", biases, shape[4 - rank :])
    if rank == 4 and shape[2:] == (sizes.queries, sizes.keys):
        return bias
    counts = [editor.sizes(part, 2, 3) for part in keys]
    total = counts[0] if len(counts) == 1 else editor.add("Add", counts, (1,))
    full = editor.add("Concat", [[1, 1], editor.sizes(query, 1, 2), total], (4,), axis=0)
    return editor.add("Expand", [bias, full], (*shape[:2], sizes.queries, sizes.keys))


def _cache_growth(keys: ir.Value, values: ir.Value, sizes: _Sizes) -> list[ir.Node]:
    """The two Concat nodes that append one token for each query to the cache, or none."""
    found = [producer(each, "Concat") for each in (keys, values)]
    appends = [node for node in found if node and len(node.inputs) == 2]
    fits = all(
        is_axis(attribute(node, "axis"), 2, 4)
        and node.inputs[0].is_graph_input()
        and same(dims(node.inputs[1]), (sizes.batch, sizes.heads, sizes.queries, sizes.head_size))
        for node in appends
    )
    return appends if fits and len(appends) == 2 and keys is not values else []


def _is_transposed_here(value: ir.Value) -> bool:
    return producer(value, "Transpose") is not None and not value.is_graph_output()


def _emit(
    editor: Editor,
    query: ir.Value,
    keys: ir.Value,
    values: ir.Value,
    scores: _Scores,
    sizes: _Sizes,
) -> ir.Value:
    """Adds the operator for operands of rank 4, and returns its result with the heads joined."""

    def joined(value: ir.Value) -> ir.Value:
        width = sizes.heads * sizes.head_size
        return join_heads(editor, transpose(editor, value, SWAP_HEADS), width)

    appends, biases = _cache_growth(keys, values, sizes), scores.biases
    if editor.depends([query, *biases, *(node.inputs[1] for node in appends)], appends):
        appends = []
    past = [node.inputs[0] for node in appends]
    new = [node.inputs[1] for node in appends] or [keys, values]
    query, factor = before_scaling(joined(query))
    bias = None
    if biases:
        bias = editor.once(
            (biases, sizes), lambda: _full_bias(editor, biases, sizes, query, *past[:1], new[0])
        )
    if appends or all(map(_is_transposed_here, new)):
        new = [joined(each) for each in new]
    result, *present = editor.node(
        "MultiHeadAttention",
        [query, *new, *([None, None, bias, *past] if bias or past else [])],
        [dims(query), *(dims(keys) for _ in past)],
        MICROSOFT,
        num_heads=sizes.heads,
        scale=scores.scale * factor,
    )
    for node, grown in zip(appends, present, strict=True):
        editor.replace(node.outputs[0], grown)
    return result


def _fuse(editor: Editor, weighted_sum: ir.Node) -> bool:
    weights, values = weighted_sum.inputs
    if values.dtype not in FUSED_TYPES or (scores := _match_weights(weights)) is None:
        return False
    product = QueryKeyProduct.of(scores.product)
    sizes = _sizes(dims(product.query), product.key_dims, dims(values))
    if sizes is None or not all(_bias_fits(bias, sizes) for bias in scores.biases):
        return False
    if any(each.dtype != values.dtype for each in (product.query, *scores.biases)):
        return False
    scores.scale *= product.scale
    result = _emit(editor, product.query, product.keys(editor), values, scores, sizes)
    replace_heads(editor, weighted_sum.outputs[0], result, sizes.heads, sizes.head_size)
    return True


def fuse_attention(model: ir.Model) -> int:
    return rewrite(model, "MatMul", _fuse)
