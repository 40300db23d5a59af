"""The table of torch kernels, with its elementwise, reducing and control-flow rows.

A kernel takes the node and its inputs, and gives a tensor, a list for a sequence, or a tuple.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.nn import functional

from .._tensors import is_tensor, is_torch_tensor, onnx_type

Tensor: TypeAlias = Any
Kernel: TypeAlias = Callable[..., Any]

KERNELS: dict[tuple[str, str], Kernel] = {}
TYPES = {
    onnx_type(each): each
    for each in vars(torch).values()
    if isinstance(each, torch.dtype)
    and onnx_type(each)
    and "int4" not in str(each)
    and "int2" not in str(each)
}


class Node(dict[str, Any]):
    """A node's attributes, and what else a kernel may need to know."""

    def __init__(
        self,
        attributes: Mapping[str, Any],
        opset: int,
        output_count: int,
        device: Any,
        run_body: Callable[..., list[Any]],
    ) -> None:
        super().__init__(attributes)
        self.opset, self.output_count, self.device = opset, output_count, device
        self.run_body = run_body

    def numbers(self, given: Tensor | None, name: str) -> Any:
        """A list from an input or, as older opsets have it, from an attribute; or None."""
        return self.get(name) if given is None else given.reshape(-1).tolist()

    def tensor(self, value: Any, dtype: Any = None) -> Tensor:
        return torch.tensor(value, dtype=dtype, device=self.device)


def to_torch(value: Any, device: Any) -> Any:
    if value is None or is_torch_tensor(value):
        return value if value is None else value.to(device)
    if isinstance(value, (list, tuple)) and all(map(is_tensor, value)):
        return [to_torch(item, device) for item in value]
    array = np.array(value, order="C")
    if onnx_type(array.dtype) not in TYPES:
        raise TypeError(f"torch has no element type like {array.dtype}")
    if array.dtype.type.__module__ == "numpy":
        return torch.from_numpy(array).to(device)
    # NumPy cannot hand bfloat16 or float8 to torch, so the bits cross untyped.
    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return bits.view(TYPES[onnx_type(array.dtype)]).to(device)


def rows(**kernels: Kernel) -> None:
    KERNELS.update({("", name): each for name, each in kernels.items()})


def row(*names: str) -> Callable[[Kernel], Kernel]:
    def add(kernel: Kernel) -> Kernel:
        rows(**dict.fromkeys(names, kernel))
        return kernel

    return add


def _plain(function: Kernel) -> Kernel:
    return lambda _, *inputs: function(*inputs)


def _folding(function: Kernel) -> Kernel:
    return lambda _, *inputs: functools.reduce(function, inputs)


_SAME_NAME = """Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Det Erf Exp Expm1 Floor
Greater IsNaN Less Log Log1p MatMul Mul Neg Reciprocal Relu Round Sigmoid Sign Sin Sinh Sqrt Sub Tan
Tanh Where"""
_OTHER_NAME = {
    "And": torch.logical_and,
    "BitwiseAnd": torch.bitwise_and,
    "BitwiseNot": torch.bitwise_not,
    "BitwiseOr": torch.bitwise_or,
    "BitwiseXor": torch.bitwise_xor,
    "Equal": torch.eq,
    "GreaterOrEqual": torch.ge,
    "HardSwish": functional.hardswish,
    "LessOrEqual": torch.le,
    "Mish": functional.mish,
    "Not": torch.logical_not,
    "Or": torch.logical_or,
    "Softplus": functional.softplus,
    "Softsign": functional.softsign,
    "Xor": torch.logical_xor,
}
rows(**{name: _plain(getattr(torch, name.lower())) for name in _SAME_NAME.split()})
rows(**{name: _plain(function) for name, function in _OTHER_NAME.items()})
rows(
    BitShift=lambda n, x, y: x << y if n["direction"] == "LEFT" else x >> y,
    Celu=lambda n, x: functional.celu(x, n.get("alpha", 1.0)),
    Div=lambda _, x, y: torch.div(x, y, rounding_mode=None if x.is_floating_point() else "trunc"),
    Einsum=lambda n, *inputs: torch.einsum(n["equation"], *inputs),
    Elu=lambda n, x: functional.elu(x, n.get("alpha", 1.0)),
    Gelu=lambda n, x: functional.gelu(x, approximate=n.get("approximate", "none")),
    HardSigmoid=lambda n, x: (n.get("alpha", 0.2) * x + n.get("beta", 0.5)).clamp(0, 1),
    IsInf=lambda n, x: (
        (x.isposinf() & bool(n.get("detect_positive", 1)))
        | (x.isneginf() & bool(n.get("detect_negative", 1)))
    ),
    LeakyRelu=lambda n, x: functional.leaky_relu(x, n.get("alpha", 0.01)),
    Max=_folding(torch.maximum),
    Mean=lambda _, *inputs: functools.reduce(torch.add, inputs) / len(inputs),
    Min=_folding(torch.minimum),
    Mod=lambda n, x, y: torch.fmod(x, y) if n.get("fmod") else torch.remainder(x, y),
    PRelu=lambda _, x, slope: torch.where(x < 0, x * slope, x),
    Pow=lambda _, x, y: torch.pow(x, y).to(x.dtype),
    Sum=_folding(torch.add),
)


