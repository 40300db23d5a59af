"""transformers' caches as pytrees.

A cache flattens to the tensors of its layers in order, keys before values. The rest of its state
goes in the context, which holds no size, so that one exported program takes every length.
"""

import ast
import collections
import functools
import importlib
import sys
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.fx._pytree as fx_pytree
import torch.utils._pytree as pytree
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils.weak import WeakIdKeyDictionary

from .._native import Error

_STATE = {"keys": "key", "values": "value", "cumulative_length_int": "position"}
_HALVES = {"self_attention_cache": "decoder", "cross_attention_cache": "encoder"}
# The attribute that lists the tensor fields, when tree_map rebuilds them from other values.
_MAPPED = "_onnxray_fields"

# Attributes that follow from an object's first tensor.
_FROM_TENSOR: dict[str, Callable[[Any], Any]] = {
    "device": lambda tensor: tensor.device,
    "dtype": lambda tensor: tensor.dtype,
    "batch_size": lambda tensor: tensor.shape[0],
    "max_batch_size": lambda tensor: tensor.shape[0],
    "max_cache_len": lambda tensor: tensor.shape[-2],
}
# Attributes that are not literals, and are made anew from the others.
_REMADE: dict[str, Callable[[dict[str, Any]], Any]] = {
    "_sliding_window_tensor": lambda state: torch.tensor(state["sliding_window"]),
    "compression_history": lambda state: collections.defaultdict(list),
    "layer_class_to_replicate": lambda state: None,
}

# torch.export tells tensors apart by identity, so flattening twice must give the same ones.
_widened = WeakIdKeyDictionary()


def _library() -> Any:
    return importlib.import_module("transformers.cache_utils")


def is_cache(value: object) -> bool:
    library = sys.modules.get("transformers.cache_utils")
    return library is not None and isinstance(value, library.Cache)


def subclasses(root: type) -> list[type]:
    children: list[type] = root.__subclasses__()
    found = [each for child in children for each in subclasses(child)]
    return list(dict.fromkeys([root, *found]))


def _is_traced(tensor: object) -> bool:
    return isinstance(tensor, torch.Tensor) and torch._subclasses.fake_tensor.is_fake(tensor)


def _widen(tensor: Any, length: Any) -> Any:
    """Puts zeros in place of the tokens that a sliding window dropped.

    The shape then tells how many tokens were seen, which the model needs to place its mask.
    """
    if not isinstance(tensor, torch.Tensor) or tensor.ndim < 2:
        return tensor
    dropped = length - tensor.shape[-2]
    if statically_known_true(dropped <= 0):
        return tensor
    if _is_traced(tensor):
        return torch.nn.functional.pad(tensor, (0, 0, dropped, 0))
    stamp = length, 0 if tensor.is_inference() else tensor._version
    if _widened.get(tensor, (None,))[0] != stamp:
        _widened[tensor] = stamp, torch.nn.functional.pad(tensor.detach(), (0, 0, dropped, 0))
    return _widened[tensor][1]


