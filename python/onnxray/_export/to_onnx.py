"""Exporting a model to ONNX, and checking the file against PyTorch."""

import contextlib
import inspect
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch

from .._compatibility import accepts_legacy_arguments, cache_synonyms
from .._extras import import_with_extra
from .._model import FilePath
from . import arguments, leaves, proof
from . import state as stateful
from .checking import MismatchError
from .eager import Call, Reference, split
from .leaves import Axes, Path
from .locating import name_of, raise_or_warn
from .pipeline import Export, first_case, run_with_state

_OTHER_EXPORTERS = ("custom", "modelbuilder")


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
        inputs = list(keys)
        keys = {other: keys[name] for name in keys for other in cache_synonyms(name)} | keys
        if unknown := [name for name in given if name not in keys]:
            raise ValueError(f"dynamic_shapes has {unknown[0]!r}, but the inputs are {inputs}")
        dynamic_shapes = {keys[name]: shape for name, shape in given.items()}
    return leaves.dynamic_axes(call, dynamic_shapes)


def _conclude(export: Export, exported: Any, doubts: list[str], model: Any) -> None:
    advice = proof.training_advice(model)
    try:
        raise_or_warn(exported.checks, export.filename)
    except MismatchError as error:
        raise MismatchError("\n  ".join(filter(None, [str(error), advice]))) from None
    for doubt in doubts:
        proof.warn(f"{name_of(export.filename)} is unchecked: {doubt}")
    if advice:
        proof.warn(advice)


def _report_omissions(
    reference: Reference, call: Call, memory: stateful.Memory | None, file: FilePath | None
) -> None:
    method = getattr(reference.model, reference.method)
    if memory and not stateful.training_norms(reference.model):
        proof.report_memory(memory, file)
    if names := arguments.left_out(method, reference.argument_names(call).values()):
        proof.warn(
            f"{name_of(file)} has no input for {proof.listed(names)}, which the example leaves "
            "out; pass a tensor, or None if that is meant"
        )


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
    state: bool | Collection[str] = False,
) -> Any:
    """Exports ``mod`` under the patches that it needs, and returns torch's ONNXProgram.

    Raises FrozenDimensionError if a dynamic dimension froze, and MismatchError, after writing the
    file, if it differs from PyTorch on the example or on other inputs. The program's ``checks``
    has a row for each input tried. ``select`` picks from the model's result what the file returns.
    ``state`` makes inputs and outputs of the buffers that a call changes, or of those named.
    Another ``exporter`` returns its own result, and is checked on the example only.
    """
    if not isinstance(mod, torch.nn.Module):
        raise TypeError(f"to_onnx exports a torch.nn.Module, not {type(mod).__name__}")
    if exporter not in ("onnx-dynamo", "dynamo", *_OTHER_EXPORTERS):
        known = ", ".join(map(repr, ("onnx-dynamo", *_OTHER_EXPORTERS)))
        raise ValueError(f"to_onnx has no exporter {exporter!r}, only {known}")
    if state and exporter in _OTHER_EXPORTERS:
        raise ValueError("state needs the exporter 'onnx-dynamo'")
    if isinstance(args, Mapping):
        raise TypeError("args is a tuple: pass named inputs as kwargs=")
    reference = Reference(mod, method_name, select or (lambda result: result))
    positional = [args] if torch.is_tensor(args) else args or ()
    call: Call = dict([*enumerate(positional), *(kwargs or {}).items()])
    opset = target_opset.get("") if isinstance(target_opset, Mapping) else target_opset
    options = {"verbose": bool(verbose), "optimize": optimize, "opset_version": opset}
    options |= exporter_kwargs or {}
    axes = _axes(reference, call, options.pop("dynamic_shapes", None) or dynamic_shapes)
    export = Export(
        options,
        {"verbose": verbose, **(patch_kwargs or {})},
        input_names,
        output_names,
        output_dynamic_shapes,
        filename,
        save_ep,
        fuses=optimizer_for_ort,
        may_freeze=not stop_if_static,
        check=check,
        verbose=verbose,
    )
    if exporter in _OTHER_EXPORTERS:
        others = import_with_extra("_compatibility.exporters", f"exporter={exporter!r}")
        return others.export_with(exporter, export, reference, first_case(reference, call), axes)
    memory = stateful.find_memory(reference, call) if check or state else None
    given = first_case(reference, call)
    if memory and state and (memory.exposable or state is not True):
        names = memory.exposable if state is True else [state] if isinstance(state, str) else state
        exported, doubts = run_with_state(export, reference, call, axes, memory, names)
        memory = None
    else:
        exported, doubts = export.run(reference, given, axes)
    _conclude(export, exported, doubts, mod)
    _report_omissions(reference, call, memory if check else None, filename)
    if verbose and check:
        print(f"checked against PyTorch on {len(exported.checks)} inputs", file=sys.stderr)
    return exported
