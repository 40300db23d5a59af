"""Teaching torch.onnx.export the operators that we add to PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
from torch.onnx._internal.exporter import _core
from torch.onnx._internal.exporter._torchlib import _torchlib_registry
from torch.onnx._internal.exporter._torchlib.ops import hop

TABLE: dict[Any, Callable[..., Any]] = {}


def register(operator: Any, translation: Callable[..., Any]) -> None:
    """Joins the exporter's own table, so that a plain ``torch.onnx.export`` needs no argument."""
    stale = [known for known in TABLE if str(known) == str(operator)]
    functions = [TABLE.pop(known) for known in stale]
    entries = _torchlib_registry._registry
    entries[:] = [entry for entry in entries if entry.onnx_function not in functions]
    _torchlib_registry.onnx_impl(operator, no_compile=True)(translation)
    # The first entry for an operator wins.
    entries.insert(0, entries.pop())
    TABLE[operator] = translation


def recorder() -> Any:
    """What collects the nodes and functions of the translation in progress."""
    return _core.current_tracer


def allow_nesting_in_while_loop() -> None:
    """torch labels the call of a loop's condition with ONNX's opset, and its other subgraphs with
    version 1, so that a loop which holds an If or another loop cannot be inlined."""

    def translate(*args: Any, **kwargs: Any) -> Any:
        outputs = hop.higher_order_while_loop(*args, **kwargs)
        for node in recorder().nodes:
            if node.domain:
                node.version = None
        return outputs

    register(torch.ops.higher_order.while_loop, translate)