@functools.cache
def _keeping_everything(sliding: type) -> type:
    """Returns a sliding layer that keeps every token, so that it branches on no length.

    The attention mask still applies the window.
    """

    def update(layer: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
        layer.cumulative_length += keys.shape[-2]
        return _library().DynamicLayer.update(layer, keys, *args, **kwargs)

    def get_mask_sizes(layer: Any, query_length: Any) -> tuple[Any, Any]:
        stored = layer.keys.shape[-2] if layer.keys.ndim > 1 else 0
        return stored + query_length, layer.cumulative_length - stored

    members = {"update": update, "get_mask_sizes": get_mask_sizes, "_stands_for": sliding}
    return type(sliding.__name__, (sliding,), members)


def _slides(kind: type) -> bool:
    return issubclass(kind, _library().DynamicSlidingWindowLayer)


def _holds_tensor(value: Any) -> bool:
    return any(isinstance(leaf, torch.Tensor) for leaf in pytree.tree_leaves(value))


def _take_apart(item: Any) -> tuple[dict[str, Any], tuple[Any, ...]]:
    """A cache's or a layer's own tensors, and a literal from which to rebuild it around them."""
    kind = getattr(item, "_stands_for", type(item))
    state = dict(vars(item))
    state.pop("layers", None)
    mapped = state.pop(_MAPPED, ())
    remade = sorted(_REMADE.keys() & state.keys())
    for name in remade:
        del state[name]
    if _slides(kind):
        length = state.pop("cumulative_length")
        if kind is type(item):
            state |= {name: _widen(state[name], length) for name in ("keys", "values")}
    names = [name for name in _STATE if name in state]
    names += sorted(n for n in state.keys() - _STATE if n in mapped or _holds_tensor(state[n]))
    fields = {name: state.pop(name) for name in names}
    first = next(iter(fields.values()), None)
    derived = sorted(_FROM_TENSOR.keys() & state.keys()) if mapped or _holds_tensor(first) else []
    constants = {name: state[name] for name in sorted(state.keys() - derived)}
    return fields, (kind.__module__, kind.__name__, names, derived, remade, constants)


def _put_together(description: tuple[Any, ...], values: list[Any]) -> Any:
    module, name, names, derived, remade, constants = description
    if module.startswith("transformers."):
        importlib.import_module(module)
    kind = getattr(sys.modules.get(module), name, None)
    if not isinstance(kind, type):
        raise Error(f"this cache needs the class {module}.{name}: import it first")
    state = constants | dict(zip(names, values, strict=True))
    tensors = [leaf for leaf in pytree.tree_leaves(values) if isinstance(leaf, torch.Tensor)]
    if not tensors and any(leaf is not None for leaf in pytree.tree_leaves(values)):
        state[_MAPPED] = names
    for attribute in derived:
        usable = tensors and (tensors[0].ndim > 1 or attribute in ("device", "dtype"))
        state[attribute] = _FROM_TENSOR[attribute](tensors[0]) if usable else None
    state |= {attribute: _REMADE[attribute](state) for attribute in remade}
    if _slides(kind):
        keys = state["keys"]
        filled = isinstance(keys, torch.Tensor) and keys.ndim > 1
        state["cumulative_length"] = keys.shape[-2] if filled else 0
        if _is_traced(keys):
            kind = _keeping_everything(kind)
        elif filled and keys.shape[-2] >= state["sliding_window"]:
            for field in ("keys", "values"):
                state[field] = state[field][..., 1 - state["sliding_window"] :, :]
    item: Any = object.__new__(kind)
    vars(item).update(state)
    return item


@functools.lru_cache(maxsize=64)
def _is_literal(text: str) -> bool:
    try:
        ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return False
    return True


def _flatten_with_keys(cache: Any) -> tuple[list[tuple[Any, Any]], str]:
    if isinstance(cache, _library().EncoderDecoderCache):
        return [(pytree.MappingKey(key), getattr(cache, half)) for half, key in _HALVES.items()], ""
    children, descriptions = [], []
    for prefix, item in [*((f"{i}.", x) for i, x in enumerate(cache.layers)), ("", cache)]:
        fields, description = _take_apart(item)
        descriptions.append(description)
        children += [(pytree.MappingKey(prefix + _STATE.get(n, n)), v) for n, v in fields.items()]
    context = repr(descriptions)
    if not _is_literal(context):
        odd = next(n for *_, c in descriptions for n in c if not _is_literal(repr(c[n])))
        raise Error(f"cannot flatten {type(cache).__name__}: {odd!r} is no tensor or plain value")
    return children, context


def _flatten(cache: Any) -> tuple[list[Any], str]:
    children, context = _flatten_with_keys(cache)
    return [child for _, child in children], context


def _unflatten(kind: type, children: Iterable[Any], context: str) -> Any:
    values = iter(children)
    if not context:
        pair: Any = object.__new__(kind)
        vars(pair).update(zip(_HALVES, values, strict=True))
        layers = getattr(pair.cross_attention_cache, "layers", [])
        pair.is_updated = {index: _is_filled(layer) for index, layer in enumerate(layers)}
        return pair
    *layers, cache = (
        _put_together(description, [next(values) for _ in description[2]])
        for description in ast.literal_eval(context)
    )
    cache.layers = layers
    if not layers:
        cache.layer_class_to_replicate = _library().DynamicLayer
    return cache


def _is_filled(layer: Any) -> bool:
    keys = getattr(layer, "keys", None)
    return isinstance(keys, torch.Tensor) and keys.ndim > 1 and bool(keys.shape[-2] > 0)


def _fields_with_keys(output: Any) -> tuple[list[tuple[Any, Any]], Any]:
    values, context = pytree.SUPPORTED_NODES[type(output)].flatten_fn(output)
    return list(zip(map(pytree.MappingKey, output), values, strict=True)), context


def name_output_fields() -> None:
    """Older transformers flatten a ModelOutput without its keys, which export needs of an input."""
    root = getattr(sys.modules.get("transformers.utils.generic"), "ModelOutput", None)
    for kind in subclasses(root) if root else ():
        if (node := pytree.SUPPORTED_NODES.get(kind)) and node.flatten_with_keys_fn is None:
            pytree.SUPPORTED_NODES[kind] = node._replace(flatten_with_keys_fn=_fields_with_keys)


def register_loaded_caches() -> list[type]:
    """Registers the cache classes imported so far; returns those that were new."""
    if "transformers.cache_utils" not in sys.modules:
        return []
    added = []
    for kind in subclasses(_library().Cache):
        if node := pytree.SUPPORTED_NODES.get(kind):
            if node.flatten_fn is _flatten or not kind.__module__.startswith("transformers."):
                continue
            # Names and dynamic shapes here count on this layout, not on transformers' own.
            pytree._deregister_pytree_node(kind)
        pytree.register_pytree_node(
            kind,
            _flatten,
            functools.partial(_unflatten, kind),
            serialized_type_name=f"{kind.__module__}.{kind.__qualname__}",
            flatten_with_keys_fn=_flatten_with_keys,
        )
        fx_pytree.register_pytree_flatten_spec(kind, lambda cache, _: _flatten(cache)[0])
        added.append(kind)
    return added
