"""Input sets that come from the export itself: past each of its guards, and with other values."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping

from .._export import leaves, probes
from .._export.boundaries import Boundaries
from .._export.guards import Guard, Guards
from .._export.leaves import Axes, Path
from .._export.trials import with_other_values
from .calls import Caller, Pair
from .plans import EXAMPLE
from .sets import InputSet, make_set
from .settings import longest_text

# Other axes are set by name, and the mask's total length follows from these.
_FIELDS = ("batch", "sequence", "past", "source", "images", "recordings", "audio_frames")


class Prober:
    """``sets`` start with the example."""

    def __init__(
        self, caller: Caller, sets: list[InputSet], axes: Mapping[Path, Axes], guards: Guards | None
    ) -> None:
        self._caller, self._sets, self._axes, self._guards = caller, sets, axes, guards
        self._numbers, self._longest = itertools.count(1), longest_text(caller.settings)
        # The decisions whose other side is out of reach, once all sets are made.
        self.untested: list[Guard] = []

    def _sizes_of(self, inputs: InputSet) -> leaves.Sizes:
        return probes.sizes_of(inputs.calls.fed, self._axes)

    def _make(self, wanted: leaves.Sizes) -> tuple[InputSet, leaves.Sizes] | None:
        start, before = self._sets[0].sizes, self._sizes_of(self._sets[0])
        changed = {self._caller.axis_name(*at): at for at in wanted if wanted[at] != before[at]}
        fields = {
            name: getattr(start, name) + wanted[at] - before[at]
            for name, at in changed.items()
            if name in _FIELDS
        }
        others = [name for name in changed if name and name not in (*_FIELDS, "total")]
        exact = dict(start.exact) | {name: wanted[changed[name]] for name in others}
        if min(fields.values(), default=0) < 0 or 0 in (
            fields.get("batch"),
            fields.get("sequence"),
        ):
            return None
        sizes = dataclasses.replace(start, exact=tuple(exact.items()), **fields)
        # Some models extend their table of positions, but the config declares where it ends.
        if max(sizes.past + sizes.sequence, sizes.source) > (self._longest or math.inf):
            return None
        made = make_set(self._caller, "", sizes)
        if made.refusal or not leaves.tensors(made.calls.fed).keys() >= self._axes.keys():
            return None
        return made, self._sizes_of(made)

    def _takes(self, inputs: InputSet) -> bool:
        """Whether it changes only axes that the file lets vary."""
        example, found = (leaves.tensors(each.calls.fed) for each in (self._sets[0], inputs))
        return all(
            set(leaves.varying_axes([example[path], found[path]], path))
            <= set(self._axes.get(path, ()))
            for path in example
        )

    def sets(self, tolerated: list[InputSet]) -> Iterator[InputSet]:
        """Leaves out those on the same side of a decision as a wrong set that is ``tolerated``."""
        example = self._sets[0]
        excused = list(filter(None, (self.to_blame(each, []) for each in tolerated)))
        if self._guards:
            tried = [self._sizes_of(each) for each in self._sets if not each.refusal]
            groupings = probes.groupings(example.calls.fed, self._axes, self._guards.all)
            boundaries = Boundaries(self._guards, groupings[:1], self._make, tried)
            for made in filter(self._takes, boundaries.cases()):
                if not all(guard.holds(self._sizes_of(made)) for guard in excused):
                    continue
                yield dataclasses.replace(made, name=f"{EXAMPLE}_probe{next(self._numbers)}")
            self.untested = boundaries.untested
        start = example.case
        if "decoder_input_ids" in start.fed:
            # PyTorch's cross-attention cache would keep the source as it was.
            start = dataclasses.replace(start, call=start.fed)
        for case in with_other_values(self._caller.reference, start):
            name, calls = f"{EXAMPLE}_probe{next(self._numbers)}", Pair(case.call, case.fed)
            yield InputSet(name, example.sizes, case.probe, calls, case.outputs, is_probe=True)

    def to_blame(self, wrong: InputSet, right: list[InputSet]) -> Guard | None:
        if not self._guards:
            return None
        return self._guards.to_blame(self._sizes_of(wrong), list(map(self._sizes_of, right)))
