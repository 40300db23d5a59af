"""Translations of aten operators for which the exporter's own is wrong on some inputs."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnxscript import opset18 as op
from onnxscript.function_libs.torch_lib.ops import nn as exporters_own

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
    ratios = factors or [
        new / old if isinstance(new, int) and isinstance(old, int) else None
        for new, old in zip(sizes, images.shape[2:], strict=True)
    ]
    if all(map(_resize_is_exact, ratios)):
        return exporters_own.aten_upsample_nearestnd_vec(images, sizes, factors)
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


TABLE: dict[Any, Callable[..., Any]] = {
    _aten.atan2.default: _atan2,
    _aten.upsample_nearest1d.vec: _nearest,
    _aten.upsample_nearest2d.vec: _nearest,
    _aten.upsample_nearest3d.vec: _nearest,
    _aten._adaptive_avg_pool2d.default: _adaptive_average,
}
