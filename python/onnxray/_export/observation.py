"""Watching a call in PyTorch for what its results leave open: ties, and steps in a narrow type."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_aten = torch.ops.aten


def _stable_topk(x: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    ranked = x.sort(dim=dim, descending=largest, stable=True)
    return tuple(each.narrow(dim, 0, k).contiguous() if x.ndim else each for each in ranked)


def _stable_sort(x: Any, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    return tuple(x.sort(dim=dim, descending=descending, stable=True))


_STABLE: dict[Any, Any] = {
    _aten.topk.default: _stable_topk,
    _aten.sort.default: _stable_sort,
    _aten.sort.stable: _stable_sort,
}


class Observation(TorchDispatchMode):  # type: ignore[misc]
    """PyTorch may put equal values in any order. Under this, it takes ONNX's: the first first."""

    def __init__(self) -> None:
        super().__init__()
        self.ranks = False
        self.types: set[Any] = set()

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.ranks |= function in _STABLE
        result = _STABLE.get(function, function)(*args, **(kwargs or {}))
        if torch.is_tensor(result):
            self.types.add(result.dtype)
        return result
