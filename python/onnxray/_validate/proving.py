"""Running an export on every input set, with or without a search for the cause of a fault."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator

from .._export.locating import UNTESTED_DECISION
from .._report_builder import fault, note
from . import blame, interface
from .calls import Caller
from .comparison import Comparer, Row
from .outcome import Outcome
from .probing import Prober
from .request import Request
from .sets import InputSet, dynamic_axes


class DisagreementError(Exception):
    """A variant of an export is not right on every input set. The text says where."""


@dataclasses.dataclass
class Prover:
    """``locating`` surrounds each search for a cause, and gets the input set's name."""

    request: Request
    caller: Caller
    sets: list[InputSet]
    outcome: Outcome
    locating: Callable[[str], contextlib.AbstractContextManager[None]]

    def is_tolerated(self, row: Row) -> bool:
        return row.inputs.name in self.request.tolerated_sets

    def _prober(self, comparer: Comparer) -> Prober:
        axes = dynamic_axes(self.caller, self.sets)
        return Prober(self.caller, self.sets, axes, comparer.exported.guards())

    def _planned(self, comparer: Comparer, settle: Callable[[Row], Row]) -> Iterator[Row]:
        all_sets = self.request.recipe.increment
        for each in self.sets if all_sets else self.sets[:1]:
            yield settle(comparer.check(each))
        if self.caller.layout.cached and all_sets:
            yield comparer.generate(self.sets[0].sizes, settle)

    def _probed(
        self, comparer: Comparer, prober: Prober, settle: Callable[[Row], Row], planned: list[Row]
    ) -> Iterator[Row]:
        tolerated = [x.inputs for x in planned if x.verdict == "fault" and self.is_tolerated(x)]
        for each in prober.sets(tolerated) if self.request.recipe.increment else ():
            row = settle(comparer.check(each))
            if row.verdict != "unchecked" or (row.code and not each.is_probe):
                yield row

    def _note_untested(self, prober: Prober) -> None:
        for guard in prober.untested:
            message = f"{UNTESTED_DECISION}\n{guard.line}"
            self.outcome.findings.append(note("guard_untested", message, source=guard.source))
            self.outcome.unchecked.append("guard_untested")

    def with_causes(self, comparer: Comparer) -> list[Row]:
        """Checks each input set, and reports the cause of the first fault."""
        exported, prober = comparer.exported, self._prober(comparer)
        confirmed, rows = list[blame.Blame](), list[Row]()

        def settle(row: Row) -> Row:
            # A frozen dimension has a finding of its own, and one confirmed fault is enough.
            is_frozen = row.verdict == "fault" and interface.is_excluded(exported, row.inputs)
            if row.verdict != "fault" or is_frozen or confirmed:
                return row
            right = [each.inputs for each in rows if each.verdict == "ok"]
            with self.locating(row.inputs.name):
                found = blame.settle(
                    comparer, row, self.request, prober.to_blame(row.inputs, right)
                )
            if row.inputs.is_probe and not any(x.severity == "fault" for x in found.findings):
                return dataclasses.replace(row, verdict="unchecked")
            if found.row.verdict == "fault" and not self.is_tolerated(row):
                confirmed.append(found)
            return found.row

        for row in self._planned(comparer, settle):
            rows.append(row)
        probed = self._probed(comparer, prober, settle, rows)
        for row in () if confirmed or exported.frozen else probed:
            rows.append(row)
            if confirmed:
                break
        self._note_untested(prober)
        wrong = []
        for row in (row for row in rows if row.verdict == "fault"):
            if self.is_tolerated(row):
                message = f"{row.inputs.name} is wrong, as --quiet-input-sets allows: {row.reason}"
                self.outcome.findings.append(note("tolerated_set", message))
            elif not interface.is_excluded(exported, row.inputs):
                wrong.append(row)
        if wrong:
            self._report_fault(wrong, confirmed[0])
        return rows

    def _report_fault(self, wrong: list[Row], found: blame.Blame) -> None:
        first, findings = wrong[0], self.outcome.findings
        more = f" and {len(wrong) - 1} more" if len(wrong) > 1 else ""
        sets = f"on {first.inputs.name}{more}"
        if self.outcome.located is None:
            self.outcome.located = found.located
        if not any(each.severity == "fault" for each in found.findings):
            findings.append(fault("output_differs", f"{sets}, {first.reason}"))
        # The finding of a node that fails to run already has the runtime's message.
        effect = f"{sets}, {first.reason}" if first.measures else sets
        for each in found.findings:
            message = f"{each.message}\n{effect}" if each.severity == "fault" else each.message
            findings.append(dataclasses.replace(each, message=message))

    def all_right(self, comparer: Comparer, baseline: list[Row] | None = None) -> list[Row]:
        """Returns the rows, or raises DisagreementError at the first that is not right.

        Given the rows of the exporter's own file as ``baseline``, a set counts only if that file is
        right on it. Where that file amplifies rounding, this one may too.
        """
        known, prober = {x.inputs.name: x for x in baseline or ()}, self._prober(comparer)

        def settle(row: Row) -> Row:
            before = known.get(row.inputs.name)
            if baseline is not None and (before is None or before.verdict != "ok"):
                return before or dataclasses.replace(row, verdict="unchecked", code="")
            if row.verdict == "fault" and before and before.amplifies:
                row = comparer.check(row.inputs, row.changes, nodes_agree=True)
            if row.verdict == "fault" or (row.code and (before or not row.inputs.is_probe)):
                raise DisagreementError(f"on {row.inputs.name}, {row.reason}")
            return row

        rows = list(self._planned(comparer, settle))
        rows += self._probed(comparer, prober, settle, rows)
        if baseline is None:
            self._note_untested(prober)
        return [
            before if (before := known.get(x.inputs.name)) and before.verdict != "ok" else x
            for x in rows
        ]
