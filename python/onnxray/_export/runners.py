"""Running an exported file or program, as a function from its inputs to its outputs by name."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

from .. import _native
from .._evaluators.runtime import OnnxruntimeEvaluator
from .._full_precision import without_tf32
from .._model import Model
from .._native import Error
from .._text import first_line
from .eager import state_kept

# It raises Error if the model fails.
Runner: TypeAlias = Callable[[dict[str, Any]], Mapping[str, Any]]


class UnsupportedError(Error):
    """The runtime lacks an operator, a kernel or a version. The model may still be right."""


class FileRunner:
    """Runs a model in ONNX Runtime, which compiles it at the first call.

    Graph optimizations are off unless it is ``deployed``. ``logs`` then prints the runtime's log.
    ``settings`` are further keywords of :class:`OnnxruntimeEvaluator`.
    """

    def __init__(
        self,
        model: Model,
        provider: str = "cpu",
        deployed: bool = False,
        logs: bool = False,
        **settings: Any,
    ) -> None:
        self._settings = settings
        self.model, self.provider, self.deployed, self._logs = model, provider, deployed, logs
        # The runtime's version, once it has started.
        self.version: str | None = None
        self._evaluator: OnnxruntimeEvaluator | None = None

    def _start(self) -> OnnxruntimeEvaluator:
        """Starts only when it is to run, so that a graph that is invalid fails as a run does."""
        if self._evaluator is None:
            self._evaluator = OnnxruntimeEvaluator(
                self.model, providers=self.provider, torch_or_numpy=False, **self._settings
            )
            version = re.search(r"\d[\w.]*", _native.engine_of(self._evaluator._handle))
            self.version = version[0] if version else None
            if self.deployed:
                _native.deploy(self._evaluator._handle, 0, 0, self._logs)
        return self._evaluator

    def __call__(self, feeds: dict[str, Any]) -> dict[str, Any]:
        evaluator = self._start()
        try:
            results = evaluator.run(None, {name: feeds[name] for name in self.model.inputs})
        except Error as error:
            _, _, is_unsupported = _native.last_run(evaluator._handle)
            if is_unsupported:
                raise UnsupportedError(*error.args) from None
            raise
        finally:
            _, log, _ = _native.last_run(evaluator._handle)
            print(log, end="", file=sys.stderr)
        return dict(zip(self.model.outputs, results, strict=True))

    @property
    def placement(self) -> dict[str, str]:
        return self._evaluator.placement if self._evaluator else {}

    def time(self, feeds: dict[str, Any], warmup: int, repeat: int) -> list[float]:
        """The seconds of each of ``repeat`` deployed runs, measured in the runtime's process."""
        handle = self._start()._handle
        _native.deploy(handle, warmup, repeat, False)
        try:
            self(feeds)
            seconds, _, _ = _native.last_run(handle)
        finally:
            _native.deploy(handle, 0, 0, self._logs)
        return seconds


class _WithoutAssertions(torch.fx.Interpreter):  # type: ignore[misc]
    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if getattr(target, "__name__", "").startswith(("_assert", "sym_constrain_range")):
            return None
        return super().call_function(target, args, kwargs)


class ProgramRunner:
    """Runs an exported program's graph without the guards that export adds.

    It takes the program's tensors in their order, and names its results ``outputs``. A translation
    to ONNX also drops the ``assertions`` inside the graph.
    """

    def __init__(self, program: Any, outputs: Iterable[str], assertions: bool = True) -> None:
        signature = program.graph_signature
        self._inputs = [x.arg for x in signature.input_specs if x.kind == InputKind.USER_INPUT]
        self._results = [x.arg for x in signature.output_specs if x.kind == OutputKind.USER_OUTPUT]
        self.input_count = sum(not isinstance(each, ConstantArgument) for each in self._inputs)
        self._outputs = list(outputs)
        self._interpreter = torch.fx.Interpreter if assertions else _WithoutAssertions
        self._module = program.module(check_guards=False)
        self._module.validate_inputs = False

    def __call__(self, feeds: dict[str, Any]) -> dict[str, Any]:
        # The tensors stay flat, since rebuilding a cache would drop what its window hides.
        tensors = iter(feeds.values())
        given = [
            each.value if isinstance(each, ConstantArgument) else next(tensors).clone()
            for each in self._inputs
        ]
        try:
            with torch.no_grad(), without_tf32(), state_kept(self._module):
                results = self._interpreter(self._module).run(*given, enable_io_processing=False)
        except Exception as error:
            raise Error(first_line(error)) from error
        computed = [
            result
            for result, each in zip(results, self._results, strict=True)
            if not isinstance(each, ConstantArgument)
        ]
        return dict(zip(self._outputs, computed, strict=True))
