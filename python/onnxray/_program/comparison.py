"""``sbs`` with PyTorch as the reference: exported if it can be, and otherwise as it runs."""

from collections.abc import Mapping
from typing import Any

from .._export.failures import ExportError, diagnose
from .._jobs import sbs
from .._model import Model
from .._report import Report
from .._report_builder import ReportBuilder
from . import by_modules, probing
from .loading import LoadedReference, outline_of


def _compare_once(
    reference: LoadedReference, candidate: Model, options: Mapping[str, Any]
) -> Report:
    if reference.is_torchscript:
        obstacle = "it is TorchScript"
    else:
        try:
            outline, inputs = outline_of(reference)
        except ExportError as error:
            obstacle = diagnose(error).cause
        else:
            return sbs(outline.model(), candidate, inputs, **options)
    call = reference.program, reference.arguments, reference.keywords
    builder = ReportBuilder(by_modules.compare(*call, candidate, options, reference.label))
    builder.add_remark(
        "not_exported",
        f"the reference is one call of the model, since torch.export cannot take it: {obstacle}",
    )
    return builder.report


def compare(reference: LoadedReference, candidate: Model, options: Mapping[str, Any]) -> Report:
    def once(call: LoadedReference) -> Report:
        return _compare_once(call, candidate, options)

    first = once(reference)
    if first.faults or reference.is_data_set or options.get("probes") in (0, "0"):
        return first
    return probing.probe(reference, candidate, options, first, once)
