"""Recomputes from the inputs the state that a cache keeps outside its tensors."""

import inspect
import warnings
from typing import Any

import torch


def _arguments(module: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    return {**dict(zip(inspect.signature(module.forward).parameters, args, strict=False)), **kwargs}


def _stored(layer: Any) -> Any:
    keys = getattr(layer, "keys", None)
    return keys.shape[-2] if keys is not None and keys.ndim == 4 else 0


def _is_dynamic(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and not size.node.expr.is_number


def _tokens_seen(layers: list[Any], arguments: dict[str, Any]) -> Any:
    from transformers.cache_utils import DynamicLayer

    for layer in layers:
        if type(layer) is DynamicLayer and _is_dynamic(_stored(layer)):
            return _stored(layer)
    tokens, mask = arguments.get("input_ids"), arguments.get("attention_mask")
    tokens = arguments.get("inputs_embeds") if tokens is None else tokens
    if tokens is not None and isinstance(mask, torch.Tensor) and mask.ndim == 2:
        return mask.shape[1] - tokens.shape[1]
    if tokens is not None and arguments.get("position_ids") is None:
        warnings.warn(
            "every layer of the cache has a sliding window, so past the window the exported model "
            "cannot know its position: give it attention_mask or position_ids",
            stacklevel=1,
        )
    return None


def call_with_true_length(original: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
    """Gives each sliding layer the number of tokens seen, which its truncated length hides."""
    from transformers.cache_utils import Cache, DynamicSlidingWindowLayer

    arguments = _arguments(module, args, kwargs)
    for cache in (value for value in arguments.values() if isinstance(value, Cache)):
        if hasattr(cache, "self_attention_cache"):
            # Outside the decoder, the tokens and the mask are the encoder's.
            if "encoder_hidden_states" not in arguments:
                continue
            cache = cache.self_attention_cache
        windows = [layer for layer in cache.layers if isinstance(layer, DynamicSlidingWindowLayer)]
        windows = [
            layer for layer in windows if isinstance(_stored(layer), torch.SymInt) or _stored(layer)
        ]
        # Those that onnxray flattened were widened to their true length.
        windows = [layer for layer in windows if not hasattr(layer, "_stands_for")]
        if windows and (seen := _tokens_seen(cache.layers, arguments)) is not None:
            for layer in windows:
                layer.cumulative_length = seen
    return original(module, *args, **kwargs)


def window_mask_sizes(original: Any, layer: Any, query_length: Any) -> tuple[Any, Any]:
    if getattr(layer, "record_past", False):
        return original(layer, query_length)  # type: ignore[no-any-return]
    return _stored(layer) + query_length, layer.cumulative_length - _stored(layer)


def call_without_cross_cache(original: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
    """Empties a cross-attention cache of dynamic length, so that the decoder fills it again."""
    arguments = _arguments(module, args, kwargs)
    if arguments.get("encoder_hidden_states") is not None:
        for cache in (v for v in arguments.values() if hasattr(v, "cross_attention_cache")):
            for index, layer in enumerate(cache.cross_attention_cache.layers):
                if _is_dynamic(_stored(layer)) and not layer.is_compileable:
                    layer.keys, layer.values, layer.is_initialized = None, None, False
                    cache.is_updated[index] = False
    return original(module, *args, **kwargs)


def start_from_zeros(
    original: Any, layer: Any, inputs: Any, state_idx: int = 0, **options: Any
) -> Any:
    """Gives a new cache a convolution state of zeros, in place of padding a short prompt."""
    width = options.get("conv_kernel_size")
    if width and not layer.is_conv_states_initialized[state_idx] and not layer.record_past:
        layer.lazy_initialization(conv_states=inputs, state_idx=state_idx, conv_kernel_size=width)
        layer.has_previous_state[state_idx] = True
    return original(layer, inputs, state_idx, **options)


def with_room_for_groups(
    original: Any, layer: Any, states: Any, mask: Any, length: Any, *args: Any, **kwargs: Any
) -> Any:
    """Lengthens a compressed cache to a place for each group of tokens, complete or not."""
    given = dict(zip(("group_size", "name"), args, strict=False)) | kwargs
    name, size = given.get("name", "indexer"), given.get("group_size", 1)
    if (held := layer.compressed_states.get(name)) is not None:
        tokens = mask.shape[1] - 1
        missing = torch.sym_max((tokens + size - 1) // size - held.shape[1], 0)
        layer.compressed_states[name] = torch.nn.functional.pad(held, (0, 0, 0, missing))
    return original(layer, states, mask, length, *args, **kwargs)
