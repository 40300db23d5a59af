"""Greedy decoding in onnxruntime-genai."""

import json
import os
import pathlib
import sys
from typing import Any

import numpy as np

from .._extras import require
from .._files import write_text
from .._model import load
from .._native import Error
from .._tensors import is_torch_tensor, to_numpy
from .._text import first_line

_CONFIG = "genai_config.json"


def _settings(file: pathlib.Path, config: Any) -> dict[str, Any]:
    """What the runtime needs to know of a decoder whose file has optimum's names."""
    names, heads = load(file).inputs, config.num_attention_heads
    inputs = {name: name for name in ("input_ids", "attention_mask", "position_ids")}
    decoder = {
        "filename": file.name,
        "hidden_size": config.hidden_size,
        "head_size": getattr(config, "head_dim", None) or config.hidden_size // heads,
        "num_attention_heads": heads,
        "num_key_value_heads": getattr(config, "num_key_value_heads", None) or heads,
        "num_hidden_layers": config.num_hidden_layers,
        "inputs": {role: name for role, name in inputs.items() if name in names},
    }
    # The runtime wants an end token. One outside the vocabulary is never generated.
    end = config.vocab_size if config.eos_token_id is None else config.eos_token_id
    return {
        "model": {
            "type": "decoder",
            "decoder": decoder,
            "context_length": config.max_position_embeddings,
            "vocab_size": config.vocab_size,
            "eos_token_id": end,
            "pad_token_id": end[0] if isinstance(end, list) else end,
        },
        "search": {"past_present_share_buffer": False},
    }


def _open(genai: Any, path: pathlib.Path, transformers_config: Any) -> Any:
    if not path.exists():
        raise Error(f"{path}: no such file; check the path")
    folder = path if path.is_dir() else path.parent
    if not (folder / _CONFIG).exists():
        if transformers_config is None or path.is_dir():
            raise Error(f"{folder}: it has no {_CONFIG}; give the file and transformers_config")
        write_text(folder / _CONFIG, json.dumps(_settings(path, transformers_config), indent=2))
    try:
        config = genai.Config(str(folder))
        if not path.is_dir():
            config.overlay(json.dumps({"model": {"decoder": {"filename": path.name}}}))
        return genai.Model(config)
    except RuntimeError as error:
        raise Error(f"{path}: onnxruntime-genai cannot load it: {first_line(error)}") from None


def onnx_generate_with_genai(
    model_or_path: Any,
    input_ids: Any,
    max_new_tokens: int = 100,
    return_session: bool = False,
    transformers_config: Any = None,
) -> Any:
    """As :func:`onnx_generate`, in onnxruntime-genai, for prompts without padding.

    The model is a file, its folder, or the session that ``return_session`` adds to the result. If
    the folder has no ``genai_config.json``, one is written from ``transformers_config``.
    """
    require("onnx_generate_with_genai", "onnxruntime_genai")
    import onnxruntime_genai as genai

    genai.disable_telemetry_events()
    prompts = to_numpy(input_ids)
    if prompts.ndim != 2 or not prompts.size:
        raise ValueError("input_ids must have the shape (batch, length)")
    model = model_or_path
    if isinstance(model, str | os.PathLike):
        model = _open(genai, pathlib.Path(model), transformers_config)
    elif not isinstance(model, genai.Model):
        raise TypeError(f"the model is a path or a session of genai, not {type(model).__name__}")
    try:
        parameters = genai.GeneratorParams(model)
        length = prompts.shape[1] + max_new_tokens
        parameters.set_search_options(do_sample=False, max_length=length, batch_size=len(prompts))
        generator = genai.Generator(model, parameters)
        generator.append_tokens(prompts.astype(np.int32))
        columns = [prompts]
        while not generator.is_done() and len(columns) <= max_new_tokens:
            generator.generate_next_token()
            columns.append(np.array(generator.get_next_tokens()))
    except RuntimeError as error:
        raise Error(f"onnxruntime-genai failed: {first_line(error)}") from None
    tokens = np.column_stack(columns).astype(np.int64)
    generated = sys.modules["torch"].from_numpy(tokens) if is_torch_tensor(input_ids) else tokens
    return (generated, model) if return_session else generated
