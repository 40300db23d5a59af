"""The calls on which a file is tried: other sizes, both sides of each guard, and other values."""

from collections.abc import Iterator, Mapping
from typing import Any

from . import leaves, probes, values
from .boundaries import Boundaries
from .checking import Case
from .eager import Call, Reference
from .guards import Guard, Guards
from .leaves import Axes, Path, Sizes


def with_other_values(reference: Reference, example: Case) -> Iterator[Case]:
    for account, changed in values.changes(reference, example.call):
        call, fed = leaves.replaced(example.call, changed), leaves.replaced(example.fed, changed)
        outputs = reference.attempt(call)
        if outputs is not None and values.stays_finite(outputs, example.outputs):
            yield Case(call, outputs, fed, account)


class Trials:
    """``axes`` are those that the file lets vary. Without ``guards``, none is known."""

    def __init__(
        self, reference: Reference, example: Case, axes: Mapping[Path, Axes], guards: Guards | None
    ) -> None:
        self._reference, self._example, self._axes = reference, example, axes
        self._guards = guards
        self._groupings = probes.groupings(example.call, axes, guards.all if guards else ())
        self._tried = [self.sizes_of(example.call)]
        # The decisions whose other side is out of reach, once all cases are made.
        self.untested: list[Guard] = []

    def sizes_of(self, call: Call) -> Sizes:
        return probes.sizes_of(call, self._axes)

    @property
    def varied_a_size(self) -> bool:
        return len(self._tried) > 1

    def _make(self, sizes: Sizes) -> tuple[Case, Sizes] | None:
        example = self._example.call
        call = values.without_repeats(probes.with_sizes(example, sizes), example)
        outputs: Any = self._reference.attempt(call)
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

    def cases(self) -> Iterator[Case]:
        yield from self._usual_sizes()
        if self._guards:
            boundaries = Boundaries(self._guards, self._groupings, self._make, self._tried)
            yield from boundaries.cases()
            self.untested = boundaries.untested
        yield from with_other_values(self._reference, self._example)
