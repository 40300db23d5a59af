"""Describes a PyTorch program as an ONNX graph for the locator, and runs its nodes."""

from __future__ import annotations

import dataclasses
import operator
import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import onnx
import torch
from onnx import helper

from .. import _native
from .._full_precision import without_tf32
from .._model import Model
from .._tensors import from_native, onnx_type, to_native
from .operators import EXACT, SIMILAR

_aten = torch.ops.aten
_NUMBERS = (int, float, bool, torch.SymInt, torch.SymFloat, torch.SymBool)

# Tensors come back from the locator contiguous, and a view may need the strides that they had.
_REPLACED = {
    _aten.view.default: _aten.reshape.default,
    _aten._unsafe_view.default: _aten.reshape.default,
}


@dataclasses.dataclass(frozen=True)
class _Name:
    """Stands for a value among a call's arguments."""

    name: str


@dataclasses.dataclass(frozen=True)
class _Call:
    function: Callable[..., Any]
    arguments: tuple[Any, dict[str, Any]]
    outputs: list[str]
    gives_many: bool


def to_torch(array: Any, dtype: Any = None) -> Any:
    """Wraps an array without copying it. A functional program never writes to it."""
    dtype = dtype or getattr(torch, array.dtype.name)
    if not array.size:
        return torch.empty(array.shape, dtype=dtype)
    with warnings.catch_warnings(action="ignore"):
        return torch.frombuffer(array.reshape(-1).view("u1"), dtype=dtype).reshape(array.shape)


def _is_data(value: Any) -> bool:
    return isinstance(value, (torch.Tensor, *_NUMBERS))


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _is_copy(node: Any) -> bool:
    """Whether a node only copies its input. Exporters drop those, so no finding names one."""
    stem = getattr(node.target, "__name__", "").partition(".")[0]
    if stem in ("to", "_to_copy"):
        return bool(node.meta["val"].dtype == node.args[0].meta["val"].dtype)
    if stem == "dropout":
        return not (node.args[1] and node.args[2])
    return stem in ("clone", "contiguous", "alias", "detach", "lift_fresh_copy")


def _metadata(node: Any) -> dict[str, str]:
    """Returns a node's module and source line, under the keys of PyTorch's exporter."""
    modules = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    return {
        "onnxray.operator": getattr(node.target, "__name__", "")
        if not hasattr(node.target, "namespace")
        else str(node.target),
        "pkg.torch.onnx.name_scopes": repr([*modules, node.name]),
        "pkg.torch.onnx.stack_trace": node.meta.get("stack_trace") or "",
    }


