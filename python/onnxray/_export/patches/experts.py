"""Mixtures of experts, with no loop over the experts that happen to be chosen."""

import sys
from typing import Any

import torch

from .registry import swapped


def batched(original: Any, interface: Any, *args: Any, **kwargs: Any) -> Any:
    return interface["batched_mm"]


def visit_all(original: Any, experts: Any, *args: Any, **kwargs: Any) -> Any:
    """Counts every expert as chosen. One that no token chose gets no rows, and adds nothing."""
    nonzero = torch.Tensor.nonzero

    def listed(chosen: Any, *args: Any, **kwargs: Any) -> Any:
        is_own = sys._getframe(1).f_globals["__name__"] == original.__module__
        if is_own and chosen.ndim == 1 and isinstance(chosen.shape[0], int):
            return [[index] for index in range(experts.num_experts)]
        return nonzero(chosen, *args, **kwargs)

    with swapped(torch.Tensor, "nonzero", listed):
        return original(experts, *args, **kwargs)
