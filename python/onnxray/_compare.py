"""The difference between two nested structures of tensors."""

import math
from collections.abc import Iterator
from typing import Any

from . import _native
from ._compatibility import accepts_legacy_arguments
from ._containers import cache_fields, named_fields
from ._tensors import is_tensor, to_native

_KEYS = ("abs", "rel", "sum", "n", "dnan")


class _OtherStructureError(Exception):
    pass


def _children(value: Any) -> list[Any] | None:
    if isinstance(value, (list, tuple)):
        return list(value)
    fields = None if is_tensor(value) else named_fields(value)
    if fields is None:
        return None
    if "key_cache" in fields and cache_fields(value):
        # Layer by layer, which is the order of an exported model's outputs.
        return list(zip(fields["key_cache"], fields["value_cache"], strict=True))
    return list(fields.values())


def _leaves(value: Any) -> Iterator[Any]:
    children = _children(value)
    if children is not None:
        for child in children:
            yield from _leaves(child)
    elif value is not None:
        yield value


def _pairs(expected: Any, got: Any) -> Iterator[tuple[Any, Any]]:
    left, right = named_fields(expected), named_fields(got)
    if left is not None and right is not None:
        if left.keys() != right.keys():
            raise _OtherStructureError
        for key in left:
            yield from _pairs(left[key], right[key])
        return
    ours, theirs = _children(expected), _children(got)
    if ours is None and theirs is None:
        if (expected is None) != (got is None):
            raise _OtherStructureError
        if expected is not None:
            yield expected, got
        return
    # A runtime returns a list even for one output.
    ours, theirs = [expected] if ours is None else ours, [got] if theirs is None else theirs
    if len(ours) != len(theirs):
        raise _OtherStructureError
    for pair in zip(ours, theirs, strict=True):
        yield from _pairs(*pair)


@accepts_legacy_arguments
def max_diff(expected: Any, got: Any, *, flatten: bool = False) -> dict[str, float]:
    """Compares tensors, or lists, tuples, mappings and caches of them.

    Returns the largest absolute difference as ``abs``, the largest difference over
    ``|expected| + 1e-3`` as ``rel``, their ``sum``, the number of elements ``n``, and as ``dnan``
    how many are NaN on one side only. The differences are infinite if there is such a NaN, and
    everything is if the structures or shapes differ. With ``flatten``, only the order of the
    tensors has to agree, not how they are nested.
    """
    if flatten:
        expected, got = list(_leaves(expected)), list(_leaves(got))
    largest = relative = total = 0.0
    count = nans = 0
    try:
        for pair in _pairs(expected, got):
            left, right = map(to_native, pair)
            if left[1] != right[1]:
                raise _OtherStructureError
            part = _native.max_diff(left, right)
            largest, relative = max(largest, part[0]), max(relative, part[1])
            total, count, nans = total + part[2], count + part[3], nans + part[4]
    except _OtherStructureError:
        return dict.fromkeys(_KEYS, math.inf)
    return dict(zip(_KEYS, (largest, relative, total, count, nans), strict=True))
