"""Inputs with other values than an example's, of the kinds on which exporters go wrong."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from . import leaves
from .eager import Call, Reference
from .leaves import Path
from .leftovers import pads_with_zeros

_LENGTHS = re.compile(r"(^|[._])(lens?|lengths?)$")
# These describe other inputs, and must go on fitting them.
_STRUCTURE = re.compile(r"mask|pos|size|shape|grid|lens?$|length|offset|ptr|batch|segment|type")


def _is_continuous(tensor: Any) -> bool:
    """Whether it holds measurements, and not flags, labels or a mask's infinities."""
    if not tensor.is_floating_point() or not tensor.isfinite().all():
        return False
    return bool((tensor != tensor.round()).any())


def _chance(tensor: Any, seed: int, shape: Any = None) -> Any:
    generator = torch.Generator().manual_seed(seed)
    return torch.rand(tensor.shape if shape is None else shape, generator=generator).to(
        tensor.device
    )


def without_repeats(call: Call, example: Call) -> Call:
    """Blends each slice of an enlarged tensor with its neighbour, since repeats would be ties.

    A blend of valid boxes, probabilities or pixels is valid too.
    """
    before, changes = leaves.tensors(example), {}
    for seed, (path, tensor) in enumerate(leaves.tensors(call).items()):
        old = before[path]
        grown = [axis for axis in range(tensor.ndim) if tensor.shape[axis] > old.shape[axis]]
        for axis in grown if grown and _is_continuous(old) else ():
            shape = [size if at <= axis else 1 for at, size in enumerate(tensor.shape)]
            share = (_chance(tensor, seed, shape) / 2).to(tensor.dtype)
            other = tensor.roll(1, axis if old.shape[axis] > 1 else -1)
            changes[path] = tensor = tensor + share * (other - tensor)
    return dict(leaves.replaced(call, changes))


def _repeat_neighbours(tensor: Any, seed: int) -> Any:
    index = torch.arange(tensor.shape[-1], device=tensor.device)
    return tensor.index_select(-1, index - index % 2)


def _pad(at_end: bool) -> Callable[[Any, int], Any]:
    def pad(mask: Any, seed: int) -> Any:
        padded, third = mask.clone(), mask.shape[1] // 3
        places = slice(-third, None) if at_end else slice(third)
        padded[-1, places] = (mask[-1, places] == 0).to(mask.dtype)
        return padded

    return pad


def _shorten(divisor: int) -> Callable[[Any, int], Any]:
    """One row keeps the greatest length, since a batch is usually padded to that."""

    def shorten(lengths: Any, seed: int) -> Any:
        shorter = (lengths - 1) // divisor + 1
        return shorter.flatten().index_fill(0, lengths.argmax(), lengths.max()).view_as(lengths)

    return shorten


def _is_unpadded(name: str, mask: Any) -> bool:
    is_rows = "mask" in name and mask.ndim == 2 and len(mask) and mask.shape[1] >= 3
    return bool(is_rows and (mask[-1] == mask[-1, 0]).all() and float(mask[-1, 0]) in (0, 1))


def _is_integer(tensor: Any) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool)


def changes(reference: Reference, call: Call) -> Iterator[tuple[str, dict[Path, Any]]]:
    """Yields what each probe is, in words, and the tensors that it replaces."""
    roots, cached = reference.argument_names(call), leaves.cache_names(call, "")
    tensors = {p: t for p, t in leaves.tensors(call).items() if p not in cached and t.numel()}
    names = {path: leaves.label((roots[path[0]], *path[1:])) for path in tensors}
    data = [path for path in tensors if not _STRUCTURE.search(names[path])]
    floats = [path for path in data if _is_continuous(tensors[path])]
    indices = [path for path in data if _is_integer(tensors[path]) and tensors[path].ndim]
    masks = [path for path in tensors if _is_unpadded(names[path], tensors[path])]
    lengths = [p for p in tensors if _LENGTHS.search(names[p]) and _is_integer(tensors[p])]
    left_padded = masks if pads_with_zeros(reference.model) and not cached else []
    probes: list[tuple[str, list[Path], Callable[[Any, int], Any]]] = [
        ("zeros in half of", floats, lambda x, seed: x.masked_fill(_chance(x, seed) < 0.5, 0)),
        ("only zeros in", floats, lambda x, _: torch.zeros_like(x)),
        ("the other sign in", floats, lambda x, _: -x),
        ("8 times the values in", floats, lambda x, _: 8 * x),
        ("repeated indices in", indices, _repeat_neighbours),
        ("a row padded at its end in", masks, _pad(at_end=True)),
        ("a row padded at its start in", left_padded, _pad(at_end=False)),
        ("shorter rows in", lengths, _shorten(2)),
        ("rows of length 1 in", lengths, _shorten(1 << 30)),
    ]
    for words, paths, change in probes:
        changed = {path: change(tensors[path], seed) for seed, path in enumerate(paths)}
        if any(not torch.equal(changed[path], tensors[path]) for path in paths):
            yield f"{words} {', '.join(names[path] for path in paths)}", changed


def stays_finite(outputs: Any, usual: Any) -> bool:
    """A probe that gives NaN or infinities where the example gives none is no valid input."""
    before = leaves.tensors(usual)
    return all(
        tensor.isfinite().all() or (path in before and not before[path].isfinite().all())
        for path, tensor in leaves.tensors(outputs).items()
    )
