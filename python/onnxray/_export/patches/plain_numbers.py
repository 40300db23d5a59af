"""Where a model passes between tensors and Python numbers, and export cannot follow."""

import functools
from collections.abc import Iterator
from typing import Any

import torch
import torch.utils._pytree as pytree

from .model_code import Swap, mentioned

# Buffers that only training changes, and on which the model branches.
_SCHEDULES = ("attn_mask_probs",)


def _as_tensor(plain: Any, data: Any, dtype: Any = None, device: Any = None) -> Any:
    """torch.tensor keeps dynamic sizes in a list, and torch.as_tensor does not."""
    has_sizes = any(isinstance(each, torch.SymInt) for each in pytree.tree_leaves(data))
    return (torch.tensor if has_sizes else plain)(data, dtype=dtype, device=device)


def _linspace(plain: Any, start: Any, end: Any, steps: Any, **options: Any) -> Any:
    if not isinstance(steps, torch.SymInt):
        return plain(start, end, steps, **options)
    index = torch.arange(steps, dtype=torch.float64, device=options.get("device"))
    values = start + index * (end - start) / index[-1].clamp(min=1)
    return values.to(options.get("dtype") or torch.get_default_dtype())


def tensors_of_sizes(model: Any) -> Iterator[Swap]:
    used = mentioned(model)
    for name, function in ("as_tensor", _as_tensor), ("linspace", _linspace):
        if name in used:
            yield torch, name, functools.partial(function, getattr(torch, name))


def schedules(model: Any) -> Iterator[Swap]:
    """An attribute of the class is found before a buffer."""
    for name in _SCHEDULES:
        values = {m: m._buffers[name].tolist() for m in model.modules() if name in m._buffers}
        for kind in set(map(type, values)):
            yield kind, name, _Lookup(values)


class _Lookup:
    def __init__(self, values: dict[Any, Any]) -> None:
        self._values = values

    def __get__(self, module: Any, kind: Any = None) -> Any:
        return self._values.get(module)
