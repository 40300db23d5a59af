"""Products, remainders, distances and the inverse real Fourier transform."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import onnx_ir as ir
import torch
from onnxscript import opset18 as op
from onnxscript.function_libs.torch_lib.ops import core, fft

from .. import lowering

_lengths = itertools.count()


def _product(tensor: Any, dims: Any, output_dtype: Any = None) -> Any:
    tensor = tensor if output_dtype in (None, -1) else op.Cast(tensor, to=output_dtype)
    return op.ReduceProd(tensor, op.Constant(value_ints=list(dims)), keepdims=False)


def _distances(rows: Any, others: Any, p: float, compute_mode: Any = None) -> Any:
    gaps = op.Abs(op.Sub(op.Unsqueeze(rows, [-2]), op.Unsqueeze(others, [-3])))
    if p == math.inf:
        return op.ReduceMax(gaps, [-1], keepdims=False)
    if p == 2:
        return op.ReduceL2(gaps, [-1], keepdims=False)
    if p == 0:
        return op.ReduceSum(op.Sign(gaps), [-1], keepdims=False)
    total = op.ReduceSum(op.Pow(gaps, op.CastLike(float(p), gaps)), [-1], keepdims=False)
    return op.Pow(total, op.CastLike(1 / p, gaps))


def _inverse_real(spectrum: Any, dim: Any, normalization: int, last_dim_size: Any) -> Any:
    """Names the signal's length, which shape inference takes for the spectrum's if it is dynamic.

    ONNX Runtime would then put the signal into a buffer of the spectrum's size.
    """
    nodes = lowering.recorder().nodes
    start = len(nodes)
    signal = fft.aten__fft_c2r(spectrum, dim, normalization, last_dim_size)
    if isinstance(last_dim_size, ir.Value):
        last = [node for node in nodes[start:] if node.op_type == "DFT"][-1]
        shape: list[Any] = [None] * (len(spectrum.shape) + (dim[0] == 0))
        shape[dim[-1] + (dim[0] == 0)] = f"signal_length_{next(_lengths)}"
        last.outputs[0].shape, last.outputs[0].dtype = ir.Shape(shape), spectrum.dtype
    return signal


def _remainder(tensor: Any, divisor: Any) -> Any:
    if not isinstance(divisor, ir.Value):
        return core.aten_remainder_scalar(tensor, divisor)
    return core.aten_remainder(tensor, op.Cast(divisor, to=tensor.dtype))


TABLE: dict[Any, Callable[..., Any]] = {
    torch.ops.aten.remainder.Scalar: _remainder,
    torch.ops.prims.prod.default: _product,
    torch.ops.aten._cdist_forward.default: _distances,
}
OF_COMPLEX: dict[Any, Callable[..., Any]] = {torch.ops.aten._fft_c2r.default: _inverse_real}
