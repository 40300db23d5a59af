"""The jobs that run models."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from . import _native
from ._data import Inputs, read_data, read_expected
from ._extras import import_with_extra
from ._keywords import CheckOptions, FixOptions, RunOptions, SbsOptions
from ._model import FilePath, ModelSource, load, load_runnable
from ._options import keywords_of, settings, shows_options
from ._report import Report, RunError, do_job
from ._tensors import from_native

_LIBRARIES = ("libonnxruntime.so*", "libonnxruntime.*dylib", "onnxruntime.dll")
# Releases before 1.20. The library's name has no number on Windows, so the package's source tells.
_TOO_OLD = re.compile(rb'__version__ = "1\.1?\d\.')


def _installed_runtime() -> str | None:
    """The library of the onnxruntime that this interpreter would import, wherever that is.

    None leaves the search to the C library, which ends at onnxray's own copy.
    """
    spec = None if os.environ.get("ONNXRAY_ORT_LIB") else importlib.util.find_spec("onnxruntime")
    if not (spec and spec.origin and (source := Path(spec.origin)).is_file()):
        return None
    if _TOO_OLD.search(source.read_bytes()):
        return None
    libraries = (each for name in _LIBRARIES for each in source.parent.glob(f"capi/{name}"))
    return max(map(str, libraries), default=None)


def run_settings(job: str, options: Mapping[str, Any]) -> _native.Settings:
    """The keywords of a job that runs models, with this interpreter's runtime by default."""
    own = {"ort_lib": options.get("ort_lib") or _installed_runtime()}
    if "python" in keywords_of(job):
        own["python"] = options.get("python") or sys.executable or None
    return settings(job, {**options, **own})


def _is_pytorch(reference: Any) -> bool:
    if isinstance(reference, (str, os.PathLike)):
        return os.fspath(reference).endswith((".pt2", ".pt", ".pth", ".torchscript"))
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(
        reference, (torch.nn.Module, torch.export.ExportedProgram)
    )


@shows_options("run")
def run(model: ModelSource, inputs: Inputs = None, **options: Unpack[RunOptions]) -> dict[str, Any]:
    """Returns the outputs by name, or the ``tensors`` that these names or shell patterns match.

    ``inputs`` are arrays or torch tensors by name or in order, anything that ``--inputs`` takes, a
    DataFrame, or an iterable of samples. Those left out are generated. The results are read-only
    NumPy arrays, with a row for each sample of a data set. Raises :class:`RunError` if a node fails
    or a sample cannot be read.
    """
    chosen, loaded = run_settings("run", options), load_runnable(model)
    with contextlib.ExitStack() as scope:
        report = do_job("run", chosen, loaded, data=read_data(inputs, len(loaded.inputs), scope))
    if not report:
        raise RunError(report)
    return {name: from_native(result) for name, result in _native.results(report._handle)}


@shows_options("check")
def check(model: ModelSource, inputs: Inputs = None, **options: Unpack[CheckOptions]) -> Report:
    """Looks for faults in one model, with nothing to compare it with.

    It checks the file, the runtime's optimizers and kernels, NaN and overflow, and other sizes.
    ``inputs`` are as for :func:`run`. The report is true only if all of that passed.
    """
    chosen, loaded = run_settings("check", options), load(model)
    with contextlib.ExitStack() as scope:
        return do_job("check", chosen, loaded, data=read_data(inputs, len(loaded.inputs), scope))


@shows_options("fix")
def fix(
    model: ModelSource, output: FilePath, inputs: Inputs = None, **options: Unpack[FixOptions]
) -> Report:
    """Rewrites the nodes that :func:`check` finds wrong, and proves the result.

    ``output`` is written only if the report is true. ``report.to_dict()["edits"]`` lists each edit.
    """
    chosen, loaded = run_settings("fix", options), load(model)
    with contextlib.ExitStack() as scope:
        data = read_data(inputs, len(loaded.inputs), scope, again=True)
        return do_job("fix", chosen, loaded, data=data, path=output)


@shows_options("sbs")
def sbs(
    reference: ModelSource | Any,
    candidate: ModelSource | None = None,
    inputs: Inputs = None,
    *,
    expected: Inputs = None,
    **options: Unpack[SbsOptions],
) -> Report:
    """Names each node at which ``candidate`` departs from ``reference``.

    ``inputs`` are the reference's, as for :func:`run`. The reference may also be a torch module, an
    ``ExportedProgram``, or the path of a ``.pt2`` or TorchScript file, which must be trusted:
    loading one can run its code. The inputs are then its arguments, its keyword arguments, or a
    pair of both.

    With ``expected``, the outputs that were recorded for ``inputs``, give only the one model.
    """
    chosen = run_settings("sbs", options)
    if (candidate is None) == (expected is None):
        raise TypeError("sbs takes two models, or one and expected=")
    if _is_pytorch(reference):
        if candidate is None:
            raise TypeError(
                "expected= is for an ONNX model; give PyTorch's and the ONNX one instead"
            )
        purpose = "sbs on a PyTorch program"
        loaded = import_with_extra("_program.loading", purpose).load_reference(reference, inputs)
        comparison = import_with_extra("_program.comparison", purpose)
        report: Report = comparison.compare(loaded, load_runnable(candidate), options)
        return report
    first = load_runnable(reference)
    second = first if candidate is None else load_runnable(candidate)
    with contextlib.ExitStack() as scope:
        data = read_data(inputs, len(first.inputs), scope)
        recorded = read_expected(expected, len(first.outputs), scope)
        return do_job("sbs", chosen, first, second, data=data, expected=recorded)
