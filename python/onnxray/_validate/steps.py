"""Load, export, run and compare."""

import contextlib
import dataclasses
import importlib.metadata
import logging
import os
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

from .._compare import max_diff
from .._describe import first_line
from .._jobs import run
from .._model import Model, load
from .._native import Error
from .._report import RunError
from .hub import load_decoder
from .outcome import Outcome
from .text_generation import EXAMPLE, INPUT_SETS, FlatDecoder, InputSet, interface

# The largest error of an output over its largest element. Correct float32 exports measure below
# 1e-5, and a wrong mask or position gives 1e-2 or more.
_LIMIT = 2e-4


@dataclasses.dataclass(frozen=True)
class Request:
    model_id: str
    trained: bool
    run: bool
    folder: str | None
    opset: int | None
    seed: int
    verbose: int


@contextlib.contextmanager
def _step(outcome: Outcome, key: str, words: str) -> Iterator[None]:
    if sys.stderr.isatty():
        print(f"{words} ...", file=sys.stderr)
    start = time.perf_counter()
    yield
    outcome.summary[f"time_{key}"] = round(time.perf_counter() - start, 3)


def _silence_libraries() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    transformers.logging.disable_progress_bar()


def _export(
    decoder: FlatDecoder, request: Request, scratch: Path, outcome: Outcome
) -> Model | None:
    example = decoder.make_inputs(EXAMPLE)
    try:
        program = torch.onnx.export(
            decoder,
            example,
            dynamo=True,
            opset_version=request.opset,
            verbose=False,
            **interface(len(example[-1])),
        )
    except torch.onnx.OnnxExporterError as error:
        if request.verbose:
            traceback.print_exc()
        cause = outcome.summary["ERR_export"] = first_line(error.__cause__ or error)
        outcome.add_fault("export", f"the export fails: {cause}\n-v shows the traceback")
        return None
    outcome.summary["export_opset"] = program.model.opset_imports[""]
    outcome.summary["onnx_n_nodes"] = len(program.model.graph)
    program.save(scratch / "model.onnx")
    return load(scratch / "model.onnx")


def _compare(decoder: FlatDecoder, model: Model, shape: InputSet, outcome: Outcome) -> None:
    *tokens, past = decoder.make_inputs(shape)
    expected = dict(zip(model.outputs, decoder(*tokens, past), strict=True))
    label = f"on {shape.name} (batch {shape.batch}, past {shape.past}, {shape.sequence} new)"
    try:
        got = run(model, [*tokens, *past])
    except RunError as error:
        finding = error.report.findings[0]
        message = f"{label}, node {finding.nodes[0]} ({finding.op_type}): {finding.message}"
        outcome.findings.append(dataclasses.replace(finding, message=message))
        return
    except Error as error:
        if "give it that shape" not in str(error):
            raise
        outcome.add_fault(
            "shape", f"{label}: a dimension froze during export: {str(error).partition(';')[0]}"
        )
        return
    errors = {
        name: max_diff(tensor, got[name])["abs"] / (tensor.abs().max().item() or 1)
        for name, tensor in expected.items()
    }
    worst, overall = max(errors, key=errors.__getitem__), max_diff(expected, got)
    if not errors[worst] <= _LIMIT:
        outcome.add_fault(
            "value",
            f"{label}, {worst} is off by {errors[worst]:.2g} of its largest value",
            [worst],
            errors[worst],
        )
    outcome.rows.append(
        f"  {shape.name:12} {shape.batch:5} {shape.past:5} {shape.sequence:4} "
        f"{errors[worst]:8.2g} {overall['abs']:8.2g}"
    )
    outcome.summary[f"disc_onnx_ort_run_{shape.name}_abs"] = overall["abs"]
    for key in ("abs", "rel", "dnan"):
        name = f"disc_onnx_ort_run_{key}"
        outcome.summary[name] = max(outcome.summary.get(name, 0), overall[key])


def _describe(model: Any, request: Request) -> dict[str, Any]:
    packages = ("onnxray", "onnxruntime", "onnxscript", "torch", "transformers")
    return {
        "model_id": request.model_id,
        "model_class": type(model).__name__,
        "model_task": "text-generation",
        "model_trained": request.trained,
        "model_nweights": sum(weight.numel() for weight in model.parameters()),
        "export_exporter": "onnx-dynamo",
    } | {
        f"version_{name}": found.version
        for name in packages
        for found in importlib.metadata.distributions(name=name)
    }


def _keep(scratch: Path, folder: Path, outcome: Outcome) -> None:
    # The weights first, so that the model never points at data that is not there yet.
    for file in sorted(scratch.iterdir(), reverse=True):
        os.replace(file, folder / file.name)
    outcome.summary["onnx_filename"] = str(folder / "model.onnx")


def _validate(request: Request, scratch: Path) -> Outcome:
    outcome = Outcome(request.model_id, planned=len(INPUT_SETS))
    torch.manual_seed(request.seed)
    with _step(outcome, "create", f"loading {request.model_id}"):
        original = load_decoder(request.model_id, request.trained)
    outcome.summary |= _describe(original, request)
    decoder = FlatDecoder(original)
    try:
        decoder(*decoder.make_inputs(EXAMPLE))
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise Error(
            f"{request.model_id}: PyTorch cannot run it with a plain cache of keys and values: "
            f"{first_line(error)}"
        ) from error
    with _step(outcome, "export_onnx", "exporting"):
        model = _export(decoder, request, scratch, outcome)
    if model is not None and request.run:
        with _step(outcome, "run", "comparing with PyTorch"):
            for shape in INPUT_SETS:
                _compare(decoder, model, shape, outcome)
    if model is not None and request.folder:
        _keep(scratch, Path(request.folder), outcome)
    return outcome


def validate(request: Request) -> Outcome:
    if not request.verbose:
        _silence_libraries()
    try:
        if request.folder:
            os.makedirs(request.folder, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=request.folder) as scratch, torch.no_grad():
            return _validate(request, Path(scratch))
    except OSError as error:
        raise Error(
            f"{request.folder or tempfile.gettempdir()}: cannot write: {error.strerror or error}"
        ) from error
