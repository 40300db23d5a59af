"""Putting images in a prompt, where each stands as a run of one special token."""

import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any
from unittest import mock

import torch

from .._export.eager import Reference
from .settings import Settings, find

_MERGES = ("masked_scatter", "masked_scatter_", "index_put", "index_put_", "__setitem__")


class _CountedError(Exception):
    pass


class _MergeWatcher(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Stops the model where it writes an image's features over the text's embeddings."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        values = [*args, *(kwargs or {}).values()]
        if getattr(function, "__name__", "") in _MERGES and values[0].shape == self.shape:
            sources = [v for v in values[1:] if torch.is_tensor(v) and v.is_floating_point()]
            if sources:
                raise _CountedError(sources[0].numel() // self.shape[-1])
        return function(*args, **(kwargs or {}))


def image_token(settings: Settings) -> int:
    token = find(settings, "image_token_id", "image_token_index")
    if not isinstance(token, int):
        raise ValueError("the config names no image token")
    return token


def count_tokens(reference: Reference, token: int, image: Mapping[str, Any]) -> int:
    """Runs the model to count an image's tokens, since each architecture has its own formula."""
    embedding = reference.model.get_input_embeddings().weight
    tokens = torch.full((1, 1), token, device=embedding.device)
    try:
        with (
            mock.patch.dict(os.environ, TRANSFORMERS_DISABLE_TORCH_CHECK="1"),
            mock.patch("torch._check_tensor_all_with"),
            _MergeWatcher((1, 1, embedding.shape[-1])),
        ):
            reference({"input_ids": tokens, **image})  # type: ignore[dict-item]
    except _CountedError as counted:
        return int(counted.args[0])
    raise ValueError("the model does not put the image in its text")


def joined(images: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The images' tensors end to end, padded with zeros where they differ in size."""

    def join(tensors: list[Any]) -> Any:
        shape = [max(sizes) for sizes in zip(*(each.shape[1:] for each in tensors), strict=True)]
        padded = [each.new_zeros(len(each), *shape) for each in tensors]
        for target, each in zip(padded, tensors, strict=True):
            target[tuple(map(slice, each.shape))] = each
        return torch.cat(padded)

    return {name: join([image[name] for image in images]) for name in images[0]}


def rows_of(counts: Sequence[int], batch: int) -> list[list[int]]:
    """The images of each row, in order."""
    share = -(-len(counts) // batch)
    return [list(counts[row * share : (row + 1) * share]) for row in range(batch)]


def room_for(rows: Sequence[Sequence[int]]) -> int:
    return max(sum(row) + len(row) for row in rows)


def place(whole: dict[str, Any], rows: Sequence[Sequence[int]], token: int, end: int) -> None:
    """Writes each row's images before position ``end``, with a word after each."""
    for index, row in enumerate(rows):
        start = end - sum(row) - len(row)
        for count in row:
            whole["input_ids"][index, start : start + count] = token
            start += count + 1
    if "token_type_ids" in whole:
        whole["token_type_ids"] = (whole["input_ids"] == token).long()


def grid_positions(model: Any, whole: Mapping[str, Any], token: int, grids: Any) -> Any:
    """Time, row and column of each token, as the model's own generate() would find them."""
    owner = next(each for each in model.modules() if hasattr(each, "get_rope_index"))
    offered = {
        "input_ids": whole["input_ids"],
        "mm_token_type_ids": (whole["input_ids"] == token).int(),
        "image_grid_thw": grids,
        "attention_mask": whole.get("attention_mask"),
    }
    taken = inspect.signature(owner.get_rope_index).parameters
    return owner.get_rope_index(**{name: offered[name] for name in offered if name in taken})[0]


def token_of(settings, medium):
    return image_token(settings)
