"""Greedy decoding on an exported model."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._native import Error
from .._parts import names, positions, running
from .._parts.sessions import Opened, open_model
from .._tensors import is_torch_tensor, to_numpy

_STEP_INPUTS = ("input_ids", "attention_mask", "position_ids", "cache_position", "token_type_ids")
# Processors give these too, and the files derive them from the tokens.
_SPARE = ("mm_token_type_ids", "num_img_tokens")
# onnx-diagnostic's, for a model without a config.
_USUAL_END = 2
_FROM_CONFIG: Any = object()


def _successors(past: Sequence[str], outputs: Sequence[str]) -> dict[str, str]:
    """The output that feeds each cache input at the next step: by name, or else in order."""
    named = {name: name.replace("past_key_values", "present") for name in past}
    if set(named.values()) <= set(outputs):
        return named
    if len(past) != len(outputs):
        raise Error(f"the model takes {len(past)} cache tensors, but returns {len(outputs)}")
    return dict(zip(past, outputs, strict=True))


@dataclasses.dataclass
class _Decoding:
    """The state between steps. ``first`` has the inputs that only the first step takes."""

    model: Opened
    step: Callable[[dict[str, Any]], Mapping[str, Any]]
    tokens: Any
    # The prompt's tensors that grow by a column for each token: the mask, and so on.
    columns: dict[str, Any]
    first: dict[str, Any]
    tokens_name: str = "input_ids"

    def __post_init__(self) -> None:
        decoder, self._cached = self.model.decoder, 0
        outputs = [each.name for each in decoder.get_outputs()]
        self._logits = "logits" if "logits" in outputs else outputs[0]
        self._past = {
            each.name: running.empty_cache(each, len(self.tokens))
            for each in decoder.get_inputs()
            if each.name.startswith(("past", "cache")) and each.name not in _STEP_INPUTS
            if not names.is_cross_cache(each.name)
        }
        others = [name for name in outputs if name != self._logits]
        self._successors = _successors(list(self._past), others) if self._past else {}

    def feeds(self) -> dict[str, Any]:
        new, total = slice(self._cached, None), self.tokens.shape[1]
        feeds = {**self.columns, self.tokens_name: self.tokens[:, new]}
        feeds["cache_position"] = np.arange(self._cached, total)
        if "position_ids" in feeds:
            feeds["position_ids"] = feeds["position_ids"][..., new]
        inputs = {k: v for part in self.model.parts.values() for k, v in part.inputs.items()}
        inputs[self.tokens_name] = inputs["input_ids"]
        given = feeds | (self.first if not self._cached else {})
        typed = {n: x.astype(running.dtype_of(inputs[n])) for n, x in given.items() if n in inputs}
        return typed | self._past

    def scores(self) -> Any:
        try:
            results = self.step(self.feeds())
        except Error as error:
            where = f"after {self._cached} tokens" if self._cached else "on its first step"
            raise Error(f"the model failed {where}: {error}") from None
        self._past = {name: results[output] for name, output in self._successors.items()}
        logits = results[self._logits]
        return logits.reshape(len(self.tokens), -1, logits.shape[-1])[:, -1].astype(np.float32)

    def append(self, chosen: Any) -> None:
        self._cached = self.tokens.shape[1] if self._past else 0
        self.tokens = np.column_stack([self.tokens, chosen])
        for name, earlier in self.columns.items():
            last = earlier[..., -1:]
            new = np.full_like(last, name == "attention_mask")
            if name == "position_ids":
                new += earlier.reshape(-1, *earlier.shape[-2:]).max(axis=(0, 2))[:, None] + 1
            self.columns[name] = np.concatenate([earlier, new], axis=-1)


def _of_encoder_decoder(model: Opened, source: Any, given: dict[str, Any]) -> _Decoding:
    settings, inputs = model.settings or {}, model.parts[names.ENCODER].inputs
    main = next(name for name in inputs if name != "attention_mask")
    first = {main: source, "attention_mask": np.ones(source.shape[:2], np.int64)} | given
    if not source.size:
        raise ValueError(f"{main} is empty")
    tokens = first.pop("decoder_input_ids", np.zeros((1, 0), np.int64))
    if tokens.ndim != 2 or len(tokens) not in (1, len(source)):
        raise ValueError(f"decoder_input_ids must have the shape ({len(source)}, length)")
    tokens = np.broadcast_to(tokens, (len(source), tokens.shape[1]))
    start = settings.get("decoder_start_token_id", settings.get("bos_token_id"))
    if start is None and not tokens.size:
        raise Error("the config names no token that starts an answer; give decoder_input_ids")
    # Whisper's prompts and Donut's tasks start with tokens of their own.
    starts_freely = "no_timestamps_token_id" in settings or "encoder" in settings
    if not tokens.size or (start is not None and not starts_freely and start not in tokens[:, 0]):
        tokens = np.column_stack([np.full(len(source), start), tokens])
    decoding = running.EncoderDecoder(model.parts)
    return _Decoding(model, decoding.step, tokens.astype(np.int64), {}, first, "decoder_input_ids")


def _of_decoder(model: Opened, tokens: Any, given: dict[str, Any]) -> _Decoding:
    inputs = {name: x for part in model.parts.values() for name, x in part.inputs.items()}
    mask = given.pop("attention_mask", np.ones_like(tokens))
    if "input_ids" not in inputs:
        raise Error(f"the model has no input named input_ids, only {list(inputs)}")
    outputs = [each.name for each in model.decoder.get_outputs()]
    if "encoder_hidden_states" in inputs or outputs[0] == names.ENCODED:
        raise Error("this is an encoder, or half of an encoder-decoder, whose folder is needed")
    if not tokens.size:
        raise ValueError("input_ids is empty")
    if tokens.ndim != 2 or mask.shape != tokens.shape:
        raise ValueError("input_ids and attention_mask must have one shape, (batch, length)")
    if not mask[:, -1].all():
        raise ValueError("prompts must be padded on the left")
    if "attention_mask" not in inputs and not mask.all():
        raise Error("the model takes no attention_mask, so prompts cannot be padded")
    columns = {"attention_mask": mask, "position_ids": positions.in_a_row(mask)}
    if "position_ids" in inputs and len(inputs["position_ids"].shape) == 3:
        grids = given.get("image_grid_thw", ())
        columns["position_ids"] = positions.on_grids(tokens, mask, grids, model.settings or {})
    columns["token_type_ids"] = np.zeros_like(tokens)
    columns |= {name: given.pop(name) for name in columns if name in given}
    if "audio_input_features" in given:
        # Phi-4's feature extractor gives a single recording no mask.
        given.setdefault("audio_attention_mask", np.ones(given["audio_input_features"].shape[:2]))
    if names.WHOLE not in model.parts:
        step = functools.partial(running.multimodal_step, model.parts)
        return _Decoding(model, step, tokens, columns, given)
    made = (*_STEP_INPUTS, "past", "cache")
    if others := [name for name in inputs if not name.startswith(made)]:
        raise Error(f"onnx_generate cannot make the input {others[0]!r}: it runs text decoders")
    return _Decoding(model, model.parts[names.WHOLE].__call__, tokens, columns, {})


def _choice(settings: Mapping[str, Any], kind: str, name: str) -> int:
    known = {key.strip("<|>"): token for key, token in settings.get(f"{kind}_to_id", {}).items()}
    if name not in known:
        raise ValueError(f"the model does not know {name!r}, only: {', '.join(known) or 'none'}")
    return int(known[name])


def _start_transcript(
    decoding: _Decoding, settings: Mapping[str, Any], language: str | None, task: str | None
) -> None:
    """Whisper's answer starts with its language, its task, and that it has no timestamps."""
    rows, forced = len(decoding.tokens), dict(settings.get("forced_decoder_ids", ()))
    tokens = [np.full(rows, settings["no_timestamps_token_id"])]
    if settings.get("is_multilingual", "lang_to_id" in settings) or language or task:
        language, task = language or settings.get("language"), task or settings.get("task")
        if task or language or 2 not in forced:
            forced[2] = _choice(settings, "task", task or "transcribe")
        if language:
            forced[1] = _choice(settings, "lang", language.strip("<|>"))
        if forced.get(1) is None:
            languages = np.array(list(settings["lang_to_id"].values()))
            decoding.append(languages[decoding.scores()[:, languages].argmax(-1)])
        tokens[:0] = [np.full(rows, forced[at]) for at in (1, 2) if forced.get(at) is not None]
    decoding.tokens = np.column_stack([decoding.tokens, *tokens])


