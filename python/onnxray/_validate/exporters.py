"""The exporters that ``--export`` names, each giving a file or a program."""

import contextlib
import dataclasses
import importlib
import importlib.util
import inspect
import pathlib
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import onnx
import torch

from .._export import conversion, leaves, naming
from .._export.cache_trees import is_cache
from .._export.eager import Call, Reference, state_kept
from .._export.failures import Diagnosis, ExportError, diagnose, explained
from .._export.frozen import Freeze
from .._export.guards import Guards
from .._export.leaves import Axes, Dimension, Path
from .._model import load
from .._native import Error
from .._parts.cutting import mark_sizes
from .flat import Flat, StrictDecoder
from .plans import Sizes
from .request import Request, unknown

_PRECISIONS = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
# The oldest opset that has layer normalization and today's reductions.
_SCRIPT_OPSET = 18
_OLDEST_OPSET = 7


@dataclasses.dataclass
class Job:
    request: Request
    reference: Reference
    example: Call
    expected: Any
    axes: Mapping[Path, Axes]
    file: pathlib.Path

    def names(self, program: Any = None) -> tuple[dict[str, Path], dict[str, Path]]:
        inputs = naming.name_inputs(self.reference, self.example)
        try:
            given = list(self.request.output_names)
            return inputs, naming.name_outputs(self.expected, given, inputs, program)
        except ValueError as error:
            raise UsageError(str(error).replace("output_names", "--outnames")) from None


class UsageError(Error):
    """The export's options cannot work. This is no fault of the model."""


@dataclasses.dataclass
class Exported:
    """``size_limitation`` says why this exporter's files cannot take given sizes, or gives None.

    If there is a ``model``, in onnx_ir's form, the ``file`` is written only once it is needed.
    """

    inputs: dict[str, Path]
    outputs: dict[str, Path]
    file: pathlib.Path | None = None
    program: Any = None
    frozen: Mapping[Dimension, Freeze] = dataclasses.field(default_factory=dict)
    patches: list[str] = dataclasses.field(default_factory=list)
    size_limitation: Callable[[Sizes], str | None] = lambda sizes: None
    guards: Callable[[], Guards | None] = lambda: None
    model: Any = None
    # See Checker. The parts and the fused files of one export share it.
    amplified: dict[Path, float] = dataclasses.field(default_factory=dict)


def _arguments(job: Job) -> tuple[Any, ...]:
    return tuple(tensor.clone() for tensor in leaves.tensors(job.example).values())


@contextlib.contextmanager
def _patched(job: Job, rewrite: bool) -> Iterator[list[str]]:
    request = job.request
    patches = {**request.patches, "rewrite": rewrite, "verbose": request.verbose > 1}
    with conversion.exporting(job.reference.model, patches, request.verbose > 1) as patched:
        yield [*patched.applied, "rewrite"] if rewrite else list(patched.applied)


def _trace(job: Job, strict: bool) -> Exported:
    def attempt(rewrite: bool) -> Exported:
        with _patched(job, rewrite) as applied:
            traced = conversion.trace(job.reference, job.example, job.axes, True, strict)
        names = job.names(traced.program)
        return Exported(*names, None, traced.program, traced.frozen, applied, guards=traced.guards)

    try:
        exported = attempt(bool(job.request.rewrite))
    except ExportError as error:
        if job.request.rewrite is not None or not diagnose(error).rewrite_may_help:
            raise
        try:
            exported = attempt(True)
        except ExportError:
            raise error from None
    if job.request.program_file:
        conversion.save_program(exported.program, job.example, job.request.program_file)
    return exported


def _strict(job: Job) -> Exported:
    if not any(map(is_cache, job.example.values())):
        return _trace(job, strict=True)
    inputs, outputs = job.names()
    places = {path: (at,) for at, path in enumerate(inputs.values())}
    flat = dataclasses.replace(
        job,
        request=dataclasses.replace(job.request, output_names=()),
        reference=Reference(StrictDecoder(job.reference.model, job.example)),
        example=dict(enumerate(_arguments(job))),
        expected=tuple(leaves.tensors(job.expected).values()),
        axes={places[path]: axes for path, axes in job.axes.items()},
    )
    traced, paths = _trace(flat, strict=True), list(inputs.values())
    frozen = {(paths[at], axis): each for ((at,), axis), each in traced.frozen.items()}
    guards = traced.guards()
    if guards:
        guards.move({at: path for path, at in places.items()})
    return dataclasses.replace(
        traced, inputs=inputs, outputs=outputs, frozen=frozen, guards=lambda: guards
    )


def _check_onnx_options(request: Request) -> None:
    known = inspect.signature(torch.onnx.export).parameters
    if wrong := [name for name in request.exporter_options if name not in known]:
        raise UsageError(str(unknown("--expop", wrong[0], known)))
    if sizes := sorted({"dynamic_axes", "dynamic_shapes"} & set(request.exporter_options)):
        raise UsageError(f"--expop {sizes[0]}: every axis that PyTorch lets vary is made dynamic")
    newest = onnx.defs.onnx_opset_version()
    if request.opset is not None and not _OLDEST_OPSET <= request.opset <= newest:
        raise UsageError(f"--opset takes {_OLDEST_OPSET} to {newest}, not {request.opset}")


