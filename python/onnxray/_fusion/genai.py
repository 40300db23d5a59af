"""Describes a text decoder to onnxruntime-genai."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import onnx_ir as ir

from .matching import FUSED_TYPES, dims

_TEXT_INPUTS = ("input_ids", "attention_mask", "position_ids")
_PAST, _PRESENT = "past_key_values.%d.", "present.%d."
_LENGTH_SETTINGS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
# For a model without a limit of its own, such as one with ALiBi.
_DEFAULT_CONTEXT = 2048
_GENAI_ROPE_THRESHOLD = 4096
# The settings of generation that both libraries have, with transformers' defaults.
_SEARCH = {
    "do_sample": False,
    "temperature": 1.0,
    "top_k": 50,
    "top_p": 1.0,
    "repetition_penalty": 1.0,
    "num_beams": 1,
    "num_return_sequences": 1,
    "length_penalty": 1.0,
    "min_length": 0,
}


def _cache_names(pattern: str, layers: int) -> list[str]:
    return [pattern % layer + part for layer in range(layers) for part in ("key", "value")]


def _cache_layout(cache: list[ir.Value]) -> tuple[int, int] | None:
    """The heads and the head size, if every tensor has the same ones and grows with the text."""
    layouts = {(value.dtype, dims(value)[1::2]) for value in cache}
    if len(layouts) != 1 or any(len(dims(value)) != 4 for value in cache):
        return None
    if any(isinstance(dims(value)[2], int) for value in cache):
        return None
    dtype, (heads, size) = layouts.pop()
    if dtype in FUSED_TYPES and isinstance(heads, int) and isinstance(size, int):
        return heads, size
    return None


def _first(settings: list[Mapping[str, Any]], *names: str) -> Any:
    found = (each.get(name) for each in settings for name in names)
    return next((value for value in found if value is not None), None)


def _token_ids(settings: list[Mapping[str, Any]], name: str, vocabulary: int) -> list[int]:
    given = _first(settings, name)
    listed = [] if given is None else [given] if isinstance(given, int) else given
    return [token for token in listed if 0 <= token < vocabulary]


def _model_type(settings: list[Mapping[str, Any]]) -> str:
    """Where long RoPE changes its frequencies, transformers computes the cache again.

    genai does so only for the type "phi3", and only at that model's threshold.
    """
    rope = _first(settings, "rope_parameters", "rope_scaling") or {}
    threshold = _first(settings, "original_max_position_embeddings")
    is_long = _first([rope], "rope_type", "type") == "longrope"
    return "phi3" if is_long and threshold == _GENAI_ROPE_THRESHOLD else "decoder"


def genai_config(
    model: ir.Model, config: Mapping[str, Any], generation: Mapping[str, Any], filename: str
) -> dict[str, Any] | None:
    """The content of genai_config.json, or None if onnxruntime-genai cannot serve the model."""
    inputs = {value.name: value for value in model.graph.inputs}
    outputs = {value.name: value for value in model.graph.outputs}
    text = [name for name in _TEXT_INPUTS if name in inputs]
    layers = (len(inputs) - len(text)) // 2
    past, present = _cache_names(_PAST, layers), _cache_names(_PRESENT, layers)
    if set(inputs) != {*text, *past} or set(outputs) != {"logits", *present}:
        return None
    if text[:2] != ["input_ids", "attention_mask"] or any(
        len(dims(inputs[name])) != 2 for name in text
    ):
        return None
    layout, logits = _cache_layout([inputs[name] for name in past]), dims(outputs["logits"])
    if layout is None or len(logits) != 3 or not isinstance(vocabulary := logits[2], int):
        return None
    heads, head_size = layout
    sizes = [config.get("text_config") or {}, config]
    context = _first(sizes, *_LENGTH_SETTINGS) or _DEFAULT_CONTEXT
    query_heads = _first(sizes, "num_attention_heads", "n_head") or heads
    start, ends, padding = (
        _token_ids([generation, *sizes], f"{kind}_token_id", vocabulary)
        for kind in ("bos", "eos", "pad")
    )
    # genai needs an end token. For a model without one, this is the least likely to be generated.
    ends = ends or padding or [vocabulary - 1]
    decoder: dict[str, Any] = {
        "filename": filename,
        "session_options": {"provider_options": []},
        "num_hidden_layers": layers,
        "num_attention_heads": query_heads,
        "num_key_value_heads": heads,
        "head_size": head_size,
        "hidden_size": _first(sizes, "hidden_size", "n_embd") or query_heads * head_size,
        "inputs": {name: name for name in text}
        | {"past_key_names": _PAST + "key", "past_value_names": _PAST + "value"},
        "outputs": {"logits": "logits"}
        | {"present_key_names": _PRESENT + "key", "present_value_names": _PRESENT + "value"},
    }
    search = {name: _first([generation, _SEARCH], name) for name in _SEARCH}
    return {
        "model": {
            "type": _model_type(sizes),
            "vocab_size": vocabulary,
            "context_length": context,
            "bos_token_id": (start or ends)[0],
            "eos_token_id": ends,
            "pad_token_id": (padding or ends)[0],
            "decoder": decoder,
        },
        # The graph takes the length of the past from its shape, so a longer buffer would be wrong.
        "search": search | {"max_length": context, "past_present_share_buffer": False},
    }
