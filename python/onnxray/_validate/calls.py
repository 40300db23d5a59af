"""Calls of a model at given sizes, with the model's own cache where it is a decoder."""

import copy
import dataclasses
import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import torch

from .._export import leaves
from .._export.cache_trees import is_cache
from .._export.caches import make_dynamic_cache, make_encoder_decoder_cache
from .._export.eager import Reference, state_kept
from .._export.leaves import Path
from .._parts.names import ENCODER_OUTPUT
from . import media, signature
from .dimensions import Dimensions
from .plans import Sizes
from .request import Recipe
from .settings import Settings
from .tasks import Input, Layout
from .tensors import Filler

# In order of preference. Users' scripts expect the first name.
_CACHE_ARGUMENTS = ("past_key_values", "cache", "cache_params")
# A longer cache repeats this many real tokens, since computing it would take minutes.
_LONGEST_PREFILL = 600
_MOST_CACHE_BYTES = 2 << 30
_STATIC_LENGTH = 128

# Every argument goes by name.
Call: TypeAlias = dict[Any, Any]


@dataclasses.dataclass
class Pair:
    """``native`` is how PyTorch is called. ``fed`` has the inputs of the file, which are always
    the same ones: an empty cache at first, and an image or recording that no token stands for."""

    native: Call
    fed: Call


def _own_half(cache: Any) -> Any:
    """The model is traced with no cross-attention cache, so that its graph computes that."""
    if not hasattr(cache, "cross_attention_cache"):
        return cache
    return make_encoder_decoder_cache(cache.self_attention_cache, make_dynamic_cache([]))


def cache_of(result: Any) -> Any:
    return next(filter(is_cache, result.values()), None)


def main_outputs(cached: bool, result: Any) -> dict[str, Any]:
    """What the file returns: a decoder's logits and cache, or else the result's own tensors."""
    if not isinstance(result, Mapping):
        found = [result] if torch.is_tensor(result) else result
        return {f"output_{at}": each for at, each in enumerate(found) if torch.is_tensor(each)}
    if cached:
        return {"logits": result["logits"], "present": _own_half(cache_of(result))}
    own = {name: value for name, value in result.items() if torch.is_tensor(value)}
    # A backbone has only a tuple of feature maps.
    return own or {name: value for name, value in result.items() if isinstance(value, tuple | list)}


def with_encoder_results(cached: bool, result: Any) -> dict[str, Any]:
    """Adds what an encoder-decoder keeps from its first step, where its graph is cut."""
    outputs = main_outputs(cached, result)
    if cached and torch.is_tensor(result.get(ENCODER_OUTPUT)):
        return outputs | {"present": cache_of(result), ENCODER_OUTPUT: result[ENCODER_OUTPUT]}
    return outputs


def _with_length(cache: Any, length: int) -> Any:
    """Cuts or repeats keys and values. A state of fixed size is cleared for a length of 0."""
    changes, growing = {}, not cache.is_compileable
    for path, tensor in leaves.tensors(cache).items():
        if growing and str(path[-1]).endswith((".key", ".value")) and "encoder" not in path:
            if tensor.nbytes * 2 * len(cache) * length > _MOST_CACHE_BYTES * tensor.shape[-2]:
                raise ValueError(f"a cache of {length} tokens is larger than 2 GB")
            changes[path] = leaves.resized(tensor, {tensor.ndim - 2: length})
        elif not length:
            changes[path] = torch.zeros_like(tensor)
    return leaves.replaced(cache, changes)


def _nested(flat: Mapping[str, Any]) -> Call:
    call: Call = {}
    for name, tensor in flat.items():
        outer, _, inner = name.partition(".")
        call[outer] = {**call.get(outer, {}), inner: tensor} if inner else tensor
    return call


