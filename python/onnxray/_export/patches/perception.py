"""Patches that models of images and sound need."""

from typing import Any

import torch

from . import constant_names, padded_images, plain_numbers, whole_patches
from .model_code import code_patch, mentioned, methods
from .registry import Patch


def _clamps(model: Any) -> bool:
    owner = getattr(model, "__self__", model)
    if not isinstance(owner, torch.nn.Module):
        return True
    # Bounds that are Python numbers become a Clip at once.
    has_scalar = any(each.numel() == 1 for each in (*owner.buffers(), *owner.parameters()))
    return has_scalar and not mentioned(owner).isdisjoint({"clamp", "clamp_", "clip"})


PERCEPTION = (
    code_patch(
        "padded_images",
        "a vision tower like Pixtral's cuts out each image in a Python loop",
        methods(padded_images.call_tower, "forward", ["generate_block_attention_mask", "meshgrid"]),
        methods(padded_images.merge_patches, "forward", ["merging_layer", "unfold"]),
    ),
    code_patch(
        "size_tensors",
        "torch.as_tensor and torch.linspace freeze the sizes that they get, as in Deformable DETR",
        plain_numbers.tensors_of_sizes,
    ),
    code_patch(
        "training_schedules",
        "EoMT branches on a buffer that only training changes",
        plain_numbers.schedules,
    ),
    code_patch(
        "whole_patches",
        "a Python branch on the image's size decides whether MobileViT resizes its features",
        methods(whole_patches.unfold, "unfolding", ["patch_height", "interpolate"]),
    ),
    Patch(
        "clip_bounds",
        "onnxscript loses the bounds of a Clip if one tensor is clamped twice, as in Gemma 4",
        "onnxscript.rewriter.rules.common._min_max_to_clip:FuseMaxMinToClip.compute_constants",
        constant_names.numbered,
        _clamps,
    ),
)
