"""ONNX Runtime as an evaluator that can show every intermediate result."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from .. import _native
from .._compatibility import accepts_legacy_arguments
from .._extras import import_with_extra, require
from .._model import FilePath
from .._native import Error
from .._options import pairs
from .._tensors import is_torch_tensor
from .._text import first_line
from .prepared import PreparedEvaluator, as_model

# The ends of onnxruntime.GraphOptimizationLevel.
_DISABLE_ALL, _ENABLE_ALL = 0, 99

Providers: TypeAlias = str | Sequence[str | tuple[str, Mapping[str, Any]]] | None


def provider_keywords(providers: Providers) -> dict[str, Any]:
    """Turns the ``providers`` of an ``InferenceSession`` into the keywords of a job."""
    names, options = list[str](), list[str]()
    for each in [providers] if isinstance(providers, str) else providers or ():
        name, own = (each, {}) if isinstance(each, str) else each
        names.append(name.removesuffix("ExecutionProvider").lower())
        if names[-1] == "cpu":
            # It takes every node that is left.
            break
        options += [f"{names[-1].partition(':')[0]}:{key}={value}" for key, value in own.items()]
    return {"provider": ",".join(names) or "cpu", "provider_options": options}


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

    ``proto`` is a path, a model, or a graph, function or node with its ``opsets``. ``providers``
    are names or ``(name, options)`` pairs, in order; the three keywords after ``custom_ops`` are as
    for :func:`run`. Results are torch tensors if ``torch_or_numpy`` is true, NumPy arrays if
    it is false, and by default like the feeds. ``graph_optimization_level`` may turn all
    optimizations on. ``optimized_model_filepath`` gets the graph that the runtime makes for a CPU.
    """

    @accepts_legacy_arguments
    def __init__(
        self,
        proto: Any,
        *,
        providers: Providers = None,
        opsets: Mapping[str, int] | int | None = None,
        verbose: int = 0,
        threads: int | None = None,
        ort_lib: FilePath | None = None,
        custom_ops: FilePath | Sequence[FilePath] | None = None,
        provider_options: Mapping[str, Any] | Sequence[str] | None = None,
        provider_lib: FilePath | Sequence[FilePath] | None = None,
        runtime_options: Mapping[str, Any] | Sequence[str] | None = None,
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
        chosen = provider_keywords(providers)
        options = {
            "runtime": "onnxruntime",
            "provider": chosen["provider"],
            "provider_options": [*chosen["provider_options"], *pairs(provider_options)],
            "provider_lib": provider_lib,
            "runtime_options": runtime_options,
            "threads": threads,
            "ort_lib": ort_lib,
            "custom_ops": custom_ops,
        }
        super().__init__(model := as_model(proto, opsets, ()), options, verbose)
        if level:
            _native.deploy(self._handle, 0, 0, False)
        if optimized_model_filepath:
            _save_as_compiled(model, level, optimized_model_filepath)

    @property
    def placement(self) -> dict[str, str]:
        """Where nodes ran so far, by reason code; empty if all ran on the first provider."""
        with self._lock:
            codes = ("provider_unused", "partly_placed")
            return {code: text for code in codes if (text := _native.remark_of(self._handle, code))}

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