class Caller:
    """Raises whatever the model does when it refuses a call."""

    def __init__(self, model: Any, settings: Settings, layout: Layout, recipe: Recipe) -> None:
        self.model, self.settings, self.recipe = model, settings, recipe
        select = functools.partial(with_encoder_results, layout.cached)
        self.reference = Reference(model, select=select)
        self._parameters = signature.parameters(model)
        # Why a decoder is called without a cache, if it is.
        self.cache_refusal: str | None = None
        self._cache_argument: str | None = None
        self._runs: dict[tuple[str, int], media.Run] = {}
        dropped = set(recipe.drop) & {
            *signature.data_arguments(model),
            *(x.name for x in (*layout.images, *layout.sounds)),
        }
        self._needs_dropped = any(x.name in dropped and not x.optional for x in layout.specs)
        config = Dimensions(settings, Sizes(1, 1), {})
        self._switched_off = {
            x.name.partition(".")[0] for x in layout.inputs if x.when and not config[x.when]
        }
        self.layout = layout._replace(inputs=tuple(filter(self._wanted, layout.inputs)))

    def _takes(self, spec: Input) -> bool:
        # A decoder's file has position_ids even if the model only lets them pass.
        return spec.name.partition(".")[0] in self._parameters or spec.kind == "positions"

    def _wanted(self, spec: Input) -> bool:
        if spec.name.partition(".")[0] in self._switched_off:
            return False
        return spec.name not in self.recipe.drop and (self._takes(spec) or not spec.optional)

    def fits(self) -> bool:
        names = {spec.name.partition(".")[0] for spec in self.layout.specs}
        return (
            all(map(self._takes, self.layout.specs))
            and names >= set(signature.required(self.model))
            and not self._needs_dropped
        )

    def left_out(self) -> list[str]:
        """The arguments of ``forward`` that carry data and that the file lacks."""
        fed = {spec.name.partition(".")[0] for spec in self.layout.specs}
        names = signature.data_arguments(self.model)
        return [name for name in names if name not in fed and name not in self._switched_off]

    def dimensions(self, sizes: Sizes) -> Dimensions:
        return Dimensions(self.settings, sizes, self.recipe.input_options)

    def axis_name(self, path: Path, axis: int) -> str | None:
        """The name of an axis of a fed tensor, or None if its size is fixed."""
        for spec in self.layout.specs:
            if spec.name == leaves.label(path):
                return name if isinstance(name := spec.axes[axis], str) else None
        grows = str(path[-1]).endswith((".key", ".value")) and "encoder" not in path
        return "batch" if not axis else "past" if grows and axis == 2 else None

    def _fill(self, specs: tuple[Input, ...], sizes: Sizes, seed: int = 0) -> dict[str, Any]:
        generator = torch.Generator().manual_seed(self.recipe.seed + seed)
        filler = Filler(self.dimensions(sizes), generator, getattr(torch, self.recipe.dtype))
        source, processed = self.layout.source, any(spec.kind == "processed" for spec in specs)
        made = source(filler.dimensions, generator) if source and processed else {}
        return {spec.name: filler.fill(spec, made).to(self.recipe.device) for spec in specs}

    def _item_sizes(self, medium: str, sizes: Sizes) -> list[Sizes]:
        """The sizes of each image or recording alone. A call with none still has a spare one."""
        if medium == "audio":
            # The last is the longest, so that the padding of the others lies between them.
            count = sizes.recordings or 1
            thirds = [3 - (count - 1 - index) % 3 for index in range(count)]
            frames = [math.ceil(sizes.audio_frames * each / 3) for each in thirds]
            return [Sizes(1, 1, recordings=1, audio_frames=each) for each in frames]
        # Images that are not stacked in one tensor differ in size within a call.
        stacked = "height" in self.layout.images[0].axes
        return [
            dataclasses.replace(
                sizes, images=1, variant=sizes.variant if stacked else (sizes.variant + index) % 3
            )
            for index in range(sizes.images or 1)
        ]

    def _medium(self, medium: str, sizes: Sizes) -> tuple[dict[str, Any], list[media.Run]]:
        """A medium's inputs, and the tokens that stand for each of its items."""
        items, runs, is_audio = [], [], medium == "audio"
        for index, one in enumerate(self._item_sizes(medium, sizes)):
            items.append(self._fill(self.layout.media[medium], one, seed=index + 1))
            key = medium, one.audio_frames if is_audio else one.variant
            if key not in self._runs:
                self._runs[key] = media.run_of(self.reference, self.settings, medium, items[-1])
            runs.append(self._runs[key])
        return media.joined(items), runs[: sizes.recordings if is_audio else sizes.images]

    def whole(self, sizes: Sizes, more: int = 0) -> tuple[dict[str, Any], int]:
        """Every input for the past, the new and ``more`` tokens, and where the new ones end."""
        found = [self._medium(medium, sizes) for medium in self.layout.media]
        rows = media.rows_of((runs for _, runs in found), sizes.batch)
        end = sizes.past + sizes.sequence + max(map(media.room_for, rows))
        whole = self._fill(
            self.layout.inputs, dataclasses.replace(sizes, past=0, sequence=end + more)
        )
        if found:
            whole |= {name: tensor for inputs, _ in found for name, tensor in inputs.items()}
            media.place(whole["input_ids"], rows, end)
        if self.layout.images:
            token = media.token_of(self.settings, "image")
            if "token_type_ids" in whole:
                whole["token_type_ids"] = (whole["input_ids"] == token).long()
            if sizes.images and any(spec.kind == "grid_positions" for spec in self.layout.inputs):
                grids = whole["image_grid_thw"]
                whole["position_ids"] = media.grid_positions(self.model, whole, token, grids)
        return whole, end

    def _native_media(self, whole: Mapping[str, Any], start: int, end: int) -> list[Input]:
        """The inputs that a processor would give with these tokens."""
        return [
            spec
            for medium, specs in self.layout.media.items()
            if (whole["input_ids"][:, start:end] == media.token_of(self.settings, medium)).any()
            for spec in specs
            if not spec.for_several or len(whole[spec.name]) > 1
        ]

    def step(self, whole: Mapping[str, Any], start: int, end: int, specs: Iterable[Input]) -> Call:
        """These inputs for tokens ``start`` to ``end``."""
        spans = {"sequence": slice(start, end), "total": slice(0, end)}
        call = {
            spec.name: whole[spec.name][tuple(spans.get(str(a), slice(None)) for a in spec.axes)]
            for spec in specs
        }
        return _nested({name: tensor.contiguous() for name, tensor in call.items()})

    def run(self, call: Call) -> Any:
        """Calls the model directly, so that the cache in its result is not flattened."""
        with torch.no_grad(), state_kept(self.model):
            return self.model(**copy.deepcopy(call))

    def first_cache(self) -> Call:
        if self.recipe.input_options.get("cls_cache") != "StaticCache":
            return {}
        from transformers import StaticCache

        return {self.cache_argument: StaticCache(self.model.config, max_cache_len=_STATIC_LENGTH)}

    @property
    def cache_argument(self) -> str:
        """Goes by the cache's name in the result, since ``**kwargs`` would accept a wrong name."""
        if self._cache_argument is None:
            (whole, _), text = self.whole(Sizes(1, 3)), self.layout.inputs
            if (cache := cache_of(self.run(self.step(whole, 0, 2, text)))) is None:
                raise ValueError("the model returns no cache")
            for name in _CACHE_ARGUMENTS:
                with torch.no_grad(), state_kept(self.model):
                    given = copy.deepcopy(cache)
                    if (
                        cache_of(self.model(**self.step(whole, 2, 3, text), **{name: given}))
                        is given
                    ):
                        self._cache_argument = name
                        break
        if self._cache_argument is None:
            raise ValueError("the model does not take its cache back")
        return self._cache_argument

    def pair(self, whole: Mapping[str, Any], start: int, end: int, cache: Any) -> Pair:
        """``cache`` is the model's for the first ``start`` tokens; for 0, only its form counts."""
        name, given = self.cache_argument, _own_half(cache)
        specs = (*self.layout.inputs, *self._native_media(whole, start, end))
        native = self.step(whole, start, end, specs) | (
            {name: cache} if start else self.first_cache()
        )
        fed = self.step(whole, start, end, self.layout.specs)
        return Pair(native, fed | {name: given if start else _with_length(given, 0)})

    def prefill(self, whole: Mapping[str, Any], length: int) -> Any:
        real = min(length, _LONGEST_PREFILL) or 1
        call = self.step(whole, 0, real, self.layout.inputs)
        cache = cache_of(self.run(call | self.first_cache()))
        return _with_length(cache, length) if length > real else cache

    def likeliest(self, logits: Any) -> Any:
        """The likeliest token other than a medium's, since no image or audio would go with it."""
        banned = [media.token_of(self.settings, medium) for medium in self.layout.media]
        logits = logits[:, : self.dimensions(Sizes(1, 1)).vocabulary()].clone()
        logits[:, [token for token in banned if token < logits.shape[1]]] = -torch.inf
        return logits.argmax(-1)

    def make(self, sizes: Sizes) -> Pair:
        whole, end = self.whole(sizes)
        if not self.layout.cached:
            call = self.step(whole, 0, end, self.layout.specs)
            return Pair(call, call)
        cache = self.prefill(whole, sizes.past)
        return self.pair(whole, sizes.past, end, cache)
