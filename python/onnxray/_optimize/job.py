"""Running an established optimizer, and having the locator check its result."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, Unpack

from .._data import Inputs, files_of
from .._extras import MissingExtraError, require
from .._files import scratch_folder, spare
from .._inspect import info
from .._jobs import sbs
from .._keywords import SbsOptions
from .._machine import raise_if_short
from .._model import FilePath, Model, load
from .._native import Error
from .._options import shows_options
from .._report import Report
from .._report_builder import ReportBuilder, fault
from .._text import first_line
from .auto.job import write_fastest
from .auto.trials import Progress
from .interface import Interface, drop_inner_shapes
from .standard_norms import has_fused_norms, standardize_norms
from .unsaved import UnsavedModel, unsaved_model
from .verify import faults

# Protobuf refuses 2 GiB; folding constants can make a model grow.
_LARGEST_IN_ONE_FILE = 1 << 30


def _import(module: str) -> ModuleType:
    require("optimize", module.partition(".")[0])
    return importlib.import_module(module)


def _through_ir(model: Any, transform: Callable[[Any], object]) -> Any:
    ir = _import("onnx_ir")
    graph = ir.from_proto(model)
    transform(graph)
    return ir.to_proto(graph)


def _ir(model: Any, processor: str | None) -> Any:
    return _through_ir(model, _import("onnxscript.optimizer").optimize)


def _os_ort(model: Any, processor: str | None) -> Any:
    fusions = _import("onnxscript.rewriter.ort_fusions")
    needs_runtime = has_fused_norms(model)
    fused = _through_ir(model, fusions.optimize_for_ort)
    if not needs_runtime:
        standardize_norms(_import("onnx"), fused)
    return fused


def _slim(model: Any, processor: str | None) -> Any:
    # Without it, onnxslim folds no constants and says nothing.
    require("optimize slim", "onnxruntime")
    return _import("onnxslim").slim(model)


def _patterns(patterns: str) -> Callable[[Any, str | None], Any]:
    def optimize(model: Any, processor: str | None) -> Any:
        builder = _import("experimental_experiment.xbuilder")
        options = builder.OptimizationOptions(patterns=patterns, processor=processor or "CPU")
        return builder.GraphBuilder(model, optimization_options=options).to_onnx(optimize=True)

    return optimize


AUTO = "auto"
ALGORITHMS = {
    "ir": _ir,
    "os_ort": _os_ort,
    "slim": _slim,
    "default": _patterns("default"),
    "default+onnxruntime": _patterns("default+onnxruntime"),
}


def usual_output(algorithm: str, model: FilePath) -> Path:
    return Path(model).with_suffix(f".opt-{algorithm}.onnx")


def _read(
    onnx: ModuleType, source: Path, has_external_data: bool, infer_shapes: bool
) -> tuple[Any, Interface]:
    with scratch_folder() as folder:
        if has_external_data and source.is_symlink():
            # The onnx package follows no links to weights, and the hub's cache is made of them.
            load(source).save(source := folder / "model.onnx")
        proto = onnx.load(source, "protobuf", load_external_data=False)
        # Before inference, which would take a default for a constant.
        interface = Interface(onnx, proto, source.parent)
        if infer_shapes:
            proto = onnx.shape_inference.infer_shapes(proto)
        onnx.load_external_data_for_model(proto, str(source.parent))
    return proto, interface


def _spare_weights(source: Path, target: Path) -> dict[str, Any]:
    """Refuses missing weights, and a target that holds some. Returns what `info` knows."""
    facts = info(source).to_dict()
    files = facts["external_files"]
    if problems := [file["problem"] for file in files if file["problem"]]:
        raise Error(f"{source}: {problems[0]}")
    folders = (source.parent, source.resolve().parent)
    spare((folder / file["location"] for file in files for folder in folders), [target])
    return facts


def _root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {first_line(error)}"


class ToolError(Error):
    """An optimizer raised an exception, which is the cause of this one."""


def rewritten(
    transform: Callable[[Any], Any],
    source: Path,
    target: Path,
    infer_shapes: bool = True,
    remove_shape_info: bool = False,
) -> UnsavedModel:
    """Has ``transform`` make a new ModelProto of the model, and gives it the model's interface."""
    facts = _spare_weights(source, target)
    has_external_data = bool(facts["external_files"])
    onnx = _import("onnx")
    try:
        proto, interface = _read(onnx, source, has_external_data, infer_shapes)
        if proto.graph.output:
            proto = transform(proto)
        interface.restore(proto)
    except MissingExtraError:
        raise
    except Exception as error:
        raise_if_short(error)
        # The optimizers' errors share no other base class.
        raise ToolError(_root_cause(error)) from error
    if remove_shape_info:
        drop_inner_shapes(proto)
    target.parent.mkdir(parents=True, exist_ok=True)
    return unsaved_model(proto, target, has_external_data or facts["bytes"] > _LARGEST_IN_ONE_FILE)


