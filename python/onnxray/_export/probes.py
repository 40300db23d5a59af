"""Inputs of other sizes than an example's.

Nobody says which dimensions go together, so what holds in the example is kept: equal sizes stay
equal, and a sum (a mask as long as the cache and the new tokens) stays that sum. The PyTorch model
has the last word on whether the result is a valid input.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from . import leaves
from .eager import Call, Reference
from .leaves import Axes, Path

Dimension: TypeAlias = tuple[Path, int]
Sizes: TypeAlias = dict[Dimension, int]
Group: TypeAlias = tuple[Dimension, ...]

# Past this, trying a size at which export saw a branch could take minutes or all the memory.
_LONGEST = 4100
# Each size tried costs a session of ONNX Runtime.
_MOST_GROUPS = 4


def sizes_of(call: Call, axes: Mapping[Path, Axes]) -> Sizes:
    found = leaves.tensors(call)
    return {(path, axis): found[path].shape[axis] for path in axes for axis in axes[path]}


def with_sizes(call: Call, sizes: Sizes) -> Call:
    changes = {
        path: leaves.resized(tensor, {axis: n for (at, axis), n in sizes.items() if at == path})
        for path, tensor in leaves.tensors(call).items()
    }
    return dict(leaves.replaced(call, changes))


class Probes:
    def __init__(self, call: Call, axes: Mapping[Path, Axes], by_axis: bool = True) -> None:
        """With ``by_axis``, a first dimension is never tied to a later one of the same size."""
        self.call, self.axes, self.example = call, axes, sizes_of(call, axes)
        self.cached = leaves.cache_names(call, "")
        members: dict[tuple[int, bool, bool], list[Dimension]] = {}
        for (path, axis), size in self.example.items():
            later = axis > 0 or not by_axis
            members.setdefault((size, later, by_axis and later and path in self.cached), []).append(
                (path, axis)
            )
        groups = [tuple(group) for group in members.values()]
        parts = [tuple(group) for (_, later, _), group in members.items() if later]
        self.sums: dict[Group, tuple[Group, Group]] = {}
        for whole in sorted(parts, key=self.size):
            for pair in itertools.combinations([part for part in parts if part != whole], 2):
                if min(map(self.size, pair)) and sum(map(self.size, pair)) == self.size(whole):
                    self.sums.setdefault(whole, pair)
        self.free = [group for group in groups if group not in self.sums]
        self._split_masks()

    def _split_masks(self) -> None:
        """With an empty cache, makes the mask's length the sum of the tokens' and the cache's."""
        empty = [g for g in self.free if g[0][0] in self.cached and g[0][1] and not self.size(g)]
        for group in list(self.free) if empty else ():
            masks = tuple(d for d in group if d[1] and "mask" in leaves.label(d[0]))
            if masks and (rest := tuple(d for d in group if d not in masks)):
                self.free[self.free.index(group)] = rest
                self.sums[masks] = rest, empty[0]

    def size(self, group: Group) -> int:
        return self.example[group[0]]

    def sizes(self, chosen: Mapping[Group, int]) -> Sizes:
        new = {group: chosen.get(group, self.size(group)) for group in self.free}
        for whole, pair in self.sums.items():
            new[whole] = sum(new[part] for part in pair)
        sizes = {dimension: size for group, size in new.items() for dimension in group}
        declared = {(path, axis): self.axes[path][axis] for path, axis in sizes}
        named = {leaves.dim_name(dim): sizes[key] for key, dim in declared.items()}
        for key, dim in declared.items():
            if hasattr(dim, "root") and dim.root.__name__ in named:
                sizes[key] = int(dim.fn(named[dim.root.__name__]))
        return sizes

    def allowed(self, sizes: Sizes) -> bool:
        """Whether the sizes keep what the user declared: bounds, and one size for one name."""
        named: dict[str, int] = {}
        for (path, axis), size in sizes.items():
            dim = self.axes[path][axis]
            least, most = getattr(dim, "min", None), getattr(dim, "max", None)
            if size < (least or 0) or (most is not None and size > most):
                return False
            if (name := leaves.dim_name(dim)) and named.setdefault(name, size) != size:
                return False
        return True

    def choices(self, ranges: Mapping[Dimension, tuple[float, float]]) -> Iterator[Sizes]:
        """``ranges`` are the sizes for which export saw the model take the example's branches."""
        yield self.sizes({group: self.size(group) * 2 for group in self.free})
        for group in self.free[:_MOST_GROUPS]:
            size = self.size(group)
            yield self.sizes({group: 1})
            yield self.sizes({group: size + 1 if group[0][1] == 0 else size * 3 + 1})
            if group[0][0] in self.cached and group[0][1]:
                yield self.sizes({group: 0})
        for dimension, (least, most) in ranges.items():
            owner = next(group for group in (*self.free, *self.sums) if dimension in group)
            while owner in self.sums:
                owner = self.sums[owner][0]
            for beyond in (least - 1, most + 1):
                if math.isfinite(beyond) and 1 <= beyond <= _LONGEST:
                    size = self.size(owner) + int(beyond) - self.example[dimension]
                    yield self.sizes({owner: max(size, 1)})


def other_calls(
    call: Call,
    axes: Mapping[Path, Axes],
    ranges: Mapping[Dimension, tuple[float, float]],
    reference: Reference,
    tried: Call,
) -> Iterator[tuple[Call, Any]]:
    """Yields calls of new sizes that the model accepts, each with its outputs."""
    seen = [sizes_of(call, axes), sizes_of(tried, axes)]
    for by_axis in (True, False):
        probes, refused = Probes(call, axes, by_axis), False
        for sizes in probes.choices(ranges):
            if sizes in seen:
                continue
            seen.append(sizes)
            if not probes.allowed(sizes):
                refused = True
                continue
            other = with_sizes(call, sizes)
            if (outputs := reference.attempt(other)) is None:
                refused = True
            else:
                yield other, outputs
        if not refused:
            return


def enlarged(call: Call, axes: Mapping[Path, Axes], reference: Reference) -> Call:
    """Enlarges dynamic sizes of 0 or 1, on which models and export take special paths."""
    if min(sizes_of(call, axes).values(), default=2) >= 2:
        return call
    for by_axis in (True, False):
        probes = Probes(call, axes, by_axis)
        small = [group for group in probes.free if probes.size(group) < 2]
        for groups in (small, *itertools.combinations(small, len(small) - 1)):
            sizes = probes.sizes(dict.fromkeys(groups, 2))
            if groups and probes.allowed(sizes) and reference.accepts(with_sizes(call, sizes)):
                return with_sizes(call, sizes)
    return call


def can_vary(call: Call, axes: Mapping[Path, Axes], at: Dimension, reference: Reference) -> bool:
    """Whether the PyTorch model takes any other size of this dimension."""
    example = sizes_of(call, axes)
    size = example[at]
    equal = [dimension for dimension in example if example[dimension] == size]
    together = ([at], [dimension for dimension in equal if dimension[1] == at[1]], equal)
    tries = [dict.fromkeys(some, new) for some in together for new in (size + 1, size * 2)]
    probes = Probes(call, axes)
    tries += [probes.sizes({group: probes.size(group) + 1}) for group in probes.free]
    changed = (sizes for sizes in tries if sizes.get(at, size) != size)
    return any(reference.accepts(with_sizes(call, sizes)) for sizes in changed)
