"""The jobs that run models."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from . import _native
from ._extras import import_with_extra
from ._model import FilePath, ModelSource, load, settings
from ._report import Report, RunError, do_job
from ._tensors import from_native, is_tensor, to_native

Inputs: TypeAlias = Mapping[str, Any] | Sequence[Any] | FilePath | None

# The libraries before 1.20.
_TOO_OLD = re.compile(r"\.so\.1\.1?\d\.")

Level: TypeAlias = Literal["none", "basic", "extended", "all"]


class SharedOptions(TypedDict, total=False):
    """Each is the command's flag of the same name."""

    dims: Mapping[str, int] | None
    seed: int | None
    provider: str | None
    threads: int | None
    timeout: float | None
    ort_lib: FilePath | None
    custom_ops: FilePath | Sequence[FilePath] | None


class CheckOptions(SharedOptions, total=False):
    memory: int | str | None
    repro: FilePath | None


class RunOptions(SharedOptions, total=False):
    runtime: Literal["onnxruntime", "ref"] | None
    rounding: Literal["declared", "none"] | None
    fallback: Literal["onnxruntime", "none"] | None


class SbsOptions(RunOptions, total=False):
    atol: float | None
    rtol: float | None
    memory: int | str | None
    repro: FilePath | None
    optimize: Level | None
    reference_runtime: Literal["onnxruntime", "ref"] | None
    reference_optimize: Level | None
    reference_provider: str | None
    reference_ort_lib: FilePath | None


def _installed_runtime() -> str | None:
    """The library of the onnxruntime that this interpreter would import, wherever that is.

    None leaves the search to the C library, which ends at onnxray's own copy.
    """
    spec = None if os.environ.get("ONNXRAY_ORT_LIB") else importlib.util.find_spec("onnxruntime")
    libraries = (
        Path(spec.origin).parent.glob("capi/libonnxruntime.so*") if spec and spec.origin else ()
    )
    return max((str(each) for each in libraries if not _TOO_OLD.search(each.name)), default=None)


def run_settings(options: Mapping[str, Any], allowed: type) -> _native.Settings:
    """The keywords of a job that runs models, which must be among those of ``allowed``."""
    known = allowed.__annotations__.keys()
    if unknown := options.keys() - known:
        raise TypeError(f"unexpected argument {min(unknown)!r}; the options are {', '.join(known)}")
    dims = [f"{dim}={size}" for dim, size in (options.get("dims") or {}).items()]
    library = options.get("ort_lib") or _installed_runtime()
    return settings({**options, "dims": None, "dim": dims, "ort_lib": library})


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


def run(
    model: ModelSource,
    inputs: Inputs = None,
    *,
    tensors: str | Sequence[str] = (),
    **options: Unpack[RunOptions],
) -> dict[str, Any]:
    """Returns the outputs by name, or the ``tensors`` that these names or shell patterns match.

    ``inputs`` are arrays or torch tensors by name or in order, or a file of them; with none, valid
    ones are generated. The results are read-only NumPy arrays. Raises :class:`RunError` if a node
    fails.
    """
    patterns = [tensors] if isinstance(tensors, str) else list(tensors)
    chosen = run_settings(options, RunOptions) + settings({"tensor": patterns})
    report = do_job("run", chosen, load(model), input_sets=input_sets(inputs))
    if not report:
        raise RunError(report)
    return {name: from_native(result) for name, result in _native.results(report._handle)}


def check(model: ModelSource, inputs: Inputs = None, **options: Unpack[CheckOptions]) -> Report:
    """Looks for faults in one model, with nothing to compare it with.

    It checks the file, the runtime's optimizers and kernels, NaN and overflow, and other sizes.
    ``inputs`` are as for :func:`run`. The report is true only if all of that passed.
    """
    chosen = run_settings(options, CheckOptions)
    return do_job("check", chosen, load(model), input_sets=input_sets(inputs))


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
    chosen = run_settings(options, SbsOptions)
    if _is_pytorch(reference):
        program = import_with_extra("_program.loading", "sbs on a PyTorch program")
        outline, inputs = program.open_reference(reference, inputs)
        reference = outline.model()
    return do_job("sbs", chosen, load(reference), load(candidate), input_sets=input_sets(inputs))
