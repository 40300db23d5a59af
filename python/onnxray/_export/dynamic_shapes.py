"""Writing, guessing and checking the ``dynamic_shapes`` of nested inputs."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch._dynamo.source import ConstantSource
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export import Dim
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from .._compatibility import accepts_legacy_arguments
from . import leaves
from .leaves import Path

Arguments: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]


def all_dynamic_shapes_from_inputs(inputs: Any, dim_prefix: Any = "d") -> Any:
    """Makes every dimension dynamic: named after ``dim_prefix``, or that hint if it is one."""
    numbers = itertools.count()

    def describe(_: Path, leaf: Any) -> Any:
        if not torch.is_tensor(leaf):
            return None
        number, named = next(numbers), isinstance(dim_prefix, str)
        return {i: f"{dim_prefix}_{number}_{i}" if named else dim_prefix for i in range(leaf.ndim)}

    return leaves.mirror(inputs, describe)


def _guess(samples: Sequence[Any], auto: bool | str) -> Any:
    found = [leaves.tensors(sample) for sample in samples]
    numbers = itertools.count()

    def describe(path: Path, leaf: Any) -> Any:
        if not torch.is_tensor(leaf):
            return None
        axes = leaves.varying_axes([each[path] for each in found if path in each], path)
        if auto and len(samples) == 1:
            axes = list(range(leaf.ndim))
        if isinstance(auto, str):
            number = next(numbers)
            return {axis: f"{auto}_{number}_{axis}" for axis in axes}
        return dict.fromkeys(axes, Dim.AUTO if auto else Dim.DYNAMIC)

    fullest = max(range(len(samples)), key=lambda index: len(found[index]))
    if odd := [path for each in found for path in each if path not in found[fullest]]:
        raise ValueError(f"no set of inputs has all the tensors, such as {leaves.label(odd[0])}")
    return leaves.mirror(samples[fullest], describe)


def guess_dynamic_shapes_from_inputs(inputs: Sequence[Any], auto: bool | str = False) -> Arguments:
    """The shapes of the positional and of the named arguments: what varies is dynamic."""
    return ModelInputs(None, inputs).guess_dynamic_shapes(auto)


class ModelInputs:
    """A model with sets of inputs, each a tuple, a dict, or a pair of both."""

    @accepts_legacy_arguments
    def __init__(self, model: Any, inputs: Sequence[Any], *, method_name: str = "forward") -> None:
        self.model, self.method_name = model, method_name
        self.inputs = self.process_inputs(inputs)

    def process_inputs(self, inputs: Sequence[Any]) -> list[Arguments]:
        if not isinstance(inputs, (list, tuple)) or not inputs:
            raise ValueError("inputs must be a list of one or more sets of inputs")
        found: list[Arguments] = []
        for each in inputs:
            if isinstance(each, Mapping):
                found.append(((), dict(each)))
            elif not isinstance(each, (tuple, list)):
                raise TypeError(f"a set of inputs is a tuple or a dict, not {type(each).__name__}")
            elif len(each) == 2 and isinstance(each[0], tuple) and isinstance(each[1], dict):
                found.append((each[0], each[1]))
            else:
                found.append((tuple(each), {}))
        return found

    def _names(self, count: int) -> list[str]:
        if self.model is None:
            raise ValueError("naming positional arguments needs the model")
        return leaves.positional_names(getattr(self.model, self.method_name, self.model), count)

    def guess_dynamic_dimensions(self, *tensors: Any, auto: bool | str = False) -> Any:
        return _guess(tensors, auto)

    def guess_dynamic_shape_object(self, *objs: Any, auto: bool | str = False) -> Any:
        return _guess(objs, auto)

    def guess_dynamic_shapes(self, auto: bool | str = False) -> Arguments:
        """``auto`` gives Dim.AUTO, or as a string names, in place of Dim.DYNAMIC."""
        args, kwargs = _guess(self.inputs, auto)
        order = self._names(1 << 16) if self.model is not None else []
        return args, {name: kwargs[name] for name in [*order, *kwargs] if name in kwargs}

    def move_to_kwargs(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Arguments
    ) -> tuple[tuple[Any, ...], dict[str, Any], Arguments]:
        """Gives all shapes by name, which torch.export needs once there are named arguments."""
        named = dict(zip(self._names(len(args)), dynamic_shapes[0], strict=True))
        return args, kwargs, ((), named | dynamic_shapes[1])

    def validate_inputs_for_export(self, dynamic_shapes: Arguments | None = None) -> list[Any]:
        """For each set of inputs, its dynamic dimensions of size 0 or 1, or None."""
        positional, named = dynamic_shapes or self.guess_dynamic_shapes()
        return [
            CoupleInputsDynamicShapes(
                args, kwargs, (*positional[: len(args)], *map(named.get, kwargs))
            ).invalid_dimensions_for_export()
            for args, kwargs in self.inputs
        ]


class CoupleInputsDynamicShapes:
    """Inputs with their dynamic shapes. ``args_names`` is a list of names, or the module."""

    def __init__(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        dynamic_shapes: Any,
        args_names: Any = None,
    ) -> None:
        self.args, self.kwargs, self.dynamic_shapes = args, kwargs, dynamic_shapes
        self._inputs: Any = (*args, *kwargs.values()) if args else kwargs
        if args and isinstance(dynamic_shapes, Mapping):
            if isinstance(args_names, torch.nn.Module):
                args_names = leaves.positional_names(args_names.forward, len(args))
            names = list(args_names or (name for name in dynamic_shapes if name not in kwargs))
            if len(names) < len(args):
                raise ValueError("give args_names, to pair positional arguments with their shapes")
            self._inputs = dict(zip(names, args, strict=False)) | kwargs
        self._axes = leaves.dynamic_axes(self._inputs, dynamic_shapes)

    def _map(self, change: Callable[[Any], Any]) -> Any:
        def describe(path: Path, leaf: Any) -> Any:
            axes = self._axes.get(path, {})
            return {i: change(dim) for i, dim in axes.items()} if torch.is_tensor(leaf) else None

        return leaves.mirror(self._inputs, describe)

    def replace_string_by(self, value: Any = None) -> Any:
        """The shapes with Dim.DYNAMIC, or ``value``, for each string: what torch.export takes."""
        return self._map(lambda dim: (value or Dim.DYNAMIC) if isinstance(dim, str) else dim)

    def replace_by_string(self) -> Any:
        taken = {leaves.dim_name(dim) for axes in self._axes.values() for dim in axes.values()}
        fresh = (name for number in itertools.count() if (name := f"Dim{number}") not in taken)
        return self._map(lambda dim: leaves.dim_name(dim) or next(fresh))

    def invalid_dimensions_for_export(self) -> Any:
        """The dynamic dimensions whose example has size 0 or 1, which export freezes, or None."""

        def describe(path: Path, leaf: Any) -> Any:
            sizes = {axis: leaf.shape[axis] for axis in self._axes.get(path, ())}
            return {axis: f"d=[{size}]" for axis, size in sizes.items() if size < 2} or None

        def pruned(found: Any) -> Any:
            if isinstance(found, dict):
                return {key: kept for key, part in found.items() if (kept := pruned(part))} or None
            if isinstance(found, (list, tuple)):
                parts = list(map(pruned, found))
                return (parts if isinstance(found, list) else tuple(parts)) if any(parts) else None
            return found

        return pruned(leaves.mirror(self._inputs, describe))

    def change_dynamic_dimensions(
        self,
        desired_values: Mapping[str, int] | None = None,
        args_kwargs: bool = False,
        only_desired: bool = False,
    ) -> Any:
        """The inputs with each dynamic dimension at its desired size, or else one longer."""
        changes = {}
        growth = 0 if only_desired else 1
        for path, tensor in leaves.tensors(self._inputs).items():
            sizes = {
                axis: (desired_values or {}).get(
                    leaves.dim_name(dim) or "", tensor.shape[axis] + growth
                )
                for axis, dim in self._axes.get(path, {}).items()
            }
            changes[path] = leaves.resized(tensor, sizes)
        changed = leaves.replaced(self._inputs, changes)
        values = list(changed.values() if isinstance(changed, dict) else changed)
        args = tuple(values[: len(self.args)])
        kwargs = dict(zip(self.kwargs, values[len(self.args) :], strict=True))
        return (args, kwargs) if args_kwargs or (args and kwargs) else args or kwargs


class FakeContext:
    """The fake mode, and the symbol that each name stands for."""

    def __init__(self) -> None:
        self.fake_mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
        self.sizes: dict[str, Any] = {}

    def size(self, name: str | None, example: int) -> Any:
        name = name or f"unnamed_{len(self.sizes)}"
        if name not in self.sizes:
            # A symbol whose example is 0 or 1 would be a constant.
            shapes, example = self.fake_mode.shape_env, max(example, 2)
            source = ConstantSource(f"dimension_{len(self.sizes)}")
            symbol = shapes.create_symbol(example, source, DimDynamic.DYNAMIC)
            self.sizes[name] = shapes.create_symintnode(symbol, hint=example, source=source)
        return self.sizes[name]


def make_fake_with_dynamic_dimensions(
    x: Any, dynamic_shapes: Any, context: FakeContext | None = None
) -> tuple[Any, FakeContext]:
    """``x`` with fake tensors, in which dimensions of one name share one symbol."""
    context = context or FakeContext()
    axes, fakes = leaves.dynamic_axes(x, dynamic_shapes), {}
    for path, tensor in leaves.tensors(x).items():
        shape = list(tensor.shape)
        for axis, dim in axes.get(path, {}).items():
            shape[axis] = context.size(leaves.dim_name(dim), shape[axis])
        with context.fake_mode:
            fakes[path] = torch.empty(shape, dtype=tensor.dtype, device=tensor.device)
    return leaves.replaced(x, fakes), context
