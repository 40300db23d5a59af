"""The difference between two nested structures of tensors."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from . import _native
from ._compatibility import accepts_legacy_arguments
from ._containers import cache_fields, named_fields
from ._tensors import is_tensor, to_native, to_numpy

_KEYS = ("abs", "rel", "sum", "n", "dnan")
_THRESHOLDS = (0.0, 0.0001, 0.001, 0.01, 0.1, 1.0, 10.0, 100.0)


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


def _pairs(expected: Any, got: Any, skip_none: bool) -> Iterator[tuple[Any, Any]]:
    if skip_none and (expected is None or got is None):
        return
    left, right = named_fields(expected), named_fields(got)
    if left is not None and right is not None:
        if left.keys() != right.keys():
            raise _OtherStructureError
        for key in left:
            yield from _pairs(left[key], right[key], skip_none)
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
        yield from _pairs(*pair, skip_none)


def count_beyond(expected: Any, got: Any, limits: Sequence[float]) -> list[int]:
    """For each limit, how many elements of two tensors of one shape differ by more."""
    want, have = to_numpy(expected), to_numpy(got)
    if want.dtype.kind in "USOT":
        return [int((want != have).sum())] * len(limits)
    wide = np.complex128 if "c" in (want.dtype.kind, have.dtype.kind) else np.float64
    with np.errstate(invalid="ignore"):
        distance = np.abs(want.astype(wide) - have.astype(wide))
    return [int((distance > limit).sum()) for limit in limits]


@accepts_legacy_arguments
def max_diff(
    expected: Any,
    got: Any,
    *,
    flatten: bool = False,
    begin: int = 0,
    end: int = -1,
    hist: bool | Sequence[float] | None = None,
    skip_none: bool = False,
) -> dict[str, Any]:
    """Compares tensors, or lists, tuples, mappings and caches of them.

    Returns the largest absolute difference as ``abs``, the largest difference over
    ``|expected| + 1e-3`` as ``rel``, their ``sum``, the number of elements ``n``, and as ``dnan``
    how many are NaN on one side only. The differences are infinite if there is such a NaN, and
    everything is if the structures or shapes differ. With ``flatten``, only the order of the
    tensors has to agree, not how they are nested.

    ``begin`` and ``end`` choose a range of the tensors. ``skip_none`` leaves out a pair of which
    one is None. ``hist`` adds ``rep``, which counts the differences above each of these thresholds,
    or above powers of ten if it is True.
    """
    if flatten:
        expected, got = list(_leaves(expected)), list(_leaves(got))
    largest = relative = total = 0.0
    count = nans = 0
    limits = _THRESHOLDS if hist is True else tuple(dict.fromkeys(hist or ()))
    beyond = dict.fromkeys((f">{limit}" for limit in limits), 0)
    pairs = itertools.islice(_pairs(expected, got, skip_none), begin, None if end < 0 else end)
    try:
        for pair in pairs:
            left, right = map(to_native, pair)
            if left[1] != right[1]:
                raise _OtherStructureError
            part = _native.max_diff(left, right)
            largest, relative = max(largest, part[0]), max(relative, part[1])
            total, count, nans = total + part[2], count + part[3], nans + part[4]
            if limits:
                for key, more in zip(beyond, count_beyond(*pair, limits), strict=True):
                    beyond[key] += more
    except _OtherStructureError:
        return dict.fromkeys(_KEYS, math.inf)
    measures = dict(zip(_KEYS, (largest, relative, total, count, nans), strict=True))
    return {**measures, "rep": beyond} if limits else measures
