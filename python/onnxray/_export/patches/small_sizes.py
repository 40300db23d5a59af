"""Keeping a dimension dynamic although its example has size 0 or 1."""

import functools
from typing import Any

import torch
from torch.export.dynamic_shapes import _combine_args, _tree_map_with_path
from torch.fx.experimental import _config


def _has_small_dynamic_size(model: Any, args: Any, kwargs: Any, shapes: Any) -> bool:
    found = []

    def visit(path: Any, tensor: Any, dims: Any) -> None:
        if isinstance(tensor, torch.Tensor) and dims:
            for axis, dim in dims.items() if isinstance(dims, dict) else enumerate(dims):
                static = dim is None or isinstance(dim, int) or dim == torch.export.Dim.STATIC
                found.append(not static and tensor.shape[axis] < 2)

    try:
        if hasattr(shapes, "dynamic_shapes"):
            shapes = shapes.dynamic_shapes(model, args, kwargs)
        inputs = _combine_args(model, args, kwargs)
        inputs = inputs if isinstance(shapes, dict) else type(shapes)(inputs.values())
        _tree_map_with_path(visit, inputs, shapes, tree_name="inputs")
    except Exception:
        # Export is about to report the same mistake, in its own words.
        return False
    return any(found)


def when_needed(original: Any) -> Any:
    """Turns on size-oblivious export only if a dynamic size of the example is 0 or 1.

    Otherwise it stays off, since a program traced that way may refuse size 1.
    """

    @functools.wraps(original)
    def export(
        model: Any, args: Any, kwargs: Any = None, dynamic_shapes: Any = None, **options: Any
    ) -> Any:
        needed = dynamic_shapes is not None and _has_small_dynamic_size(
            model, args, kwargs, dynamic_shapes
        )
        with _config.patch(backed_size_oblivious=needed or _config.backed_size_oblivious):
            return original(model, args, kwargs, dynamic_shapes, **options)

    return export
