"""Running a model's nodes with torch kernels."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import onnx
import torch

from .._full_precision import without_tf32
from .._native import Error
from .._tensors import is_torch_tensor, onnx_type, to_numpy
from . import torch_layers, torch_tensors  # noqa: F401 (they fill the table)
from .prepared import as_model, show_results
from .torch_table import KERNELS, Kernel, Node, to_torch


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(owner: Any) -> dict[str, int]:
    return {_domain(each.domain): each.version for each in owner.opset_import}


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in (each.g for each in node.attribute if each.HasField("g")):
        yield from (output.name for output in graph.output)
        for inner in graph.node:
            yield from _reads(inner)


def _definition(node: onnx.NodeProto, opset: int, inputs: list[Any]) -> Any:
    """The function by which ONNX defines the operator, with its default attributes; or None."""
    if not onnx.defs.has(node.op_type, opset, _domain(node.domain)):
        return None
    schema = onnx.defs.get_schema(node.op_type, opset, _domain(node.domain))
    if versions := schema.context_dependent_function_opset_versions:
        types = [
            onnx.helper.make_tensor_type_proto(onnx_type(each.dtype), each.shape)
            if is_torch_tensor(each)
            else onnx.TypeProto()
            for each in inputs
        ]
        serialized = schema.get_context_dependent_function_with_opset_version(
            max(versions), node.SerializeToString(), [each.SerializeToString() for each in types]
        )
    elif versions := schema.function_opset_versions:
        serialized = schema.get_function_with_opset_version(max(versions))
    else:
        return None
    function = onnx.FunctionProto.FromString(serialized)
    defaults = (each.default_value for each in schema.attributes.values())
    function.attribute_proto.extend(each for each in defaults if each.type)
    return function if serialized else None


class _Scope:
    """A graph or a function body, with its weights and attributes converted once."""

    def __init__(self, owner: TorchOnnxEvaluator, body: Any, opsets: dict[str, int]) -> None:
        self.owner, self.opsets = owner, opsets
        self.inputs = [getattr(each, "name", each) for each in body.input]
        self.outputs = [getattr(each, "name", each) for each in body.output]
        self.declared_outputs = [
            each.type.tensor_type for each in body.output if type(each) is not str
        ]
        self.weights = {each.name: self._tensor(each) for each in getattr(body, "initializer", ())}
        self.nodes = [(node, self._attributes(node.attribute)) for node in body.node]
        self.defaults = self._attributes(getattr(body, "attribute_proto", ()))
        self.last_reader = {name: i for i, node in enumerate(body.node) for name in _reads(node)}

    def _tensor(self, proto: onnx.TensorProto) -> Any:
        return to_torch(onnx.numpy_helper.to_array(proto), self.owner.device)

    def _attributes(self, attributes: Sequence[Any]) -> dict[str, Any]:
        def convert(value: Any) -> Any:
            if isinstance(value, list):
                return [convert(each) for each in value]
            if isinstance(value, onnx.GraphProto):
                return _Scope(self.owner, value, self.opsets)
            if isinstance(value, onnx.TensorProto):
                return self._tensor(value)
            return value.decode() if isinstance(value, bytes) else value

        return {
            each.name: each
            if each.ref_attr_name
            else convert(onnx.helper.get_attribute_value(each))
            for each in attributes
        }

    def run(
        self, values: MutableMapping[str, Any], arguments: Mapping[str, Any], kept: Any = ()
    ) -> None:
        """Adds the results to ``values``, and drops after their last use those not ``kept``."""
        own = values.maps[0] if isinstance(values, ChainMap) else values
        own.update(self.weights | dict(own))
        for index, (node, attributes) in enumerate(self.nodes):
            try:
                results = self._compute(node, attributes, values, arguments)
                if any(node.output[len(results) :]):
                    raise NotImplementedError(f"its output {len(results)} is not implemented")
            except Error:
                raise
            except Exception as error:
                cause = f"{type(error).__name__}: {error}".splitlines()[0]
                label = node.name or next(iter(node.output), "")
                message = f"{self.owner.label}: node {label!r} ({node.op_type}) fails: {cause}"
                raise Error(message) from error
            own.update(
                (name, each) for name, each in zip(node.output, results, strict=False) if name
            )
            for name in node.input:
                if self.last_reader[name] == index and kept is not None and name not in kept:
                    own.pop(name, None)

    def call(self, inputs: Sequence[Any], around: Any, arguments: Mapping[str, Any]) -> list[Any]:
        given = dict.fromkeys(name for name in self.inputs if name not in self.weights)
        values = ChainMap(given | dict(zip(self.inputs, inputs, strict=False)), around)
        self.run(values, arguments, self.outputs)
        return [values.get(name) for name in self.outputs]

    def _compute(
        self, node: Any, written: dict[str, Any], values: Any, arguments: Mapping[str, Any]
    ) -> Sequence[Any]:
        inputs = [values[name] if name else None for name in node.input]
        attributes = {}
        for name, value in written.items():
            if not isinstance(value, onnx.AttributeProto):
                attributes[name] = value
            elif value.ref_attr_name in arguments:
                attributes[name] = arguments[value.ref_attr_name]
        domain = _domain(node.domain)
        opset = self.opsets.get(domain, 1)
        function = self.owner.functions.get((domain, node.op_type, node.overload))
        kernel = self.owner.kernels.get((domain, node.op_type))
        if kernel and not (function and (domain, node.op_type) in KERNELS):
            context = Node(
                attributes,
                opset,
                len(node.output),
                self.owner.device,
                lambda name, *given: attributes[name].call(given, values, arguments),
            )
            results = kernel(context, *inputs)
            return results if isinstance(results, tuple) else (results,)
        if not function and (
            definition := _definition(self._bound(node, attributes), opset, inputs)
        ):
            function = _Scope(self.owner, definition, self.opsets | _opsets(definition))
        if not function:
            raise NotImplementedError("there is no torch kernel for this operator")
        return function.call(inputs, {}, function.defaults | attributes)

    @staticmethod
    def _bound(node: Any, attributes: Mapping[str, Any]) -> Any:
        """The node with the values of the attributes that refer to a function's."""
        if not any(each.ref_attr_name for each in node.attribute):
            return node
        return onnx.helper.make_node(
            node.op_type, node.input, node.output, domain=node.domain, **attributes
        )


