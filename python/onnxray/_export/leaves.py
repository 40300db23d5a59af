"""Flattens nested inputs and their dynamic shapes to lists in the same order."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import torch
import torch.utils._pytree as pytree

from .cache_trees import is_cache, name_output_fields, register_loaded_caches

Path: TypeAlias = tuple[Any, ...]
# The dynamic axes of one tensor, each with its string, Dim or hint.
Axes: TypeAlias = dict[int, Any]
Dimension: TypeAlias = tuple[Path, int]
Sizes: TypeAlias = dict[Dimension, int]

_SIDES = ("decoder", "encoder")


def _step(key: Any) -> Any:
    return next(getattr(key, name) for name in ("key", "idx", "name") if hasattr(key, name))


def _children(value: Any) -> dict[Any, Any] | None:
    if is_cache(value):
        register_loaded_caches()
    elif isinstance(value, dict) and type(value) is not dict:
        name_output_fields()
    node = pytree.SUPPORTED_NODES.get(pytree._get_node_type(value))
    if node is None:
        return None
    if node.flatten_with_keys_fn is None:
        return dict(enumerate(node.flatten_fn(value)[0]))
    return {_step(key): child for key, child in node.flatten_with_keys_fn(value)[0]}


def walk(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each container and leaf, parents first."""
    yield path, value
    for step, child in (_children(value) or {}).items():
        yield from walk(child, (*path, step))


def leaves(value: Any) -> dict[Path, Any]:
    """The leaves by path, in the order in which torch.export takes them."""
    return {path: item for path, item in walk(value) if pytree.tree_is_leaf(item)}


def tensors(value: Any) -> dict[Path, Any]:
    return {path: leaf for path, leaf in leaves(value).items() if torch.is_tensor(leaf)}


def replaced(value: Any, changes: Mapping[Path, Any]) -> Any:
    found = [changes.get(path, leaf) for path, leaf in leaves(value).items()]
    return pytree.tree_unflatten(found, pytree.tree_structure(value))


def cloned(value: Any) -> Any:
    """Returns a copy that a model may update in place. No two of its tensors share memory."""
    return replaced(value, {path: leaf.detach().clone() for path, leaf in tensors(value).items()})


def _resize_indices(tensor: Any, axis: int, size: int) -> Any:
    """Returns the indices that resize an axis.

    They keep both ends, since a padded mask that lost the wrong one would hide a whole row.
    """
    index = torch.arange(-size, 0, device=tensor.device) % tensor.shape[axis]
    if size > 1:
        index[0] = 0
    elif size and axis and not tensor.is_floating_point() and tensor.numel():
        first, last = tensor.select(axis, 0), tensor.select(axis, -1)
        padded_right = (last != last.flatten()[0]).any() or (first.all() and not last.any())
        index[0] = 0 if padded_right else index[0]
    return index


def resized(tensor: Any, sizes: Mapping[int, int]) -> Any:
    """Repeats or cuts a tensor, so that indices and masks stay valid."""
    for axis, size in sizes.items():
        if not tensor.shape[axis]:
            shape = (*tensor.shape[:axis], size, *tensor.shape[axis + 1 :])
            values = torch.rand(shape, generator=torch.Generator().manual_seed(0))
            tensor = (values if tensor.is_floating_point() else torch.ones(shape)).to(tensor)
        elif size != tensor.shape[axis]:
            tensor = tensor.index_select(axis, _resize_indices(tensor, axis, size))
    return tensor


def label(path: Path) -> str:
    return ".".join(map(str, path))


def cache_names(value: Any, prefix: str) -> dict[Path, str]:
    """optimum's names for the tensors of the one cache in ``value``."""
    found = [path for path, item in walk(value) if is_cache(item)]
    if not found or any(path[: len(found[0])] != found[0] for path in found):
        return {}
    names = {}
    for path in leaves(value):
        if path[: len(found[0])] == found[0]:
            parts = label(path[len(found[0]) :]).split(".")
            if parts[0] in _SIDES:
                parts[:2] = parts[1::-1]
            names[path] = label((prefix, *parts))
    return names


