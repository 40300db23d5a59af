"""Finding why an input set differs: a node, the runtime's optimizations, or only rounding."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

from .._export import conversion
from .._export.checking import Case
from .._export.eager import Reference
from .._export.guards import Guard
from .._export.locating import (
    FIXED_DECISION,
    Cause,
    Location,
    compare_optimized,
    locate,
    program_differs,
)
from .._export.runners import FileRunner
from .._jobs import run
from .._machine import raise_if_short
from .._native import Error
from .._report import Finding, Report, RunError
from .._report_builder import fault, note
from . import runtimes
from .comparison import Comparer, Row
from .engines import EngineRunner
from .request import Request

_OPTIMIZED = "the file is right, but not once ONNX Runtime's graph optimizations have changed it"


@dataclasses.dataclass
class Blame:
    """The row with its final verdict, and the findings that explain it if that is a fault.

    ``located`` is the report of sbs that they come from.
    """

    row: Row
    findings: list[Finding] = dataclasses.field(default_factory=list)
    located: Report | None = None


class _AsInEager(Reference):
    """A model that is not told that it is being exported."""

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        with mock.patch.multiple(torch.compiler, _is_exporting_flag=False):
            yield


def _retraced(reference: Reference, case: Case, request: Request, patched: bool) -> Any:
    """Traces the model for these sizes and values, so it takes the branches that PyTorch took."""
    if not patched:
        reference = _AsInEager(reference.model, reference.method, reference.select)
    patches = dict(request.patches) if patched else {"patch": False}
    with (
        conversion.exporting(reference.model, patches, 0),
        torch._functorch.config.patch(fake_tensor_propagate_real_tensors=not patched),
    ):
        return conversion.trace(reference, case.fed, {}, may_freeze=True).program


def _programs(comparer: Comparer, case: Case, request: Request) -> Iterator[Any]:
    """The exported program, then new traces, for when that one is itself wrong in this case."""
    if comparer.exported.program is not None:
        yield comparer.exported.program
    for patched in (False, True):
        try:
            yield _retraced(comparer.caller.reference, case, request, patched)
        except Error as error:
            raise_if_short(error)


def _in_export(comparer: Comparer, case: Case, plain: FileRunner, request: Request) -> Location:
    for program in _programs(comparer, case, request):
        location = locate(comparer.checker, case, program, plain)
        if location.cause is not Cause.PROGRAM:
            return location
    obstacle = "no trace of the model computes what PyTorch does, to compare nodes with"
    return Location(Cause.UNKNOWN, obstacle=obstacle)


def _failing_nodes(plain: FileRunner, feeds: dict[str, Any]) -> list[Finding]:
    given = {name: feeds[name] for name in plain.model.inputs}
    try:
        run(plain.model, given, provider=plain.provider)
    except RunError as error:
        return error.report.faults
    except Error as error:
        raise_if_short(error)
    return []


def _not_located(row: Row, obstacle: str) -> Blame:
    return Blame(row, [note("not_located", f"the cause is not located: {obstacle}")])


def _in_runtime(
    comparer: Comparer, row: Row, plain: FileRunner, amplifies: bool, request: Request
) -> Blame:
    """For a file whose nodes are right in ONNX Runtime with the optimizations off.

    If the model ``amplifies`` rounding, its outputs differ there too.
    """
    runner = comparer.runner
    if isinstance(runner, EngineRunner):
        location = runner.locate(comparer.checker.feeds(row.inputs.case))
        if location.faults:
            return Blame(row, location.faults, location.report)
    elif not isinstance(runner, FileRunner):
        location = Location(Cause.UNKNOWN)
    elif runner.deployed:
        location = compare_optimized(plain, comparer.checker.feeds(row.inputs.case))
    else:
        return Blame(comparer.check(row.inputs, row.changes, nodes_agree=True))
    if location.cause is Cause.ROUNDING:
        row = comparer.check(row.inputs, row.changes, nodes_agree=True)
        if row.verdict != "fault":
            return Blame(row)
    elif location.cause is Cause.UNKNOWN and amplifies and row.measures:
        reason = f"{row.reason}, which may be rounding that the model amplifies"
        unchecked = dataclasses.replace(row, verdict="unchecked", code="outputs_drift")
        return Blame(dataclasses.replace(unchecked, reason=reason))
    if not isinstance(runner, FileRunner):
        message = f"the file is right in ONNX Runtime, but not in --runtime {request.runtime}"
        return Blame(row, [fault("runtime_differs", message)])
    code = "optimizer_changes_result" if row.measures else "optimizer_fails"
    found = [dataclasses.replace(x, reason=code, message=_OPTIMIZED) for x in location.faults]
    return Blame(row, found or [fault(code, _OPTIMIZED)], location.report)


def _find_cause(comparer: Comparer, row: Row, request: Request) -> Blame:
    file, inputs = comparer.exported.file, row.inputs
    if file is None:
        return Blame(row)
    if row.changes and comparer.check(inputs).verdict == "ok":
        return _not_located(row, "each step is right alone, so the error adds up in the cache")
    plain = runtimes.in_onnxruntime(file, request, deployed=False)
    unoptimized = Comparer(comparer.caller, comparer.exported, plain)
    plain_row = unoptimized.check(inputs)
    if plain_row.verdict == "ok":
        return _in_runtime(comparer, row, plain, False, request)
    feeds = comparer.checker.feeds(inputs.case)
    if plain_row.code == "does_not_run" and (failures := _failing_nodes(plain, feeds)):
        return Blame(row, failures)
    location = _in_export(comparer, inputs.case, plain, request)
    if location.cause is Cause.NODE:
        return Blame(row, location.faults, location.report)
    if location.cause is Cause.UNKNOWN:
        return _not_located(row, location.obstacle)
    if unoptimized.check(inputs, nodes_agree=True).verdict == "fault":
        return _not_located(row, "every node agrees, but rounding cannot explain the difference")
    return _in_runtime(comparer, row, plain, True, request)


def settle(comparer: Comparer, row: Row, request: Request, guard: Guard | None) -> Blame:
    """Finds the cause of a row that differs. If that is rounding, the row is judged again.

    The ``guard`` holds in the rows that are right, and not in this one. It is the cause if the
    program, which has no ONNX in it, is already wrong.
    """
    if not (
        guard and program_differs(comparer.checker, row.inputs.case, comparer.exported.program)
    ):
        return _find_cause(comparer, row, request)
    # A node on the guard's own line tells more.
    found = _find_cause(comparer, row, request) if row.measures else Blame(row)
    if found.row.verdict != "fault" or any(x.source == guard.source for x in found.findings):
        return found
    message = f"{FIXED_DECISION}\n{guard.line}"
    return Blame(row, [fault("export_fixed_decision", message, source=guard.source)])