class TorchOnnxEvaluator:
    """Runs each node with torch kernels, on the GPU if ``providers`` names CUDA.

    ``proto`` is a path, a model, or a graph, function or node with its ``opsets``.
    ``custom_kernels`` maps ``(domain, op_type)`` to ``kernel(node, *inputs)``, where ``node`` is a
    dictionary of the attributes; a kernel with several outputs returns a tuple.
    """

    def __init__(
        self,
        proto: Any,
        providers: str | Sequence[str] = ("CPUExecutionProvider",),
        opsets: Mapping[str, int] | None = None,
        *,
        verbose: int = 0,
        custom_kernels: Mapping[tuple[str, str], Kernel] | None = None,
    ) -> None:
        on_file = isinstance(proto, (str, os.PathLike))
        self.label = os.fspath(proto) if on_file else "the model in memory"
        self.device = torch.device("cuda" if "cuda" in str(providers).lower() else "cpu")
        self.kernels = KERNELS | dict(custom_kernels or {})
        self.verbose = verbose
        try:
            model = onnx.load(proto) if on_file else as_model(proto, opsets, ())
            self._graph = _Scope(self, model.graph, _opsets(model))
            self.functions = {
                (_domain(each.domain), each.name, each.overload): _Scope(
                    self, each, _opsets(model) | _opsets(each)
                )
                for each in model.functions
            }
        except Exception as error:
            raise Error(f"{self.label}: cannot load: {error}".splitlines()[0]) from error
        self.input_names = [name for name in self._graph.inputs if name not in self._graph.weights]
        self.output_names = self._graph.outputs

    def run(
        self,
        outputs: Sequence[str] | None,
        feeds: Mapping[str, Any],
        intermediate: bool = False,
        report_cmp: Any = None,
    ) -> Any:
        """Returns a list of the outputs, or of the tensors in ``outputs``.

        With ``intermediate``, returns a dictionary of every input, weight and result. They are
        NumPy arrays if the feeds are, and otherwise torch tensors. Raises :class:`onnxray.Error` if
        a node fails. ``report_cmp``, a ``ReportResultComparison``, is shown each node's results.
        """
        if wrong := {*self.input_names} - feeds.keys() or feeds.keys() - {*self._graph.inputs}:
            expected = ", ".join(self.input_names)
            raise Error(f"{self.label}: {min(wrong)!r} is missing or unknown; it takes {expected}")
        if not isinstance(intermediate, bool | int):
            # onnx-diagnostic has report_cmp in this position.
            intermediate, report_cmp = False, intermediate or report_cmp
        names = self.output_names if outputs is None else outputs
        try:
            values = {name: to_torch(value, self.device) for name, value in feeds.items()}
        except TypeError as error:
            raise Error(f"{self.label}: {error}") from error
        everything = intermediate or self.verbose or report_cmp is not None
        with torch.no_grad(), without_tf32():
            self._graph.run(values, {}, None if everything else {*names})
        if report_cmp is not None:
            given = {*feeds, *self._graph.weights}
            report_cmp.report({name: values[name] for name in values if name not in given})
        if self.verbose:
            show_results(values)
        if unknown := {*names} - values.keys():
            raise Error(f"{self.label}: it has no tensor {min(unknown)!r} outside subgraphs")
        in_numpy = bool(feeds) and not any(map(_has_torch, feeds.values()))
        results = {
            name: _as_numpy(values[name]) if in_numpy else values[name]
            for name in (values if intermediate else names)
        }
        return results if intermediate else [results[name] for name in names]


def _has_torch(value: Any) -> bool:
    return any(map(_has_torch, value)) if isinstance(value, list) else is_torch_tensor(value)


def _as_numpy(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_numpy(item) for item in value]
    return None if value is None else to_numpy(value)
