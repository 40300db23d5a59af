"""The names of an exported file's inputs, outputs and dimensions."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import ConstantArgument, OutputKind
from torch.onnx._internal.exporter._ir_passes import rename_axis

from . import leaves
from .checking import MismatchError
from .eager import Call, Reference
from .leaves import Axes, Path


def _named(
    defaults: Mapping[Path, str],
    given: Sequence[str] | None,
    what: str,
    taken: Collection[str] = (),
) -> dict[str, Path]:
    if len(given := list(given or ())) > len(defaults) or len({*given, *taken}) < len(
        [*given, *taken]
    ):
        raise ValueError(f"{what} must be at most {len(defaults)} names, used once each: {given}")
    named = dict(zip(given, defaults, strict=False))
    for path, name in list(defaults.items())[len(given) :]:
        while name in named or name in taken:
            name += "_"
        named[name] = path
    return named


def name_inputs(
    reference: Reference, call: Call, given: Sequence[str] | None = None
) -> dict[str, Path]:
    roots, cached = (
        reference.argument_names(call),
        leaves.cache_names(call, "past_key_values"),
    )
    defaults = {
        path: cached.get(path) or "_".join(map(str, (roots[path[0]], *path[1:])))
        for path in leaves.tensors(call)
    }
    return _named(defaults, given, "input_names")


def name_outputs(
    outputs: Any, given: Sequence[str] | None, taken: Collection[str], program: Any = None
) -> dict[str, Path]:
    """A ``program`` tells which numbers among the outputs became constants."""
    paths, cached = list(leaves.tensors(outputs)), leaves.cache_names(outputs, "present")
    if program is not None:
        specs, paths = program.graph_signature.output_specs, list(leaves.leaves(outputs))
        traced = [spec.arg for spec in specs if spec.kind == OutputKind.USER_OUTPUT]
        if len(traced) != len(paths):
            raise MismatchError(
                f"the model returns {len(paths)} values, but {len(traced)} in export"
            )
        paths = [
            p for p, a in zip(paths, traced, strict=True) if not isinstance(a, ConstantArgument)
        ]
    defaults = {
        path: cached.get(path)
        or "_".join(map(str, path if path and isinstance(path[0], str) else ("output", *path)))
        for path in paths
    }
    return _named(defaults, given, "output_names", taken)


def name_dimensions(
    model: Any,
    inputs: Mapping[str, Path],
    axes: Mapping[Path, Axes],
    outputs: Mapping[str, Path],
    expected: Any,
    output_shapes: Any,
) -> None:
    if isinstance(output_shapes, Mapping) and output_shapes.keys() <= outputs.keys():
        output_axes = {outputs[name]: shape for name, shape in output_shapes.items()}
    else:
        single = torch.is_tensor(expected) and isinstance(output_shapes, (tuple, list))
        output_axes = leaves.dynamic_axes(expected, output_shapes[0] if single else output_shapes)
    declared = [(value, axes.get(inputs[value.name], {})) for value in model.graph.inputs]
    declared += [(value, output_axes.get(outputs[value.name], {})) for value in model.graph.outputs]
    renames: dict[str, str] = {}
    for value, dims in declared:
        for axis, dim in dims.items():
            symbol, name = getattr(value.shape[axis], "value", None), leaves.dim_name(dim)
            if symbol and name:
                renames.setdefault(symbol, name)
    if renames:
        rename_axis(model, renames)
