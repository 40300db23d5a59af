"""Other names for what prepares an export: caches, dynamic shapes and loops."""

import contextlib
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.utils._pytree as pytree

from .._export import leaves
from .._export.caches import register_flattening_functions
from .._export.loops import simple_loop_for
from .._export.patches import Patch, torch_export_patches
from .arguments import accepts_legacy_arguments


@accepts_legacy_arguments
def register_additional_serialization_functions(
    *, verbose: int = 0
) -> contextlib.AbstractContextManager[Callable[[Any], Any]]:
    """:func:`register_flattening_functions`, whose effect outlasts the ``with`` statement.

    Inside it, torch.export also takes the shapes of a cache that is passed as ``past_key_values``.
    """
    register_flattening_functions(verbose=verbose)
    others = [each.name for each in Patch.registered() if each.name != "shapes_by_name"]
    return torch_export_patches(skip=others)


def is_cache_dynamic_registered() -> bool:
    """Whether torch can flatten transformers' DynamicCache."""
    library = sys.modules.get("transformers.cache_utils")
    return library is not None and library.DynamicCache in pytree.SUPPORTED_NODES


def use_dyn_not_str(dynamic_shapes: Any, default_value: Any = None) -> Any:
    """The shapes with ``Dim.DYNAMIC``, or ``default_value``, in place of each string."""
    hint = torch.export.Dim.DYNAMIC if default_value is None else default_value
    return pytree.tree_map_only(str, lambda _: hint, dynamic_shapes)


def _without_keys(value: Any) -> Any:
    if isinstance(value, Mapping | list):
        return list(map(_without_keys, value.values() if isinstance(value, Mapping) else value))
    return tuple(map(_without_keys, value)) if isinstance(value, tuple) else value


def flatten_unflatten_for_dynamic_shapes(
    obj: Any, use_dict: bool = False, change_function: Callable[[Any], Any] | None = None
) -> Any:
    """``obj`` nested as torch.export wants its dynamic shapes, so that a cache is a list.

    Dictionaries become lists too, unless ``use_dict``. ``change_function`` maps each tensor.
    """

    def change(_: leaves.Path, leaf: Any) -> Any:
        return change_function(leaf) if change_function and torch.is_tensor(leaf) else leaf

    return leaves.mirror(obj if use_dict else _without_keys(obj), change)


def loop_for_onnx(
    n_iter: int | torch.Tensor,
    body_fn: Callable[..., Any],
    args: Sequence[torch.Tensor],
    concatenation_dims: Sequence[int] | None = None,
) -> Any:
    """:func:`simple_loop_for`, with ``args`` as its operands."""
    return simple_loop_for(n_iter, body_fn, args, concatenation_dims)
