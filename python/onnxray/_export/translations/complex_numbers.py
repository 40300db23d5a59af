"""Moves of complex tensors that the exporter lacks, as in rotary embeddings by complex numbers.

In the file, a complex tensor has one more axis at its end, for its two parts.
"""

from collections.abc import Callable
from typing import Any

import torch
from onnxscript import opset18 as op
from onnxscript.function_libs.torch_lib.ops import core

_aten = torch.ops.aten


def _axis(dim: int) -> int:
    return dim - 1 if dim < 0 else dim


def _unsqueeze(tensor: Any, dim: int) -> Any:
    return op.Unsqueeze(tensor, [_axis(dim)])


def _take(tensor: Any, dim: int, index: Any) -> Any:
    return op.Gather(tensor, index, axis=_axis(dim))


def _expand(tensor: Any, sizes: Any, implicit: bool = False) -> Any:
    return core.aten_expand(tensor, [*sizes, 2])


TABLE: dict[Any, Callable[..., Any]] = {
    _aten.unsqueeze.default: _unsqueeze,
    _aten.select.int: _take,
    _aten.index_select.default: _take,
    _aten.expand.default: _expand,
}
