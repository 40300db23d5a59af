"""Registers ONNX translations for the operators that onnxray adds to PyTorch."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import onnx
import onnx_ir as ir
import torch
from torch.onnx._internal.exporter import _core
from torch.onnx._internal.exporter._torchlib import _torchlib_registry
from torch.onnx._internal.exporter._torchlib.ops import hop

TABLE: dict[Any, Callable[..., Any]] = {}
_splices = itertools.count()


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


def splice(model: onnx.ModelProto, inputs: Sequence[ir.Value]) -> list[ir.Value]:
    """Adds a model's nodes to the translation in progress, and returns its outputs.

    A local function would not do: it must share the graph's opset, which is not settled yet.
    """
    graph, prefix = ir.serde.deserialize_model(model).graph, f"plug{next(_splices)}_"
    nodes = []
    for initializer in graph.initializers.values():
        nodes.append(ir.node("Constant", [], {"value": initializer.const_value}))
        initializer.replace_all_uses_with(nodes[-1].outputs[0])
    for node in graph.all_nodes():
        node.version, node.name = graph.opset_imports.get(node.domain), None
        for value in node.outputs:
            value.name = value.name and prefix + value.name
    for formal, actual in zip(graph.inputs, inputs, strict=True):
        formal.replace_all_uses_with(actual)
    outputs, own = list(graph.outputs), list(graph)
    graph.outputs.clear()
    graph.remove(own)
    recorder().nodes.extend(nodes + own)
    return outputs


def loop(
    count: ir.Value, states: Sequence[ir.Value], step: Callable[..., Sequence[ir.Value]]
) -> Sequence[ir.Value]:
    """Adds a Loop of ``states = step(index, *states)`` to the translation in progress.

    ``step`` must use no Python number: the exporter would share its constant with the outer graph.
    """
    nodes, name = recorder().nodes, f"loop{next(_splices)}"
    kinds = [ir.DataType.INT64, ir.DataType.BOOL, *(state.dtype for state in states)]
    inputs = [ir.Value(name=f"{name}_in_{at}", type=ir.TensorType(k)) for at, k in enumerate(kinds)]
    inputs[0].shape, inputs[1].shape = ir.Shape([]), ir.Shape([])
    start = len(nodes)
    outputs = [hop.call_op("Identity", inputs[1])[0], *step(inputs[0], *inputs[2:])]
    own, nodes[start:] = nodes[start:], []
    for at, node in enumerate(own):
        node.outputs[0].name = f"{name}_{at}"
    for output, given in zip(outputs, inputs[1:], strict=True):
        output.type = given.type
    body = ir.Graph(inputs, outputs, nodes=own, name=name)
    true = hop.call_op("Constant", value=ir.tensor(True))[0]
    return list(hop.call_op("Loop", count, true, *states, _num_outputs=len(states), body=body))


def allow_nesting_in_while_loop() -> None:
    """Lets a while loop hold an If or another loop.

    torch gives the call of a loop's condition ONNX's opset version, and its other subgraphs version
    1, which stops inlining. This clears those versions.
    """

    def translate(*args: Any, **kwargs: Any) -> Any:
        outputs = hop.higher_order_while_loop(*args, **kwargs)
        for node in recorder().nodes:
            if node.domain:
                node.version = None
        return outputs

    register(torch.ops.higher_order.while_loop, translate)
