"""The calls on which a file is tried: other sizes, both sides of each guard, and other values."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import leaves, probes, values
from .boundaries import Boundaries
from .checking import Case
from .eager import Call, Reference
from .guards import Guard, Guards
from .leaves import Axes, Path, Sizes

# Past the usual chunks and windows, while the inputs stay this small.
_LONG_SIZES, _MOST_ELEMENTS = (67, 131, 300, 1030), 1 << 20
_MOST_RETRACED = 4


def with_other_values(reference: Reference, example: Case) -> Iterator[Case]:
    for account, changed in values.changes(reference, example.call):
        call, fed = leaves.replaced(example.call, changed), leaves.replaced(example.fed, changed)
        outputs = reference.attempt(call)
        if outputs is not None and values.stays_finite(outputs, example.outputs):
            yield Case(call, outputs, fed, account)


class Trials:
    """``axes`` are those that the file lets vary.

    Without ``guards``, none is known. ``retrace`` gives those that hold for another call.
    """

    def __init__(
        self,
        reference: Reference,
        example: Case,
        axes: Mapping[Path, Axes],
        guards: Guards | None,
        retrace: Callable[[Call], Guards | None],
    ) -> None:
        self._reference, self._example, self._axes = reference, example, axes
        self._traces, self._retrace = [guards] if guards else [], retrace
        self._groupings = probes.groupings(example.call, axes, guards.all if guards else ())
        self._tried = [self.sizes_of(example.call)]
        # Once all cases are made: the decisions whose other side is out of reach, and the sizes
        # that the model refused.
        self.untested: list[Guard] = []
        self.refused: list[Sizes] = []

    def sizes_of(self, call: Call) -> Sizes:
        return probes.sizes_of(call, self._axes)

    @property
    def varied_a_size(self) -> bool:
        return len(self._tried) > 1

    def call_of(self, sizes: Sizes) -> Call:
        example = self._example.call
        return values.without_repeats(probes.with_sizes(example, sizes), example)

    def _make(self, sizes: Sizes) -> tuple[Case, Sizes] | None:
        outputs: Any = self._reference.attempt(call := self.call_of(sizes))
        if outputs is None:
            self.refused.append(sizes)
        if outputs is None or not values.stays_finite(outputs, self._example.outputs):
            return None
        return Case(call, outputs, call), sizes

    def _usual_sizes(self) -> Iterator[Case]:
        asked = list(self._tried)
        for grouping in self._groupings:
            for choices in (grouping.choices(), grouping.multiples()):
                refused = False
                for sizes in (sizes for sizes in choices if sizes not in asked):
                    asked.append(sizes)
                    if made := grouping.allowed(sizes) and self._make(sizes):
                        self._tried.append(sizes)
                        yield made[0]
                    refused |= not made
                if not refused:
                    return

    def _long_sizes(self) -> Iterator[Case]:
        """For dimensions of which no guard is known."""
        grouping = self._groupings[0]
        known = self._traces[0].dimensions if self._traces else ()
        elements = sum(each.numel() for each in leaves.tensors(self._example.call).values())
        for group, size in itertools.product(grouping.free, _LONG_SIZES):
            start, sizes = grouping.size(group), grouping.sizes({group: size})
            is_small = size > start and elements * size <= _MOST_ELEMENTS * start
            if group[0][1] and is_small and not set(group) <= set(known):
                yield from (made[0] for made in [self._make(sizes)] if made)

    def _past_guards(self) -> Iterator[Case]:
        """A branch may hold more decisions, so the user's code is traced on its other side."""
        bases, crossed = [self._groupings], set[str | None]()
        for index, guards in enumerate(self._traces):
            boundaries = Boundaries(guards, bases[index], self._make, self._tried)
            yield from boundaries.cases()
            self.untested += boundaries.untested
            for guard in (each for each in guards.all if each.is_users):
                past = [x for x in self._tried if guards.reaches(guard, x) and not guard.holds(x)]
                key = f"{guard.source} {guard.dimensions}"
                if past and key not in crossed and len(crossed) < _MOST_RETRACED:
                    crossed.add(key)
                    if further := self._retrace(call := self.call_of(past[-1])):
                        self._traces.append(further)
                        bases.append(probes.groupings(call, self._axes, further.all))

    def to_blame(self, wrong: Case, right: list[Case]) -> Guard | None:
        sizes = [self.sizes_of(case.fed) for case in (wrong, *right)]
        return next(filter(None, (x.to_blame(sizes[0], sizes[1:]) for x in self._traces)), None)

    def cases(self) -> Iterator[Case]:
        yield from self._usual_sizes()
        yield from self._past_guards()
        yield from self._long_sizes()
        yield from with_other_values(self._reference, self._example)
