"""Settling an output that differs from PyTorch's, by comparing the file node by node.

A model may amplify rounding, so a difference in an output does not prove a fault. ``sbs`` of the
exported program against the file decides.
"""

import dataclasses
import enum
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .._jobs import sbs
from .._machine import raise_if_short
from .._model import FilePath
from .._native import Error
from .._program.loading import load_reference, outline_of
from .._report import Finding, Report
from .._text import first_line
from . import leaves, naming
from .checking import Case, Checker, MismatchError
from .guards import Guard
from .runners import FileRunner, ProgramRunner

_SHAPES_SHOWN = 4
_ORDINARY = "that is with ONNX Runtime's default settings, and not with its optimizations off"
FIXED_DECISION = "export kept a branch or a count that holds for the example's sizes, not for these"
UNTESTED_DECISION = "the model decides on a size whose other side is too large to try"


class Cause(enum.Enum):
    ROUNDING = enum.auto()  # Every node agrees.
    NODE = enum.auto()
    PROGRAM = enum.auto()  # The program itself does not compute what PyTorch does.
    UNKNOWN = enum.auto()


@dataclasses.dataclass
class Location:
    """The ``report`` of sbs names the NODE. ``obstacle`` says why the cause is UNKNOWN."""

    cause: Cause
    report: Report | None = None
    obstacle: str = ""

    @property
    def faults(self) -> list[Finding]:
        return self.report.faults if self.report is not None else []


def compare_nodes(compare: Callable[[], Report]) -> Location:
    """Reads the report of a call of sbs, which may also fail."""
    try:
        report = compare()
    except Error as error:
        raise_if_short(error)
        return Location(Cause.UNKNOWN, obstacle=first_line(error))
    if report.faults:
        return Location(Cause.NODE, report)
    if set(report.unchecked_reasons) <= {"outputs_drift"}:
        return Location(Cause.ROUNDING)
    return Location(Cause.UNKNOWN, obstacle="not every node could be compared")


def _checker_of(program: Any, checker: Checker, case: Case) -> Checker:
    """The program takes every tensor of the call, also those that the file leaves out."""
    inputs = naming.name_inputs(checker.reference, case.fed)
    outputs = naming.name_outputs(case.outputs, None, inputs, program)
    runner = ProgramRunner(program, outputs, assertions=False)
    if runner.input_count != len(inputs):
        raise Error(f"the program takes {runner.input_count} tensors, not {len(inputs)}")
    return Checker(runner, checker.reference, inputs, outputs, excuses_ties_and_narrow_steps=False)


def program_differs(checker: Checker, case: Case, program: Any) -> bool:
    return bool(_checker_of(program, checker, case).check(case)["verdict"] == "fault")


def locate(checker: Checker, case: Case, program: Any, file: FileRunner) -> Location:
    """Finds why the file, with graph optimizations off, differs from PyTorch in this case."""
    try:
        if program_differs(checker, case, program):
            return Location(Cause.PROGRAM)
    except Error as error:
        raise_if_short(error)
        return Location(Cause.UNKNOWN, obstacle=first_line(error))

    def compare() -> Report:
        # Even outside its guards, the program has just been seen to compute what the model does.
        loaded = load_reference(program, tuple(leaves.tensors(case.fed).values()))
        outline, inputs = outline_of(loaded, guarded=False)
        return sbs(outline.model(), file.model, inputs, provider=file.provider)

    return compare_nodes(compare)


def describe_guard(guard: Guard) -> str:
    return "\n".join(filter(None, [f"at {guard.source}" if guard.source else "", guard.line]))


def _describe(location: Location, guard: Guard | None) -> str:
    if guard and location.cause is Cause.PROGRAM:
        return f"{FIXED_DECISION}\n{describe_guard(guard)}"
    if location.cause is Cause.PROGRAM:
        return "the exported program differs from the model too: export fixed a branch or a size"
    if location.cause is Cause.UNKNOWN:
        return f"the cause is not located: {location.obstacle}"
    fault = location.faults[0]
    node = f"node {fault.nodes[0]} ({fault.op_type}): " if fault.nodes else ""
    module = f"in {fault.module}" if fault.module else None
    source = f"at {fault.source}" if fault.source else None
    place = " ".join(filter(None, [fault.torch_op, module, source]))
    return "\n".join(filter(None, [node + fault.message.partition("\n")[0], place]))


