"""Exporting a model to ONNX, and checking the file against PyTorch."""

import contextlib
import inspect
import itertools
import logging
import os
import pathlib
import sys
import tempfile
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import ConstantArgument, OutputKind
from torch.onnx._internal.exporter._ir_passes import rename_axis

from .._model import FilePath, load
from .._native import Error
from . import capture, leaves, probes
from .checking import Checker, MismatchError, judge
from .eager import Call, Reference, split
from .failures import explained
from .files import replacing
from .leaves import Axes, Path
from .patches import torch_export_patches
from .replacement import translations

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


def _named(
    defaults: Mapping[Path, str],
    given: Sequence[str] | None,
    what: str,
    taken: Collection[str] = (),
) -> dict[str, Path]:
    if len(given := list(given or ())) > len(defaults) or len({*given, *taken}) < len(
        [*given, *taken]
    ):
        raise ValueError(f"{what} must be at most {len(defaults)} names, used once each: {given}")
    named = dict(zip(given, defaults, strict=False))
    for path, name in list(defaults.items())[len(given) :]:
        while name in named or name in taken:
            name += "_"
        named[name] = path
    return named


def _input_names(reference: Reference, call: Call) -> dict[Path, str]:
    roots, cached = (
        reference.argument_names(call),
        leaves.cache_names(call, "past_key_values"),
    )
    return {
        path: cached.get(path) or "_".join(map(str, (roots[path[0]], *path[1:])))
        for path in leaves.tensors(call)
    }


def _output_names(program: Any, outputs: Any) -> dict[Path, str]:
    signature = program.graph_signature
    traced = [spec.arg for spec in signature.output_specs if spec.kind == OutputKind.USER_OUTPUT]
    paths, cached = list(leaves.leaves(outputs)), leaves.cache_names(outputs, "present")
    if len(traced) != len(paths):
        raise MismatchError(f"the model returns {len(paths)} values, but {len(traced)} in export")
    return {
        path: cached.get(path)
        or "_".join(map(str, path if path and isinstance(path[0], str) else ("output", *path)))
        for path, argument in zip(paths, traced, strict=True)
        if not isinstance(argument, ConstantArgument)
    }


def _save_program(program: Any, call: Call, save_ep: FilePath) -> None:
    name = os.fspath(save_ep)
    with replacing(pathlib.Path(name if name.endswith(".pt2") else f"{name}.ep.pt2")) as path:
        torch.export.save(program, path)
    args, kwargs = split(call)
    with replacing(pathlib.Path(name.removesuffix(".pt2") + ".input.pt")) as path:
        torch.save((args, kwargs) if args and kwargs else args or kwargs, path)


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
    use_control_flow_dispatcher: bool = False,
    onnx_plugs: Any = None,
    inline: bool = True,
    *,
    method_name: str = "forward",
    patch_kwargs: Mapping[str, Any] | None = None,
    stop_if_static: int = 1,
    check: bool = True,
) -> Any:
    """Exports ``mod`` under the patches that it needs, and returns torch's ONNXProgram.

    Raises FrozenDimensionError if a dynamic dimension froze, and MismatchError, after writing the
    file, if it differs from PyTorch on the example or on other sizes. The program's ``checks``
    has a row for each input tried. Loops and replaced functions are always translated, so
    ``use_control_flow_dispatcher``, ``onnx_plugs`` and ``inline`` change nothing.
    """
    if not isinstance(mod, torch.nn.Module):
        raise TypeError(f"to_onnx exports a torch.nn.Module, not {type(mod).__name__}")
    if exporter not in _EXPORTERS:
        raise ValueError(f"to_onnx has no exporter {exporter!r}, only {_EXPORTERS[0]!r}")
    if isinstance(args, Mapping):
        raise TypeError("args is a tuple: pass named inputs as kwargs=")
    reference = Reference(mod, method_name)
    positional = [args] if torch.is_tensor(args) else args or ()
    call: Call = dict([*enumerate(positional), *(kwargs or {}).items()])
    axes = _axes(reference, call, dynamic_shapes)
    inputs = _named(_input_names(reference, call), input_names, "input_names")
    try:
        expected = reference(call)
    except Exception as error:
        raise Error(f"the model does not run on the example in PyTorch: {error}") from error
    example = probes.grown(call, axes, reference)
    opset = target_opset.get("") if isinstance(target_opset, Mapping) else target_opset
    options = {"verbose": bool(verbose), "optimize": optimize, "opset_version": opset}
    options |= exporter_kwargs or {}
    external_data = options.pop("external_data", None)
    own_table: Any = options.pop("custom_translation_table", None) or {}

    patches: dict[str, Any] = {"model": mod, "verbose": verbose, **(patch_kwargs or {})}
    with explained(verbose), _quiet(verbose), torch_export_patches(**patches):
        program, freezes = capture.capture(reference, example, axes, not stop_if_static)
    dynamic = capture.traced_sizes(program, example, axes)
    capture.report_frozen(reference, example, axes, dynamic, freezes, bool(stop_if_static))
    outputs = _named(_output_names(program, expected), output_names, "output_names", inputs)
    if save_ep:
        _save_program(program, example, save_ep)
    patches["verbose"] = 0
    with explained(verbose), _quiet(verbose), torch_export_patches(**patches):
        exported = torch.onnx.export(
            program,
            input_names=list(inputs),
            output_names=list(outputs),
            custom_translation_table=translations(opset) | own_table,
            **options,
        )
        _name_dimensions(exported.model, inputs, axes, outputs, expected, output_dynamic_shapes)
        if optimizer_for_ort:
            from onnxscript.rewriter.ort_fusions import optimize_for_ort

            exported.model = optimize_for_ort(exported.model)[0]
    if opset and (written := exported.model.opset_imports.get("")) != opset:
        raise Error(f"the model could not be converted from opset {written} to opset {opset}")

    exported.checks = []
    with tempfile.TemporaryDirectory() as folder:
        target = pathlib.Path(filename or os.path.join(folder, "model.onnx"))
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
            checker = Checker(load(target), reference, inputs, outputs)
            exported.checks = list(itertools.starmap(checker.check, itertools.chain(first, others)))
    judge(exported.checks, filename)
    if dynamic and len(exported.checks) == 1:
        warnings.warn("other sizes are unchecked: the model refused all those tried", stacklevel=2)
    if verbose and check:
        print(f"checked against PyTorch on {len(exported.checks)} inputs", file=sys.stderr)
    return exported


def _name_dimensions(
    model: Any,
    inputs: Mapping[str, Path],
    axes: Mapping[Path, Axes],
    outputs: Mapping[str, Path],
    expected: Any,
    output_shapes: Any,
) -> None:
    if isinstance(output_shapes, Mapping) and output_shapes.keys() <= outputs.keys():
        output_axes = {outputs[name]: shape for name, shape in output_shapes.items()}
    else:
        single = torch.is_tensor(expected) and isinstance(output_shapes, (tuple, list))
        output_axes = leaves.dynamic_axes(expected, output_shapes[0] if single else output_shapes)
    declared = [(value, axes.get(inputs[value.name], {})) for value in model.graph.inputs]
    declared += [(value, output_axes.get(outputs[value.name], {})) for value in model.graph.outputs]
    renames: dict[str, str] = {}
    for value, dims in declared:
        for axis, dim in dims.items():
            symbol, name = getattr(value.shape[axis], "value", None), leaves.dim_name(dim)
            if symbol and name:
                renames.setdefault(symbol, name)
    if renames:
        rename_axis(model, renames)
