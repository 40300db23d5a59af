"""Translations of aten operators that the exporter lacks, or gets wrong on some inputs."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnxscript import opset18 as op
from onnxscript.function_libs.torch_lib.ops import core, nn

from .. import lowering
from .sizes import is_float

_aten = torch.ops.aten
_FLOAT, _INT64 = ir.DataType.FLOAT, ir.DataType.INT64


def _constant(value: Any, dtype: Any) -> Any:
    return op.Constant(value=ir.tensor(np.array(value).astype(dtype.numpy())))


def _scalar(size: Any) -> Any:
    return size if isinstance(size, ir.Value) else _constant(size, _INT64)


def _length(tensor: Any, axis: int) -> Any:
    return op.Squeeze(op.Shape(tensor, start=axis, end=axis + 1))


def _atan2(y: Any, x: Any) -> Any:
    """Works out the angle in the first quadrant, and mirrors it by the signs, also those of 0."""
    zero, one, pi = (_constant(number, y.dtype) for number in (0, 1, math.pi))

    def is_negative(value: Any) -> Any:
        return op.Less(op.Add(value, op.Div(one, value)), zero)

    rise, run = op.Abs(y), op.Abs(x)
    # Two zeros or two infinities have no quotient.
    angle = op.Atan(op.Where(op.Equal(rise, run), op.Sign(rise), op.Div(rise, run)))
    angle = op.Where(is_negative(x), op.Sub(pi, angle), angle)
    return op.Where(is_negative(y), op.Neg(angle), angle)


def _resize_is_exact(factor: float | None) -> bool:
    """Whether PyTorch's ``index * (1 / factor)`` in float32 has the floor of the true quotient."""
    return factor is not None and factor % 1 == 0 and float(np.float32(1 / factor)) >= 1 / factor


def _nearest(images: Any, sizes: Any, factors: Sequence[float] | None = None) -> Any:
    """Gathers by PyTorch's indices. Resize divides where PyTorch multiplies, and rounds apart."""
    ratios: Sequence[float | None] = factors or [
        new / old if isinstance(new, int) and isinstance(old, int) else None
        for new, old in zip(sizes, images.shape[2:], strict=True)
    ]
    if all(map(_resize_is_exact, ratios)):
        return nn.aten_upsample_nearestnd_vec(images, sizes, factors)
    for at in range(len(ratios)):
        old = _length(images, at + 2)
        if factors:
            wide = ir.DataType.DOUBLE
            new = op.Cast(op.Mul(op.Cast(old, to=wide), _constant(factors[at], wide)), to=_INT64)
            step = _constant(1 / factors[at], _FLOAT)
        else:
            new = _scalar(sizes[at])
            step = op.Div(op.Cast(old, to=_FLOAT), op.Cast(new, to=_FLOAT))
        places = op.Mul(op.Cast(op.Range(0, new, 1), to=_FLOAT), step)
        images = op.Gather(images, op.Min(op.Cast(places, to=_INT64), op.Sub(old, 1)), axis=at + 2)
    return images


def _bins(old: Any, new: Any, dtype: Any) -> Any:
    """A matrix of ``new`` rows, each of which averages its share of ``old`` places."""
    starts = op.Unsqueeze(op.Mul(op.Range(0, new, 1), old), [1])
    places = op.Mul(op.Range(0, old, 1), new)
    overlaps = op.And(op.Greater(op.Add(places, new), starts), op.Less(places, op.Add(starts, old)))
    inside = op.Cast(overlaps, to=dtype)
    return op.Div(inside, op.ReduceSum(inside, [1]))


