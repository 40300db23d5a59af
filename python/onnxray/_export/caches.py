"""Building transformers' caches from tensors, and letting torch export, save and load them."""

import contextlib
import importlib
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import torch

from .._compatibility import accepts_legacy_arguments
from . import cache_trees

Pairs: TypeAlias = Sequence[tuple[torch.Tensor, torch.Tensor]] | Sequence[torch.Tensor]
LayerKinds: TypeAlias = str | type | Sequence[str | type] | None

_SLIDING = "DynamicSlidingWindowLayer"


@accepts_legacy_arguments
def register_flattening_functions(
    *, verbose: int = 0
) -> contextlib.AbstractContextManager[Callable[[Any], Any]]:
    """Lets caches through torch.export, torch.export.load and torch.load(weights_only=True).

    It takes effect at once and lasts, also when used in a ``with`` statement.
    """
    if importlib.util.find_spec("transformers"):
        library = importlib.import_module("transformers.cache_utils")
        # A saved program names the type of its outputs, which must be known to load it.
        importlib.import_module("transformers.modeling_outputs")
        cache_trees.name_output_fields()
        for kind in cache_trees.register_loaded_caches():
            if verbose:
                print(f"registered {kind.__name__}")
        roots = [library.Cache]
        roots += [kind for name, kind in vars(library).items() if name.endswith("Layer")]
        kinds = [kind for root in roots for kind in cache_trees.subclasses(root)]
        torch.serialization.add_safe_globals(kinds)
    return contextlib.nullcontext(lambda inputs: inputs)


def _pairs(given: Pairs) -> list[tuple[Any, Any]]:
    items: list[Any] = list(given)
    if items and all(isinstance(item, torch.Tensor) for item in items) and len(items) % 2 == 0:
        items = list(zip(items[::2], items[1::2], strict=True))
    for index, pair in enumerate(items):
        if not (
            isinstance(pair, (tuple, list))
            and len(pair) == 2
            and all(isinstance(part, torch.Tensor) and part.ndim == 4 for part in pair)
        ):
            raise ValueError(
                f"layer {index} must be a key and a value of shape (batch, heads, length, size)"
            )
    return items


def _per_layer(given: Any, count: int, name: str) -> list[Any]:
    if not isinstance(given, (list, tuple)):
        return [given] * count
    if len(given) != count:
        raise ValueError(f"{name} has {len(given)} entries for {count} layers")
    return list(given)


def _build(cache_name: str, pairs: list[Any], cls_layers: Any, cls_kwargs: Any) -> Any:
    register_flattening_functions()
    library = importlib.import_module("transformers.cache_utils")
    kinds = _per_layer(cls_layers, len(pairs), "cls_layers")
    options = _per_layer(cls_kwargs, len(pairs), "cls_kwargs")
    layers = []
    for (key, value), given, option in zip(pairs, kinds, options, strict=True):
        kind = getattr(library, given, None) if isinstance(given, str) else given
        if not (isinstance(kind, type) and issubclass(kind, library.CacheLayerMixin)):
            raise ValueError(f"{given!r} is not one of transformers' cache layers")
        option = dict(option or {})
        static = issubclass(kind, library.StaticLayer)
        if static:
            option.setdefault("max_cache_len", key.shape[-2])
        if getattr(kind, "is_sliding", False):
            # A window of N keeps N - 1 tokens.
            option.setdefault("sliding_window", option.get("max_cache_len", key.shape[-2] + 1))
        layer = kind(**option)
        layer.update(key, value)
        if not static and layer.keys.ndim == 1:
            layer.keys, layer.values = key.clone(), value.clone()
        layers.append(layer)
    cache: Any = object.__new__(getattr(library, cache_name))
    if layers:
        library.Cache.__init__(cache, layers=layers)
    else:
        library.Cache.__init__(cache, layer_class_to_replicate=library.DynamicLayer)
    return cache


def make_dynamic_cache(
    key_value_pairs: Pairs,
    cls_layers: LayerKinds = None,
    cls_kwargs: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
) -> Any:
    """A DynamicCache that holds a copy of each layer's key and value.

    ``cls_layers`` and ``cls_kwargs`` give the layers' classes and arguments, or lists of them.
    """
    return _build("DynamicCache", _pairs(key_value_pairs), cls_layers or "DynamicLayer", cls_kwargs)


def make_static_cache(
    key_value_pairs: Pairs, max_cache_len: int | None = None, cls_layers: LayerKinds = None
) -> Any:
    """A StaticCache of ``max_cache_len`` places, of which the first hold these tokens."""
    pairs = _pairs(key_value_pairs)
    longest = max((key.shape[-2] for key, _ in pairs), default=0)
    if max_cache_len is not None and max_cache_len < longest:
        raise ValueError(f"{longest} tokens do not fit in max_cache_len={max_cache_len}")
    options = {"max_cache_len": max_cache_len or longest}
    return _build("StaticCache", pairs, cls_layers or "StaticLayer", options)


def make_sliding_window_cache(key_value_pairs: Pairs, sliding_window: int | None = None) -> Any:
    """A cache that has seen these tokens through a window, by default one that keeps them all."""
    options = {"sliding_window": sliding_window} if sliding_window else None
    return make_dynamic_cache(key_value_pairs, _SLIDING, options)


@accepts_legacy_arguments
def make_hybrid_cache(
    key_value_pairs: Pairs,
    *,
    sliding_window: int | None = None,
    cls_layers: LayerKinds = None,
) -> Any:
    """A cache of sliding and full layers: in turn as in Gemma 2, unless ``cls_layers`` is given.

    It grows as needed.
    """
    pairs = _pairs(key_value_pairs)
    alternating = [(_SLIDING, "DynamicLayer")[index % 2] for index in range(len(pairs))]
    kinds = _per_layer(cls_layers or alternating, len(pairs), "cls_layers")
    window = {"sliding_window": sliding_window} if sliding_window else {}
    return make_dynamic_cache(pairs, kinds, [window if "Sliding" in str(k) else {} for k in kinds])


def make_encoder_decoder_cache(self_attention_cache: Any, cross_attention_cache: Any) -> Any:
    register_flattening_functions()
    library = importlib.import_module("transformers.cache_utils")
    return library.EncoderDecoderCache(self_attention_cache, cross_attention_cache)
