"""Attention over the keys that an indexer selects for each query, as in DeepSeek-V3.2."""

import functools
import math
from collections.abc import Iterator
from typing import Any

from torch.nn import functional

from .model_code import Swap, library_files

_SELECT, _ATTEND = "select_topk_indices", "scaled_dot_product_attention"


def _select_whole_budget(original: Any, scores: Any, budget: int, *args: Any, **kwargs: Any) -> Any:
    """Adds keys that cannot win, so that the caller need not ask whether there were too few."""
    return original(functional.pad(scores, (0, budget), value=-math.inf), budget, *args, **kwargs)


def _zero_without_keys(original: Any, *args: Any, **kwargs: Any) -> Any:
    """The exporter averages all values for such a query. In other models that is only left
    padding, and this product would keep runtimes from fusing their attention."""
    mask = kwargs.get("attn_mask", args[3] if len(args) > 3 else None)
    result = original(*args, **kwargs)
    if mask is None or mask.is_floating_point():
        return result
    return result * mask.any(-1, keepdim=True)


def swaps(model: Any) -> Iterator[Swap]:
    files = [file for file in library_files(model) if hasattr(file, _SELECT)]
    for file in files:
        yield file, _SELECT, functools.partial(_select_whole_budget, getattr(file, _SELECT))
    if files:
        attend = getattr(functional, _ATTEND)
        yield functional, _ATTEND, functools.partial(_zero_without_keys, attend)
