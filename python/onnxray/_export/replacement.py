"""A function that runs in PyTorch and is exported as ONNX written by hand."""

import dataclasses
import inspect
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnx.version_converter
import onnx_ir as ir
import torch

from .._compare import max_diff
from .._files import replacing
from .._jobs import run
from .._native import Error
from .._tensors import onnx_type, to_numpy
from . import lowering

_DOMAIN = "onnx_plug"
_SCHEMA_TYPES = {bool: "bool", int: "int", float: "float", str: "str"}


def translations() -> dict[Any, Callable[..., Any]]:
    """Returns the ``custom_translation_table`` for loops and replaced functions, at any opset."""
    return dict(lowering.TABLE)


@dataclasses.dataclass(frozen=True)
class VerifyResult:
    """Both sides' outputs, and the ``max_diff`` of each pair."""

    eager_outputs: tuple[torch.Tensor, ...]
    onnx_outputs: tuple[torch.Tensor, ...]
    diffs: tuple[dict[str, float], ...]


def _as_tuple(outputs: Any) -> tuple[Any, ...]:
    return tuple(outputs) if isinstance(outputs, (tuple, list)) else (outputs,)


def _to_torch(value: Any) -> torch.Tensor:
    array = to_numpy(value)
    # NumPy cannot hand bfloat16 or float8 to torch, so the bytes cross untyped.
    raw = torch.tensor(array.reshape(-1).view("uint8"))
    dtype = getattr(torch, array.dtype.name)
    return (
        raw.view(dtype).reshape(array.shape)
        if array.size
        else torch.empty(array.shape, dtype=dtype)
    )


def _example(value: ir.Value | None) -> Any:
    """The fake tensor that an ONNX value stands for."""
    if value is None:
        return None
    producer = value.producer()
    node = (value if producer is None else producer).meta.get("node")
    example = None if node is None else node.meta["val"]
    if isinstance(example, torch.Tensor) and onnx_type(example.dtype) == value.dtype:
        return example
    dtype = next(
        t
        for t in vars(torch).values()
        if isinstance(t, torch.dtype) and onnx_type(t) == value.dtype
    )
    return torch.empty(
        [d if isinstance(d, int) else 1 for d in value.shape], dtype=dtype, device="meta"
    )


def _bind(nodes: Any, values: Mapping[str, Any], absent: set[str]) -> None:
    """Fills in the function's attributes, and leaves out its ``absent`` optional inputs."""
    for node in nodes:
        node.input[:] = ["" if name in absent else name for name in node.input]
        for attribute in list(node.attribute):
            if attribute.HasField("g"):
                _bind(attribute.g.node, values, absent)
            elif attribute.ref_attr_name in values:
                value = values[attribute.ref_attr_name]
                if attribute.type == onnx.AttributeProto.FLOAT:
                    value = float(value)
                attribute.CopyFrom(onnx.helper.make_attribute(attribute.name, value))
            elif attribute.ref_attr_name:
                node.attribute.remove(attribute)


def _same_meaning(nodes: Any, old: int, new: int) -> bool:
    """Whether no operator was redefined between two opsets."""
    for node in nodes:
        if not node.domain:
            if not (onnx.defs.has(node.op_type, old) and onnx.defs.has(node.op_type, new)):
                return False
            if len({onnx.defs.get_schema(node.op_type, v).since_version for v in (old, new)}) > 1:
                return False
        if not all(_same_meaning(a.g.node, old, new) for a in node.attribute):
            return False
    return True