def _adaptive_average(images: Any, sizes: Any) -> Any:
    """torch decomposes it by whether the bins divide the example, which holds for no other size."""
    rank, pairs = len(images.shape), list(zip(images.shape[-2:], sizes, strict=True))
    if rank == 4 and all(type(a) is type(b) is int and a % b == 0 for a, b in pairs):
        kernel = [old // new for old, new in pairs]
        return op.AveragePool(images, kernel_shape=kernel, strides=kernel)
    rows, columns = (
        _bins(_length(images, rank - 2 + at), _scalar(sizes[at]), images.dtype) for at in (0, 1)
    )
    return op.MatMul(op.MatMul(rows, images), op.Transpose(columns))


def _scatter_reduce(
    target: Any, dim: int, index: Any, source: Any, reduce: str, include_self: bool = True
) -> Any:
    """The exporter's own has no mean: it keeps the last value instead."""
    if reduce != "mean":
        return core.aten_scatter_reduce(target, dim, index, source, reduce, include_self)
    zero, one = (_constant(number, target.dtype) for number in (0, 1))
    zeros, shape = op.Expand(zero, op.Shape(target)), op.Shape(index)
    source = op.Slice(source, op.Sub(shape, shape), shape)
    total, count = (
        op.ScatterElements(zeros, index, each, axis=dim, reduction="add")
        for each in (source, op.Expand(one, shape))
    )
    if include_self:
        total, count = op.Add(total, target), op.Add(count, one)
    divisor = op.Max(count, one)
    if target.dtype.is_integer():
        total = op.Sub(total, op.Mod(total, divisor))
    return op.Where(op.Equal(count, zero), target, op.Div(total, divisor))


def _subtract_from(tensor: Any, number: Any, alpha: Any = 1) -> Any:
    """``1.0 - mask``. The exporter fails to promote integers in the form that it decomposes to."""
    promoted = is_float(number) and not tensor.dtype.is_floating_point()
    dtype = _FLOAT if promoted else tensor.dtype
    tensor = op.Cast(tensor, to=dtype) if promoted else tensor
    number = op.Cast(number, to=dtype) if isinstance(number, ir.Value) else _constant(number, dtype)
    return op.Sub(number, tensor if alpha == 1 else op.Mul(tensor, _constant(alpha, dtype)))


def _split(tensor: Any, size: Any, dim: int = 0) -> Any:
    """Lists the pieces' lengths. The exporter's optimizer fails on one dynamic length for all."""
    if isinstance(size, ir.Value):
        total = _length(tensor, dim % len(tensor.shape))
        size = op.Min(op.Sub(total, op.Range(0, total, size)), size)
    return op.SplitToSequence(tensor, size, axis=dim)


def _bits(length: Any) -> Any:
    """At least the number of binary digits in ``length``."""
    digits = op.Div(op.Log(op.Cast(op.Add(length, 1), to=_FLOAT)), math.log(2))
    return op.Add(op.Cast(digits, to=_INT64), 1)


def _typed(value: Any, dtype: Any) -> Any:
    value.dtype = dtype
    return value


def _running(beats: Any) -> Callable[..., Any]:
    """cummax or cummin. Each round doubles the distance that a place has looked back."""

    def translate(values: Any, dim: int) -> Any:
        axis, zero, two = dim % len(values.shape), _scalar(0), _scalar(2)
        length = _length(values, axis)
        places = op.Range(0, length, 1)
        along = op.Reshape(places, [-1 if at == axis else 1 for at in range(len(values.shape))])

        def look_back(index: Any, best: Any, where: Any) -> Any:
            earlier = op.Max(op.Sub(places, op.Pow(two, index)), zero)
            other, its_place = (op.Gather(each, earlier, axis=axis) for each in (best, where))
            wins = beats(other, best)
            if values.dtype.is_floating_point():
                wins = op.Or(wins, op.And(op.IsNaN(other), op.Not(op.IsNaN(best))))
            return op.Where(wins, other, best), op.Where(wins, its_place, where)

        start = [values, _typed(op.Expand(along, op.Shape(values)), _INT64)]
        return lowering.loop(_bits(length), start, look_back)

    return translate


def _search_sorted(
    edges: Any,
    values: Any,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Any = None,
) -> Any:
    """A binary search, which settles one bit of every result in each round."""
    ordered = edges if sorter is None else op.GatherElements(edges, sorter, axis=-1)
    length, one, two = _length(edges, len(edges.shape) - 1), _scalar(1), _scalar(2)
    rounds, gather = _bits(length), op.Gather if len(edges.shape) == 1 else op.GatherElements
    common = np.promote_types(edges.dtype.numpy(), values.dtype.numpy())
    edges, sought = (op.Cast(x, to=ir.DataType.from_numpy(common)) for x in (ordered, values))
    is_past = op.Greater if right or side == "right" else op.GreaterOrEqual

    def advance(index: Any, count: Any) -> Any:
        further = op.Min(op.Add(count, op.Pow(two, op.Sub(op.Sub(rounds, one), index))), length)
        edge = gather(edges, op.Sub(further, one), axis=-1)
        return [op.Where(is_past(edge, sought), count, further)]

    start = _typed(op.Expand(_scalar(0), op.Shape(values)), _INT64)
    (found,) = lowering.loop(rounds, [start], advance)
    return op.Cast(found, to=ir.DataType.INT32) if out_int32 else found


def _arange(start: Any, end: Any, step: Any = 1, dtype: int = -1, **options: Any) -> Any:
    """Range counts its steps in float32 and PyTorch in float64, so it may make one less or more."""
    is_fixed = not any(isinstance(each, ir.Value) for each in (start, end, step))
    if not is_fixed or step % 1 == 0:
        return core.aten_arange_start_step(start, end, step, dtype, **options)
    values = start + step * np.arange(math.ceil((end - start) / step))
    return _constant(values, _FLOAT if dtype in (-1, None) else ir.DataType(dtype))


TABLE: dict[Any, Callable[..., Any]] = {
    _aten.atan2.default: _atan2,
    _aten.upsample_nearest1d.vec: _nearest,
    _aten.upsample_nearest2d.vec: _nearest,
    _aten.upsample_nearest3d.vec: _nearest,
    _aten._adaptive_avg_pool2d.default: _adaptive_average,
    _aten.scatter_reduce.two: _scatter_reduce,
    _aten.rsub.Scalar: _subtract_from,
    _aten.split.Tensor: _split,
    _aten.cummax.default: _running(op.Greater),
    _aten.cummin.default: _running(op.Less),
    _aten.searchsorted.Tensor: _search_sorted,
    _aten.arange.start_step: _arange,
}
