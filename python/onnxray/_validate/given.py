"""The user's own inputs, as the example and as the origin of other sizes."""

import dataclasses
import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from .._export import leaves
from .._export.cache_trees import is_cache
from .._export.eager import Reference
from .._export.leaves import Path
from .._native import Error
from .._program.loading import load_arguments
from . import signature
from .calls import Call, Caller, Pair, main_outputs
from .dimensions import Dimensions
from .plans import EXAMPLE, Sizes
from .request import Recipe, unknown
from .settings import Settings
from .tasks import Input, Layout

_FIELDS = ("batch", "sequence", "past")
_FIXED = ("channels", "audio_channels", "mel", "hidden")
_LONG = 70
# Convolutional networks halve an image five times.
_STRIDE = 32


def origin(recipe: Recipe, index: int) -> str:
    source = recipe.inputs[index]
    return f"inputs[{index}]" if isinstance(source, Mapping) else os.fspath(source)


def _read(model: Any, recipe: Recipe, index: int) -> Call:
    where, known = origin(recipe, index), signature.parameters(model)
    args, kwargs = load_arguments(recipe.inputs[index])
    if len(args) > len(known):
        raise Error(f"{where}: it has {len(args)} arguments, and forward() takes {len(known)}")
    call = dict(zip(known, args, strict=False)) | kwargs
    if wrong := [name for name in call if name not in known and not is_cache(call[name])]:
        raise Error(f"{where}: {unknown(f'argument of {type(model).__name__}', wrong[0], known)}")
    call = {name: value for name, value in call.items() if name not in recipe.drop}
    if not (tensors := leaves.tensors(call)):
        raise Error(f"{where}: it holds no tensor; save a dictionary of them by argument name")
    dtype = getattr(torch, recipe.dtype)
    moved = {
        path: each.detach().to(recipe.device, dtype if each.is_floating_point() else None)
        for path, each in tensors.items()
    }
    return dict(leaves.replaced(call, moved))


def _read_all(model: Any, recipe: Recipe) -> list[Call]:
    """One file must take them all, so they may differ only in sizes and values of tensors."""

    def form(call: Call) -> dict[str, Any]:
        return {
            leaves.label(path): (each.dtype, each.ndim) if torch.is_tensor(each) else each
            for path, each in leaves.leaves(call).items()
        }

    first, *others = calls = [_read(model, recipe, index) for index in range(len(recipe.inputs))]
    for index, call in enumerate(others, 1):
        one, other = form(first), form(call)
        if differing := [
            name for name in one | other if one.get(name, ...) != other.get(name, ...)
        ]:
            raise Error(
                f"{origin(recipe, index)}: its {differing[0]} does not match that of "
                f"{origin(recipe, 0)}; give the same arguments, with the same types and ranks"
            )
    return [{name: call[name] for name in first} for call in calls]


def _cache_axes(path: Path, shape: Any) -> list[Any]:
    grows = str(path[-1]).endswith((".key", ".value")) and "encoder" not in path
    return ["batch", *("past" if grows and at == 2 else n for at, n in enumerate(shape) if at)]


def _usual_axes(label: str, shape: Any, dimensions: Dimensions) -> list[Any]:
    """The first usual form of this argument that has the sizes which the config fixes."""
    for spec in signature.usual(label):
        axes = [dimensions[axis] if axis in _FIXED else axis for axis in spec.axes]
        if len(axes) == len(shape) and all(
            isinstance(axis, str) or axis == size for axis, size in zip(axes, shape, strict=True)
        ):
            return axes
    return ["batch", *[None] * len(shape)]


