"""Putting images and recordings in a prompt, where each stands as a run of its medium's token."""

import inspect
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from unittest import mock

import torch

from .._export.eager import Reference
from .settings import Settings, find

_MERGES = ("masked_scatter", "masked_scatter_", "index_put", "index_put_", "__setitem__")
# The length of text that makes a model look for a medium. Qwen2-Audio takes one token for a step
# of decoding.
_SHORTEST_TEXT = {"image": 1, "audio": 2}


class Run(NamedTuple):
    """The tokens that stand for one image or recording."""

    token: int
    length: int


class _CountedError(Exception):
    pass


class _MergeWatcher(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Stops the model where it writes a medium's features over the text's embeddings."""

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


def _named_token(settings: Settings, medium: str) -> Any:
    return find(settings, f"{medium}_token_id", f"{medium}_token_index")


def has_token(settings: Settings, medium: str) -> bool:
    return _named_token(settings, medium) is not None


def token_of(settings: Settings, medium: str) -> int:
    """``medium`` is "image" or "audio"."""
    if not isinstance(token := _named_token(settings, medium), int):
        raise ValueError(f"the config names no {medium} token")
    return token


def run_of(reference: Reference, settings: Settings, medium: str, item: Mapping[str, Any]) -> Run:
    """Runs the model to count an item's tokens, since each architecture has its own formula."""
    token = token_of(settings, medium)
    embedding = reference.model.get_input_embeddings().weight
    tokens = torch.full((1, _SHORTEST_TEXT[medium]), token, device=embedding.device)
    try:
        with (
            mock.patch.dict(os.environ, TRANSFORMERS_DISABLE_TORCH_CHECK="1"),
            mock.patch("torch._check_tensor_all_with"),
            _MergeWatcher((*tokens.shape, embedding.shape[-1])),
        ):
            reference({"input_ids": tokens, **item})  # type: ignore[dict-item]
    except _CountedError as counted:
        return Run(token, int(counted.args[0]))
    raise ValueError(f"the model does not put the {medium} in its text")


def joined(items: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The items' tensors end to end, padded with zeros where they differ in size."""

    def join(tensors: list[Any]) -> Any:
        shape = [max(sizes) for sizes in zip(*(each.shape[1:] for each in tensors), strict=True)]
        padded = [each.new_zeros(len(each), *shape) for each in tensors]
        for target, each in zip(padded, tensors, strict=True):
            target[tuple(map(slice, each.shape))] = each
        return torch.cat(padded)

    return {name: join([item[name] for item in items]) for name in items[0]}


def rows_of(media: Iterable[Sequence[Run]], batch: int) -> list[list[Run]]:
    """Shares out each medium's runs among the rows, in order."""
    rows: list[list[Run]] = [[] for _ in range(batch)]
    for runs in media:
        for index, run in enumerate(runs):
            rows[index // math.ceil(len(runs) / batch)].append(run)
    return rows


def room_for(row: Sequence[Run]) -> int:
    return sum(run.length + 1 for run in row)


def place(input_ids: Any, rows: Sequence[Sequence[Run]], end: int) -> None:
    """Writes each row's runs before position ``end``, with a word after each."""
    for index, row in enumerate(rows):
        start = end - room_for(row)
        for token, length in row:
            input_ids[index, start : start + length] = token
            start += length + 1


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