def _dynamo(job: Job) -> Exported:
    _check_onnx_options(job.request)
    request, exported = job.request, _trace(job, strict=False)
    if exported.frozen and request.stop_if_static:
        return exported
    options = {"verbose": request.verbose > 1, "opset_version": request.opset}
    options |= {"optimize": request.optimization != "none", **request.exporter_options}
    options.pop("external_data", None)
    with _patched(job, False):
        result = conversion.translate(
            exported.program, exported.inputs, exported.outputs, **options
        )
        mark_sizes(result.model)
        naming.name_dimensions(
            result.model, exported.inputs, job.axes, exported.outputs, job.expected, None
        )
    return dataclasses.replace(exported, file=job.file, model=result.model)


def _script(job: Job) -> Exported:
    _check_onnx_options(job.request)
    inputs, outputs = job.names()
    with _patched(job, False), torch.no_grad(), state_kept(job.reference.model):
        torch.onnx.export(
            Flat(job.reference, job.example),
            _arguments(job),
            str(job.file),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: dict(job.axes.get(path, {})) for name, path in inputs.items()},
            opset_version=job.request.opset or _SCRIPT_OPSET,
            dynamo=False,
            **job.request.exporter_options,
        )
    return Exported(inputs, outputs, job.file)


def _custom(job: Job) -> Exported:
    inputs, outputs = job.names()
    exporter = importlib.import_module("experimental_experiment.torch_interpreter")
    shapes = tuple(dict(job.axes.get(path, {})) for path in inputs.values())
    with _patched(job, bool(job.request.rewrite)) as applied, torch.no_grad():
        exporter.to_onnx(
            Flat(job.reference, job.example),
            _arguments(job),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=(shapes,),
            target_opset=job.request.opset,
            filename=str(job.file),
            large_model=True,
            **job.request.exporter_options,
        )
    return Exported(inputs, outputs, job.file, patches=applied)


def _modelbuilder_limitation(sizes: Sizes) -> str | None:
    if sizes.padding:
        return "modelbuilder's attention takes no left padding"
    if sizes.past and sizes.batch > 1 and sizes.sequence > 1:
        return "modelbuilder's attention adds several tokens to a cache only in a batch of 1"
    return None


def _save_with_tokenizer(model: Any, folder: pathlib.Path) -> None:
    """The builder reads a tokenizer, though the graph does not depend on it."""
    import tokenizers
    import transformers

    model.save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, unk_token="?"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)


def _declare_head_size(job: Job, inputs: Mapping[str, Path]) -> None:
    """The builder leaves it open, so that nothing in the file says how to make an empty cache."""
    model, tensors = onnx.load(job.file, load_external_data=False), leaves.tensors(job.example)
    for value in model.graph.input:
        if (tensor := tensors[inputs[value.name]]).ndim == 4:
            value.type.tensor_type.shape.dim[-1].dim_value = tensor.shape[-1]
    job.file.unlink()
    onnx.save(model, job.file)


def _modelbuilder(job: Job) -> Exported:
    recipe, source = job.request.recipe, job.file.parent.with_name("checkpoint")
    inputs, outputs = job.names()
    if job.request.output_names or "logits" not in outputs or recipe.dtype not in _PRECISIONS:
        raise UsageError("modelbuilder takes decoders, and neither --outnames nor float64")
    with explained(job.request.verbose):
        _save_with_tokenizer(job.reference.model, source)
    options = {"hf_token": False, "hf_remote": recipe.trust_remote_code}
    line = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", source, "-c", source]
    line += ["-o", source / "built", "-p", _PRECISIONS[recipe.dtype]]
    line += ["-e", torch.device(recipe.device).type, "--extra_options"]
    line += [f"{key}={value}" for key, value in {**options, **job.request.exporter_options}.items()]
    built = subprocess.run(
        list(map(str, line)), capture_output=True, encoding="locale", errors="replace", check=False
    )
    if built.returncode:
        cause = (built.stderr.strip().splitlines() or ["it gave no reason"])[-1]
        failure = ExportError(f"export failed: {cause}")
        failure.diagnosis = Diagnosis(cause, str(failure))
        raise failure
    for file in (source / "built").glob("model.onnx*"):
        file.replace(job.file.with_name(file.name))
    model = load(job.file)
    if strange := {*model.inputs, *model.outputs} - {*inputs, *outputs}:
        raise UsageError(f"modelbuilder's file has {min(strange)!r}, which the model has not")
    _declare_head_size(job, inputs)
    return Exported(
        {name: inputs[name] for name in model.inputs},
        {name: outputs[name] for name in model.outputs},
        job.file,
        size_limitation=_modelbuilder_limitation,
    )


EXPORTERS: dict[str, Callable[[Job], Exported]] = {
    "onnx-dynamo": _dynamo,
    "onnx-script": _script,
    "export-nostrict": lambda job: _trace(job, strict=False),
    "export-strict": _strict,
    "modelbuilder": _modelbuilder,
    "custom": _custom,
}
