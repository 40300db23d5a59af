"""``to_onnx`` with an exporter other than torch's. Its file is checked in the same way."""

import importlib
import pathlib
from collections.abc import Callable, Iterable
from typing import Any

import torch

from .._export import conversion, leaves, naming, probes
from .._export.checking import Case, Checker
from .._export.eager import Call, Reference, split
from .._export.leaves import Axes, Path
from .._export.locating import check_cases, raise_or_warn
from .._export.pipeline import Export
from .._export.runners import FileRunner
from .._extras import require
from .._files import replacing, scratch_folder
from .._model import load
from .._validate import exporters
from .._validate.request import Recipe, Request
from .arguments import cache_synonyms


class _Flat(torch.nn.Module):  # type: ignore[misc]
    """The method with plain tensors in and out, since the exporter cannot look inside a cache."""

    def __init__(self, reference: Reference, example: Call) -> None:
        super().__init__()
        self.model, self._reference, self._example = reference.model, reference, example
        self.training = reference.model.training

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        given = dict(zip(leaves.tensors(self._example), tensors, strict=True))
        args, kwargs = split(leaves.replaced(self._example, given))
        result = getattr(self.model, self._reference.method)(*args, **kwargs)
        return tuple(leaves.tensors(self._reference.select(result)).values())


def _check(
    export: Export,
    file: pathlib.Path,
    reference: Reference,
    exported: exporters.Exported,
    calls: Iterable[Call],
) -> None:
    if export.check:
        runner = FileRunner(load(file))
        checker = Checker(runner, reference, exported.inputs, exported.outputs)
        cases = [Case(call, reference(call), call) for call in calls]
        raise_or_warn(check_cases(checker, cases, None, runner), export.filename)


def _custom(export: Export, reference: Reference, given: Case, axes: dict[Path, Axes]) -> Any:
    require("exporter='custom'", "experimental_experiment")
    exporter = importlib.import_module("experimental_experiment.torch_interpreter")
    inputs = naming.name_inputs(reference, given.call, export.input_names)
    outputs = naming.name_outputs(given.outputs, export.output_names, inputs)
    example, options = probes.enlarged(given.call, axes, reference), dict(export.options)
    options.setdefault("target_opset", options.pop("opset_version"))
    if export.fuses:
        builder = importlib.import_module("experimental_experiment.xbuilder")
        options.setdefault("options", builder.OptimizationOptions(patterns="default+onnxruntime"))
    with scratch_folder() as folder:
        target = pathlib.Path(export.filename or folder / "model.onnx")
        patched = conversion.exporting(reference.model, export.patches, export.verbose)
        with replacing(target) as path, patched, torch.no_grad():
            result = exporter.to_onnx(
                _Flat(reference, example),
                tuple(leaves.tensors(leaves.cloned(example)).values()),
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_shapes=(tuple(dict(axes.get(each, {})) for each in inputs.values()),),
                filename=str(path),
                **{"large_model": True, **options},
            )
        calls = [given.call] if example is given.call else [given.call, example]
        _check(export, target, reference, exporters.Exported(inputs, outputs), calls)
    return result


def _first_row_unpadded(call: Call) -> Call:
    """The builder's attention takes no padding, and adds several tokens only to a batch of 1."""
    first = {path: each[:1] for path, each in leaves.tensors(call).items() if each.ndim > 1}
    row: Call = leaves.replaced(call, first)
    mask = torch.ones_like(row["attention_mask"])
    positions = (mask.cumsum(-1) - 1)[:, -row["input_ids"].shape[1] :]
    return row | {"attention_mask": mask, "position_ids": positions}


def _modelbuilder(export: Export, reference: Reference, given: Case, axes: dict[Path, Axes]) -> Any:
    require("exporter='modelbuilder'", "onnxruntime_genai")
    model, names = reference.model, reference.argument_names(given.call)
    call: Call = {names[key]: value for key, value in given.call.items()}
    if not hasattr(model, "generate") or not call.keys() & cache_synonyms("past_key_values"):
        raise ValueError("modelbuilder takes a decoder of transformers, with a cache as an input")
    if not export.filename or export.input_names or export.output_names:
        raise ValueError("modelbuilder needs a filename, and names inputs and outputs itself")
    if not {"input_ids", "attention_mask"} <= call.keys():
        raise ValueError("modelbuilder's file needs input_ids and attention_mask in the example")
    call = _first_row_unpadded(call)
    own = ("verbose", "optimize", "opset_version")
    request = Request(
        recipe=Recipe(
            model_id=type(model).__name__,
            dtype=str(model.dtype).removeprefix("torch."),
            device=str(model.device),
        ),
        exporter="modelbuilder",
        exporter_options={key: value for key, value in export.options.items() if key not in own},
        verbose=export.verbose,
    )
    target = pathlib.Path(export.filename)
    target.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(target.parent) as folder:
        # The job puts the checkpoint beside the file's folder.
        (built := folder / "built/model.onnx").parent.mkdir()
        job = exporters.Job(request, reference, call, reference(call), {}, built)
        exported = exporters.EXPORTERS["modelbuilder"](job)
        load(built).save(target)
    _check(export, target, reference, exported, [call])
    return load(target)


_EXPORTERS: dict[str, Callable[[Export, Reference, Case, dict[Path, Axes]], Any]] = {
    "custom": _custom,
    "modelbuilder": _modelbuilder,
}


def export_with(
    name: str, export: Export, reference: Reference, given: Case, axes: dict[Path, Axes]
) -> Any:
    """Returns the custom exporter's own result, or the builder's file as a Model."""
    if export.save_ep or export.output_shapes:
        raise ValueError(f"exporter={name!r} takes neither save_ep nor output_dynamic_shapes")
    return _EXPORTERS[name](export, reference, given, axes)
