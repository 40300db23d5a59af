"""The float64 evaluator, with operators that a user adds in Python."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from .._model import FilePath
from .._tensors import from_native
from .prepared import NativeKernel, PreparedEvaluator, as_model, value_to_native

_VERSIONED = re.compile(r"(.+)_(\d+)")


def _kernel(versions: Mapping[int, Any]) -> NativeKernel:
    """Runs a node with the newest of an operator's ``OpRun`` classes that its opset allows."""
    import onnx.reference

    instances: dict[bytes, Any] = {}

    def instance(serialized: bytes) -> Any:
        model = onnx.ModelProto.FromString(serialized)
        node = model.graph.node[0]
        opsets = {each.domain: each.version for each in model.opset_import}
        allowed = [since for since in versions if since <= opsets.get(node.domain, 1)]
        parameters = {
            "opsets": opsets,
            "new_ops": None,
            "log": lambda *_: None,
            "evaluator_cls": onnx.reference.ReferenceEvaluator,
        }
        return versions[max(allowed, default=min(versions))](node, parameters)

    def run(serialized: bytes, inputs: list[Any]) -> list[Any]:
        if serialized not in instances:
            instances[serialized] = instance(serialized)
        arrays = [None if each is None else from_native(each) for each in inputs]
        outputs = instances[serialized].run(*arrays)
        return [None if each is None else value_to_native(each) for each in outputs]

    return run


def _kernels(classes: Sequence[Any]) -> list[tuple[str, str, NativeKernel]]:
    """A class is named after its operator, and ``Name_13`` is for opset 13 and later."""
    operators: dict[tuple[str, str], dict[int, Callable[..., Any]]] = {}
    for each in classes:
        if not hasattr(each, "op_domain"):
            raise TypeError(f"new_ops takes subclasses of onnx.reference's OpRun, not {each!r}")
        match = _VERSIONED.fullmatch(each.__name__)
        operators.setdefault((each.op_domain, each.__name__), {})[0] = each
        if match:
            operators.setdefault((each.op_domain, match[1]), {})[int(match[2])] = each
    return [(*key, _kernel(versions)) for key, versions in operators.items()]


class ExtendedReferenceEvaluator(PreparedEvaluator):
    """Runs a model in float64, from the operators' specifications.

    ``proto`` is a path, a model, or a graph, function or node with its ``opsets``. ``new_ops`` are
    subclasses of ``onnx.reference.op_run.OpRun``, which add operators or replace the evaluator's.
    With ``rounding="none"`` results keep the precision of float64, and have that type. With
    ``fallback="onnxruntime"``, ONNX Runtime runs the operators that the evaluator lacks.
    """

    def __init__(
        self,
        proto: Any,
        opsets: Mapping[str, int] | None = None,
        functions: Sequence[Any] | None = None,
        verbose: int = 0,
        new_ops: Sequence[Any] | None = None,
        *,
        rounding: Literal["declared", "none"] = "declared",
        fallback: Literal["onnxruntime", "none"] = "none",
        threads: int | None = None,
        ort_lib: FilePath | None = None,
    ) -> None:
        options = {
            "runtime": "ref",
            "rounding": rounding,
            "fallback": fallback,
            "threads": threads,
            "ort_lib": ort_lib,
        }
        model = as_model(proto, opsets, functions or ())
        super().__init__(model, options, verbose, _kernels(new_ops or ()))
