"""Matches the parts of attention that lie between its two products."""

from __future__ import annotations

import dataclasses
import math

import onnx_ir as ir

from .editing import Editor
from .heads import SWAP_LAST, before_key_transpose, before_repeat, transpose
from .matching import Dims, dims, either_order, producer, scalar


def before_scaling(value: ir.Value) -> tuple[ir.Value, float]:
    """``value`` before it is multiplied or divided by constants, and the factor of those."""
    if not value.is_graph_output():
        for source, factor in either_order(producer(value, "Mul")):
            if scalar(factor):
                source, earlier = before_scaling(source)
                return source, earlier * scalar(factor)
        if (division := producer(value, "Div")) and (divisor := scalar(division.inputs[1])):
            source, earlier = before_scaling(division.inputs[0])
            return source, earlier / divisor
    return value, 1.0


@dataclasses.dataclass
class QueryKeyProduct:
    """``scale * query @ keys.T``, with the keys taken before their heads are repeated."""

    query: ir.Value
    scale: float
    # The graph may hold the keys only in their transposed form.
    _keys: ir.Value
    _transposed: bool

    @classmethod
    def of(cls, product: ir.Node) -> QueryKeyProduct:
        query, query_scale = before_scaling(product.inputs[0])
        turned, turned_scale = before_scaling(product.inputs[1])
        if (keys := before_key_transpose(turned)) is None:
            return cls(query, query_scale * turned_scale, turned, True)
        keys, key_scale = before_scaling(keys)
        return cls(query, query_scale * turned_scale * key_scale, before_repeat(keys), False)

    @property
    def key_dims(self) -> Dims:
        shape = dims(self._keys)
        return (*shape[:-2], *reversed(shape[-2:])) if self._transposed else shape

    def keys(self, editor: Editor) -> ir.Value:
        """The keys as (batch, heads, length, size)."""
        return transpose(editor, self._keys, SWAP_LAST) if self._transposed else self._keys


def _is_finite_mask(bias: ir.Value) -> bool:
    choice = producer(bias, "Where")
    options = [scalar(each) for each in choice.inputs[1:]] if choice else [None]
    return all(option is not None and math.isfinite(option) for option in options)


def _is_product(scores: ir.Value) -> bool:
    scores, _ = before_scaling(scores)
    reshape = producer(scores, "Reshape")
    node = (reshape.inputs[0] if reshape else scores).producer()
    return node is not None and node.op_type in ("MatMul", "FusedMatMul")


def before_nan_guard(weights: ir.Value) -> ir.Value:
    """The softmax before SDPA turns its rows of NaN into zeros, if it has no such rows.

    They come from a mask that is -inf in a whole row, and the exporter's own mask is finite.
    """
    guard = producer(weights, "Where")
    test = guard and producer(guard.inputs[0], "IsNaN")
    if not (guard and test) or test.inputs[0] is not guard.inputs[2]:
        return weights
    softmax = producer(guard.inputs[2], "Softmax")
    for product, mask in either_order(softmax and producer(softmax.inputs[0], "Add")):
        if _is_finite_mask(mask) and _is_product(product):
            return guard.inputs[2]
    return weights