class EagerDirectReplacementWithOnnx:
    """Runs ``eager_fn`` in PyTorch, and exports as ``function_proto``.

    Call the object, or ``torch.ops.onnx_plug.<name>``, where the model called ``eager_fn``.
    ``shape_fn`` takes the same arguments and returns empty tensors like the results. ``kwargs``
    are constant parameters with their defaults, and become the function's attributes.

    ``function_proto`` may be a dict of versions. ``version_selector(opset, *tensors)`` then
    returns the key; without it a key is the lowest opset that the version needs, the
    ``torch.dtype`` of the first input, or a tuple of both.
    """

    def __init__(
        self,
        eager_fn: Callable[..., Any],
        shape_fn: Callable[..., Any],
        function_proto: onnx.FunctionProto | Mapping[Any, onnx.FunctionProto],
        n_inputs: int | None = None,
        n_outputs: int | None = None,
        name: str | None = None,
        kwargs: Mapping[str, int | float | str] | None = None,
        verbose: int = 0,
        version_selector: Callable[..., Any] | None = None,
        default_opset: int = 22,
    ) -> None:
        self.eager_fn, self.shape_fn = eager_fn, shape_fn
        self.name = name or eager_fn.__name__
        self.kwargs = dict(kwargs or {})
        self.verbose, self.default_opset = verbose, default_opset
        self._selector = version_selector if isinstance(function_proto, Mapping) else None
        self._versions = (
            dict(function_proto) if isinstance(function_proto, Mapping) else {(): function_proto}
        )
        protos = list(self._versions.values())
        if not self.name.isidentifier():
            raise ValueError(f"{self.name!r} cannot name an operator; pass name=")
        if not protos or not all(isinstance(proto, onnx.FunctionProto) for proto in protos):
            raise TypeError("function_proto must be an onnx.FunctionProto, or a dict of them")
        self.n_inputs = len(protos[0].input) if n_inputs is None else n_inputs
        self.n_outputs = len(protos[0].output) if n_outputs is None else n_outputs
        for proto in protos:
            if (len(proto.input), len(proto.output)) != (self.n_inputs, self.n_outputs):
                raise ValueError(
                    f"{self.name} has {self.n_inputs} inputs and {self.n_outputs} outputs, but the "
                    f"ONNX function {proto.name} has {len(proto.input)} and {len(proto.output)}"
                )
        self._define_operator()

    @property
    def domain(self) -> str:
        return _DOMAIN

    @property
    def target_name(self) -> str:
        """The operator's name in an exported program."""
        return f"{_DOMAIN}::{self.name}"

    @property
    def torch_op(self) -> Any:
        return getattr(getattr(torch.ops, _DOMAIN), self.name).default

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_exporting():
            return self.torch_op(*args, **kwargs)
        return self._call(self.eager_fn, args, kwargs)

    def _constants(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        return {
            **self.kwargs,
            **dict(zip(self.kwargs, args[self.n_inputs :], strict=False)),
            **kwargs,
        }

    def _call(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        outputs = _as_tuple(function(*args[: self.n_inputs], **self._constants(args, kwargs)))
        if len(outputs) != self.n_outputs:
            raise Error(f"{self.name} has {self.n_outputs} outputs, but {len(outputs)} came back")
        return outputs if self.n_outputs > 1 else outputs[0]

    def _define_operator(self) -> None:
        try:
            names = list(inspect.signature(self.eager_fn).parameters)[: self.n_inputs]
        except ValueError:  # torch's own functions have no signature
            names = []
        if len(names) < self.n_inputs or self.kwargs.keys() & set(names):
            names = [f"input{index}" for index in range(self.n_inputs)]
        parameters = [f"Tensor? {name}" for name in names]
        for name, default in self.kwargs.items():
            if type(default) not in _SCHEMA_TYPES:
                raise TypeError(f"the constant {name} must be an int, a float, a bool or a str")
            parameters.append(f"{_SCHEMA_TYPES[type(default)]} {name}={default!r}")
        results = "Tensor" if self.n_outputs == 1 else f"({', '.join(['Tensor'] * self.n_outputs)})"

        def compute(*args: Any, **kwargs: Any) -> Any:
            # An operator must not return a view of its input.
            outputs = self._call(self.eager_fn, args, kwargs)
            return torch.utils._pytree.tree_map(
                lambda t: t.clone(memory_format=torch.contiguous_format), outputs
            )

        schema = f"({', '.join(parameters)}) -> {results}"
        operator = torch.library.custom_op(
            self.target_name, compute, mutates_args=(), schema=schema
        )
        operator.register_fake(lambda *args, **kwargs: self._call(self.shape_fn, args, kwargs))
        lowering.register(self.torch_op, self.onnx_dynamo_converter())

    def get_function_proto(self, opset: int, *args: Any) -> onnx.FunctionProto:
        """The version for this opset and these tensors."""
        dtype = next((arg.dtype for arg in args if arg is not None), None)
        if self._selector is not None:
            if (key := self._selector(opset, *args)) not in self._versions:
                raise Error(f"{self.name} has no version {key!r}, only {list(self._versions)}")
            return self._versions[key]
        ranks = {}
        for key in self._versions:
            parts = _as_tuple(key)
            lowest = [part for part in parts if isinstance(part, int)]
            dtypes = [part for part in parts if isinstance(part, torch.dtype)]
            if len(lowest) > 1 or len(lowest) + len(dtypes) < len(parts):
                raise Error(f"{self.name} needs a version_selector to choose the version {key!r}")
            if sum(lowest) <= opset and (not dtypes or dtype in dtypes):
                ranks[key] = (bool(dtypes), sum(lowest))
        if not ranks:
            raise Error(
                f"{self.name} has no version for opset {opset} and {dtype}, "
                f"only {list(self._versions)}"
            )
        return self._versions[max(ranks, key=ranks.__getitem__)]

    def _model(
        self, opset: int, tensors: Sequence[Any], constants: Mapping[str, Any]
    ) -> onnx.ModelProto:
        """The chosen version as a model in ``opset``: what is exported is what is verified."""
        proto = self.get_function_proto(opset, *tensors)
        if self.verbose:
            print(f"{self.name}: exported as {proto.name} at opset {opset}", file=sys.stderr)
        inputs = [
            onnx.helper.make_tensor_value_info(name, onnx_type(tensor.dtype), [None] * tensor.ndim)
            for name, tensor in zip(proto.input, tensors, strict=True)
            if tensor is not None
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in proto.output]
        graph = onnx.helper.make_graph(proto.node, self.name, inputs, outputs)
        defaults = {a.name: onnx.helper.get_attribute_value(a) for a in proto.attribute_proto}
        absent = {name for name, t in zip(proto.input, tensors, strict=True) if t is None}
        _bind(graph.node, {**defaults, **constants}, absent)
        model = onnx.helper.make_model(graph, opset_imports=proto.opset_import, ir_version=10)
        for imported in model.opset_import:
            if imported.domain or imported.version == opset:
                continue
            if not _same_meaning(graph.node, imported.version, opset):
                try:
                    return onnx.version_converter.convert_version(model, opset)
                except (RuntimeError, onnx.version_converter.ConvertError) as error:
                    raise Error(
                        f"{self.name} is written for opset {imported.version} and cannot be "
                        f"converted to opset {opset}; export at that opset, or add a version"
                    ) from error
            imported.version = opset
        return model

    def onnx_dynamo_converter(self) -> Callable[..., Any]:
        """The operator's entry in a ``custom_translation_table``."""

        def translate(*args: Any, **kwargs: Any) -> Any:
            recorder, values = lowering.recorder(), args[: self.n_inputs]
            examples = [_example(value) for value in values]
            model = self._model(recorder.opset.version, examples, self._constants(args, kwargs))
            outputs = lowering.splice(model, [value for value in values if value is not None])
            return outputs if self.n_outputs > 1 else outputs[0]

        return translate

    def verify(
        self,
        *args: Any,
        engine: Callable[[onnx.ModelProto], Any] | None = None,
        dump_onnx_model: str | os.PathLike[str] | None = None,
        opset: int | None = None,
        **kwargs: Any,
    ) -> VerifyResult:
        """Runs both sides on ``args``. Raises if ``shape_fn`` is wrong, but not for ``diffs``.

        ``engine(model)`` must have ``run(None, feeds)``; by default ONNX Runtime runs the model.
        """
        tensors = args[: self.n_inputs]
        if len(tensors) < self.n_inputs:
            raise TypeError(f"{self.name} takes {self.n_inputs} tensors, not {len(tensors)}")
        expected = _as_tuple(self._call(self.eager_fn, args, kwargs))
        declared = _as_tuple(self._call(self.shape_fn, args, kwargs))
        for index, (real, said) in enumerate(zip(expected, declared, strict=True)):
            if (real.shape, real.dtype) != (said.shape, said.dtype):
                raise Error(
                    f"output {index} of {self.name} is {real.dtype} {list(real.shape)}, "
                    f"but shape_fn says {said.dtype} {list(said.shape)}"
                )
        model = self._model(opset or self.default_opset, tensors, self._constants(args, kwargs))
        if dump_onnx_model:
            with replacing(Path(dump_onnx_model)) as path:
                path.write_bytes(model.SerializeToString())
        given = [to_numpy(tensor) for tensor in tensors if tensor is not None]
        feeds = {info.name: array for info, array in zip(model.graph.input, given, strict=True)}
        results = engine(model).run(None, feeds) if engine else run(model, feeds).values()
        got = tuple(map(_to_torch, results))
        diffs = [max_diff(*pair) for pair in zip(expected, got, strict=True)]
        for index, (left, right) in enumerate(zip(expected, got, strict=True)):
            if left.dtype != right.dtype:
                diffs[index] = dict.fromkeys(diffs[index], math.inf)
        return VerifyResult(expected, got, tuple(diffs))