def optimized(
    algorithm: str,
    source: Path,
    target: Path,
    infer_shapes: bool = True,
    remove_shape_info: bool = False,
    processor: str | None = None,
) -> UnsavedModel:
    """Runs the optimizer. The caller checks the result, then saves it as ``target``."""
    if algorithm not in ALGORITHMS:
        raise Error(f"there is no optimizer '{algorithm}'; use one of {', '.join(ALGORITHMS)}")
    try:
        return rewritten(
            lambda model: ALGORITHMS[algorithm](model, processor),
            source,
            target,
            infer_shapes,
            remove_shape_info,
        )
    except ToolError as error:
        raise Error(f"{source}: {algorithm} failed: {error}") from error


def verify(source: Path, result: UnsavedModel) -> list[tuple[str, str]]:
    """The kind and the message of each fault in the result's interface and validity."""
    return faults(_import("onnx"), source, result.serialized)


def _compare(
    source: Path, original: Model, result: UnsavedModel, inputs: Inputs, options: SbsOptions
) -> Report:
    found = verify(source, result)
    try:
        report = sbs(original, result.model, inputs, **options)
    except Error as error:
        raise_if_short(error)
        if not found:
            raise
        raise Error(f"{source}: the result cannot be compared with it: {found[0][1]}") from error
    if not found:
        return report
    builder = ReportBuilder(report)
    for reason, message in found:
        builder.add(fault(reason, message))
    return builder.finish()


@shows_options("sbs")
def optimize(
    algorithm: str,
    model: FilePath,
    output: FilePath | None = None,
    *,
    inputs: Inputs = None,
    infer_shapes: bool = True,
    remove_shape_info: bool = True,
    processor: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[SbsOptions],
) -> Report:
    """Writes the optimized model, and returns the report of :func:`sbs` on the two.

    A result with another interface, or one that onnx.checker rejects though it accepts the model,
    is a fault too. The result is written even if it is wrong, so that it can be looked at, but it
    replaces the model itself only if it agrees.

    The algorithm ``"auto"`` tries the simplifiers, fusions and quantizers on ``inputs``, and writes
    the fastest result within ``max_error`` and ``bounds``. Its report has a row for each that was
    tried. It calls ``progress(step, None)`` as a step starts, and then with the step's seconds.
    """
    source, target = Path(model), Path(output or usual_output(algorithm, model))
    if target.exists():
        spare(files_of(inputs), [target])
    if algorithm == AUTO:
        require("optimize", "onnx")
        _spare_weights(source, target)
        try:
            return write_fastest(source, target, inputs, options, progress)
        except OSError as error:
            raise Error(f"{target}: cannot write: {error.strerror}") from error
    # Loaded first, so that sbs notices if the file changes while the optimizer works.
    original = load(source)
    try:
        result = optimized(algorithm, source, target, infer_shapes, remove_shape_info, processor)
    except OSError as error:
        raise Error(f"{target}: cannot write: {error.strerror}") from error
    report = _compare(source, original, result, inputs, options)
    # Windows cannot replace a file that is mapped.
    del original
    if report or not (target.exists() and target.samefile(source)):
        result.model.save(target)
    return report
