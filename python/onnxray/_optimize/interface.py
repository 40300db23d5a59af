"""Keeping a model's interface through an optimizer, which may rename, drop or fold parts of it."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

# Before this version every initializer is listed as an input, and none can be overridden.
IR_WITH_CONSTANTS = 4

# What ONNX Runtime gives a program as the model's metadata, beside ``metadata_props``.
MODEL_FIELDS = ("producer_name", "producer_version", "domain", "model_version", "doc_string")
GRAPH_FIELDS = ("name", "doc_string")


def graphs(graph: Any) -> Iterator[Any]:
    """The graph or function, and every graph inside it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            for body in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield from graphs(body)


def defaults(graph: Any) -> dict[str, Any]:
    """The initializers by name, dense and sparse."""
    dense = {tensor.name: tensor for tensor in graph.initializer}
    return dense | {tensor.values.name: tensor for tensor in graph.sparse_initializer}


def _take(field: Any, indices: Iterable[int]) -> list[Any]:
    """Removes these items from a repeated field, without copying those that stay."""
    return [field.pop(index) for index in sorted(indices, reverse=True)][::-1]


def _take_named(field: Any, names: Iterable[str]) -> list[Any]:
    wanted = set(names)
    return _take(field, [index for index, item in enumerate(field) if item.name in wanted])


def _assign(field: Any, items: Iterable[Any]) -> None:
    copies = copy.deepcopy(list(items))
    del field[:]
    field.extend(copies)


def _copy_fields(source: Any, target: Any, names: Iterable[str]) -> None:
    for name in names:
        if source.HasField(name):
            setattr(target, name, getattr(source, name))
        else:
            target.ClearField(name)
    own = {entry.key for entry in source.metadata_props}
    added = [entry for entry in target.metadata_props if entry.key not in own]
    _assign(target.metadata_props, [*source.metadata_props, *added])


def drop_inner_shapes(model: Any) -> None:
    """Keeps only the element types that neither ONNX nor its runtime may be able to infer."""
    inferable = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")
    graph = model.graph
    needed = {name for node in graph.node if node.domain not in inferable for name in node.output}
    _assign(graph.value_info, (each for each in graph.value_info if each.name in needed))
    for each in graph.value_info:
        if each.type.HasField("tensor_type"):
            each.type.tensor_type.ClearField("shape")


class Interface:
    """Takes out of a model what optimizers mishandle, to put it back into their result.

    A default that callers may override becomes a plain input, so nothing can be folded from it, and
    so does a sparse initializer. An output that is an input, or is listed twice, is left out.
    """

    def __init__(self, onnx: ModuleType, model: Any, folder: Path) -> None:
        """``folder`` has the model's external data."""
        graph = model.graph
        self._onnx = onnx
        self._original = original = onnx.ModelProto(ir_version=model.ir_version)
        _copy_fields(model, original, MODEL_FIELDS)
        _copy_fields(graph, original.graph, GRAPH_FIELDS)
        original.graph.input.extend(graph.input)
        original.graph.output.extend(graph.output)
        self._constants: set[str] = set()
        if model.ir_version < IR_WITH_CONSTANTS:
            self._constants = set(defaults(graph))
            for each in graphs(graph):
                _take_named(each.input, defaults(each))
            model.ir_version = IR_WITH_CONSTANTS
            if not model.opset_import:
                model.opset_import.add(domain="", version=1)

        inputs = {each.name for each in graph.input}
        self._dense = _take_named(graph.initializer, inputs)
        self._sparse = _take(graph.sparse_initializer, range(len(graph.sparse_initializer)))
        parts = [part for sparse in self._sparse for part in (sparse.values, sparse.indices)]
        for tensor in (*self._dense, *parts):
            if onnx.external_data_helper.uses_external_data(tensor):
                onnx.external_data_helper.load_external_data_for_tensor(tensor, str(folder))
                tensor.ClearField("data_location")
                tensor.ClearField("external_data")
        self._hidden = inputs | {sparse.values.name for sparse in self._sparse}
        graph.input.extend(
            onnx.helper.make_tensor_value_info(each.values.name, each.values.data_type, each.dims)
            for each in self._sparse
            if each.values.name not in inputs
        )
        computed = {each.name: each for each in graph.output if each.name not in self._hidden}
        _assign(graph.output, computed.values())

    def restore(self, model: Any) -> None:
        """Puts the interface back. Leaves changed inputs or outputs for `verify` to report."""
        graph, original = model.graph, self._original
        _copy_fields(original, model, MODEL_FIELDS)
        _copy_fields(original.graph, graph, GRAPH_FIELDS)
        constants = defaults(graph)
        known = self._hidden | constants.keys()
        kept = [
            each
            for each in original.graph.input
            if each.name not in self._constants or each.name in constants
        ]
        _assign(graph.input, [*kept, *(each for each in graph.input if each.name not in known)])
        graph.initializer.extend(self._dense)
        graph.sparse_initializer.extend(self._sparse)
        self._dense, self._sparse = [], []

        defined = known | {name for node in graph.node for name in node.output}
        if all(each.name in defined for each in original.graph.output):
            _assign(graph.output, original.graph.output)
        _take_named(graph.value_info, (each.name for each in (*graph.input, *graph.output)))
        if original.ir_version < IR_WITH_CONSTANTS:
            self._list_constants(model)

    def _list_constants(self, model: Any) -> None:
        """Goes back to the old IR version, unless the optimizer needed a later one."""
        _take_named(model.graph.input, self._constants)
        if model.ir_version > IR_WITH_CONSTANTS:
            return
        model.ir_version = 3
        for graph in graphs(model.graph):
            listed = {each.name for each in graph.input}
            graph.input.extend(
                self._onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims)
                for each in graph.initializer
                if each.name not in listed
            )
        order = {each.name: index for index, each in enumerate(self._original.graph.input)}
        model.graph.input.sort(key=lambda each: order.get(each.name, len(order)))
