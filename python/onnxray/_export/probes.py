"""Inputs of other sizes than an example's.

Nobody says which dimensions go together, so what holds in the example is kept: equal sizes stay
equal unless their names differ, and a sum (a mask as long as the cache and the new tokens) stays
that sum. The PyTorch model has the last word on whether the result is a valid input.
"""

import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeAlias

from . import leaves
from .eager import Call, Reference
from .guards import Guard
from .leaves import Axes, Dimension, Path, Sizes

Group: TypeAlias = tuple[Dimension, ...]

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


def _is_mask(dimension: Dimension) -> bool:
    return "mask" in leaves.label(dimension[0])


def _identities(
    example: Sizes, axes: Mapping[Path, Axes], guards: Collection[Guard]
) -> dict[Dimension, Any]:
    """Tells dimensions of one size apart: by name, as height from width, or by a branch on them."""
    places: dict[Dimension, int] = {}
    for (path, axis), size in example.items():
        places[path, axis] = sum(0 < a < axis and example[path, a] == size for a in axes[path])
    found: dict[Dimension, Any] = {
        at: leaves.dim_name(axes[at[0]][at[1]]) or places[at] for at in example
    }
    for guard in (guard for guard in guards if guard.origin.decides):
        compared = [at for at in guard.dimensions if not _is_mask(at)]
        for at in compared[1:]:
            if found[at] == found[compared[0]] and isinstance(found[at], int):
                found[at] = at
    ties = [guard.dimensions for guard in guards if guard.is_tie]
    # Models cut or pad a mask of the wrong length, and then compute nonsense.
    for mask in filter(_is_mask, example):
        alike = (at for at in example if (example[at], places[at]) == (example[mask], places[mask]))
        ties += [[mask, at] for at in alike if bool(at[1]) == bool(mask[1]) and not _is_mask(at)][
            :1
        ]
    for one, other in ties:
        old, new = found[one], found[other]
        found = {
            at: new if x == old and example[at] == example[one] else x for at, x in found.items()
        }
    return found


class Probes:
    def __init__(
        self,
        call: Call,
        axes: Mapping[Path, Axes],
        by_axis: bool = True,
        guards: Collection[Guard] | None = None,
    ) -> None:
        """With ``by_axis``, a first dimension is never tied to a later one of the same size.

        With export's ``guards``, dimensions that may be different ones are not tied either.
        """
        self.call, self.axes, self.example = call, axes, sizes_of(call, axes)
        self.cached = leaves.cache_names(call, "")
        identities = {} if guards is None else _identities(self.example, axes, guards)
        members: dict[tuple[int, bool, Any], list[Dimension]] = {}
        for (path, axis), size in self.example.items():
            later = axis > 0 or not by_axis
            is_past = by_axis and later and path in self.cached
            # A cache has the batch of the tokens, whatever it is called there.
            identity = None if path in self.cached else identities.get((path, axis))
            if path in self.cached and not later:
                identity = next((key[2] for key in members if key[:2] == (size, later)), None)
            key = size, later, ("past",) if is_past else identity
            members.setdefault(key, []).append((path, axis))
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
            masks = tuple(d for d in group if d[1] and _is_mask(d))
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

    def choices(self) -> Iterator[Sizes]:
        yield self.sizes({group: self.size(group) * 2 for group in self.free})
        for group in self.free[:_MOST_GROUPS]:
            size = self.size(group)
            yield self.sizes({group: 1})
            yield self.sizes({group: size + 1 if group[0][1] == 0 else size * 3 + 1})
            if self.is_past(group):
                yield self.sizes({group: 0})

    def multiples(self) -> Iterator[Sizes]:
        """For a model that refuses odd sizes."""
        for group in self.free[:_MOST_GROUPS]:
            yield self.sizes({group: self.size(group) * 3})

    def is_past(self, group: Group) -> bool:
        return group[0][0] in self.cached and bool(group[0][1])

    def owners(self, dimension: Dimension) -> list[Group]:
        """The free groups on which a dimension's size depends."""
        [group] = [group for group in (*self.free, *self.sums) if dimension in group]
        if group not in self.sums:
            return [group]
        return [owner for part in self.sums[group] for owner in self.owners(part[0])]


def groupings(call: Call, axes: Mapping[Path, Axes], guards: Collection[Guard]) -> list[Probes]:
    """The ways in which dimensions may go together, from the most free to the least."""
    found = [Probes(call, axes, True, guards), Probes(call, axes), Probes(call, axes, False)]
    return list({(*each.free, None, *each.sums): each for each in found}.values())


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