@row("Clip")
def _clip(n: Node, x: Tensor, low: Tensor = None, high: Tensor = None) -> Tensor:
    low, high = n.get("min", low), n.get("max", high)
    return x if low is None and high is None else x.clamp(low, high)


def _cast(n: Node, x: Tensor, dtype: Any) -> Tensor:
    if dtype.is_floating_point and dtype.itemsize == 1:
        if not n.get("saturate", 1) or "e8m0" in str(dtype):
            raise NotImplementedError(f"torch rounds to {dtype} in another way")
        x = x.float().clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
    return x.to(dtype)


rows(
    Cast=lambda n, x: _cast(n, x, TYPES[n["to"]]),
    CastLike=lambda n, x, like: _cast(n, x, like.dtype),
)


def _reducing(reduce: Kernel) -> Kernel:
    """``reduce`` takes a tensor with the chosen axes merged into its last."""

    def kernel(n: Node, x: Tensor, given: Tensor = None) -> Tensor:
        listed = n.numbers(given, "axes") or (
            [] if n.get("noop_with_empty_axes") else range(x.ndim)
        )
        axes = sorted({axis % x.ndim for axis in listed})
        moved = x.movedim(axes, list(range(x.ndim - len(axes), x.ndim)))
        y = reduce(moved.unsqueeze(-1).flatten(x.ndim - len(axes))).to(x.dtype)
        kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        return y.reshape(kept) if n.get("keepdims", 1) else y

    return kernel


def _extreme(largest: bool) -> Kernel:
    def reduce(x: Tensor) -> Tensor:
        if x.shape[-1]:
            return x.amax(-1) if largest else x.amin(-1)
        if x.dtype == torch.bool or x.is_floating_point():
            empty = not largest if x.dtype == torch.bool else -np.inf if largest else np.inf
        else:
            empty = torch.iinfo(x.dtype).min if largest else torch.iinfo(x.dtype).max
        return x.new_full(x.shape[:-1], empty)

    return reduce


def _arg_extreme(find: Kernel) -> Kernel:
    def kernel(n: Node, x: Tensor) -> Tensor:
        axis, keep = n.get("axis", 0), bool(n.get("keepdims", 1))
        if not n.get("select_last_index"):
            return find(x, axis, keep)
        return x.shape[axis] - 1 - find(x.flip(axis), axis, keep)

    return kernel


def _softmax(function: Kernel) -> Kernel:
    def kernel(n: Node, x: Tensor) -> Tensor:
        if n.opset >= 13:
            return function(x, n.get("axis", -1))
        return function(x.flatten(n.get("axis", 1)), -1).reshape(x.shape)

    return kernel


def _running(total: Kernel, start: int) -> Kernel:
    def kernel(n: Node, x: Tensor, given: Tensor) -> Tensor:
        axis = int(given)
        y = total(x.flip(axis) if n.get("reverse") else x, axis, dtype=x.dtype)
        if n.get("exclusive") and y.numel():
            y = y.roll(1, axis)
            y.select(axis, 0).fill_(start)
        return y.flip(axis) if n.get("reverse") else y

    return kernel


