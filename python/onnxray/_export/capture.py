"""Calls torch.export.export with shapes given per tensor, and finds frozen dimensions."""

import dataclasses
import re
import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch.export import Dim
from torch.onnx._internal.exporter._capture_strategies import (
    _patch_dynamic_shape_rnn_decompositions,
)

from . import frozen, guards, leaves, probes
from .eager import Call, Reference, plain_forward, plainly, split, state_kept
from .frozen import Freeze, FrozenDimensionError
from .leaves import Axes, Dimension, Path


def capture(
    reference: Reference, call: Call, axes: Mapping[Path, Axes], may_freeze: bool, strict: bool
) -> tuple[Any, list[Freeze], guards.Origins]:
    """Returns the exported program, the dimensions that froze, and where its guards come from."""

    def declared(dim: Any) -> Any:
        # A named dimension becomes AUTO, so that `report_frozen` words the error if it freezes.
        return Dim.AUTO if may_freeze or isinstance(dim, str) else dim

    def describe(path: Path, _: Any) -> Any:
        return {axis: declared(dim) for axis, dim in axes[path].items()} if path in axes else None

    args, kwargs = split(leaves.cloned(call))
    shapes = tuple(leaves.mirror(call, describe).values()) if axes else None
    freezes: list[Freeze] = []
    origins: guards.Origins = {}
    with (
        plainly(),
        guards.recording(origins),
        state_kept(reference.model, copy_buffers=False),
        plain_forward(reference, call),
        # These two are what torch.onnx.export does around its own call.
        _patch_dynamic_shape_rnn_decompositions(shapes),
        torch.fx.experimental._config.patch(backed_size_oblivious=True),
        frozen.watching(freezes.append),
    ):
        try:
            program = torch.export.export(
                reference.model, args, kwargs, dynamic_shapes=shapes, strict=strict
            )
        except Exception as error:
            if freezes and re.search("Constraints violated|user-specified dim hint", str(error)):
                raise FrozenDimensionError(str(freezes[0])) from None
            raise
    return program, freezes, origins


def traced_sizes(program: Any, call: Call, axes: Mapping[Path, Axes]) -> dict[Dimension, Any]:
    """The sympy expression of each dimension that stayed dynamic."""
    traced = guards.traced_inputs(program, call)
    sizes = {(path, axis): traced[path].shape[axis] for path in axes for axis in axes[path]}
    symbolic = {at: size.node for at, size in sizes.items() if not isinstance(size, int)}
    return {
        at: node.expr
        for at, node in symbolic.items()
        if not node.shape_env.bound_sympy(node.expr).is_singleton()
    }


def frozen_dimensions(
    reference: Reference,
    call: Call,
    axes: Mapping[Path, Axes],
    dynamic: Mapping[Dimension, Any],
    freezes: list[Freeze],
) -> dict[Dimension, Freeze]:
    """Returns where each dimension froze that was asked to be dynamic."""
    names, lost = reference.argument_names(call), {}
    for (path, axis), size in probes.sizes_of(call, axes).items():
        if (path, axis) in dynamic:
            continue
        name = leaves.label((names[path[0]], *path[1:]))
        words = re.findall(r"\w+", name)
        # A dimension that export tied to another froze where that one did.
        alike = [freeze for freeze in freezes if freeze.size == size]
        own = [f for f in alike if f.axis == axis and re.findall(r"\w+", f.tensor) == words]
        found = next(iter(own or alike), Freeze(name, axis, size, None))
        lost[path, axis] = dataclasses.replace(found, tensor=name, axis=axis)
    return lost


def report_frozen(
    reference: Reference,
    call: Call,
    axes: Mapping[Path, Axes],
    lost: Mapping[Dimension, Freeze],
    stop: bool,
) -> None:
    """Raises for a frozen dimension. Only warns for a Dim.AUTO that the model cannot vary."""
    for (path, axis), freeze in lost.items():
        automatic = leaves.hint(axes[path][axis]) == "AUTO"
        if stop and (not automatic or probes.can_vary(call, axes, (path, axis), reference)):
            raise FrozenDimensionError(str(freeze))
    if lost:
        first, *rest = lost.values()
        more = f"\n  and {len(rest)} more" if rest else ""
        warnings.warn(f"{first}{more}", stacklevel=5)
