"""A script that exports a model through the public functions alone."""

import os
from collections.abc import Mapping
from typing import Any

from .request import Request


class _Code(str):
    """An argument that is an expression, not text."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def _call(function: str, first: Any, arguments: Mapping[str, Any]) -> str:
    """Leaves out what is at its default: None, or nothing in a list or a dictionary."""
    given = [
        f"{name}={value!r}" for name, value in arguments.items() if value not in (None, [], {})
    ]
    return (
        f"onnxray.{function}(" + "".join(f"\n    {each}," for each in [repr(first), *given]) + "\n)"
    )


def _model(request: Request) -> tuple[str, dict[str, Any]]:
    recipe = request.recipe
    local = os.path.isdir(recipe.model_id)
    return os.path.abspath(recipe.model_id) if local else recipe.model_id, {
        "task": recipe.task,
        "subfolder": recipe.subfolder,
        "use_pretrained": recipe.trained or None,
        "same_as_pretrained": recipe.full_size or None,
        "trust_remote_code": recipe.trust_remote_code or None,
        "inputs": [os.path.abspath(path) for path in recipe.inputs],
        "drop_inputs": list(recipe.drop),
        "dtype": None if recipe.dtype == "float32" else recipe.dtype,
        "device": None if recipe.device == "cpu" else recipe.device,
        "seed": recipe.seed or None,
    }


def _through_to_onnx(request: Request) -> str:
    (model_id, shared), recipe = _model(request), request.recipe
    options = {
        "model_kwargs": dict(recipe.model_options),
        "inputs_kwargs": dict(recipe.input_options),
    }
    model = _Code('data["model"]')
    export = {
        "kwargs": _Code('data["inputs"]'),
        "dynamic_shapes": _Code('data["dynamic_shapes"]'),
        "filename": os.path.join(os.path.abspath(request.folder), "model.onnx")
        if request.folder
        else "model.onnx",
        "select": _Code('data["select"]'),
        "output_names": list(request.output_names),
        "target_opset": request.opset,
        "optimize": False if request.optimization == "none" else None,
        "optimizer_for_ort": request.optimization == "os_ort" or None,
        "exporter_kwargs": dict(request.exporter_options),
        "patch_kwargs": {**request.patches, **({"rewrite": True} if request.rewrite else {})},
        "save_ep": request.program_file,
        "check": None if request.run else False,
    }
    return (
        f"data = {_call('get_untrained_model_with_inputs', model_id, shared | options)}\n"
        "# This patches what the model needs, and checks the file against PyTorch on other sizes.\n"
        f"{_call('to_onnx', model, export)}\n"
        f"print({'wrote ' + str(export['filename'])!r})\n"
    )


def _through_validate_model(request: Request) -> str:
    (model_id, shared), recipe = _model(request), request.recipe
    options = {
        "model_options": dict(recipe.model_options),
        "input_options": dict(recipe.input_options),
        "exporter": request.exporter,
        "exporter_options": dict(request.exporter_options),
        "optimization": request.optimization,
        "opset": request.opset,
        "patch": dict(request.patches),
        "rewrite": request.rewrite,
        "output_names": list(request.output_names),
        "ortfusiontype": request.fusions,
        "standard_ops": request.standard_ops or None,
        "quantize": request.quantization,
        "data": [os.path.abspath(path) for path in request.data],
        "do_run": request.run,
        "runtime": None if request.runtime == "onnxruntime" else request.runtime,
        "runtime_options": dict(request.runtime_options),
        "save_ep": request.program_file,
        "dump_folder": os.path.abspath(request.folder) if request.folder else ".",
    }
    return (
        f"summary, data = {_call('validate_model', model_id, shared | options)}\n"
        'print(data["report"])\n'
        'if summary["verdict"] != "ok":\n'
        '    raise SystemExit(1 if summary["verdict"] == "fault" else 2)\n'
    )


def script(request: Request, has_parts: bool) -> str:
    """``to_onnx`` shows more of the work, but writes one file, with one exporter's operators."""
    plain = request.exporter == "onnx-dynamo" and request.runtime == "onnxruntime"
    plain = plain and not request.fusions and request.optimization in (None, "ir", "none", "os_ort")
    plain = plain and not (has_parts or request.quantization or (request.fuses and request.run))
    return "import onnxray\n\n" + (_through_to_onnx if plain else _through_validate_model)(request)
