"""Adapts the calls that transformers' generate() makes, so that they can be exported."""

import inspect
from typing import Any

import torch

from .._compare import max_diff
from . import leaves
from .cache_trees import is_cache
from .caches import make_dynamic_cache, make_encoder_decoder_cache
from .eager import Call, Reference
from .leaves import Path

# The tolerance for logits. A mask may select another kernel; wrong positions differ far more.
_SAME_LOGITS = 1e-2


def without_cross_attention(call: Call) -> Call:
    """Empties the cross-attention cache: traced with it filled, a decoder fails at step one."""
    if not any("encoder" in str(key) and leaves.tensors(value) for key, value in call.items()):
        return call
    return {
        key: make_encoder_decoder_cache(value.self_attention_cache, make_dynamic_cache([]))
        if hasattr(value, "cross_attention_cache")
        else value
        for key, value in call.items()
    }


def _with_mask_and_positions(call: Call, parameters: Any) -> Call | None:
    caches = [value for value in call.values() if is_cache(value)]
    given = {key for key, value in call.items() if torch.is_tensor(value)}
    if len(caches) != 1 or given - {"position_ids", "cache_position"} != {"input_ids"}:
        return None
    if caches[0].is_compileable:
        return None
    tokens, past = call["input_ids"], int(caches[0].get_seq_length())
    mask = tokens.new_ones(len(tokens), past + tokens.shape[1])
    added = {"attention_mask": mask, "position_ids": (mask.cumsum(-1) - 1)[:, past:]}
    return call | {k: v for k, v in added.items() if k in parameters and k not in given}


def with_padding_inputs(calls: list[Call], reference: Reference) -> list[Call]:
    """Puts back the mask and the positions, which generate() leaves out when nothing is padded.

    Without them the exported decoder could never take a batch of prompts of unequal lengths.
    """
    parameters = inspect.signature(getattr(reference.model, reference.method)).parameters
    if not hasattr(reference.model, "generate") or "attention_mask" not in parameters:
        return calls
    fuller = [found for call in calls if (found := _with_mask_and_positions(call, parameters))]
    if len(fuller) < len(calls):
        return calls
    before, after = reference.attempt(calls[-1]), reference.attempt(fuller[-1])
    return fuller if before is not None and max_diff(before, after)["abs"] < _SAME_LOGITS else calls


def _layer(call: Call, path: Path) -> Any:
    cache: Any = dict(leaves.walk(call)).get(path[:-1])
    index, _, field = str(path[-1]).partition(".")
    return cache.layers[int(index)] if is_cache(cache) and field in ("key", "value") else None


def grows(call: Call, path: Path) -> bool:
    """Whether the tensor is a key or a value that gets longer with each token."""
    layer = _layer(call, path)
    return layer is not None and not hasattr(layer, "max_cache_len")


def is_blank_layer(call: Call, path: Path, tensor: Any) -> bool:
    """Whether this is the tensor of shape (0,) with which transformers starts a cache layer."""
    return tuple(tensor.shape) == (0,) and _layer(call, path) is not None
