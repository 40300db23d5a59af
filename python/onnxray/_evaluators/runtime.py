"""ONNX Runtime as an evaluator that can show every intermediate result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .._compatibility import accepts_legacy_arguments
from .._model import FilePath
from .prepared import PreparedEvaluator, as_model


class OnnxruntimeEvaluator(PreparedEvaluator):
    """Runs a model in ONNX Runtime with graph optimizations off, in a process of its own.

    ``proto`` is a path, a model, or a graph, function or node with its ``opsets``. The first of
    ``providers`` is used. Results are NumPy arrays.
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
    ) -> None:
        provider = providers if isinstance(providers, str) else next(iter(providers or ()), "cpu")
        options = {
            "runtime": "onnxruntime",
            "provider": provider.removesuffix("ExecutionProvider").lower(),
            "threads": threads,
            "ort_lib": ort_lib,
            "custom_ops": custom_ops,
        }
        super().__init__(as_model(proto, opsets, ()), options, verbose)
