"""Pooling whose kernel is the input's own size. In ONNX a kernel is a constant."""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ..subgraphs import is_symbolic
from .model_code import Swap, mentioned

_POOLS = {
    f"{kind}_pool{rank}d": (reduce, rank)
    for kind, reduce in (("max", torch.amax), ("avg", torch.mean))
    for rank in (1, 2, 3)
}


def _pool(name: str, original: Any, input: Any, kernel_size: Any, *args: Any, **kwargs: Any) -> Any:
    reduce, rank = _POOLS[name]
    sides = list(kernel_size) if isinstance(kernel_size, (tuple, list)) else [kernel_size] * rank
    pairs = dict(zip(range(-rank, 0), sides, strict=False))
    axes = [at for at, side in pairs.items() if statically_known_true(side == input.shape[at])]
    whole = len(axes) + sum(statically_known_true(pairs[at] == 1) for at in pairs.keys() - axes)
    if whole < rank or args or kwargs or not any(map(is_symbolic, sides)):
        return original(input, kernel_size, *args, **kwargs)
    return reduce(input, axes, keepdim=True)


def swaps(model: Any) -> Iterator[Swap]:
    for name in _POOLS.keys() & mentioned(model):
        original = getattr(torch.nn.functional, name)
        yield torch.nn.functional, name, functools.partial(_pool, name, original)
