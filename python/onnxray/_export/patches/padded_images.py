"""Vision towers like Pixtral's, which take images padded to one size, with the size of each.

They cut each image out in a Python loop. Here all patches are picked at once.
"""

import sys
from typing import Any

import torch

from ..eager import overridden
from .registry import swapped


def _real_cells(counts: Any, rows: Any, columns: Any) -> tuple[Any, Any, Any]:
    """The image, row and column of each cell within its image's own ``counts`` of both."""
    inside = (torch.arange(rows, device=counts.device) < counts[:, :1])[:, :, None] & (
        torch.arange(columns, device=counts.device) < counts[:, 1:]
    )[:, None, :]
    cells = inside.nonzero()
    # Attention asks whether there is more than one, although its mask makes that immaterial.
    torch._check(cells.shape[0] > 1)
    return cells[:, 0], cells[:, 1], cells[:, 2]


def call_tower(
    original: Any, tower: Any, pixel_values: Any, image_sizes: Any = None, **options: Any
) -> Any:
    """Shows the tower one image, a row of all real patches, with their true places and mask."""
    if not torch.is_tensor(image_sizes):
        return original(tower, pixel_values, image_sizes, **options)
    side = tower.patch_size
    grids = tower.patch_conv(pixel_values.to(tower.patch_conv.weight.dtype)).permute(0, 2, 3, 1)
    image, row, column = _real_cells(image_sizes // side, *grids.shape[1:3])
    patches = grids[image, row, column].T[None, :, None]
    apart = (image[:, None] != image[None, :])[None, None]
    mask = apart.to(grids.dtype) * torch.finfo(grids.dtype).min
    rotate, places = tower.rotary_emb.forward, torch.stack([row, column], -1)
    with (
        overridden(tower.patch_conv, "forward", lambda _: patches),
        overridden(tower.rotary_emb, "forward", lambda hidden, _: rotate(hidden, places)),
        swapped(sys.modules[original.__module__], "generate_block_attention_mask", lambda *_: mask),
    ):
        return original(tower, pixel_values, [(side, side * image.shape[0])], **options)


def merge_patches(original: Any, merger: Any, image_features: Any, image_sizes: Any) -> Any:
    """Joins each square of neighbouring patches into one token."""
    if not torch.is_tensor(image_sizes):
        return original(merger, image_features, image_sizes)
    merge, counts = merger.spatial_merge_size, image_sizes // merger.patch_size
    squares = counts // merge
    rows, columns = squares[:, 0].max().item(), squares[:, 1].max().item()
    image, row, column = _real_cells(squares, rows, columns)
    areas, width = counts[:, 0] * counts[:, 1], counts[image, 1]
    corner = (areas.cumsum(0) - areas)[image] + (row * width + column) * merge
    inner = torch.arange(merge * merge, device=corner.device)
    index = corner[:, None] + inner // merge * width[:, None] + inner % merge
    # The model squeezes the first axis, and ONNX cannot squeeze one that may be longer than 1.
    return merger.merging_layer(image_features[index].transpose(1, 2).flatten(1))[None]
