"""MobileViT resizes a feature map to whole patches, but only if Python finds that it must."""

import inspect
from typing import Any

import torch

from .registry import swapped


def unfold(original: Any, layer: Any, features: Any) -> Any:
    """Always resizes, which changes nothing where the size stays."""
    sides, patch = features.shape[2:], (layer.patch_height, layer.patch_width)
    whole = [(side + each - 1) // each * each for side, each in zip(sides, patch, strict=True)]
    resized = torch.nn.functional.interpolate(features, size=whole, mode="bilinear")
    # position_grids would make it take TorchScript's branch, which works only on tensors.
    with swapped(torch.jit, "is_tracing", lambda: False):
        patches, layout = inspect.unwrap(original)(layer, resized)
    return patches, layout | {"orig_size": tuple(sides), "interpolate": True}
