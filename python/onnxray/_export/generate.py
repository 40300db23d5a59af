"""Greedy decoding on an exported decoder."""

import importlib.util
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._evaluators.runtime import OnnxruntimeEvaluator
from .._inspect import info as model_info
from .._model import load
from .._native import Error
from .._tensors import is_torch_tensor, to_numpy

_TYPES = {"float": "float32", "double": "float64"}
_STEP_INPUTS = ("input_ids", "attention_mask", "position_ids", "cache_position")
# One dimension of a shape, whose name may be an expression such as Max(1, s0).
_DIMENSION = re.compile(r"(?:\([^()]*\)|[^,])+")


class _Declared(NamedTuple):
    name: str
    type: str
    shape: list[int | str]


class _LibrarySession(OnnxruntimeEvaluator):
    """What decoding needs of an InferenceSession, where onnxruntime's Python package is absent."""

    def __init__(self, source: Any) -> None:
        super().__init__(model := load(source))
        self._facts = model_info(model).to_dict()

    def _declared(self, side: str) -> list[_Declared]:
        declared = []
        for each in self._facts[side]:
            dtype, _, shape = each["type"].removesuffix("]").partition("[")
            sizes = [int(x) if x.isdecimal() else x for x in _DIMENSION.findall(shape)]
            declared.append(_Declared(each["name"], dtype, sizes))
        return declared

    def get_inputs(self) -> list[_Declared]:
        return self._declared("inputs")

    def get_outputs(self) -> list[_Declared]:
        return self._declared("outputs")


def _session(model: Any) -> Any:
    if hasattr(model, "get_inputs"):
        return model
    model = getattr(model, "model_proto", model)
    if not importlib.util.find_spec("onnxruntime"):
        return _LibrarySession(model)
    onnxruntime = importlib.import_module("onnxruntime")
    source = model.SerializeToString() if hasattr(model, "SerializeToString") else os.fspath(model)
    try:
        return onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise Error(f"cannot load the model: {error}") from None


def _dtype(info: Any) -> Any:
    name = info.type.removeprefix("tensor(").removesuffix(")")
    return np.dtype(_TYPES.get(name, name))


def _empty_cache(info: Any, batch: int) -> Any:
    if not info.name.startswith(("past", "cache")):
        raise Error(f"onnx_generate cannot make the input {info.name!r}: it runs text decoders")
    sizes = [size if isinstance(size, int) else None for size in info.shape]
    sizes[:1] = [batch] if sizes[:1] == [None] else sizes[:1]
    if sizes.count(None) > 1:
        raise Error(f"only the batch and the length of {info.name} may be dynamic: {info.shape}")
    return np.zeros([size or 0 for size in sizes], _dtype(info))


def _successors(past: Sequence[str], outputs: Sequence[str]) -> dict[str, str]:
    """The output that feeds each cache input at the next step: by name, or else in order."""
    named = {name: name.replace("past_key_values", "present") for name in past}
    if set(named.values()) <= set(outputs):
        return named
    if len(past) != len(outputs):
        raise Error(f"the model takes {len(past)} cache tensors, but returns {len(outputs)}")
    return dict(zip(past, outputs, strict=True))


def onnx_generate(
    model_or_path: Any,
    input_ids: Any,
    attention_mask: Any = None,
    eos_token_id: int | Sequence[int] | None = 2,
    max_new_tokens: int = 100,
    return_session: bool = False,
    *,
    pad_token_id: int | None = None,
) -> Any:
    """Returns ``input_ids`` followed by the likeliest tokens, as generate(do_sample=False) does.

    A row that has ended is filled with ``pad_token_id``, or else with the end token. With
    ``return_session``, the session and the feeds of the next step are returned too.
    """
    tokens = to_numpy(input_ids).astype(np.int64)
    mask = np.ones_like(tokens) if attention_mask is None else to_numpy(attention_mask)
    if tokens.ndim != 2 or not tokens.size or mask.shape != tokens.shape:
        raise ValueError("input_ids and attention_mask must have one shape, (batch, length)")
    if not mask[:, -1].all():
        raise ValueError("prompts must be padded on the left")
    session = _session(model_or_path)
    inputs = {info.name: info for info in session.get_inputs()}
    if "input_ids" not in inputs:
        raise Error(f"the model has no input named input_ids, only {list(inputs)}")
    if "attention_mask" not in inputs and not mask.all():
        raise Error("the model takes no attention_mask, so prompts cannot be padded")
    outputs = [info.name for info in session.get_outputs()]
    logits = "logits" if "logits" in outputs else outputs[0]
    past = {
        n: _empty_cache(info, len(tokens)) for n, info in inputs.items() if n not in _STEP_INPUTS
    }
    successors = _successors(list(past), [n for n in outputs if n != logits]) if past else {}
    ends = np.array([] if eos_token_id is None else eos_token_id, np.int64).reshape(-1)
    filler = pad_token_id if pad_token_id is not None else next(iter(ends), 0)
    ended, cached = np.zeros(len(tokens), bool), 0

    def feeds() -> dict[str, Any]:
        positions = np.maximum(mask.cumsum(-1) - 1, 0)
        step = tokens[:, cached:], mask, positions[:, cached:], np.arange(cached, mask.shape[1])
        named = zip(_STEP_INPUTS, step, strict=True)
        return {n: value.astype(_dtype(inputs[n])) for n, value in named if n in inputs} | past

    for _ in range(max_new_tokens):
        try:
            results = dict(zip(outputs, session.run(None, feeds()), strict=True))
        except Exception as error:
            raise Error(f"the model failed on {tokens.shape[1]} tokens: {error}") from None
        scores = results[logits].reshape(len(tokens), -1, results[logits].shape[-1])[:, -1]
        if np.isnan(scores[~ended]).any():
            raise Error(f"the logits are NaN after {tokens.shape[1]} tokens")
        chosen = np.where(ended, filler, scores.argmax(-1))
        past = {name: results[output] for name, output in successors.items()}
        cached = tokens.shape[1] if past else 0
        tokens = np.column_stack([tokens, chosen])
        mask = np.pad(mask, ((0, 0), (0, 1)), constant_values=1)
        ended |= np.isin(chosen, ends)
        if ended.all():
            break
    generated = sys.modules["torch"].from_numpy(tokens) if is_torch_tensor(input_ids) else tokens
    return (generated, session, feeds()) if return_session else generated