def _as_tokens(given: Any) -> Any:
    if isinstance(given, str | Mapping):
        raise TypeError("give what the tokenizer or the processor returns, with ** before it")
    return to_numpy(given)


def _restrict(scores: Any, settings: Mapping[str, Any], length: int, is_first: bool) -> None:
    """Applies the tokens that a generation config forbids or forces at this position."""
    banned = [*settings.get("suppress_tokens", ())]
    banned += settings.get("begin_suppress_tokens", ()) if is_first else ()
    scores[:, [token for token in banned if token < scores.shape[1]]] = -np.inf
    if length == 1 and (forced := settings.get("forced_bos_token_id")) is not None:
        scores[:, forced] = np.inf


def onnx_generate(
    model_or_path: Any,
    input_ids: Any = None,
    attention_mask: Any = None,
    eos_token_id: int | Sequence[int] | None = _FROM_CONFIG,
    max_new_tokens: int = 100,
    return_session: bool = False,
    *,
    pad_token_id: int | None = None,
    language: str | None = None,
    task: str | None = None,
    **inputs: Any,
) -> Any:
    """Returns the prompt followed by the likeliest tokens, as generate(do_sample=False) does.

    The model is a file, a session, or a folder that ``validate`` wrote. ``inputs`` are the rest of
    what its processor gives, or an encoder-decoder's ``decoder_input_ids``. A folder's config
    names the end token, which is otherwise 2. A row that has ended is filled with ``pad_token_id``,
    or else with the end token. ``language`` and ``task`` are Whisper's. With ``return_session``,
    the opened model, which can be given again, and the feeds of its next step are returned too.
    """
    model = open_model(model_or_path)
    settings, is_paired = model.settings or {}, names.ENCODER in model.parts
    inputs |= {"attention_mask": attention_mask}
    if input_ids is None and is_paired:
        input_ids = inputs.pop(next(iter(model.parts[names.ENCODER].inputs)), None)
    if input_ids is None:
        raise TypeError("onnx_generate needs input_ids, or the input of the model's encoder")
    given = {name: to_numpy(value) for name, value in inputs.items() if value is not None}
    known = {name for part in model.parts.values() for name in part.inputs}
    if unknown := sorted(given.keys() - known - {*_STEP_INPUTS, *_SPARE, "decoder_input_ids"}):
        raise TypeError(f"the model has no input {unknown[0]!r}")
    if is_paired:
        decoding = _of_encoder_decoder(model, _as_tokens(input_ids), given)
    else:
        decoding = _of_decoder(model, _as_tokens(input_ids).astype(np.int64), given)
    if "no_timestamps_token_id" in settings and "decoder_input_ids" not in given:
        _start_transcript(decoding, settings, language, task)
    elif language or task:
        raise TypeError("language and task are for Whisper, in place of decoder_input_ids")
    if eos_token_id is _FROM_CONFIG:
        eos_token_id = settings.get("eos_token_id") if settings else _USUAL_END
    ends = np.array([] if eos_token_id is None else eos_token_id, np.int64).reshape(-1)
    filler = pad_token_id if pad_token_id is not None else settings.get("pad_token_id")
    filler = filler if filler is not None else next(iter(ends), 0)
    ended = np.zeros(len(decoding.tokens), bool)
    for count in range(max_new_tokens):
        scores, length = decoding.scores(), decoding.tokens.shape[1]
        if np.isnan(scores[~ended]).any():
            raise Error(f"the logits are NaN after {length} tokens")
        _restrict(scores, settings, length, not count)
        decoding.append(chosen := np.where(ended, filler, scores.argmax(-1)))
        ended |= np.isin(chosen, ends)
        if ended.all():
            break
    tokens = decoding.tokens
    generated = sys.modules["torch"].from_numpy(tokens) if is_torch_tensor(input_ids) else tokens
    if not return_session:
        return generated
    return generated, model if model.settings is not None else model.decoder, decoding.feeds()
