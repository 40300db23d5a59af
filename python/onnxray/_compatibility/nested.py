"""Flattening, copying and converting nested inputs. Only torch's own values need torch."""

import copy
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._containers import cache_fields, named_fields
from .._extras import import_with_extra
from .._model import load
from .._tensors import is_tensor, is_torch_tensor, to_numpy


class CacheKeyValue:
    """A cache's tensors as the lists ``key_cache`` and ``value_cache``, as in older transformers.

    ``cache`` may also be a list of each layer's key and value in turn.
    """

    def __init__(self, cache: Any = None, cls_layers: Any = None) -> None:
        self.key_cache: Any = None
        self.value_cache: Any = None
        self.cls_layers = cls_layers
        self._windows: list[dict[str, int]] | None = None
        if isinstance(cache, list | tuple) and len(cache) % 2 == 0 and all(map(is_tensor, cache)):
            self.key_cache, self.value_cache = list(cache[::2]), list(cache[1::2])
        elif "key_cache" in (fields := cache_fields(cache) or {}):
            self.key_cache, self.value_cache = fields["key_cache"], fields["value_cache"]
            if cls_layers is None:
                self.cls_layers = [type(layer) for layer in cache.layers]
                self._windows = [
                    {name: size for name, size in vars(layer).items() if name == "sliding_window"}
                    for layer in cache.layers
                ]
        elif cache is not None:
            raise TypeError(
                "CacheKeyValue takes a decoder's cache, or a list of keys and values in turn, "
                f"not {type(cache).__name__}"
            )

    @property
    def n_layers(self) -> int:
        return len(self.key_cache or ())

    def aslist(self) -> list[Any]:
        """Each layer's key and value in turn."""
        pairs = zip(self.key_cache or (), self.value_cache or (), strict=True)
        return [tensor for pair in pairs for tensor in pair]

    def make_dynamic_cache(self) -> Any:
        """A DynamicCache with a copy of the tensors that the two lists hold now."""
        caches = import_with_extra("_export.caches", "make_dynamic_cache")
        return caches.make_dynamic_cache(self.aslist(), self.cls_layers, self._windows)


def _flattened(value: Any, drop_keys: bool) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        items: Sequence[Any] = value
    elif is_tensor(value) or (fields := named_fields(value)) is None:
        yield value
        return
    elif cache_fields(value):
        items = CacheKeyValue(value).aslist() if "key_cache" in fields else list(fields.values())
    else:
        items = list(fields.values() if drop_keys else fields.items())
    for item in items:
        yield from _flattened(item, drop_keys)


def flatten_object(x: Any, drop_keys: bool = False) -> Any:
    """The leaves of nested lists, mappings and caches, in the order of an exported file.

    Each value of a mapping follows its key, unless ``drop_keys``. A tuple gives a tuple, a leaf
    gives itself, and anything else gives a list.
    """
    found = list(_flattened(x, drop_keys))
    if isinstance(x, tuple):
        return tuple(found)
    return x if len(found) == 1 and found[0] is x else found


def _input_names(proto: Any) -> list[str]:
    if isinstance(proto, list | tuple):
        return list(proto)
    if hasattr(proto, "input_names"):
        return list(proto.input_names)
    if hasattr(proto, "get_inputs"):
        return [each.name for each in proto.get_inputs()]
    return load(getattr(proto, "model_proto", proto)).inputs


def _feed(value: Any, use_numpy: bool, copied: bool) -> Any:
    if not is_tensor(value):
        return np.array(value, np.float32 if isinstance(value, float) else None)
    value = to_numpy(value) if use_numpy else value
    return torch_deepcopy(value) if copied else value


def make_feeds(
    proto: Any,
    inputs: Any,
    use_numpy: bool = False,
    copy: bool = False,
    check_flatten: bool = True,
    is_modelbuilder: bool = False,
) -> dict[str, Any]:
    """Pairs the inputs of a model, a session or a list of names with nested inputs, in order.

    None is skipped, and so are numbers if the tensors alone are enough. With ``check_flatten``,
    tensors that are left over are an error. ``is_modelbuilder`` drops ``position_ids`` if the file
    has no such input.
    """
    names = _input_names(proto)
    if is_modelbuilder and isinstance(inputs, Mapping) and "position_ids" not in names:
        inputs = {name: value for name, value in inputs.items() if name != "position_ids"}
    values = [each for each in _flattened(inputs, drop_keys=True) if each is not None]
    if len(tensors := list(filter(is_tensor, values))) >= len(names):
        values = tensors
    if len(values) < len(names) or (check_flatten and len(values) > len(names)):
        raise ValueError(f"there are {len(values)} values for the {len(names)} inputs {names}")
    return {name: _feed(each, use_numpy, copy) for name, each in zip(names, values, strict=False)}


def _reachable_tensors(value: Any, seen: set[int]) -> Iterator[Any]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if is_torch_tensor(value):
        yield value
    elif isinstance(value, Mapping | list | tuple | set):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _reachable_tensors(item, seen)
    elif not callable(value) and isinstance(getattr(value, "__dict__", None), dict):
        yield from _reachable_tensors(vars(value), seen)


def torch_deepcopy(value: Any) -> Any:
    """As ``copy.deepcopy``, but it also copies results that have a gradient, such as a cache."""
    results = (each for each in _reachable_tensors(value, set()) if not each.is_leaf)
    return copy.deepcopy(value, {id(each): each.clone() for each in results})


def to_any(value: Any, to_value: Any) -> Any:
    """Moves nested tensors or a module to a device, or converts their floats to a torch type."""
    leaves, torch = import_with_extra("_export.leaves", "to_any"), sys.modules["torch"]
    if isinstance(to_value, str):
        to_value = getattr(torch, to_value) if "float" in to_value else torch.device(to_value)
    only_floats = isinstance(to_value, torch.dtype) and to_value.is_floating_point
    changes = {
        path: leaf.to(to_value)
        for path, leaf in leaves.leaves(value).items()
        if isinstance(leaf, torch.nn.Module)
        or (is_torch_tensor(leaf) and (leaf.is_floating_point() or not only_floats))
    }
    return leaves.replaced(value, changes)
