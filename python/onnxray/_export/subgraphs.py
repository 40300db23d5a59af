"""Turning a Python closure into a graph that a control-flow operator can hold.

torch.cond does this with Dynamo, which follows only part of Python and takes seconds. Here the
closure runs twice on the export's own fake tensors: once to see what it reads, once to be traced.
"""

import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch._higher_order_ops.utils import reenter_make_fx
from torch.fx.experimental.proxy_tensor import (
    _temp_remove_pre_dispatch_torch_function_mode,
    disable_proxy_modes_tracing,
)
from torch.utils._pytree import tree_leaves


def is_symbolic(value: Any) -> bool:
    kinds = (torch.SymInt, torch.SymBool, torch.SymFloat)
    return isinstance(value, kinds) and bool(value.node.expr.free_symbols)


def fresh(tensor: torch.Tensor) -> torch.Tensor:
    """Returns a contiguous copy. A subgraph's results need equal strides and no aliases."""
    return tensor.clone(memory_format=torch.contiguous_format)


@contextlib.contextmanager
def local_symbols() -> Iterator[None]:
    """Hides the symbols that a subgraph reads from data from the enclosing graph."""
    shapes = torch._guards.detect_fake_mode().shape_env
    pending = list(shapes.pending_fresh_unbacked_symbols)
    shapes.pending_fresh_unbacked_symbols.clear()
    try:
        yield
    finally:
        shapes.pending_fresh_unbacked_symbols[:] = pending


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    with (
        disable_proxy_modes_tracing(),
        _temp_remove_pre_dispatch_torch_function_mode(),
        local_symbols(),
    ):
        yield


def cells(function: Callable[..., Any]) -> dict[str, Any]:
    if not inspect.isfunction(function):
        return {}
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


class _SymbolicAssignment(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Rewrites ``x[i, :] = v`` as a write to a view, since export fails on a symbolic ``i``."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__setitem__ and isinstance(args[1], tuple):
            tensor, index, value = args
            basic = (int, torch.SymInt, slice, type(None), type(...))
            if any(map(is_symbolic, index)) and all(type(item) in basic for item in index):
                view = tensor[index]
                return view.copy_(value) if isinstance(value, torch.Tensor) else view.fill_(value)
        return func(*args, **(kwargs or {}))


class Captures(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Collects the tensors and sizes that code run under it takes from outside."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[int, Any] = {}
        self._versions: dict[int, int] = {}
        self.values: list[Any] = []
        self.watching = True

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not self.watching:
            return func(*args, **(kwargs or {}))
        self.read(value for value in tree_leaves((args, kwargs)) if isinstance(value, torch.Tensor))
        result = func(*args, **(kwargs or {}))
        self.own(tree_leaves(result))
        return result

    def own(self, values: Iterable[Any]) -> None:
        self._seen.update((id(value), value) for value in values)

    def read(self, values: Iterable[Any]) -> None:
        for value in values:
            if id(value) in self._seen:
                continue
            self._seen[id(value)] = value
            if isinstance(value, torch.Tensor):
                self._versions[id(value)] = value._version
                self.values.append(value)
            elif isinstance(value, torch.SymInt) and is_symbolic(value):
                self.values.append(value)

    def read_sizes(self, function: Callable[..., Any]) -> None:
        """Captures the sizes in a closure. Arithmetic on them bypasses this function mode."""
        for cell in cells(function).values():
            try:
                contents = cell.cell_contents
            except ValueError:
                continue
            for value in contents if isinstance(contents, torch.Size) else tree_leaves(contents):
                if isinstance(value, torch.SymInt):
                    self.read([value])
                elif inspect.isfunction(value) and id(value) not in self._seen:
                    self.own([value])
                    self.read_sizes(value)

    def dry_run(self, function: Callable[..., Any], *args: Any) -> Any:
        """Runs ``function`` without adding to the exported graph."""
        self.own(args)
        with untraced(), self, _SymbolicAssignment():
            result = function(*args)
        self.read(value for value in tree_leaves(result) if isinstance(value, torch.Tensor))
        return result

    def changed(self) -> list[torch.Tensor]:
        """The captured tensors that were written in place."""
        tensors = [value for value in self.values if id(value) in self._versions]
        return [tensor for tensor in tensors if tensor._version != self._versions[id(tensor)]]


@contextlib.contextmanager
def _unobserved() -> Iterator[None]:
    """Pauses the enclosing blocks' Captures, so that they skip the tracer's own tensors."""
    modes = torch.overrides._get_current_function_mode_stack()
    watching = [mode for mode in modes if isinstance(mode, Captures) and mode.watching]
    for mode in watching:
        mode.watching = False
    try:
        yield
    finally:
        for mode in watching:
            mode.watching = True


def trace(function: Callable[..., Any], args: Sequence[Any], captured: Sequence[Any]) -> Any:
    """A graph of ``function(*args)`` whose inputs are ``args`` and then ``captured``."""

    # The tracer identifies tensors by id, so the closure's references resolve to the graph's
    # inputs.
    def closed(*inputs: Any) -> Any:
        with _SymbolicAssignment():
            return function(*inputs[: len(args)])

    with untraced(), _unobserved():
        graph = reenter_make_fx(closed)(*args, *captured)
    # Below autograd, where a subgraph runs, `item` fails on a fake tensor at a symbolic offset.
    for node in graph.graph.find_nodes(op="call_function", target=torch.ops.aten.item.default):
        node.target = torch.ops.aten._local_scalar_dense.default
    graph.recompile()
    return graph


def _lift_constants(*graphs: Any) -> tuple[torch.Tensor, ...]:
    """Makes the tensor literals of any of ``graphs`` further inputs of all, and returns them.

    Export can keep a constant only in the outermost graph.
    """
    constants = []
    for owner in graphs:
        for node in owner.graph.find_nodes(op="get_attr"):
            value = getattr(owner, node.target)
            if not isinstance(value, torch.Tensor):
                continue
            with torch._subclasses.fake_tensor.unset_fake_temporarily(), untraced(), _unobserved():
                numbers = value.tolist()
            constant = torch.tensor(numbers, dtype=value.dtype, device=value.device)
            constants.append(constant.reshape(tuple(value.shape)))
            for module in graphs:
                first = next(n for n in module.graph.nodes if n.op != "placeholder")
                with module.graph.inserting_before(first):
                    given = module.graph.placeholder(f"constant_{len(constants)}")
                given.meta["val"] = constants[-1]
                if module is owner:
                    for user in node.replace_all_uses_with(given):
                        if user.target is torch.ops.aten.lift_fresh_copy.default:
                            user.target = torch.ops.aten.clone.default
            owner.graph.erase_node(node)
            if all(other.target != node.target for other in owner.graph.nodes):
                delattr(owner, node.target)
    for module in graphs:
        module.recompile()
    return tuple(constants)


def operands(captured: Sequence[Any], *graphs: Any) -> tuple[Any, ...]:
    """What to pass for the graphs' captures and constants. No two may share their memory."""
    values, storages = [], set()
    for value in captured:
        if isinstance(value, torch.Tensor):
            shared = storage(value) in storages
            storages.add(storage(value))
            value = value.clone() if shared else value
        values.append(value)
    return (*values, *_lift_constants(*graphs))


def storage(tensor: torch.Tensor) -> int:
    """Equal for tensors that share their memory."""
    return int(tensor.untyped_storage()._cdata)
