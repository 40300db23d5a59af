"""A model from the hub or a folder: the trained one, or a small copy with random weights."""

import os
from typing import Any

import torch
import transformers

from .._describe import first_line
from .._native import Error

# The most that the small copy keeps of each size, under transformers' common names.
_LAYERS, _HEADS, _HEAD_SIZE, _VOCABULARY = 2, 4, 16, 1024
_INNER_SIZES = ("intermediate_size", "moe_intermediate_size", "n_inner", "ffn_dim")

# Ten times the usual spread. With the usual one attention is nearly uniform, and a wrong mask or
# position hardly moves the logits.
_WEIGHT_SPREAD = 0.2


def _explain(model_id: str, error: Exception) -> Error:
    causes = []
    cause: BaseException | None = error
    while cause is not None:
        causes.append(type(cause).__name__)
        cause = cause.__cause__ or cause.__context__
    if os.path.isdir(model_id):
        advice = first_line(error)
    elif "GatedRepoError" in causes:
        advice = "the model is gated; accept its terms on huggingface.co and run `hf auth login`"
    elif {"RepositoryNotFoundError", "HFValidationError", "HfHubHTTPError"} & set(causes):
        advice = "this is neither a folder nor a model that the hub gives; check the id"
    elif "LocalEntryNotFoundError" in causes:
        advice = "the hub is out of reach and the model is not cached; connect, or give a folder"
    else:
        advice = first_line(error)
    return Error(f"{model_id}: {advice}")


def _shrink(config: Any) -> None:
    def limit(name: str, most: int) -> None:
        if isinstance(size := getattr(config, name, None), int) and size > most:
            setattr(config, name, most)

    heads = config.num_attention_heads
    if groups := getattr(config, "num_key_value_heads", None):
        config.num_key_value_heads = min(groups, _HEADS if groups == heads else _HEADS // 2)
    if heads > _HEADS:
        config.num_attention_heads = _HEADS
    head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
    # Rotary settings often spell out the head's size, so only a plain head can be narrowed.
    tied = hasattr(config, "rotary_dim") or "factor" in str(getattr(config, "rope_parameters", ""))
    head_size = head_size if tied else min(head_size, _HEAD_SIZE)
    config.hidden_size = config.num_attention_heads * head_size
    if vars(config).get("head_dim"):
        config.head_dim = head_size
    for name in _INNER_SIZES:
        limit(name, 2 * config.hidden_size)
    if kinds := vars(config).get("layer_types"):
        config.layer_types = list(dict.fromkeys(kinds)) if len(set(kinds)) > 1 else kinds[:_LAYERS]
        config.num_hidden_layers = len(config.layer_types)
    elif not hasattr(config, "attention_layers"):
        limit("num_hidden_layers", _LAYERS)
    limit("vocab_size", _VOCABULARY)
    for name in ("pad_token_id", "bos_token_id", "eos_token_id"):
        limit(name, config.vocab_size - 1)
    config.initializer_range = _WEIGHT_SPREAD


def load_decoder(model_id: str, trained: bool) -> Any:
    try:
        config = transformers.AutoConfig.from_pretrained(model_id, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise _explain(model_id, error) from error
    generates = any(
        name.endswith(("ForCausalLM", "LMHeadModel"))
        for name in config.architectures or ["ForCausalLM"]
    )
    known = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if (
        not generates
        or not known
        or config.is_encoder_decoder
        or not hasattr(config, "num_attention_heads")
    ):
        raise Error(
            f"{model_id}: validate takes text-generation models with attention, "
            f"and this {config.model_type} is none"
        )
    factory = transformers.AutoModelForCausalLM
    try:
        if trained:
            return factory.from_pretrained(
                model_id, dtype=torch.float32, trust_remote_code=False
            ).eval()
        _shrink(config)
        return factory.from_config(config, dtype=torch.float32, trust_remote_code=False).eval()
    except (OSError, ValueError) as error:
        raise _explain(model_id, error) from error
