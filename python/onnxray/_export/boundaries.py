"""Finding sizes on the other side of each of export's guards."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from .guards import Guard, Guards
from .leaves import Sizes
from .probes import Group, Probes

T = TypeVar("T")

# Every size this near to the example's is looked at, and some up to the farthest.
_NEAR, _FARTHEST = 130, 1 << 24
# For decisions, and for the guards of operators. More work would take minutes or all the memory.
_MOST_WORK = {True: 1 << 31, False: 1 << 25}
_MOST_PROBES = {True: 32, False: 4}
_SWEPT, _WORK_OF_A_CALL = 65, 1 << 19
_MOST_RANKED, _MOST_REFUSALS = 24, 4


@dataclasses.dataclass(frozen=True)
class _Step:
    distance: int
    sizes: Sizes


class Boundaries(Generic[T]):
    """``make`` returns a case with about these sizes and its true ones, or None if it is refused.

    Sizes already ``tried`` need no probe. Afterwards, ``untested`` has the decisions whose other
    side is out of reach.
    """

    def __init__(
        self,
        guards: Guards,
        groupings: list[Probes],
        make: Callable[[Sizes], tuple[T, Sizes] | None],
        tried: list[Sizes],
    ) -> None:
        self._guards, self._groupings, self._make, self._tried = guards, groupings, make, tried
        self._made = {True: 0, False: 0}
        self._asked: list[Sizes] = []
        self._step = functools.cache(self._step_to)
        self.untested: list[Guard] = []

    def _step_to(self, probes: Probes, group: Group, size: int) -> _Step | None:
        sizes = probes.sizes({group: size})
        return _Step(abs(size - probes.size(group)), sizes) if probes.allowed(sizes) else None

    def _beyond(self, guard: Guard, probes: Probes) -> list[_Step]:
        """Where the guard does not hold, nearest first. One group of dimensions changes in each."""
        steps = []
        owners = {group: at for at in guard.dimensions for group in probes.owners(at)}
        for group, dimension in owners.items():
            start = probes.size(group)
            shift = start - probes.example[dimension]
            sizes = {*range(1, 9), *range(start - _NEAR, start + _NEAR)}
            sizes |= {start * round(1.4**power) for power in range(50)}
            sizes |= {each + shift + off for each in guard.constants for off in (-1, 0, 1)}
            sizes = {size for size in sizes if 1 <= size <= _FARTHEST}
            for size in sorted(sizes | ({0} if probes.is_past(group) else set())):
                if (step := self._step(probes, group, size)) and not guard.holds(step.sizes):
                    steps.append(step)
        reaching = [step for step in steps if self._crosses(guard, step.sizes)]
        return sorted(reaching, key=lambda step: step.distance)

    def _crosses(self, guard: Guard, sizes: Sizes) -> bool:
        return not guard.holds(sizes) and (not guard.is_users or self._guards.reaches(guard, sizes))

    def _is_affordable(self, sizes: Sizes, decides: bool) -> bool:
        usual = self._guards.work(self._groupings[0].example)
        return self._guards.work(sizes) <= max(_MOST_WORK[decides], 4 * usual)

    def _best(self, guard: Guard, steps: list[_Step]) -> Iterator[tuple[T, _Step]]:
        """Prefers sizes that break no other guard, as the model is likelier to take those."""

        def broken(step: _Step) -> int:
            return sum(
                not each.holds(step.sizes) for each in self._guards.all if not each.origin.decides
            )

        near = [
            s for s in steps[:_MOST_RANKED] if self._is_affordable(s.sizes, guard.origin.decides)
        ]
        fresh = (step for step in sorted(near, key=broken) if step.sizes not in self._asked)
        for step in itertools.islice(fresh, _MOST_REFUSALS):
            self._asked.append(step.sizes)
            if (made := self._make(step.sizes)) and not guard.holds(made[1]):
                self._tried.append(made[1])
                self._made[guard.origin.decides] += 1
                yield made[0], step
                return

    def _cross(self, guard: Guard) -> Iterator[T]:
        """A decision gets two probes, since both of its branches may agree right at the edge."""
        decides, is_out_of_reach = guard.origin.decides, False

        def missing() -> int:
            return 1 + decides - sum(self._crosses(guard, sizes) for sizes in self._tried)

        for probes in self._groupings:
            if missing() <= 0 or not (steps := self._beyond(guard, probes)):
                continue
            if self._made[decides] >= _MOST_PROBES[decides]:
                is_out_of_reach = True
                break
            is_out_of_reach |= not self._is_affordable(steps[0].sizes, decides)
            edge = steps[0].distance
            if missing() > decides:
                for case, step in self._best(guard, steps):
                    edge = step.distance
                    yield case
            if missing() == 1 and decides:
                further = [step for step in steps if step.distance > edge + max(edge // 8, 2)]
                yield from (case for case, _ in self._best(guard, further))
        if decides and missing() == 2 and is_out_of_reach and not guard.only_refuses():
            self.untested.append(guard)

    def _sweep(self) -> Iterator[T]:
        """Every small length, while that is little work."""
        probes, work = self._groupings[0], 0.0
        for size, group in itertools.product(range(2, _SWEPT), probes.free):
            step = self._step(probes, group, size) if group[0][1] else None
            if step is None or step.sizes in self._tried:
                continue
            work += self._guards.work(step.sizes) + _WORK_OF_A_CALL
            if work > _MOST_WORK[False]:
                return
            if made := self._make(step.sizes):
                yield made[0]

    def cases(self) -> Iterator[T]:
        for guard in sorted(self._guards.all, key=lambda guard: not guard.origin.decides):
            if not guard.is_tie:
                yield from self._cross(guard)
        if self._guards.rounds_positions:
            yield from self._sweep()