class ProgramGraph:
    """``graph`` is a functional fx graph. The other arguments go by the names of its nodes."""

    def __init__(
        self,
        graph: Any,
        constants: Mapping[str, Any],
        inputs: list[str],
        outputs: list[str],
        label: str,
    ) -> None:
        self.label = label
        # Says why the graph does not hold for its inputs, if it does not.
        self.guard: Callable[[dict[str, Any]], str | None] | None = None
        self.inputs = inputs
        self._nodes: list[Any] = []
        self._calls: dict[str, _Call] = {}
        self._constants = dict(constants)
        self._examples: dict[str, Any] = {}
        self._copies: dict[str, str] = {}
        for node in graph.nodes:
            self._examples[node.name] = node.meta.get("val")
            if node.op == "call_function" and _is_copy(node):
                self._copies[node.name] = self._name(node.args[0])
            elif node.op == "call_function" and node.target is not operator.getitem:
                self._add_call(node)
        self.outputs = [
            self._copies.get(name, name) for name in outputs if _is_data(self._examples.get(name))
        ]

    def is_fed(self, name: str) -> bool:
        """Whether an input is one of the graph's, rather than a value that export fixed."""
        return isinstance(self._examples[name], (torch.Tensor, torch.SymInt))

    def _name(self, node: Any) -> str:
        return self._copies.get(node.name, str(node.name))

    def _add(self, origin: Any, op_type: str, domain: str, call: _Call, inputs: list[str]) -> None:
        name = next(each for each in call.outputs if each)
        self._calls[name] = call
        self._nodes.append(helper.make_node(op_type, inputs, call.outputs, name, domain=domain))
        helper.set_metadata_props(self._nodes[-1], _metadata(origin))

    def _add_simple(
        self, origin: Any, op_type: str, function: Any, inputs: list[str], output: str
    ) -> str:
        self._examples.setdefault(output, origin.meta["val"])
        self._add(
            origin,
            op_type,
            "",
            _Call(function, (tuple(map(_Name, inputs)), {}), [output], False),
            inputs,
        )
        return output

    def _add_linear(self, node: Any) -> None:
        """Adds Transpose, MatMul and Add as exporters do, so that transposed weights pair up."""
        x, weight, bias = [*(self._name(each) for each in node.args if each), ""][:3]
        transposed = self._add_simple(node, "Transpose", torch.t, [weight], f"{node.name}.weight_t")
        product = f"{node.name}.product" if bias else node.name
        self._add_simple(node, "MatMul", torch.matmul, [x, transposed], product)
        if bias:
            self._add_simple(node, "Add", torch.add, [product, bias], node.name)

    def _exact_operands(self, node: Any) -> list[str] | None:
        operands, value = [], node.meta["val"]
        for position, argument in enumerate(node.args):
            if type(argument) in (int, float) and position:
                operands.append(f"{node.name}.{position}")
                # PyTorch computes with a Python number at full precision, whatever the tensor's.
                self._constants[operands[-1]] = torch.tensor(
                    argument, dtype=torch.promote_types(value.dtype, torch.float32)
                )
            elif isinstance(argument, torch.fx.Node) and _is_float(argument.meta.get("val")):
                operands.append(self._name(argument))
            else:
                return None
        return operands

    def _add_call(self, node: Any) -> None:
        value = node.meta.get("val")
        gives_many = isinstance(value, (list, tuple))
        outputs = [node.name] if _is_data(value) else [""] * len(value) if gives_many else []
        for user in node.users if gives_many else ():
            if user.target is operator.getitem and _is_data(user.meta.get("val")):
                if outputs[user.args[1]]:
                    self._copies[user.name] = outputs[user.args[1]]
                else:
                    outputs[user.args[1]] = user.name
        if not any(outputs):
            return
        if (
            node.target is _aten.linear.default
            and not node.kwargs
            and node.args[1].meta["val"].ndim == 2
        ):
            self._add_linear(node)
            return
        stem = getattr(node.target, "__name__", "call").partition(".")[0]
        plain = stem in EXACT and _is_float(value) and len(node.args) <= 2 and not node.kwargs
        operands = self._exact_operands(node) if plain else None
        arguments = torch.fx.node.map_arg(
            (node.args, dict(node.kwargs)), lambda each: _Name(self._name(each))
        )
        call = _Call(_REPLACED.get(node.target, node.target), arguments, outputs, gives_many)
        known = [self._name(each) for each in node.all_input_nodes if self._is_value(each)]
        self._add(
            node, SIMILAR.get(stem, stem), "" if operands else "aten", call, operands or known
        )

    def _is_value(self, node: Any) -> bool:
        if node.name in self._constants:
            return isinstance(self._constants[node.name], torch.Tensor)
        return (
            self.is_fed(node.name) if node.name in self.inputs else _is_data(node.meta.get("val"))
        )

    def evaluate(self, nodes: list[str] | None, given: dict[str, Any]) -> dict[str, Any]:
        """Runs these nodes, or all. A value in ``given`` overrides a computed one."""
        computed: dict[str, Any] = {}

        def look_up(each: Any) -> Any:
            if not isinstance(each, _Name):
                return each
            scopes = (given, computed, self._constants, self._examples)
            return next(scope[each.name] for scope in scopes if each.name in scope)

        with torch.no_grad(), without_tf32():
            for call in (
                self._calls.values() if nodes is None else map(self._calls.__getitem__, nodes)
            ):
                arguments, keywords = torch.fx.node.map_aggregate(call.arguments, look_up)
                result = call.function(*arguments, **keywords)
                computed |= zip(call.outputs, result if call.gives_many else [result], strict=True)
        return computed

    def _compute(
        self, nodes: list[str], inputs: list[tuple[str, _native.Result]], outputs: list[str]
    ) -> list[tuple[str, _native.Tensor]] | str:
        given = {}
        try:
            for name, result in inputs:
                array, example = from_native(result), self._examples.get(name)
                given[name] = array.item() if isinstance(example, _NUMBERS) else to_torch(array)
            is_whole = given.keys() >= set(filter(self.is_fed, self.inputs))
            if self.guard and is_whole and (refusal := self.guard(given)):
                return refusal
            computed = self.evaluate(nodes, given)
        except (IndexError, RuntimeError, TypeError, ValueError) as error:
            return " ".join(str(error).split())[:500] or type(error).__name__
        return [(name, to_native(computed[name])) for name in outputs]

    def model(self) -> Model:
        inputs = [
            helper.make_tensor_value_info(
                name, onnx_type(getattr(self._examples[name], "dtype", torch.int64)), None
            )
            for name in filter(self.is_fed, self.inputs)
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.outputs]
        graph = helper.make_graph(self._nodes, "program", inputs, outputs)
        handle = _native.parse(helper.make_model(graph).SerializeToString())
        weights = [
            (name, to_native(value))
            for name, value in self._constants.items()
            if isinstance(value, torch.Tensor)
        ]
        _native.attach(handle, os.fsencode(self.label), weights, self._compute)
        return Model(handle)
