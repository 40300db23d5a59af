"""ONNX Runtime as an evaluator that can show every intermediate result."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from .. import _native
from .._compatibility import accepts_legacy_arguments
from .._extras import import_with_extra, require
from .._model import FilePath
from .._native import Error
from .._tensors import is_torch_tensor
from .._text import first_line
from .prepared import PreparedEvaluator, as_model

# The ends of onnxruntime.GraphOptimizationLevel.
_DISABLE_ALL, _ENABLE_ALL = 0, 99


def provider_name(providers: str | Sequence[str] | None) -> str:
    """The first of ONNX Runtime's providers, as ``--provider`` names it."""
    provider = providers if isinstance(providers, str) else next(iter(providers or ()), "cpu")
    return provider.removesuffix("ExecutionProvider").lower()


def _save_as_compiled(model: Any, level: int, file: FilePath) -> None:
    require("optimized_model_filepath", "onnxruntime")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel(level)
    options.optimized_model_filepath = os.fspath(file)
    source = model.SerializeToString() if hasattr(model, "SerializeToString") else model
    try:
        onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise Error(f"{file}: ONNX Runtime cannot write it: {first_line(error)}") from None


def _as_torch(value: Any) -> Any:
    """Strings, maps and other values that torch cannot hold stay as they are."""
    try:
        return import_with_extra("_evaluators.torch_table", "torch_or_numpy").to_torch(value, "cpu")
    except TypeError:
        return value


class OnnxruntimeEvaluator(PreparedEvaluator):
    """Runs a model in ONNX Runtime with graph optimizations off, in a process of its own.

    ``proto`` is a path, a model, or a graph, function or node with its ``opsets``. The first of
    ``providers`` is used. Results are torch tensors if ``torch_or_numpy`` is true, NumPy arrays if
    it is false, and by default like the feeds. ``graph_optimization_level`` may turn all
    optimizations on. ``optimized_model_filepath`` gets the graph that the runtime makes for a CPU.
    """

    @accepts_legacy_arguments
    def __init__(
        self,
        proto: Any,
        *,
        providers: str | Sequence[str] | None = None,
        opsets: Mapping[str, int] | int | None = None,
        verbose: int = 0,
        threads: int | None = None,
        ort_lib: FilePath | None = None,
        custom_ops: FilePath | Sequence[FilePath] | None = None,
        torch_or_numpy: bool | None = None,
        graph_optimization_level: Any = None,
        optimized_model_filepath: FilePath | None = None,
    ) -> None:
        level = graph_optimization_level
        level = _ENABLE_ALL if level is True else int(level or _DISABLE_ALL)
        if level not in (_DISABLE_ALL, _ENABLE_ALL):
            raise ValueError(
                "graph_optimization_level is ORT_DISABLE_ALL or ORT_ENABLE_ALL; "
                "onnxray.sbs(optimize=) takes the levels between"
            )
        self._torch_or_numpy = torch_or_numpy
        options = {
            "runtime": "onnxruntime",
            "provider": provider_name(providers),
            "threads": threads,
            "ort_lib": ort_lib,
            "custom_ops": custom_ops,
        }
        super().__init__(model := as_model(proto, opsets, ()), options, verbose)
        if level:
            _native.deploy(self._handle, 0, 0, False)
        if optimized_model_filepath:
            _save_as_compiled(model, level, optimized_model_filepath)

    def run(
        self,
        output_names: Sequence[str] | None,
        feed_inputs: Mapping[str, Any],
        intermediate: bool = False,
        report_cmp: Any = None,
    ) -> Any:
        results = super().run(output_names, feed_inputs, intermediate, report_cmp)
        in_torch = self._torch_or_numpy
        if not (any(map(is_torch_tensor, feed_inputs.values())) if in_torch is None else in_torch):
            return results
        if intermediate:
            return {name: _as_torch(value) for name, value in results.items()}
        return list(map(_as_torch, results))
