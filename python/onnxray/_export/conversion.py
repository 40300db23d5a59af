"""The two stages of an export: tracing under the patches, then translating to ONNX."""

import contextlib
import dataclasses
import logging
import os
import pathlib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from .._files import replacing
from .._machine import raise_if_short
from .._model import FilePath
from .._native import Error
from . import capture
from .eager import Call, Reference, split
from .failures import explained
from .frozen import Freeze
from .guards import Guards, Origins
from .leaves import Axes, Dimension, Path
from .patches import torch_export_patches
from .quick_passes import quick_passes
from .replacement import translations
from .shortcut import decomposing_less


@dataclasses.dataclass
class Traced:
    """An exported program. Each requested dimension is in ``dynamic`` or in ``frozen``."""

    program: Any
    dynamic: dict[Dimension, Any]
    frozen: dict[Dimension, Freeze]
    example: Call
    origins: Origins

    def guards(self) -> Guards:
        return Guards(self.program, self.example, self.dynamic, self.origins)


@contextlib.contextmanager
def _quiet(verbose: int) -> Iterator[None]:
    """Hides what the exporter says of every model, such as that torchvision is missing."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(level if verbose else logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*(LeafSpec|axis name).*")
            yield
    finally:
        logger.setLevel(level)


@contextlib.contextmanager
def exporting(model: Any, patches: Mapping[str, Any], verbose: int) -> Iterator[Any]:
    """Applies the patches that ``model`` needs, and shortens the errors of export."""
    settings: dict[str, Any] = {"model": model, **patches}
    with explained(verbose), _quiet(verbose), torch_export_patches(**settings) as patched:
        yield patched


def trace(
    reference: Reference,
    example: Call,
    axes: Mapping[Path, Axes],
    may_freeze: bool,
    strict: bool = False,
) -> Traced:
    program, freezes, origins = capture.capture(reference, example, axes, may_freeze, strict)
    dynamic = capture.traced_sizes(program, example, axes)
    frozen = capture.frozen_dimensions(reference, example, axes, dynamic, freezes)
    return Traced(program, dynamic, frozen, example, origins)


def translate(
    program: Any, inputs: Mapping[str, Path], outputs: Mapping[str, Path], **options: Any
) -> Any:
    """``options`` are torch.onnx.export's, whose ONNXProgram this returns."""
    opset = options.get("opset_version")
    table = translations() | (options.pop("custom_translation_table", None) or {})
    with decomposing_less(), quick_passes():
        exported = torch.onnx.export(
            program,
            input_names=list(inputs),
            output_names=list(outputs),
            custom_translation_table=table,
            **options,
        )
    if opset and (written := exported.model.opset_imports.get("")) != opset:
        raise Error(f"the model could not be converted from opset {written} to opset {opset}")
    return exported


def fuse_for_runtime(exported: Any) -> None:
    from onnxscript.rewriter.ort_fusions import optimize_for_ort

    exported.model = optimize_for_ort(exported.model)[0]


def save_program(program: Any, call: Call, save_ep: FilePath) -> None:
    name = os.fspath(save_ep)
    with replacing(pathlib.Path(name if name.endswith(".pt2") else f"{name}.ep.pt2")) as path:
        torch.export.save(program, path)
    args, kwargs = split(call)
    with replacing(pathlib.Path(name.removesuffix(".pt2") + ".input.pt")) as path:
        torch.save((args, kwargs) if args and kwargs else args or kwargs, path)


def guards_at(
    reference: Reference, call: Call, axes: Mapping[Path, Axes], patches: Mapping[str, Any]
) -> Guards | None:
    """Traces the model only to see what it decides. Returns None if export cannot take it."""
    try:
        with exporting(reference.model, patches, 0), warnings.catch_warnings(action="ignore"):
            return trace(reference, call, axes, may_freeze=True).guards()
    except Error as error:
        raise_if_short(error)
        return None
