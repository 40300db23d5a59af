"""Fuses softmax attention, and the growth of its cache, into one operator.

That is MultiHeadAttention, or ONNX's own Attention where query heads share their keys. The model's
own mask becomes the operator's bias, so padding and windows keep their meaning.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

import onnx_ir as ir

from .editing import MICROSOFT, Editor, rewrite
from .heads import (
    SWAP_HEADS,
    after_idle_reshapes,
    before_repeat,
    join_heads,
    replace_heads,
    transpose,
)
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

# Attention needs it. It also makes ONNX Runtime 1.20 and 1.21 refuse MultiHeadAttention, which
# they compute wrongly for a batch whose heads share a mask.
ATTENTION_OPSET = 23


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
    key_heads: int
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
    if not (isinstance(heads, int) and isinstance(size, int) and isinstance(keys[1], int)):
        return None
    fits = (keys[0], keys[3]) == (batch, size) and keys[1] and not heads % keys[1]
    return _Sizes(batch, heads, keys[1], queries, keys[2], size) if fits else None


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

    ``query`` may have its heads joined. ``keys`` have not, and together they hold every key.
    """
    axes = zip(*map(_padded_dims, biases), strict=True)
    shape = tuple(next((size for size in axis if size != 1), 1) for axis in axes)
    rank = max(len(dims(bias)) for bias in biases)
    bias = biases[0] if len(biases) == 1 else editor.add("Add", biases, shape[4 - rank :])
    if rank == 4 and shape[2:] == (sizes.queries, sizes.keys):
        return bias
    counts = [editor.sizes(part, 2, 3) for part in keys]
    total = counts[0] if len(counts) == 1 else editor.add("Add", counts, (1,))
    rows = editor.sizes(query, len(dims(query)) - 2, len(dims(query)) - 1)
    full = editor.add("Concat", [[1, 1], rows, total], (4,), axis=0)
    return editor.add("Expand", [bias, full], (*shape[:2], sizes.queries, sizes.keys))


def _cache_growth(keys: ir.Value, values: ir.Value, sizes: _Sizes) -> list[ir.Node]:
    """The two Concat nodes that append one token for each query to the cache, or none."""
    found = [producer(each, "Concat") for each in (keys, values)]
    appends = [node for node in found if node and len(node.inputs) == 2]
    fits = all(
        is_axis(attribute(node, "axis"), 2, 4)
        and node.inputs[0].is_graph_input()
        and same(
            dims(node.inputs[1]), (sizes.batch, sizes.key_heads, sizes.queries, sizes.head_size)
        )
        for node in appends
    )
    return appends if fits and len(appends) == 2 and keys is not values else []


@dataclasses.dataclass
class _Attention:
    """Its operands have rank 4. ``appends`` grow the cache, and give ``keys`` and ``values``."""

    query: ir.Value
    keys: ir.Value
    values: ir.Value
    scores: _Scores
    sizes: _Sizes
    appends: list[ir.Node]

    @property
    def past(self) -> list[ir.Value]:
        return [node.inputs[0] for node in self.appends]

    @property
    def new(self) -> list[ir.Value]:
        return [node.inputs[1] for node in self.appends] or [self.keys, self.values]

    def bias(self, editor: Editor, query: ir.Value) -> ir.Value | None:
        biases, sizes, keys = self.scores.biases, self.sizes, (*self.past[:1], self.new[0])
        make = functools.partial(_full_bias, editor, biases, sizes, query, *keys)
        return editor.once((biases, sizes), make) if biases else None

    def give_cache(self, editor: Editor, present: list[ir.Value]) -> None:
        for node, grown in zip(self.appends, present, strict=True):
            editor.replace(node.outputs[0], grown)


def _match(editor: Editor, weighted_sum: ir.Node, is_grouped: bool) -> _Attention | None:
    weights, values = weighted_sum.inputs[0], before_repeat(weighted_sum.inputs[1])
    if values.dtype not in FUSED_TYPES or (scores := _match_weights(weights)) is None:
        return None
    product = QueryKeyProduct.of(scores.product)
    sizes = _sizes(dims(product.query), product.key_dims, dims(values))
    if sizes is None or (sizes.key_heads < sizes.heads) != is_grouped:
        return None
    if not all(_bias_fits(bias, sizes) for bias in scores.biases):
        return None
    if any(each.dtype != values.dtype for each in (product.query, *scores.biases)):
        return None
    scores.scale *= product.scale
    if is_grouped and scores.scale <= 0:
        # Attention multiplies both operands by the root of its scale.
        return None
    appends = _cache_growth(keys := product.keys(editor), values, sizes)
    if editor.depends([product.query, *scores.biases, *(x.inputs[1] for x in appends)], appends):
        appends = []
    return _Attention(product.query, keys, values, scores, sizes, appends)


def _is_transposed_here(value: ir.Value) -> bool:
    return producer(value, "Transpose") is not None and not value.is_graph_output()


def _fuse(editor: Editor, weighted_sum: ir.Node) -> bool:
    if (found := _match(editor, weighted_sum, is_grouped=False)) is None:
        return False
    heads, size, past, new = found.sizes.heads, found.sizes.head_size, found.past, found.new

    def joined(value: ir.Value) -> ir.Value:
        return join_heads(editor, transpose(editor, value, SWAP_HEADS), heads * size)

    query, factor = before_scaling(joined(found.query))
    bias = found.bias(editor, query)
    if past or all(map(_is_transposed_here, new)):
        new = [joined(each) for each in new]
    result, *present = editor.node(
        "MultiHeadAttention",
        [query, *new, *([None, None, bias, *past] if bias or past else [])],
        [dims(query), *(dims(found.keys) for _ in past)],
        MICROSOFT,
        num_heads=heads,
        scale=found.scores.scale * factor,
    )
    found.give_cache(editor, present)
    replace_heads(editor, weighted_sum.outputs[0], result, heads, size)
    return True


def _fuse_grouped(editor: Editor, weighted_sum: ir.Node) -> bool:
    if (found := _match(editor, weighted_sum, is_grouped=True)) is None:
        return False
    query, past, bias = found.query, found.past, found.bias(editor, found.query)
    result, *present = editor.node(
        "Attention",
        [query, *found.new, *([bias, *past] if bias or past else [])],
        [dims(query), *(dims(found.keys) for _ in past)],
        scale=found.scores.scale,
    )
    found.give_cache(editor, present)
    editor.replace(after_idle_reshapes(weighted_sum.outputs[0], dims(query)), result)
    return True


def _at_later_opset(model: ir.Model, fuse: Callable[[Editor, ir.Node], bool]) -> int:
    """From opset 18 to 23, only GroupNormalization changed its meaning."""
    operators = {node.op_type for node in model.graph.all_nodes()}
    if model.functions or "GroupNormalization" in operators:
        return 0
    if count := rewrite(model, "MatMul", fuse):
        model.opset_imports[""] = max(model.opset_imports[""], ATTENTION_OPSET)
    return count


def fuse_attention(model: ir.Model) -> int:
    return _at_later_opset(model, _fuse)


def fuse_grouped_attention(model: ir.Model) -> int:
    return _at_later_opset(model, _fuse_grouped)
