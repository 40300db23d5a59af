"""Records the operators that one call of a module runs, as a functional graph.

Unlike ``torch.export``, this sees real values, so it takes any model. The graph holds for that call
alone.
"""

import contextlib
import dataclasses
import functools
import operator
import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

from .source_lines import SourceLines

_aten = torch.ops.aten
_READ_VALUES = (
    _aten.is_nonzero,
    _aten.item,
    _aten._local_scalar_dense,
    _aten.equal,
    _aten.allclose,
)
# The first hold graphs of their own, and the locator would blame a file for the others' rounding.
_NOT_RECORDED = ("higher_order", "quantized")


class _Layout(NamedTuple):
    """Where a tensor's elements lie in its storage."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    offset: int

    @property
    def end(self) -> int:
        steps = zip(self.size, self.stride, strict=True)
        return self.offset + 1 + sum(max(size - 1, 0) * stride for size, stride in steps)


@dataclasses.dataclass
class _Storage:
    """The node of each view with the number of ``writes`` that it has seen, and those writes."""

    views: dict[Hashable, tuple[Any, int]] = dataclasses.field(default_factory=dict)
    writes: list[tuple[Any, _Layout]] = dataclasses.field(default_factory=list)


def _layout(tensor: Any) -> _Layout:
    return _Layout(tuple(tensor.shape), tensor.stride(), tensor.storage_offset())


def _view(tensor: Any) -> Hashable:
    return _layout(tensor), tensor.dtype, tensor.is_conj(), tensor.is_neg()


def _writer(layouts: list[_Layout]) -> Callable[..., Any]:
    """Returns a function that gives its first tensor after the others were written over it."""

    def write_in_place(*tensors: Any) -> Any:
        positions = torch.arange(max(layout.end for layout in layouts))
        storage = tensors[0].new_zeros(len(positions))
        for tensor, layout in zip(tensors, layouts, strict=True):
            storage[positions.as_strided(*layout)] = tensor
        return storage[positions.as_strided(*layouts[0])]

    return write_in_place


def _written(function: Any, arguments: Any, keywords: dict[str, Any]) -> dict[int | str, Any]:
    """The arguments that an operator changes, by position or by name."""
    given = dict(enumerate(arguments)) | keywords
    return {
        key: given[key]
        for index, parameter in enumerate(function._schema.arguments)
        for key in (index, parameter.name)
        if key in given and parameter.alias_info and parameter.alias_info.is_write
    }


class _OnCopies:
    """An operator that writes in place, as one that returns changed copies of those arguments."""

    def __init__(self, function: Any) -> None:
        self.__wrapped__ = function
        self.__name__, self.namespace = function.__name__, function.namespace

    def __call__(self, *arguments: Any, **keywords: Any) -> list[Any]:
        written = _written(self.__wrapped__, arguments, keywords)
        copies = _pytree.tree_map_only(torch.Tensor, torch.clone, written)
        result = self.__wrapped__(
            *(copies.get(index, each) for index, each in enumerate(arguments)),
            **{name: copies.get(name, each) for name, each in keywords.items()},
        )
        return list(_pytree.tree_leaves([copies, result]))

    def __str__(self) -> str:
        return str(self.__wrapped__)


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    """A tensor is known by the memory that it views, so that a write reaches all of its aliases."""

    supports_higher_order_operators = True

    def __init__(self, model: Any) -> None:
        super().__init__()
        self._model = model
        self._lines = SourceLines(model, Recorder.run.__code__)
        self.graph = torch.fx.Graph()
        self.weights: dict[str, Any] = {}
        # The lines at which the model read a tensor into Python, as "model.py:12".
        self.decisions: dict[str, None] = {}
        self._storages: dict[StorageWeakRef, _Storage] = {}
        self._modules: list[str] = []

    def _storage(self, tensor: Any) -> _Storage:
        if tensor.is_quantized or tensor.is_nested or tensor.layout != torch.strided:
            raise NotImplementedError("it has a quantized, nested or sparse tensor")
        return self._storages.setdefault(StorageWeakRef(tensor.untyped_storage()), _Storage())

    def _bind(self, tensor: Any, node: Any) -> Any:
        storage = self._storage(tensor)
        storage.views[_view(tensor)] = node, len(storage.writes)
        node.meta["val"] = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
        return node

    def _add(self, function: Any, arguments: Any, keywords: Any = None) -> Any:
        node = self.graph.call_function(function, tuple(arguments), keywords)
        # No exporter has such names. Its own "add_3" may be another tensor than ours.
        node.name = f"{function.__name__.partition('.')[0]}#{len(self.graph.nodes)}"
        node.meta["nn_module_stack"] = {path: (path, None) for path in self._modules}
        lines = [f'File "{file}", line {line}' for file, line in reversed(self._lines.running())]
        node.meta["stack_trace"] = "\n".join(lines)
        return node

    def add_input(self, name: str, tensor: Any) -> Any:
        node = self.graph.placeholder("input")
        node.name = name
        return self._bind(tensor, node)

    def _node_of(self, tensor: Any) -> Any:
        """The node with the tensor's present value. One that was never seen is a weight."""
        storage = self._storage(tensor)
        if _view(tensor) not in storage.views:
            name = f"weight#{len(self.weights)}"
            self.weights[name] = tensor.detach()
            return self.add_input(name, tensor)
        node, seen = storage.views[_view(tensor)]
        if missed := storage.writes[seen:]:
            function = _writer([_layout(tensor), *(layout for _, layout in missed)])
            return self._bind(tensor, self._add(function, [node, *(each for each, _ in missed)]))
        return node

    def _keep_weights(self, tensor: Any) -> None:
        """Copies the weights that a write to ``tensor`` is about to change."""
        storage = self._storage(tensor)
        for node, _ in storage.views.values() if not storage.writes else ():
            if node.name in self.weights:
                self.weights[node.name] = self.weights[node.name].clone()

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function.namespace in _NOT_RECORDED:
            raise NotImplementedError(f"it calls {function.namespace}.{function.__name__}")
        kwargs = kwargs or {}
        operands = _pytree.tree_map_only(torch.Tensor, self._node_of, (args, kwargs))
        written = _pytree.tree_leaves(_written(function, args, kwargs))
        changed = list(filter(torch.is_tensor, written))
        for tensor in changed:
            self._keep_weights(tensor)
        result = function(*args, **kwargs)
        if isinstance(result, (bool, int, float)):
            lines = self._lines.running() if function.overloadpacket in _READ_VALUES else []
            if lines and not lines[0].is_in_torch:
                self.decisions[f"{os.path.basename(lines[0].file)}:{lines[0].number}"] = None
            return result
        results = _pytree.tree_leaves([written, result])
        node = self._add(_OnCopies(function) if written else function, *operands)
        gives_many = bool(written) or not torch.is_tensor(result)
        node.meta["val"] = [None] * len(results)
        for index, tensor in enumerate(results):
            if not torch.is_tensor(tensor):
                continue
            storage, is_changed = self._storage(tensor), index < len(written)
            if not is_changed and _view(tensor) in storage.views:
                continue
            item = self._add(operator.getitem, (node, index)) if gives_many else node
            if gives_many:
                item.name = f"{node.name}.{index}"
            if is_changed and torch.Tag.inplace_view not in function.tags:
                storage.writes.append((item, _layout(tensor)))
            self._bind(tensor, item)
        return result

    @contextlib.contextmanager
    def _hooks(self) -> Iterator[None]:
        """Follows which module is running. A ScriptModule takes no hooks."""

        def enter(path: str, *_: Any) -> None:
            self._modules.append(path)

        def leave(*_: Any) -> None:
            self._modules.pop()

        with contextlib.ExitStack() as hooks:
            for path, module in self._model.named_modules():
                if not isinstance(module, torch.jit.ScriptModule):
                    entering = functools.partial(enter, path)
                    hooks.enter_context(module.register_forward_pre_hook(entering, prepend=True))
                    hooks.enter_context(module.register_forward_hook(leave, always_call=True))
            yield

    def run(self, arguments: Any, keywords: Mapping[str, Any]) -> Any:
        # Above autograd, an LSTM or an attention would be taken apart before it is seen.
        with self._hooks(), torch._C._AutoDispatchBelowAutograd(), self:
            return self._model(*arguments, **keywords)

    def finish(self, outputs: list[Any]) -> list[str]:
        """Drops the nodes that these tensors do not depend on, and returns the names of theirs."""
        nodes = [self._real_node(tensor) for tensor in outputs]
        self.graph.output(nodes)
        for node in reversed(self.graph.nodes):
            if node.op == "call_function" and not node.users:
                self.graph.erase_node(node)
        return [node.name for node in nodes]

    def _real_node(self, tensor: Any) -> Any:
        if not tensor.is_complex():
            return self._node_of(tensor)
        node = self._add(_aten.view_as_real.default, [self._node_of(tensor)])
        return self._bind(torch.view_as_real(tensor), node)
