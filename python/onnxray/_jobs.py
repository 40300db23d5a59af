"""The jobs that run models."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, Unpack

from . import _native
from ._extras import import_with_extra
from ._keywords import CheckOptions, RunOptions, SbsOptions
from ._model import FilePath, ModelSource, load
from ._options import settings, shows_options
from ._report import Report, RunError, do_job
from ._tensors import from_native, is_tensor, to_native

Inputs: TypeAlias = Mapping[str, Any] | Sequence[Any] | FilePath | None

# The libraries before 1.20.
_TOO_OLD = re.compile(r"\.so\.1\.1?\d\.")


def _installed_runtime() -> str | None:
    """The library of the onnxruntime that this interpreter would import, wherever that is.

    None leaves the search to the C library, which ends at onnxray's own copy.
    """
    spec = None if os.environ.get("ONNXRAY_ORT_LIB") else importlib.util.find_spec("onnxruntime")
    libraries = (
        Path(spec.origin).parent.glob("capi/libonnxruntime.so*") if spec and spec.origin else ()
    )
    return max((str(each) for each in libraries if not _TOO_OLD.search(each.name)), default=None)


def run_settings(job: str, options: Mapping[str, Any]) -> _native.Settings:
    """The keywords of a job that runs models, with this interpreter's runtime by default."""
    return settings(job, {**options, "ort_lib": options.get("ort_lib") or _installed_runtime()})


def input_sets(inputs: Inputs) -> list[_native.InputSet]:
    """One set, or none if the library is to generate it."""
    if inputs is None:
        return []
    if isinstance(inputs, (str, os.PathLike)):
        return [[("", os.fsencode(inputs))]]
    if isinstance(inputs, Mapping):
        return [[(name, to_native(value)) for name, value in inputs.items()]]
    alone = is_tensor(inputs) or hasattr(inputs, "__dlpack__")
    return [[("", to_native(value)) for value in ([inputs] if alone else inputs)]]


def _is_pytorch(reference: Any) -> bool:
    if isinstance(reference, (str, os.PathLike)):
        return os.fspath(reference).endswith(".pt2")
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(
        reference, (torch.nn.Module, torch.export.ExportedProgram)
    )


@shows_options("run")
def run(model: ModelSource, inputs: Inputs = None, **options: Unpack[RunOptions]) -> dict[str, Any]:
    """Returns the outputs by name, or the ``tensors`` that these names or shell patterns match.

    ``inputs`` are arrays or torch tensors by name or in order, or a file of them; with none, valid
    ones are generated. The results are read-only NumPy arrays. Raises :class:`RunError` if a node
    fails.
    """
    chosen = run_settings("run", options)
    report = do_job("run", chosen, load(model), input_sets=input_sets(inputs))
    if not report:
        raise RunError(report)
    return {name: from_native(result) for name, result in _native.results(report._handle)}


@shows_options("check")
def check(model: ModelSource, inputs: Inputs = None, **options: Unpack[CheckOptions]) -> Report:
    """Looks for faults in one model, with nothing to compare it with.

    It checks the file, the runtime's optimizers and kernels, NaN and overflow, and other sizes.
    ``inputs`` are as for :func:`run`. The report is true only if all of that passed.
    """
    chosen = run_settings("check", options)
    return do_job("check", chosen, load(model), input_sets=input_sets(inputs))


@shows_options("sbs")
def sbs(
    reference: ModelSource | Any,
    candidate: ModelSource,
    inputs: Inputs = None,
    **options: Unpack[SbsOptions],
) -> Report:
    """Names each node at which ``candidate`` departs from ``reference``.

    ``inputs`` are the reference's, as for :func:`run`. The reference may also be a torch module, an
    ``ExportedProgram`` or the path of a ``.pt2`` file, which must be trusted: loading one can run
    its code. The inputs are then its arguments, its keyword arguments, or a pair of both.
    """
    chosen = run_settings("sbs", options)
    if _is_pytorch(reference):
        program = import_with_extra("_program.loading", "sbs on a PyTorch program")
        outline, inputs = program.open_reference(reference, inputs)
        reference = outline.model()
    return do_job("sbs", chosen, load(reference), load(candidate), input_sets=input_sets(inputs))
