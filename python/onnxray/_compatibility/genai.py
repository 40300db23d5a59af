"""Greedy decoding in onnxruntime-genai."""

import json
import os
import pathlib
import sys
from typing import Any

import numpy as np

from .._extras import import_with_extra, require
from .._files import write_text
from .._native import Error
from .._tensors import is_torch_tensor, to_numpy
from .._text import first_line

_CONFIG = "genai_config.json"


def _settings(file: pathlib.Path, config: Any) -> dict[str, Any]:
    describe = import_with_extra("_fusion.genai", "transformers_config").genai_config
    model = sys.modules["onnx_ir"].load(file)
    if (settings := describe(model, config.to_dict(), {}, file.name)) is None:
        raise Error(f"{file}: onnxruntime-genai serves text decoders with optimum's names only")
    return dict(settings)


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
