"""A loop whose length is known only at run time, exported as an ONNX Loop."""

from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir
import torch
from torch._C import DispatchKey
from torch._higher_order_ops.utils import (
    _maybe_run_with_interpreter,
    autograd_not_implemented,
    unique_graph_id,
)
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import ProxyTorchDispatchMode, track_tensor_tree
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.onnx._internal.exporter._torchlib.ops.hop import call_op
from torch.utils._pytree import tree_map

from .._native import Error
from . import lowering, subgraphs


class _ConcatenatingLoop(torch._ops.HigherOrderOperator):  # type: ignore[misc]
    """A loop that concatenates results. torch's while_loop and scan need results of one size."""

    def __init__(self) -> None:
        super().__init__("simple_loop_for")

    def __call__(self, count: Any, body: Any, operands: Any, axes: Any) -> Any:
        return super().__call__(count, body, operands, axes)


_loop = _ConcatenatingLoop()
_loop.py_impl(DispatchKey.Autograd)(autograd_not_implemented(_loop, deferred_error=True))


def _iterate(count: Any, body: Any, operands: Any) -> list[tuple[torch.Tensor, ...]]:
    """Runs the body ``count`` times, and returns each result's pieces."""
    if int(count) < 1:
        raise Error(f"simple_loop_for needs at least one iteration, not {int(count)}")
    return list(zip(*(body(torch.tensor(i), *operands) for i in range(int(count))), strict=True))


@_loop.py_impl(DispatchKey.CompositeExplicitAutograd)  # type: ignore[untyped-decorator]
def _run(count: Any, body: Any, operands: Any, axes: Any) -> Any:
    return tuple(map(torch.cat, _iterate(count, body, operands), axes))


def _counter() -> torch.Tensor:
    # A constant would be folded into the body.
    with subgraphs.untraced():
        return torch.empty((), dtype=torch.int64)


@_loop.py_impl(FakeTensorMode)  # type: ignore[untyped-decorator]
def _infer(mode: Any, count: Any, body: Any, operands: Any, axes: Any) -> Any:
    known = free_unbacked_symbols(operands)
    with mode:
        with subgraphs.local_symbols():
            pieces = body(_counter(), *operands)
        results = []
        for piece, axis in zip(pieces, axes, strict=True):
            shape = list(piece.shape)
            for index, size in enumerate(shape):
                if index == axis % piece.ndim or not free_unbacked_symbols(size) <= known:
                    shape[index] = mode.shape_env.create_unbacked_symint()
                    torch._check(shape[index] >= 0)
            results.append(piece.new_empty(shape))
    return tuple(results)


@_loop.py_impl(ProxyTorchDispatchMode)  # type: ignore[untyped-decorator]
def _record(mode: Any, count: Any, body: Any, operands: Any, axes: Any) -> Any:
    graph = subgraphs.trace(_maybe_run_with_interpreter(body), [_counter(), *operands], ())
    mode.tracer.root.register_module(unique_graph_id(mode, prefix="loop_body_graph")[1], graph)
    args = (count, graph, operands, axes)
    node = mode.tracer.create_proxy(
        "call_function", _loop, tree_map(mode.tracer.unwrap_proxy, args), {}
    )
    return track_tensor_tree(_loop(*args), node, constant=None, tracer=mode.tracer)


@_loop.py_functionalize_impl  # type: ignore[untyped-decorator]
def _functionalize(context: Any, count: Any, body: Any, operands: Any, axes: Any) -> Any:
    count, operands = context.unwrap_tensors((count, operands))
    with context.redispatch_to_next():
        body = context.functionalize(_maybe_run_with_interpreter(body))
        return context.wrap_tensors(_loop(count, body, operands, axes))


def _translate(count: Any, body: ir.Function, operands: Any, axes: Any) -> list[ir.Value]:
    def scalar(name: str, dtype: ir.DataType) -> ir.Value:
        return ir.Value(name=f"{body.name}_{name}", type=ir.TensorType(dtype), shape=ir.Shape([]))

    def sequences(name: str) -> list[ir.Value]:
        return [
            ir.Value(name=f"{body.name}_{name}_{i}", type=ir.SequenceType(ir.TensorType(out.dtype)))
            for i, out in enumerate(body.outputs)
        ]

    index, going = scalar("index", ir.DataType.INT64), scalar("going", ir.DataType.BOOL)
    still_going, before, after = scalar("on", ir.DataType.BOOL), sequences("in"), sequences("out")
    call = ir.Node(body.domain, body.name, [index, *operands], num_outputs=len(axes))
    nodes = [call, ir.node("Identity", [going], outputs=[still_going])]
    for old, piece, new in zip(before, call.outputs, after, strict=True):
        piece.name = f"{new.name}_piece"
        nodes.append(ir.node("SequenceInsert", [old, piece], outputs=[new]))
    graph = ir.Graph([index, going, *before], [still_going, *after], nodes=nodes, name=body.name)
    empty = [call_op("SequenceEmpty", dtype=int(out.dtype))[0] for out in body.outputs]
    true = call_op("Constant", value=ir.tensor(True))[0]
    filled = call_op("Loop", count, true, *empty, _num_outputs=len(axes), body=graph)
    pairs = zip(filled, axes, strict=True)
    return [call_op("ConcatFromSequence", pieces, axis=axis)[0] for pieces, axis in pairs]


lowering.register(_loop, _translate)


def simple_loop_for(
    n_iter: int | torch.Tensor,
    body_fn: Callable[..., Any],
    operands: Sequence[torch.Tensor] = (),
    concatenation_dims: int | Sequence[int] | None = None,
) -> Any:
    """Concatenates ``body_fn(i, *operands)`` for ``i`` in ``range(n_iter)``, at least once.

    ``i`` is an int64 tensor with no dimension. The body returns a tensor or a tuple of them, and
    each is concatenated along its entry of ``concatenation_dims``, by default 0. The result is a
    tensor if there is one, else a tuple.
    """

    def body(index: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = body_fn(index, *operands)
        pieces = tuple(result) if isinstance(result, (tuple, list)) else (result,)
        if not pieces or not all(isinstance(p, torch.Tensor) and p.ndim for p in pieces):
            raise Error("the body of simple_loop_for must return tensors of one dimension or more")
        return pieces

    def axes(results: int) -> list[int]:
        dims = concatenation_dims or 0
        given = [dims] * results if isinstance(dims, int) else list(dims)
        if len(given) > results:
            raise Error(f"{len(given)} concatenation_dims for a body with {results} results")
        return given + [0] * (results - len(given))

    if isinstance(n_iter, torch.Tensor) and (n_iter.is_floating_point() or n_iter.numel() != 1):
        raise Error(f"n_iter must be one integer, not {n_iter.dtype} {list(n_iter.shape)}")
    if torch.compiler.is_exporting():
        captures, index = subgraphs.Captures(), _counter()
        captures.read_sizes(body)
        dims = axes(len(captures.dry_run(body, index)))
        if captures.changed():
            raise Error("the body of simple_loop_for must not write to a tensor made outside it")
        if isinstance(n_iter, torch.Tensor):
            count = n_iter.reshape(()).to(torch.int64)
        else:
            count = torch.full((), n_iter, dtype=torch.int64)
        graph = subgraphs.trace(
            lambda i: tuple(map(subgraphs.fresh, body(i))), [_counter()], captures.values
        )
        results = _loop(count, graph, subgraphs.operands(captures.values, graph), dims)
    else:
        pieces = _iterate(n_iter, body, ())
        results = tuple(map(torch.cat, pieces, axes(len(pieces))))
    return results if len(results) > 1 else results[0]
