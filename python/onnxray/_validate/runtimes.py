"""The runtimes that ``--runtime`` names, and timing them."""

import functools
import importlib
import pathlib
import time
from collections.abc import Callable, Mapping
from typing import Any

import torch

from .._export.runners import FileRunner, Runner
from .._model import load
from .._tensors import to_numpy
from .request import Request

_EVALUATORS = {"ref": "ExtendedReferenceEvaluator", "torch": "TorchOnnxEvaluator"}


def in_onnxruntime(file: pathlib.Path, request: Request, deployed: bool) -> FileRunner:
    device = torch.device(request.recipe.device)
    provider = str(device) if device.type == "cuda" else "cpu"
    return FileRunner(load(file), provider, deployed, request.runtime_logs)


def _in_evaluator(file: pathlib.Path, name: str) -> Runner:
    model = load(file)

    @functools.cache
    def evaluator() -> Any:
        return getattr(importlib.import_module("onnxray"), name)(str(file))

    def runner(feeds: dict[str, Any]) -> Mapping[str, Any]:
        results = evaluator().run(None, {each: to_numpy(feeds[each]) for each in model.inputs})
        return dict(zip(model.outputs, results, strict=True))

    return runner


def of_file(file: pathlib.Path, request: Request) -> Runner:
    if request.runtime in _EVALUATORS:
        return _in_evaluator(file, _EVALUATORS[request.runtime])
    # ONNX Runtime lacks most bfloat16 kernels. Only an unoptimized run uses float32 in their place.
    deployed = request.runtime == "onnxruntime" and request.recipe.dtype != "bfloat16"
    return in_onnxruntime(file, request, deployed)


def time_calls(call: Callable[[], Any], request: Request) -> list[float]:
    """The seconds of each call after the warmup."""
    seconds = []
    for _ in range(request.warmup + request.repeat):
        start = time.perf_counter()
        call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return seconds[request.warmup :]


def time_runs(runner: Runner, feeds: dict[str, Any], request: Request) -> list[float]:
    if isinstance(runner, FileRunner) and runner.deployed:
        # Timing compiles the file again, and the first run of a new session is slower.
        return runner.time(feeds, request.warmup + 1, request.repeat)
    return time_calls(lambda: runner(feeds), request)
