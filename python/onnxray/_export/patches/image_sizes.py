"""Pads, shifted windows and position grids that vision models choose by branching on a size."""

from typing import Any

import torch
from torch.nn import functional

from ..eager import overridden
from .registry import swapped


def _missing(size: Any, unit: int) -> Any:
    """Written so that the padded size simplifies to a multiple of ``unit``."""
    return (size + unit - 1) // unit * unit - size


def pad_to_patches(original: Any, module: Any, pixels: Any, height: Any, width: Any) -> Any:
    rows, columns = module.patch_size
    return functional.pad(pixels, (0, _missing(width, columns), 0, _missing(height, rows)))


def _pad_grid(grid: Any, unit: int) -> Any:
    """``grid`` is (batch, height, width, channels)."""
    _, height, width, _ = grid.shape
    return functional.pad(grid, (0, 0, 0, _missing(width, unit), 0, _missing(height, unit)))


def maybe_pad(original: Any, module: Any, tensor: Any, height: Any, width: Any) -> Any:
    if hasattr(module, "patch_size"):
        return pad_to_patches(original, module, tensor, height, width)
    if hasattr(module, "shift_size"):
        # The layer reads the amounts only to ask whether to crop, which never does harm.
        return _pad_grid(tensor, module.window_size), (0, 0, 0, 1, 0, 1)
    if hasattr(module, "reduction"):
        return _pad_grid(tensor, 2)
    return original(module, tensor, height, width)


def shift_if_larger(
    original: Any, layer: Any, hidden: Any, sizes: Any, *args: Any, **kwargs: Any
) -> Any:
    """A layer does not shift its windows on a grid whose shorter side is a single window."""
    fit, roll, make_mask = layer.set_shift_and_window_size, torch.roll, layer.get_attn_mask
    shifts = []

    def decide(sizes: Any) -> None:
        if all(isinstance(size, int) for size in sizes):
            fit(sizes)
        else:
            shorter = torch.full((), torch.sym_min(*sizes), dtype=torch.int64, device=hidden.device)
            shifts.append(shorter > layer.window_size)

    def rolled(grid: Any, *args: Any, **kwargs: Any) -> Any:
        moved = roll(grid, *args, **kwargs)
        return torch.where(shifts[0], moved, grid) if shifts else moved

    def masked(*args: Any, **kwargs: Any) -> Any:
        mask = make_mask(*args, **kwargs)
        return mask * shifts[0] if shifts and mask is not None else mask

    with (
        overridden(layer, "set_shift_and_window_size", decide),
        overridden(layer, "get_attn_mask", masked),
        swapped(torch, "roll", rolled),
    ):
        return original(layer, hidden, sizes, *args, **kwargs)


def _pad_as_tensorflow(images: Any, reach: Any, strides: Any, value: float) -> Any:
    """Pads so that a window of ``reach`` gives ``ceil(size / stride)`` results."""
    amounts: list[Any] = []
    for size, span, stride in zip(images.shape[-2:], reach, strides, strict=True):
        total = _missing(size, stride) + span - stride
        total = total if span >= stride else torch.sym_max(total, 0)
        amounts = [total // 2, total - total // 2, *amounts]
    return functional.pad(images, amounts, value=value)


def pad_for_convolution(images: Any, convolution: Any) -> Any:
    return _pad_as_tensorflow(images, convolution.kernel_size, convolution.stride, 0.0)


def pad_for_kernel(original: Any, module: Any, images: Any) -> Any:
    reach = [
        (size - 1) * gap + 1 for size, gap in zip(module.kernel_size, module.dilation, strict=True)
    ]
    return _pad_as_tensorflow(images, reach, module.stride, module.value)


def as_when_tracing(original: Any, *args: Any, **kwargs: Any) -> Any:
    """transformers skips its shortcut for the trained size only under TorchScript's tracer."""
    with swapped(torch.jit, "is_tracing", lambda: True):
        return original(*args, **kwargs)