def _specs(calls: list[Call], dimensions: Dimensions) -> tuple[Input, ...]:
    """Names each axis. Two axes share a name only if their sizes are equal in every call."""
    samples, cached = [leaves.tensors(call) for call in calls], leaves.cache_names(calls[0], "")
    named: dict[str, tuple[int, ...]] = {}
    specs = []
    for path, tensor in samples[0].items():
        label, shape = leaves.label(path), tensor.shape
        suggested = (
            _cache_axes(path, shape) if path in cached else _usual_axes(label, shape, dimensions)
        )
        axes: list[str | int] = []
        for axis in range(tensor.ndim):
            sizes, name = tuple(each[path].shape[axis] for each in samples), suggested[axis]
            if isinstance(name, int) and len(set(sizes)) == 1:
                axes.append(sizes[0])
                continue
            if cached and label == "attention_mask" and axis == 1:
                name = "total"
            if not isinstance(name, str) or named.get(name, sizes) != sizes:
                alike = (n for n in named if named[n] == sizes and n not in ("batch", *axes))
                name = next(alike, f"{label}_{axis}")
            named[name] = sizes
            axes.append(name)
        specs.append(Input(label, "given", tuple(axes)))
    return tuple(specs)


class GivenCaller(Caller):
    """Makes a call of other sizes by repeating or cutting the tensors of one that the user gave."""

    def __init__(self, model: Any, settings: Settings, recipe: Recipe) -> None:
        super().__init__(model, settings, Layout(()), recipe)
        self.calls = _read_all(model, recipe)
        self.layout = Layout(_specs(self.calls, super().dimensions(Sizes(1, 1))))
        self.has_cache = any(map(is_cache, self.calls[0].values()))
        self.reference = Reference(model, select=functools.partial(main_outputs, self.has_cache))

    def _axis_sizes(self, index: int) -> dict[str, int]:
        tensors = leaves.tensors(self.calls[index]).values()
        return {
            name: size
            for spec, tensor in zip(self.layout.inputs, tensors, strict=True)
            for name, size in zip(spec.axes, tensor.shape, strict=True)
            if isinstance(name, str)
        }

    def sizes_of(self, index: int) -> Sizes:
        found = self._axis_sizes(index)
        return Sizes(
            found.get("batch", 1), found.get("sequence", 1), found.get("past", 0), given=index
        )

    def dimensions(self, sizes: Sizes) -> Dimensions:
        exact = (*self._axis_sizes(sizes.given).items(), *sizes.exact)
        return super().dimensions(dataclasses.replace(sizes, exact=exact))

    def make(self, sizes: Sizes) -> Pair:
        call, wanted = self.calls[sizes.given], self._axis_sizes(sizes.given)
        wanted |= {name: getattr(sizes, name) for name in _FIELDS} | dict(sizes.exact)
        wanted["total"] = wanted["past"] + wanted["sequence"]
        resized = {
            path: leaves.resized(
                tensor, {at: wanted[n] for at, n in enumerate(spec.axes) if isinstance(n, str)}
            )
            for spec, (path, tensor) in zip(
                self.layout.inputs, leaves.tensors(call).items(), strict=True
            )
        }
        call = dict(leaves.replaced(call, resized))
        return Pair(call, call)

    def own_sizes(self) -> dict[str, Sizes]:
        """A set for each of the user's calls."""
        return {
            f"{EXAMPLE}_given{index + 1}" if index else EXAMPLE: self.sizes_of(index)
            for index in range(len(self.calls))
        }

    def other_sizes(self, one_size: bool) -> Iterator[tuple[str, Sizes]]:
        """The example with one axis changed, or with both sides of its image."""
        example, found = self.sizes_of(0), self._axis_sizes(0)
        sides = [name for name in ("height", "width") if name in found]
        for name, size in found.items():
            if name == "total" or (one_size and name in sides):
                continue
            larger = size + _STRIDE if name in sides else 2 * size + 1
            others = {"batch": (1,), "sequence": (1, _LONG), "past": (0,)}.get(name, (larger,))
            for other in (size + 1, *others):
                change: Any = {name: other} if name in _FIELDS else {"exact": ((name, other),)}
                yield f"{EXAMPLE}_{name}{other}", dataclasses.replace(example, **change)
        if sides and not one_size:
            doubled = tuple((name, 2 * found[name]) for name in sides)
            yield f"{EXAMPLE}_other_size", dataclasses.replace(example, exact=doubled)
