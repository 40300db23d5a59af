"""Checking the file that to_onnx wrote, and saying what it lacks."""

import dataclasses
import itertools
import warnings
from collections.abc import Mapping
from typing import Any

from .._model import FilePath
from . import state
from .checking import Case, Checker, MismatchError
from .conversion import Traced, guards_at
from .leaves import Axes, Path
from .locating import UNTESTED_DECISION, check_cases, describe_guard, name_of
from .runners import FileRunner
from .trials import Trials

_NAMES_SHOWN = 4
# Warnings point at the line that calls to_onnx.
_CALLER = 5


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def warn(message: str) -> None:
    warnings.warn(message.replace("\n", "\n  "), stacklevel=_CALLER)


def check_file(
    checker: Checker,
    file: FileRunner,
    given: Case,
    traced: Traced,
    axes: Mapping[Path, Axes],
    patches: Mapping[str, Any],
) -> tuple[list[dict[str, Any]], list[str]]:
    """Returns a row for each input tried, and what could not be tried."""
    reference, call, guards = checker.reference, traced.example, traced.guards()
    example = given if call is given.call else Case(call, reference(call), call)
    varying = {p: {a: dim for a, dim in axes[p].items() if (p, a) in traced.dynamic} for p in axes}
    trials = Trials(
        reference,
        example,
        varying,
        guards,
        lambda other: guards_at(reference, other, varying, patches),
    )
    cases = itertools.chain([given], [] if example is given else [example], trials.cases())
    ordinary = dataclasses.replace(checker, run=FileRunner(file.model, deployed=True))
    rows = check_cases(checker, cases, traced.program, file, trials.to_blame, ordinary)
    doubts = [f"{UNTESTED_DECISION}\n{describe_guard(each)}" for each in trials.untested[:1]]
    if traced.dynamic and example is given and not trials.varied_a_size:
        doubts.append("the model refused all other sizes that were tried")
    return rows, doubts


def training_advice(model: Any) -> str:
    if not (norms := state.training_norms(model)):
        return ""
    return (
        f"{listed(norms)}: a BatchNorm in training mode uses each batch's own statistics; "
        "call model.eval() before the export"
    )


def describe_memory(memory: state.Memory) -> str:
    return (
        f"the model changes {listed(list(memory.later))} when it is called, and the file does not"
    )


def report_memory(memory: state.Memory, file: FilePath | None) -> None:
    """Raises if the results depend on state that the file lacks."""
    message = describe_memory(memory)
    cure = "state=True makes that an input and an output"
    if len(memory.exposable) < len(memory.later):
        cure = "keep such state in buffers, of which state=True makes inputs and outputs"
    if memory.matters:
        raise MismatchError(f"{name_of(file)} is wrong after its first call: {message}\n  {cure}")
    if memory.keeps_changing:
        warnings.warn(f"{message}; no result was seen to depend on that", stacklevel=_CALLER)
