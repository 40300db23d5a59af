"""Exporting a model to ONNX, and checking the file against PyTorch."""

import contextlib
import inspect
import itertools
import pathlib
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._compatibility import accepts_legacy_arguments
from .._files import replacing, scratch_folder
from .._model import FilePath, load
from .._native import Error
from . import capture, conversion, leaves, naming, probes
from .checking import Case, Checker
from .eager import Call, Reference, split
from .leaves import Axes, Path
from .locating import check_cases, raise_or_warn
from .runners import FileRunner

_EXPORTERS = ("onnx-dynamo", "dynamo")


def _axes(reference: Reference, call: Call, dynamic_shapes: Any) -> dict[Path, Axes]:
    """Takes shapes by name, in order, or as the pair that guess_dynamic_shapes returns."""
    args, kwargs = split(call)
    if isinstance(dynamic_shapes, (tuple, list)):
        kinds = [type(part) for part in dynamic_shapes]
        if kinds == [tuple, dict] and len(dynamic_shapes[0]) == len(args):
            with contextlib.suppress(ValueError):
                return leaves.dynamic_axes(
                    call, dict(enumerate(dynamic_shapes[0])) | dynamic_shapes[1]
                )
    elif isinstance(dynamic_shapes, Mapping):
        given = dict(dynamic_shapes)
        # torch.export wants what goes to **kwargs nested under that parameter's name.
        parameters = inspect.signature(getattr(reference.model, reference.method)).parameters
        for name, parameter in parameters.items():
            if parameter.kind == parameter.VAR_KEYWORD and name not in kwargs:
                given |= given.pop(name, None) or {}
        keys = {name: key for key, name in reference.argument_names(call).items()}
        if unknown := [name for name in given if name not in keys]:
            raise ValueError(f"dynamic_shapes has {unknown[0]!r}, but the inputs are {list(keys)}")
        dynamic_shapes = {keys[name]: shape for name, shape in given.items()}
    return leaves.dynamic_axes(call, dynamic_shapes)


@accepts_legacy_arguments
def to_onnx(
    mod: Any,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    target_opset: int | Mapping[str, int] | None = None,
    verbose: int = 0,
    dynamic_shapes: Any = None,
    filename: FilePath | None = None,
    output_names: Sequence[str] | None = None,
    output_dynamic_shapes: Any = None,
    exporter: str = "onnx-dynamo",
    exporter_kwargs: Mapping[str, Any] | None = None,
    save_ep: FilePath | None = None,
    optimize: bool = True,
    optimizer_for_ort: bool = False,
    *,
    method_name: str = "forward",
    select: Callable[[Any], Any] | None = None,
    patch_kwargs: Mapping[str, Any] | None = None,
    stop_if_static: int = 1,
    check: bool = True,
) -> Any:
    """Exports ``mod`` under the patches that it needs, and returns torch's ONNXProgram.

    Raises FrozenDimensionError if a dynamic dimension froze, and MismatchError, after writing the
    file, if it differs from PyTorch on the example or on other sizes. The program's ``checks``
    has a row for each input tried. ``select`` picks from the model's result what the file returns.
    """
    if not isinstance(mod, torch.nn.Module):
        raise TypeError(f"to_onnx exports a torch.nn.Module, not {type(mod).__name__}")
    if exporter not in _EXPORTERS:
        raise ValueError(f"to_onnx has no exporter {exporter!r}, only {_EXPORTERS[0]!r}")
    if isinstance(args, Mapping):
        raise TypeError("args is a tuple: pass named inputs as kwargs=")
    reference = Reference(mod, method_name, select or (lambda result: result))
    positional = [args] if torch.is_tensor(args) else args or ()
    call: Call = dict([*enumerate(positional), *(kwargs or {}).items()])
    axes = _axes(reference, call, dynamic_shapes)
    inputs = naming.name_inputs(reference, call, input_names)
    try:
        expected = reference(call)
    except Exception as error:
        raise Error(f"the model does not run on the example in PyTorch: {error}") from error
    example = probes.enlarged(call, axes, reference)
    opset = target_opset.get("") if isinstance(target_opset, Mapping) else target_opset
    options = {"verbose": bool(verbose), "optimize": optimize, "opset_version": opset}
    options |= exporter_kwargs or {}
    external_data = options.pop("external_data", None)

    patches: dict[str, Any] = {"verbose": verbose, **(patch_kwargs or {})}
    with conversion.exporting(mod, patches, verbose):
        traced = conversion.trace(reference, example, axes, not stop_if_static)
    program, dynamic = traced.program, traced.dynamic
    capture.report_frozen(reference, example, axes, traced.frozen, bool(stop_if_static))
    outputs = naming.name_outputs(expected, output_names, inputs, program)
    if save_ep:
        conversion.save_program(program, example, save_ep)
    with conversion.exporting(mod, patches | {"verbose": 0}, verbose):
        exported = conversion.translate(program, inputs, outputs, **options)
        naming.name_dimensions(
            exported.model, inputs, axes, outputs, expected, output_dynamic_shapes
        )
        if optimizer_for_ort:
            conversion.fuse_for_runtime(exported)

    exported.checks = []
    with scratch_folder() as folder:
        target = pathlib.Path(filename or folder / "model.onnx")
        if filename or check:
            with replacing(target) as path:
                exported.save(path, external_data=external_data)
        if check:
            bounds = program.range_constraints
            ranges = {
                at: (float(bounds[size].lower), float(bounds[size].upper))
                for at, size in dynamic.items()
                if size in bounds
            }
            varying = {p: {a: d for a, d in axes[p].items() if (p, a) in dynamic} for p in axes}
            others = probes.other_calls(example, varying, ranges, reference, call)
            first = [(call, expected)] + (
                [] if example is call else [(example, reference(example))]
            )
            cases = (Case(each, result, each) for each, result in itertools.chain(first, others))
            runner = FileRunner(load(target))
            checker = Checker(runner, reference, inputs, outputs)
            exported.checks = check_cases(checker, cases, program, runner)
    raise_or_warn(exported.checks, filename)
    if dynamic and len(exported.checks) == 1:
        warnings.warn("other sizes are unchecked: the model refused all those tried", stacklevel=3)
    if verbose and check:
        print(f"checked against PyTorch on {len(exported.checks)} inputs", file=sys.stderr)
    return exported
