"""Phi-4's image embedding, which lays out each image's crops in a Python loop.

An image's tokens are the rows of its crops put side by side, each ending in a line break; then a
separator; then the rows of the whole image at low resolution, likewise. Here each token works out
which of those it is.
"""

from typing import Any

import torch


def _extents(mask: Any, across: Any, down: Any) -> tuple[Any, Any]:
    """The rows and columns of features that are not padding. Crop 0 is the whole image."""
    crop = torch.arange(mask.shape[1], device=mask.device)[None, :] - 1
    real, mask = (crop >= 0) & (crop < (across * down)[:, None]), mask[:, :, ::2, ::2].long()
    on_left, on_top = real & (crop % across[:, None] == 0), real & (crop < across[:, None])
    return (mask[..., 0].sum(-1) * on_left).sum(-1), (mask[:, :, 0].sum(-1) * on_top).sum(-1)


def _causal_without_padding(encoder: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """transformers drops a mask that hides nothing, and SDPA then obeys the layers' is_causal."""
    mask, attention = kwargs.get("attention_mask"), encoder.layers[0].self_attn
    if mask is None or not attention.is_causal or attention.config._attn_implementation != "sdpa":
        return None
    index = torch.arange(mask.shape[-1], device=mask.device)
    padded = (~mask).long().sum() > 0
    return args, kwargs | {"attention_mask": mask & ((index <= index[:, None]) | padded)}


def _image_tokens(embedding: Any, pixels: Any, sizes: Any, mask: Any) -> Any:
    """The features of all the images' tokens, in order."""
    pixels = pixels.flatten(0, 1).to(embedding.img_projection_up.weight.dtype)
    encoder = embedding.img_processor.encoder
    with encoder.register_forward_pre_hook(_causal_without_padding, with_kwargs=True):
        features = embedding.get_img_features(pixels, attention_mask=mask.flatten(0, 1).bool())
    side, width = round(features.shape[1] ** 0.5), features.shape[2]
    across, down = sizes[:, 1] // embedding.crop_size, sizes[:, 0] // embedding.crop_size
    rows, columns = _extents(mask, across, down)
    detail = rows * (columns + 1)
    counts = detail + 1 + side * (side + 1)
    rank = torch.arange(counts.sum().item(), device=counts.device)
    image = (rank[:, None] >= counts.cumsum(0)[None, :-1]).sum(1)
    offset = rank - (counts.cumsum(0) - counts)[image]
    overview, separator = offset > detail[image], offset == detail[image]
    offset = torch.where(overview, offset - detail[image] - 1, offset)
    length = torch.where(overview, side, columns[image])
    row, column = offset // (length + 1), offset % (length + 1)
    crop = torch.where(overview, 0, 1 + row // side * across[image] + column // side)
    source = 2 + ((image * mask.shape[1] + crop) * side + row % side) * side + column % side
    source = torch.where(separator, 0, torch.where(column == length, 1, source))
    marks = embedding.global_img_feature_extensor, embedding.sub_img_feature_extensor
    table = torch.cat([each.reshape(-1, width) for each in (*marks, features)])
    hidden = torch.nn.functional.gelu(embedding.img_projection_up(table))
    return embedding.img_projection_down(hidden)[source]


def embed(original: Any, module: Any, input_ids: Any, inputs_embeds: Any, **given: Any) -> Any:
    names = ("image_pixel_values", "image_sizes", "image_attention_mask")
    if any(given.get(name) is None for name in names):
        return original(module, input_ids, inputs_embeds, **given)
    tokens = _image_tokens(module.image_embed, *(given.pop(name) for name in names))
    embeds = original(module, input_ids, inputs_embeds, **given)
    is_image = (input_ids == module.image_token_id)[..., None]
    return embeds.masked_scatter(is_image, tokens.to(embeds.dtype))
