"""From an input set that differs to the node, the module and the line at fault."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

from .._export import conversion, leaves
from .._export.eager import Reference
from .._files import scratch_folder
from .._jobs import sbs
from .._machine import raise_if_short
from .._native import Error
from .._report import Finding, RunError
from .._text import first_line
from . import runtimes
from .comparison import Comparer
from .outcome import finding
from .request import Request
from .sets import InputSet


class _AsInEager(Reference):
    """A model that is not told that it is being exported."""

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        with mock.patch.multiple(torch.compiler, _is_exporting_flag=False):
            yield


def _retraced(comparer: Comparer, inputs: InputSet, request: Request, patched: bool) -> Any:
    """A trace for these very sizes and values, which takes the branches that PyTorch took."""
    reference = comparer.caller.reference
    if not patched:
        reference = _AsInEager(reference.model, reference.method, reference.select)
    patches = dict(request.patches) if patched else {"patch": False}
    with (
        conversion.exporting(reference.model, patches, 0),
        torch._functorch.config.patch(fake_tensor_propagate_real_tensors=not patched),
    ):
        return conversion.trace(reference, inputs.calls.fed, {}, may_freeze=True).program


def _faithful_program(comparer: Comparer, inputs: InputSet, request: Request) -> Any:
    """One that computes what PyTorch does here. The exported one may itself be what is wrong."""
    for patched in (None, False, True):
        with contextlib.suppress(Error):
            program = comparer.exported.program
            if patched is not None:
                program = _retraced(comparer, inputs, request, patched)
            if program is not None:
                runner = runtimes.of_program(program, comparer.exported)
                if dataclasses.replace(comparer, runner=runner).check(inputs).verdict == "ok":
                    return program
    return None


def _feeds(comparer: Comparer, inputs: InputSet) -> dict[str, Any]:
    given = leaves.leaves(inputs.calls.fed)
    return {name: given[path] for name, path in comparer.exported.inputs.items()}


def _faults(report: Any) -> list[Finding]:
    return [each for each in report.findings if each.severity == "fault"]


def _in_optimizers(comparer: Comparer, inputs: InputSet, request: Request) -> list[Finding] | None:
    file, feeds = comparer.exported.file, _feeds(comparer, inputs)
    assert file is not None
    located: list[Finding] = []
    try:
        with scratch_folder() as folder:
            runtimes.Session(file, request, save_as=f"{folder}/optimized.onnx")(feeds)
            # This way round, the nodes are named as in the file.
            if report := sbs(f"{folder}/optimized.onnx", file, feeds):
                return None
        located = _faults(report)
    except Error as error:
        raise_if_short(error)
    cause = "the file is right, but not once ONNX Runtime's graph optimizations have changed it"
    return [dataclasses.replace(each, kind="optimizer", message=cause) for each in located] or [
        finding("fault", "optimizer", cause)
    ]


def locate(comparer: Comparer, inputs: InputSet, request: Request) -> list[Finding] | None:
    """The causes, or a note that says why none was found. None if it is all rounding."""
    if (file := comparer.exported.file) is None:
        return []
    plain = runtimes.unoptimized(file, request)
    try:
        plain(_feeds(comparer, inputs))
        if dataclasses.replace(comparer, runner=plain).check(inputs).verdict == "ok":
            if request.runtime != "onnxruntime":
                cause = f"the file is right in ONNX Runtime, but not in --runtime {request.runtime}"
                return [finding("fault", "runtime", cause)]
            if inputs.name != "generation":
                return _in_optimizers(comparer, inputs, request)
            reason = "each step is right alone, so the error adds up in the cache"
        elif (program := _faithful_program(comparer, inputs, request)) is None:
            reason = "no trace of the model computes what PyTorch does, to compare nodes with"
        elif report := sbs(program, file, inputs.calls.fed):
            return None
        elif located := _faults(report):
            comparer.located = report
            return located
        else:
            reason = "not every node could be compared"
    except RunError as error:
        return _faults(error.report)
    except Error as error:
        raise_if_short(error)
        reason = first_line(error)
    return [finding("note", "unlocated", f"the cause is not located: {reason}")]