def mirror(value: Any, describe: Callable[[Path, Any], Any], path: Path = ()) -> Any:
    """What ``describe`` says of each leaf, nested as torch.export wants dynamic shapes."""
    children = _children(value)
    if children is None:
        return describe(path, value)
    described = [mirror(child, describe, (*path, step)) for step, child in children.items()]
    kind = pytree._get_node_type(value)
    if kind not in pytree.BUILTIN_TYPES:
        return described
    node = pytree.SUPPORTED_NODES[kind]
    return node.unflatten_fn(described, node.flatten_fn(value)[1])


def _tensor_axes(tensor: Any, spec: Any, path: Path) -> Axes:
    if not isinstance(spec, (Mapping, list, tuple)):
        raise ValueError(f"the dynamic shape of {label(path)} must map axes to names, not {spec!r}")
    axes = {}
    for axis, dim in spec.items() if isinstance(spec, Mapping) else enumerate(spec):
        if not isinstance(axis, int) or not -tensor.ndim <= axis < tensor.ndim:
            raise ValueError(f"{label(path)} has {tensor.ndim} dimensions, so no axis {axis!r}")
        if not (dim is None or isinstance(dim, int) or hint(dim) == "STATIC"):
            axes[axis % tensor.ndim] = dim
    return axes


def hint(dim: Any) -> str | None:
    """AUTO, DYNAMIC or STATIC; None for a dimension with a name."""
    return getattr(getattr(dim, "type", None), "name", None)


def dim_name(dim: Any) -> str | None:
    return dim if isinstance(dim, str) else getattr(dim, "__name__", None)


def _cache_specs(steps: list[Any], specs: Sequence[Any]) -> Sequence[Any]:
    """Takes a shape for each key and value alone, or a list for keys and one for values."""
    halves = [step for step in steps if str(step).endswith((".key", ".value"))]
    nested = len(specs) == 2 and all(isinstance(part, (list, tuple)) for part in specs)
    if halves and nested and all(isinstance(x, Mapping) for part in specs for x in part):
        specs = [spec for pair in zip(*specs, strict=True) for spec in pair]
    if halves and len(specs) == len(halves):
        return list(map(dict(zip(halves, specs, strict=True)).get, steps))
    return specs


def dynamic_axes(value: Any, spec: Any, path: Path = ()) -> dict[Path, Axes]:
    """The inverse of :func:`mirror`: the dynamic axes of each tensor that has some."""
    children = _children(value)
    if spec is None or (children is None and not torch.is_tensor(value) and spec in ({}, [], ())):
        return {}
    if children is None:
        if not torch.is_tensor(value):
            raise ValueError(f"{label(path)} has a dynamic shape but is no tensor: make it one")
        axes = _tensor_axes(value, spec, path)
        return {path: axes} if axes else {}
    where = label(path) or "the inputs"
    if isinstance(spec, Mapping):
        if unknown := [key for key in spec if key not in children]:
            raise ValueError(f"dynamic_shapes has {unknown[0]!r}, but {where}: {list(children)}")
        spec = [spec.get(step) for step in children]
    elif is_cache(value) and isinstance(spec, (list, tuple)):
        spec = _cache_specs(list(children), spec)
    if not isinstance(spec, (list, tuple)) or len(spec) != len(children):
        raise ValueError(f"dynamic_shapes needs a list of {len(children)} entries for {where}")
    found: dict[Path, Axes] = {}
    for (step, child), part in zip(children.items(), spec, strict=True):
        found |= dynamic_axes(child, part, (*path, step))
    return found


def varying_axes(samples: Iterable[Any], path: Path) -> list[int]:
    shapes = [tuple(sample.shape) for sample in samples]
    if len(set(map(len, shapes))) > 1:
        raise ValueError(f"{label(path)} changes rank between calls: {shapes}")
    return [axis for axis, sizes in enumerate(zip(*shapes, strict=True)) if len(set(sizes)) > 1]


def positional_names(function: Callable[..., Any], count: int) -> list[str]:
    """The parameters that ``count`` positional arguments go to, short of those in ``*args``."""
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind < p.VAR_POSITIONAL][:count]
