"""Python's arithmetic on dynamic sizes, in ONNX.

The exporter's own rounds ``//`` toward zero, and computes in float32 what Python does in float64,
so ``int(size * 0.7)`` can be off by one. It declares every such float a float32, so each result
here carries its float64 value along for the next operation.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import onnx_ir as ir
import torch
from onnxscript import opset18 as op

from ..._native import Error

_EXACT = "onnxray.float64"


def _is_float(value: Any) -> bool:
    return value.dtype.is_floating_point() if isinstance(value, ir.Value) else type(value) is float


def _wide(value: Any) -> Any:
    if not isinstance(value, ir.Value):
        return op.Constant(value=ir.tensor(float(value), dtype=ir.DataType.DOUBLE))
    return value.meta[_EXACT] if _EXACT in value.meta else op.Cast(value, to=ir.DataType.DOUBLE)


def _in_float64(compute: Any) -> Callable[..., Any]:
    def translate(*numbers: Any) -> Any:
        exact = compute(*map(_wide, numbers))
        result: Any = op.Cast(exact, to=ir.DataType.FLOAT)
        result.meta[_EXACT] = exact
        return result

    return translate


def _by_type(on_integers: Any, on_floats: Any = None) -> Callable[..., Any]:
    def translate(*numbers: Any) -> Any:
        if any(map(_is_float, numbers)):
            return _in_float64(on_floats or on_integers)(*numbers)
        return on_integers(*numbers)

    return translate


def _to_integer(rounding: Any) -> Callable[..., Any]:
    def translate(number: Any) -> Any:
        return op.Cast(rounding(_wide(number)), to=ir.DataType.INT64)

    return translate


def _round(number: Any, digits: int | None = None) -> Any:
    if digits is not None:
        raise Error("round() of a dynamic size to a number of digits has no ONNX form")
    return _to_integer(op.Round)(number)


def _is_natural(number: Any) -> bool:
    """Whether export knows that the number is never negative."""
    if not isinstance(number, ir.Value):
        return bool(number >= 0)
    node = getattr(number.producer(), "meta", {}).get("node")
    size = node and node.meta.get("val")
    return isinstance(size, torch.SymInt) and bool(size.node.expr.is_nonnegative)


def _floor_divide(number: Any, divisor: Any) -> Any:
    if _is_natural(number) and _is_natural(divisor):
        return op.Div(number, divisor)
    return op.Div(op.Sub(number, op.Mod(number, divisor)), divisor)


TABLE: dict[Any, Callable[..., Any]] = {
    operator.add: _by_type(op.Add),
    operator.sub: _by_type(op.Sub),
    operator.mul: _by_type(op.Mul),
    operator.neg: _by_type(op.Neg),
    operator.pow: _by_type(op.Pow),
    operator.floordiv: _by_type(_floor_divide, lambda a, b: op.Floor(op.Div(a, b))),
    operator.truediv: _in_float64(op.Div),
    torch.sym_max: _by_type(op.Max),
    torch.sym_min: _by_type(op.Min),
    torch.sym_float: _in_float64(op.Identity),
    torch.sym_sqrt: _in_float64(op.Sqrt),
    torch.sym_int: _to_integer(op.Identity),
    math.trunc: _to_integer(op.Identity),
    math.floor: _to_integer(op.Floor),
    math.ceil: _to_integer(op.Ceil),
    round: _round,
}
