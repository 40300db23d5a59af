"""The positions in a result that no later token reads, and that a comparison leaves out."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._tensors import to_numpy
from . import leaves
from .cache_trees import is_cache
from .eager import Call
from .leaves import Path

# For each output, arrays of one shape, which are changed in place.
Sides: TypeAlias = Mapping[Path, Sequence[Any]]


def blank_dropped(outputs: Any, sides: Sides) -> None:
    """Zeroes the tokens that a sliding window dropped from PyTorch's cache but the file keeps."""
    for path, cache in leaves.walk(outputs):
        for index, layer in enumerate(vars(cache).get("layers", ()) if is_cache(cache) else ()):
            for half in ("key", "value"):
                for side in sides.get((*path, f"{index}.{half}"), ()):
                    if side.ndim > 1:
                        side[..., : side.shape[-2] - layer.keys.shape[-2], :] = 0


def blank_padding(named: Call, outputs: Any, sides: Sides) -> None:
    """Zeroes the padding before each row's first token.

    It attends to nothing, and PyTorch's own attention kernels disagree on what that gives.
    """
    given, cached = leaves.tensors(named), leaves.cache_names(outputs, "")
    if ("attention_mask",) not in given:
        return
    mask = to_numpy(given.pop(("attention_mask",))).astype(np.float64)
    if mask.ndim != 2 or (mask < 0).any() or not mask.any():
        return
    padding = mask.cumsum(-1) == 0
    lengths = {tensor.shape[1] for tensor in given.values() if tensor.ndim in (2, 3)}
    lengths = {length for length in lengths if 0 < length <= padding.shape[1]}
    # Music has several rows of tokens, one for each codebook, to a row of the mask.
    tokens = len(given.get(("input_ids",), padding))
    rows = {len(padding)} if tokens % len(padding) else {len(padding), tokens}
    for path, arrays in sides.items():
        for side in arrays:
            if path in cached and side.ndim == 4 and side.shape[::2] == padding.shape:
                side.swapaxes(1, 2)[padding] = 0
            elif side.ndim == 3 and len(side) in rows and side.shape[1] in lengths:
                side[padding[:, -side.shape[1] :].repeat(len(side) // len(padding), axis=0)] = 0


def pads_with_zeros(model: Any) -> bool:
    """Whether a 0 in the mask marks padding, as in transformers. In torch.nn it may not."""
    kinds = {kind for module in model.modules() for kind in type(module).__mro__}
    return any(kind.__module__.startswith("transformers.") for kind in kinds)
