"""Vision towers that take the patches of all images in one list, with a grid for each image.

They loop over the grids in Python. Here each patch works out its own place instead.
"""

import contextlib
import functools
import inspect
import math
import sys
from typing import Any, NamedTuple
from unittest import mock

import torch

from ..eager import overridden
from .registry import swapped

# With "flash" in the name, a layer hands over all patches at once instead of splitting them.
_KERNEL = "flash_by_segment"


class _Places(NamedTuple):
    """For each patch, which come in squares to be merged. ``frame`` is its frame's first patch."""

    time: Any
    row: Any
    column: Any
    frame: Any
    width: Any


def _segments(count: Any, ends: Any) -> Any:
    return (torch.arange(count, device=ends.device)[:, None] >= ends[None, :]).sum(1)


def _attend(module: Any, query: Any, key: Any, value: Any, **options: Any) -> Any:
    segment = _segments(query.shape[2], options["cu_seq_lens_q"])
    result = torch.nn.functional.scaled_dot_product_attention(
        query,
        key,
        value,
        segment[:, None] == segment[None, :],
        scale=options.get("scaling"),
        enable_gqa=query.shape[1] != key.shape[1],
    )
    return result.transpose(1, 2), None


def _places(count: Any, grids: Any, merge: Any) -> _Places:
    sizes, index = grids[:, 0] * grids[:, 1] * grids[:, 2], torch.arange(count, device=grids.device)
    image = _segments(count, sizes.cumsum(0))
    merge = merge[image] if torch.is_tensor(merge) else merge
    width, within = grids[image, 2], index - (sizes.cumsum(0) - sizes)[image]
    area = grids[image, 1] * width
    offset = within % area
    square, inside = offset // (merge * merge), offset % (merge * merge)
    row = square // (width // merge) * merge + inside // merge
    column = square % (width // merge) * merge + inside % merge
    return _Places(within // area, row, column, index - offset, width)


def _positions(
    count: Any, grids: Any, spatial_merge_size: Any, include_temporal: bool = False, **_: Any
) -> Any:
    places = _places(count, grids, spatial_merge_size)
    return torch.stack(places[0 if include_temporal else 1 : 3], -1)


def _windows(
    count: Any, grids: Any, spatial_merge_size: int, window_size: int, patch_size: int, **_: Any
) -> tuple[Any, Any]:
    """The order of the squares by window, and where windows start, with zeros in between."""
    merge = spatial_merge_size
    at, side = _places(count, grids, merge), window_size // merge // patch_size * merge
    window = at.frame + (at.row - at.row % side) * at.width + at.column - at.column % side
    window = window.view(-1, merge * merge)[:, 0]
    index = torch.arange(window.shape[0], device=grids.device)
    order = (window * count + index).argsort()
    starts = window[order] != window[order.roll(1)]
    return order, torch.where(starts, index * merge * merge, 0)


def call_tower(original: Any, tower: Any, *args: Any, **kwargs: Any) -> Any:
    from transformers import AttentionInterface

    patches = list(inspect.signature(original).bind(tower, *args, **kwargs).arguments.values())[1]
    count = patches.shape[0] if patches.ndim > 3 else math.prod(patches.shape[:-1])
    file = sys.modules[original.__module__]
    with contextlib.ExitStack() as stack:
        for name, function in ("position_ids", _positions), ("window_index", _windows):
            stack.enter_context(
                swapped(file, f"get_vision_{name}", functools.partial(function, count))
            )
        stack.enter_context(mock.patch.dict(AttentionInterface._global_mapping, {_KERNEL: _attend}))
        stack.enter_context(overridden(tower.config, "_attn_implementation_internal", _KERNEL))
        return original(tower, *args, **kwargs)