rows(
    ArgMax=_arg_extreme(torch.argmax),
    ArgMin=_arg_extreme(torch.argmin),
    CumProd=_running(torch.cumprod, 1),
    CumSum=_running(torch.cumsum, 0),
    LogSoftmax=_softmax(torch.log_softmax),
    ReduceL1=_reducing(lambda x: x.abs().sum(-1)),
    ReduceL2=_reducing(lambda x: torch.linalg.vector_norm(x + 0.0, dim=-1)),
    ReduceLogSum=_reducing(lambda x: x.sum(-1).log()),
    ReduceLogSumExp=_reducing(lambda x: x.double().logsumexp(-1)),
    ReduceMax=_reducing(_extreme(True)),
    ReduceMean=_reducing(lambda x: (x if x.is_floating_point() else x.double()).mean(-1)),
    ReduceMin=_reducing(_extreme(False)),
    ReduceProd=_reducing(lambda x: x.prod(-1)),
    ReduceSum=_reducing(lambda x: x.sum(-1)),
    ReduceSumSquare=_reducing(lambda x: x.square().sum(-1)),
    Softmax=_softmax(torch.softmax),
)


@row("TopK")
def _top_k(n: Node, x: Tensor, k: Tensor = None) -> tuple[Tensor, ...]:
    axis = n.get("axis", -1)
    ordered = x.sort(dim=axis, descending=bool(n.get("largest", 1)), stable=True)
    return tuple(each.narrow(axis, 0, n["k"] if k is None else int(k)) for each in ordered)


@row("If")
def _if(n: Node, condition: Tensor) -> tuple[Any, ...]:
    return tuple(n.run_body("then_branch" if condition else "else_branch"))


def _stacked(n: Node, name: str, iterations: list[list[Tensor]], first: int) -> list[Tensor]:
    """Stacks a body's outputs, from ``first`` on, over all iterations."""
    if iterations:
        return [torch.stack(each) for each in zip(*iterations, strict=True)]
    declared = n[name].declared_outputs[first:]
    shapes = [[0, *(size.dim_value for size in each.shape.dim)] for each in declared]
    return [
        torch.empty(shape, dtype=TYPES.get(each.elem_type), device=n.device)
        for shape, each in zip(shapes, declared, strict=True)
    ]


@row("Loop")
def _loop(n: Node, most: Tensor = None, condition: Tensor = None, *carried: Any) -> tuple[Any, ...]:
    conditional = condition is not None or most is None
    going, iterations = n.tensor(True) if condition is None else condition, []
    for iteration in itertools.count() if most is None else range(int(most)):
        if conditional and not going:
            break
        going, *results = n.run_body("body", n.tensor(iteration), going, *carried)
        iterations.append(results[len(carried) :])
        carried = tuple(results[: len(carried)])
    return (*carried, *_stacked(n, "body", iterations, 1 + len(carried)))


@row("Scan")
def _scan(n: Node, *inputs: Tensor) -> tuple[Tensor, ...]:
    if n.opset < 9:
        raise NotImplementedError("opset 8 is not implemented")

    def settings(side: str, tensors: Any) -> Any:
        lists = (
            n.get(f"scan_{side}_{name}", itertools.repeat(0)) for name in ("axes", "directions")
        )
        return zip(tensors, *lists, strict=False)

    count = len(inputs) - n["num_scan_inputs"]
    states, iterations = list(inputs[:count]), []
    sources = [
        (x.flip(axis) if backward else x).unbind(axis)
        for x, axis, backward in settings("input", inputs[count:])
    ]
    for slices in zip(*sources, strict=True):
        results = n.run_body("body", *states, *slices)
        states = results[:count]
        iterations.append(results[count:])
    gathered = settings("output", _stacked(n, "body", iterations, count))
    return (*states, *((y.flip(0) if back else y).movedim(0, axis) for y, axis, back in gathered))