def compare_optimized(plain: FileRunner, feeds: Mapping[str, Any]) -> Location:
    """Compares the file with what ONNX Runtime's optimizations make of it."""
    model, given = plain.model, {name: feeds[name] for name in plain.model.inputs}
    return compare_nodes(lambda: sbs(model, model, given, optimize="all", provider=plain.provider))


def _in_ordinary_session(ordinary: Checker, case: Case, plain: FileRunner) -> dict[str, Any] | None:
    """The row of a fault that shows only with the runtime's default settings."""
    row = ordinary.check(case)
    if row["verdict"] != "fault":
        return None
    if row["reason"] == "does_not_run":
        return row | {"cause": f"{_ORDINARY}; `onnxray check` finds the cause"}
    location = compare_optimized(plain, ordinary.feeds(case))
    return row | {"cause": f"{_ORDINARY}\n{_describe(location, None)}"} if location.faults else None


def check_cases(
    checker: Checker,
    cases: Iterable[Case],
    program: Any,
    file: FileRunner,
    blame: Callable[[Case, list[Case]], Guard | None] = lambda wrong, right: None,
    ordinary: Checker | None = None,
) -> list[dict[str, Any]]:
    """Returns a row for each case. The first fault has its ``cause``, if there is a ``program``.

    ``blame`` finds the guard that tells a wrong case from the right ones. ``ordinary`` runs the
    file as it will be deployed.
    """
    rows, right = [], list[Case]()
    can_locate = program is not None and checker.tolerance is None
    for case in cases:
        if case.probe and not can_locate:
            continue
        row = checker.check(case)
        if row.pop("excused", False) and can_locate and program_differs(checker, case, program):
            row = dataclasses.replace(checker, excuses_ties_and_narrow_steps=False).check(case)
        if row["verdict"] == "fault" and can_locate:
            location = locate(checker, case, program, file)
            if location.cause is Cause.ROUNDING:
                row = checker.check(case, nodes_agree=True)
            elif case.probe and location.cause is Cause.UNKNOWN and row["reason"] != "does_not_run":
                continue
            else:
                row["cause"] = _describe(location, blame(case, right))
        if ordinary and can_locate and row["verdict"] == "ok":
            row = _in_ordinary_session(ordinary, case, file) or row
        if case.probe and row["verdict"] != "ok" and "cause" not in row:
            continue
        # One confirmed fault decides the verdict, so later ones are not located.
        row.pop("excused", None)
        can_locate &= row["verdict"] != "fault"
        rows.append(row | {"probe": case.probe} if case.probe else row)
        if row["SUCCESS"]:
            right.append(dataclasses.replace(case, outputs=None))
    return rows


def _shapes(row: Mapping[str, Any]) -> str:
    shapes = [f"{name} {list(shape)}" for name, shape in row["shapes"].items()]
    return ", ".join(shapes if len(shapes) <= _SHAPES_SHOWN else [*shapes[:_SHAPES_SHOWN], "..."])


def name_of(file: FilePath | None) -> str:
    return os.fspath(file) if file else "the exported model"


def raise_or_warn(rows: Sequence[Mapping[str, Any]], file: FilePath | None) -> None:
    """Raises MismatchError for a fault among the rows, and warns of what is unchecked."""
    name = name_of(file)
    if faults := [row for row in rows if row["verdict"] == "fault"]:
        first = faults[0]
        lines = [
            f"{name} is wrong on {len(faults)} of {len(rows)} inputs tried: {first['error']}",
            f"with {_shapes(first)}" + (f", and {first['probe']}" if "probe" in first else ""),
            *first.get("cause", "").splitlines(),
        ]
        raise MismatchError("\n  ".join(lines))
    if unchecked := [row for row in rows if row["verdict"] == "unchecked"]:
        warnings.warn(f"{name} is unchecked: {unchecked[0]['error']}", stacklevel=5)
    elif rows and (empty := set.intersection(*(set(row["outputs_empty"]) for row in rows))):
        reason = f"{min(empty)} is empty on every input tried; give an example that fills it"
        warnings.warn(f"{name} is unchecked: {reason}", stacklevel=5)
