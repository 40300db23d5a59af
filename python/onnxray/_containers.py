"""Looking inside the objects that hold a model's inputs and outputs, without importing them."""

import dataclasses
from collections.abc import Mapping
from typing import Any


def cache_fields(value: Any) -> dict[str, Any] | None:
    """The tensors of a transformers cache, or None for anything else."""
    if hasattr(value, "self_attention_cache") and hasattr(value, "cross_attention_cache"):
        return {
            "self_attention_cache": value.self_attention_cache,
            "cross_attention_cache": value.cross_attention_cache,
        }
    if hasattr(value, "layers") and hasattr(value, "get_seq_length"):
        return {
            "key_cache": [getattr(layer, "keys", None) for layer in value.layers],
            "value_cache": [getattr(layer, "values", None) for layer in value.layers],
        }
    return None


def named_fields(value: Any) -> Mapping[Any, Any] | None:
    """The members of a mapping, a cache or a dataclass, or None for anything else."""
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return cache_fields(value)
