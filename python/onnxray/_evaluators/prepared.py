"""The base class of the evaluators that run a model in the C library."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from .. import _native
from .._describe import string_type
from .._inspect import stats
from .._jobs import run_settings
from .._model import load
from .._tensors import from_native, is_tensor, to_native

NativeKernel: TypeAlias = Callable[[bytes, list[Any]], list[Any]]

# For a graph or a node without ``opsets``: recent, yet known to every supported ONNX Runtime.
_USUAL_OPSET = 21


def value_to_native(value: Any) -> Any:
    """A list of arrays is a sequence; any other list is an array."""
    if isinstance(value, (list, tuple)) and all(map(is_tensor, value)):
        return [to_native(item) for item in value]
    return to_native(value)


def as_model(source: Any, opsets: Mapping[str, int] | int | None, functions: Sequence[Any]) -> Any:
    """Wraps a graph, a function or a node in a model. Anything else is left as it is."""
    kind = type(source).__name__
    if kind not in ("GraphProto", "FunctionProto", "NodeProto") and not functions:
        return source
    import onnx

    if kind in ("GraphProto", "FunctionProto", "NodeProto"):
        versions = {"": opsets} if isinstance(opsets, int) else dict(opsets or {})
        versions |= {each.domain: each.version for each in getattr(source, "opset_import", ())}
        versions = {getattr(source, "domain", ""): 1} | {"": _USUAL_OPSET} | versions
        if kind != "GraphProto":
            inputs, outputs = (
                [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names) if name]
                for names in (source.input, source.output)
            )
            nodes = [source] if kind == "NodeProto" else source.node
            source = onnx.helper.make_graph(nodes, "graph", inputs, outputs)
        imports = [onnx.helper.make_opsetid(*pair) for pair in versions.items()]
        model = onnx.helper.make_model(source, opset_imports=imports, ir_version=10)
    elif kind == "ModelProto":
        model = onnx.ModelProto()
        model.CopyFrom(source)
    else:
        model = onnx.load(source)
    model.functions.extend(functions)
    return model


def show_results(results: Mapping[str, Any]) -> None:
    for name, value in results.items():
        print(f"{name}: {string_type(value, with_shape=True, with_min_max=True)}")


class PreparedEvaluator:
    def __init__(
        self,
        source: Any,
        options: Mapping[str, Any],
        verbose: int,
        kernels: Sequence[tuple[str, str, NativeKernel]] = (),
    ) -> None:
        model = self._model = load(source)
        self.input_names = model.inputs
        self.output_names = model.outputs
        self.verbose = verbose
        self._handle = _native.evaluator(
            model._handle, run_settings("run", options), tuple(kernels)
        )
        self._lock = threading.RLock()
        _alive.add(self)

    def run(
        self,
        output_names: Sequence[str] | None,
        feed_inputs: Mapping[str, Any],
        intermediate: bool = False,
        report_cmp: Any = None,
    ) -> Any:
        """Returns a list of the outputs, or of the tensors in ``output_names``.

        With ``intermediate``, returns a dictionary of every input, weight and result. Arrays are
        read-only; a sequence is a list, and an optional without content is ``None``. Raises
        :class:`onnxray.Error` if a node fails. ``report_cmp``, a ``ReportResultComparison``, is
        shown each node's results.
        """
        names = tuple(self.output_names if output_names is None else output_names)
        feeds = [
            (name, value_to_native(value))
            for name, value in feed_inputs.items()
            if value is not None
        ]
        everything = intermediate or self.verbose or report_cmp is not None
        with self._lock:
            computed = _native.evaluate(self._handle, feeds, None if everything else names)
        results = {name: from_native(result) for name, result in computed.items()}
        if self.verbose:
            show_results(results)
        if report_cmp is not None:
            given = {*feed_inputs, *(row["name"] for row in stats(self._model).rows)}
            report_cmp.report({name: results[name] for name in results if name not in given})
        return results if intermediate else [results.get(name) for name in names]


_alive: weakref.WeakSet[PreparedEvaluator] = weakref.WeakSet()


def _renew_locks() -> None:
    """Replaces the locks after a fork, since a thread that held one is gone in the child."""
    for evaluator in _alive:
        evaluator._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
