"""Letting torch.export take dynamic shapes as onnxray's functions return them."""

import contextlib
import functools
import inspect
from typing import Any

import torch
from torch.utils import _pytree

from ..eager import Reference, plain_forward


def accepted(original: Any) -> Any:
    @functools.wraps(original)
    def export(
        model: Any, args: Any, kwargs: Any = None, dynamic_shapes: Any = None, **options: Any
    ) -> Any:
        if _pytree.tree_any(lambda dim: isinstance(dim, str), dynamic_shapes):
            dynamic_shapes = _pytree.tree_map_only(
                str, lambda _: torch.export.Dim.DYNAMIC, dynamic_shapes
            )
        named = set(dynamic_shapes) if isinstance(dynamic_shapes, dict) else set()
        unlisted = named.intersection(kwargs or ()) - set(
            inspect.signature(model.forward).parameters
        )
        with contextlib.ExitStack() as stack:
            if unlisted:
                stack.enter_context(plain_forward(Reference(model), dict(enumerate(args)) | kwargs))
            return original(model, args, kwargs, dynamic_shapes, **options)

    return export
