"""Scaled dot-product attention in forms that hold for every length."""

import functools
from collections.abc import Iterator
from typing import Any

import torch

from .model_code import Swap, library_files
from .registry import while_exporting


def contiguous_result(original: Any, *args: Any, **kwargs: Any) -> Any:
    """Makes the result contiguous: with a learned bias, its strides would change in export."""
    mask = kwargs.get("attn_mask", args[3] if len(args) > 3 else None)
    result = original(*args, **kwargs)
    if mask is None or not mask.is_floating_point():
        return result
    return result.clone(memory_format=torch.contiguous_format)


def _zero_where_masked(original: Any, *args: Any, **kwargs: Any) -> Any:
    mask = kwargs.get("attn_mask", args[3] if len(args) > 3 else None)
    result = original(*args, **kwargs)
    if mask is None or mask.is_floating_point():
        return result
    return result * mask.any(-1, keepdim=True)


def empty_rows(model: Any) -> Iterator[Swap]:
    """Only where keys are selected: elsewhere the product would keep runtimes from fusing."""
    if any(hasattr(file, "select_topk_indices") for file in library_files(model)):
        owner, name = torch.nn.functional, "scaled_dot_product_attention"
        yield owner, name, functools.partial(_zero_where_masked, getattr(owner, name))


def _attend(
    original: Any,
    module: Any,
    query: Any,
    key: Any,
    value: Any,
    attention_mask: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    length, mask = query.shape[2], attention_mask
    one_token = isinstance(length, torch.SymInt) and length.node.hint == 1
    if not one_token or args or kwargs.get("softcap") is not None:
        return original(module, query, key, value, mask, *args, **kwargs)
    if (groups := getattr(module, "num_key_value_groups", 1)) > 1:
        key, value = (
            t.unsqueeze(2).expand(-1, -1, groups, -1, -1).flatten(1, 2) for t in (key, value)
        )
    causal = kwargs.get("is_causal")
    if mask is None and (getattr(module, "is_causal", True) if causal is None else causal):
        rows = torch.arange(length, device=query.device)
        # As in transformers, a lone query sees every key.
        mask = (torch.arange(key.shape[2], device=query.device) <= rows[:, None]) | (
            rows.max() == 0
        )
    if (bias := kwargs.get("position_bias")) is not None:
        if mask is None:
            mask = bias
        elif mask.dtype == torch.bool:
            mask = torch.where(mask, bias, torch.finfo(bias.dtype).min)
        else:
            mask = mask + bias
    result = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, mask, kwargs.get("dropout", 0.0), scale=kwargs.get("scaling")
    )
    return result.transpose(1, 2).clone(memory_format=torch.contiguous_format), None


def for_any_length(implementations: dict[str, Any]) -> dict[str, Any]:
    """transformers' table of attention functions, with an SDPA that compares no length with 1."""
    return {**implementations, "sdpa": while_exporting(_attend)(implementations["sdpa"])}
