"""Vision towers that take the patches of all images in one list, with a grid for each image.

They loop over the grids in Python. Here each patch works out its own place instead.
"""

import inspect
from typing import Any
from unittest import mock

import torch

from ..eager import overridden

# With "flash" in the name, a layer hands over all patches at once instead of splitting them.
_KERNEL = "flash_by_segment"


def is_tower(module: Any) -> bool:
    takes = inspect.signature(module.forward).parameters
    return "grid_thw" in takes and hasattr(module, "spatial_merge_size")


def _attend(module: Any, query: Any, key: Any, value: Any, **options: Any) -> Any:
    """Attends within segments, given each patch's segment in place of the segments' starts."""
    segment = options["cu_seq_lens_q"]
    result = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, segment[:, None] == segment[None, :], scale=options.get("scaling")
    )
    return result.transpose(1, 2), None


def _places(tower: Any, count: Any, grids: Any) -> dict[str, Any]:
    """What transformers lets a caller compute beforehand. Patches come in squares to be merged."""
    merge = tower.spatial_merge_size
    square, index = merge * merge, torch.arange(count, device=grids.device)
    sizes = grids[:, 0] * grids[:, 1] * grids[:, 2]
    image = (index[:, None] >= sizes.cumsum(0)[None, :]).sum(1)
    height, width = grids[image, 1], grids[image, 2]
    offset = (index - (sizes.cumsum(0) - sizes)[image]) % (height * width)
    frame, columns = index - offset, width // merge
    row, column = offset // square // columns, offset // square % columns
    positions = [row * merge + offset % square // merge, column * merge + offset % merge]
    places = {"position_ids": torch.stack(positions, -1), "cu_seqlens": frame, "max_seqlen": count}
    if not hasattr(tower, "window_size"):
        return places
    side = tower.window_size // merge // tower.patch_size
    window = frame + ((row - row % side) * columns + column - column % side) * square
    order = (window * count + index).view(-1, square)[:, 0].argsort()
    return places | {
        "window_index": order,
        "cu_window_seqlens": window.view(-1, square)[order].flatten(),
        "max_window_seqlen": count,
    }


def _call_tower(original: Any, tower: Any, *args: Any, **kwargs: Any) -> Any:
    from transformers import AttentionInterface

    given = dict(zip(inspect.signature(tower.forward).parameters, args, strict=False)) | kwargs
    places = _places(tower, next(iter(given.values())).shape[0], given["grid_thw"])
    with (
        mock.patch.dict(AttentionInterface._global_mapping, {_KERNEL: _attend}),
        overridden(tower.config, "_attn_implementation_internal", _KERNEL),
    ):
        return original(tower, *args, **kwargs | places)


def call_without_loops(original: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
    if is_tower(module):
        return _call_tower(original, module, *args, **kwargs)
    tower = module._modules.get("visual")
    if tower is None or not is_tower(tower):
        return original(module, *args, **kwargs)

    def features(pixel_values: Any, image_grid_thw: Any, **options: Any) -> Any:
        """Returns all images' features together. The model splits them only to join them again."""
        result = tower(pixel_values.type(tower.dtype), grid_thw=image_grid_thw, return_dict=True)
        result.pooler_output = (result.pooler_output,)
        return result

    with overridden(module, "get_image_features", features):
        return original(module, *args, **kwargs)
