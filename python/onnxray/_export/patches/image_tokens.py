"""Models that split their image features into a Python list, only to join them again."""

import sys
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from ..subgraphs import is_symbolic
from .registry import swapped


def in_one_piece(original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
    """Leaves the images' lengths a tensor, and a split by them undone."""
    to_list, split, kept = FakeTensor.tolist, torch.Tensor.split, []

    def listed(lengths: Any) -> Any:
        is_of_images = sys._getframe(1).f_code.co_name == "get_image_features" and lengths.ndim == 1
        if not is_of_images or not is_symbolic(lengths.shape[0]):
            return to_list(lengths)
        kept.append(lengths)
        return lengths

    def whole_or(plain: Any) -> Any:
        def pieces(tensor: Any, *args: Any, **kwargs: Any) -> Any:
            if args and any(args[0] is lengths for lengths in kept):
                return (tensor,)
            return plain(tensor, *args, **kwargs)

        return pieces

    with (
        swapped(FakeTensor, "tolist", listed),
        swapped(torch.Tensor, "split", whole_or(split)),
        swapped(torch, "split", whole_or(torch.split)),
    ):
        return original(model, *args, **kwargs)


def as_one_image(original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
    """For a model that lists the rows of its projector's result."""
    hook = model.multi_modal_projector.register_forward_hook(
        lambda module, inputs, features: features.flatten(0, 1).unsqueeze(0)
    )
    with hook:
        return original(model, *args, **kwargs)


def add_at_tokens(original: Any, model: Any, hidden: Any, is_image: Any, features: Any) -> Any:
    """Like the embedding of images, ignores the features of an image that no token stands for."""
    return hidden + torch.zeros_like(hidden).masked_scatter(
        is_image[..., None], features.to(hidden)
    )
