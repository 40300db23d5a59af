"""What ``--runtime`` names, as functions from a file's inputs to its outputs."""

import functools
import importlib
import pathlib
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import torch

from .._jobs import run
from .._model import load
from .._native import Error
from .._tensors import to_numpy
from .._text import first_line
from .exporters import Exported
from .request import Request

Runner: TypeAlias = Callable[[dict[str, Any]], Mapping[str, Any]]

_VERBOSE, _FATAL = 0, 4
_PREAMBLE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : (Non-zero status code returned )?|/\S+/(?=\S+:\d)"
)


class Session:
    """ONNX Runtime as users deploy it: its Python package, with every optimization on."""

    def __init__(self, file: pathlib.Path, request: Request, save_as: str = "") -> None:
        self._runtime = importlib.import_module("onnxruntime")
        self._options = self._runtime.SessionOptions()
        self._options.log_severity_level = _VERBOSE if request.runtime_logs else _FATAL
        # Its idle threads would spin on the cores that PyTorch needs between runs.
        self._options.add_session_config_entry("session.force_spinning_stop", "1")
        if save_as:
            self._options.optimized_model_filepath = save_as
            self._options.add_session_config_entry(
                "session.optimized_model_external_initializers_file_name", "optimized.data"
            )
        self._file, self._device = file, torch.device(request.recipe.device)

    @functools.cached_property
    def _session(self) -> Any:
        providers: list[Any] = ["CPUExecutionProvider"]
        if self._device.type == "cuda":
            # TF32's loss would read as a fault.
            settings = {"device_id": self._device.index or 0, "use_tf32": 0}
            providers.insert(0, ("CUDAExecutionProvider", settings))
        return self._runtime.InferenceSession(str(self._file), self._options, providers)

    def __call__(self, feeds: dict[str, Any]) -> dict[str, Any]:
        try:
            arrays = {each.name: to_numpy(feeds[each.name]) for each in self._session.get_inputs()}
            names = [each.name for each in self._session.get_outputs()]
            return dict(zip(names, self._session.run(names, arrays), strict=True))
        except Exception as error:
            # Its exceptions share no base class.
            raise Error(_PREAMBLE.sub("", " ".join(str(error).split()))) from error


def unoptimized(file: pathlib.Path, request: Request) -> Runner:
    """ONNX Runtime as the locator runs it."""
    model, device = load(file), torch.device(request.recipe.device).type

    def runner(feeds: dict[str, Any]) -> Mapping[str, Any]:
        return run(model, {name: feeds[name] for name in model.inputs}, provider=device)

    return runner


def _evaluator(name: str, file: pathlib.Path, **settings: Any) -> Runner:
    model = load(file)

    @functools.cache
    def evaluator() -> Any:
        return getattr(importlib.import_module("onnxray"), name)(str(file), **settings)

    def runner(feeds: dict[str, Any]) -> Mapping[str, Any]:
        results = evaluator().run(None, {each: to_numpy(feeds[each]) for each in model.inputs})
        return dict(zip(model.outputs, results, strict=True))

    return runner


def of_file(file: pathlib.Path, request: Request) -> Runner:
    if request.runtime == "onnxruntime":
        # The Python package can neither be given bfloat16 nor compute most of it.
        narrow = request.recipe.dtype == "bfloat16"
        return unoptimized(file, request) if narrow else Session(file, request)
    names = {"ref": "ExtendedReferenceEvaluator", "torch": "TorchOnnxEvaluator"}
    return _evaluator(names.get(request.runtime, "OnnxruntimeEvaluator"), file)


def of_program(program: Any, exported: Exported) -> Runner:
    """Runs the graph itself, as a translation would: without the guards that export adds."""
    module = program.module(check_guards=False)
    module.validate_inputs = False

    def runner(feeds: dict[str, Any]) -> Mapping[str, Any]:
        try:
            with torch.no_grad():
                # Flat, since a cache put together again would drop what its window hides.
                given = [feeds[name].clone() for name in exported.inputs]
                results = torch.fx.Interpreter(module).run(*given, enable_io_processing=False)
        except Exception as error:
            raise Error(first_line(error)) from error
        return dict(zip(exported.outputs, results, strict=True))

    return runner
