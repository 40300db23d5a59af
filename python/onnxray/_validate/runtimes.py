"""The runtimes that ``--runtime`` names, and timing them."""

import functools
import importlib
import pathlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._export.runners import FileRunner, Runner
from .._model import load
from .._parts import running
from .._parts.names import ENCODER
from .._report import Finding
from .._tensors import to_numpy
from .calls import Caller
from .engines import EngineRunner
from .files import media_inputs
from .media import token_of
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
    if request.engine:
        return EngineRunner(load(file), request)
    if request.runtime in _EVALUATORS:
        return _in_evaluator(file, _EVALUATORS[request.runtime])
    # ONNX Runtime lacks most bfloat16 kernels. Only an unoptimized run uses float32 in their place.
    deployed = request.runtime == "onnxruntime" and request.recipe.dtype != "bfloat16"
    return in_onnxruntime(file, request, deployed)


class _PartsRunner:
    """Runs the parts as the whole file would run, and as a user would call them."""

    def __init__(self, files: Sequence[pathlib.Path], request: Request, caller: Caller) -> None:
        self.runners = [of_file(file, request) for file in files]
        self._parts = {
            f"{file.name.partition('.')[0]}.onnx": running.Part(running.inputs_of(load(file)), run)
            for file, run in zip(files, self.runners, strict=True)
        }
        self._caller = caller

    def _without_absent_media(self, feeds: dict[str, Any]) -> dict[str, Any]:
        absent = [
            name
            for medium, inputs in media_inputs(self._caller.layout).items()
            if token_of(self._caller.settings, medium) not in feeds["input_ids"]
            for name in inputs
        ]
        return {name: value for name, value in feeds.items() if name not in absent}

    def __call__(self, feeds: dict[str, Any]) -> Mapping[str, Any]:
        if ENCODER not in self._parts:
            return running.multimodal_step(self._parts, self._without_absent_media(feeds))
        decoding = running.EncoderDecoder(self._parts)
        if any(feeds[name].any() for name in feeds if name.startswith("past_key_values")):
            # A later step reads the cross-attention cache that the file's first step wrote.
            decoding.step(feeds | {"decoder_input_ids": feeds["decoder_input_ids"][:, :1]})
        return decoding.step(feeds)


def of_files(files: Sequence[pathlib.Path], request: Request, caller: Caller) -> Runner:
    return _PartsRunner(files, request, caller) if files[1:] else of_file(files[0], request)


def version_of(runner: Runner) -> str | None:
    """ONNX Runtime's version, if the runner has used it."""
    last = runner.runners[-1] if isinstance(runner, _PartsRunner) else runner
    return last.version if isinstance(last, FileRunner) else None


def lower_precision(runner: Runner, feeds: dict[str, Any]) -> list[Finding]:
    """What an engine's default precision loses. Of parts, it is that of the last one's last run."""
    last = runner.runners[-1] if isinstance(runner, _PartsRunner) else runner
    if not isinstance(last, EngineRunner):
        return []
    runner(feeds)
    return last.lower_precision()


def placement_of(runner: Runner) -> dict[str, str]:
    """The remarks on where ONNX Runtime placed the nodes of each file, by reason code."""
    found = dict[str, list[str]]()
    for each in runner.runners if isinstance(runner, _PartsRunner) else [runner]:
        for reason, remark in each.placement.items() if isinstance(each, FileRunner) else ():
            found.setdefault(reason, []).append(remark)
    return {reason: "\n".join(remarks) for reason, remarks in found.items()}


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
    if isinstance(runner, EngineRunner) or (isinstance(runner, FileRunner) and runner.deployed):
        # Timing compiles the file again, and the first run of a new session is slower.
        return runner.time(feeds, request.warmup + 1, request.repeat)
    return time_calls(lambda: runner(feeds), request)
