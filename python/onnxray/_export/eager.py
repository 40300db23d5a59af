"""Running the PyTorch model as the reference, and leaving it as it was."""

import collections
import contextlib
import copy
import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import torch

from .._full_precision import without_tf32
from .._machine import raise_if_short
from . import leaves

# A call's arguments: the positional ones under their index, then the others under their name.
Call: TypeAlias = dict[int | str, Any]


def split(call: Call) -> tuple[tuple[Any, ...], dict[str, Any]]:
    args = tuple(value for key, value in call.items() if isinstance(key, int))
    return args, {key: value for key, value in call.items() if isinstance(key, str)}


@contextlib.contextmanager
def overridden(model: Any, name: str, function: Any) -> Iterator[None]:
    before = vars(model).get(name)
    vars(model)[name] = function
    try:
        yield
    finally:
        vars(model).pop(name, None)
        if before is not None:
            vars(model)[name] = before


_OWN_TABLES = frozenset(vars(torch.nn.Module()))
_LIBRARIES = {"torch", "transformers", "diffusers", "numpy", *sys.stdlib_module_names} - {"types"}


def holders(module: Any) -> dict[str, Any]:
    """A module's own lists, queues and dictionaries, and the attributes of its helper objects."""
    found = {}
    for name in vars(module).keys() - _OWN_TABLES:
        value = vars(module)[name]
        is_helper = type(value).__module__.partition(".")[0] not in _LIBRARIES and not callable(
            value
        )
        if type(value) in (list, collections.deque, dict):
            found[name] = value
        elif (
            is_helper
            and not torch.is_tensor(value)
            and isinstance(getattr(value, "__dict__", None), dict)
        ):
            found[name] = vars(value)
    return found


@contextlib.contextmanager
def state_kept(model: Any, copy_buffers: bool = True) -> Iterator[None]:
    """Restores the model's state on exit, which dynamic RoPE or batch normalization may change."""
    modules = list(model.modules())
    # transformers adds hooks at a first call, and notes that it did in an attribute.
    tables = [
        table for each in modules for table in (vars(each), each._buffers, each._forward_hooks)
    ]
    tables += [table for each in modules for table in holders(each).values()]
    saved = [copy.copy(table) for table in tables]
    for module in modules if copy_buffers else ():
        module._buffers.update({k: v.clone() for k, v in module._buffers.items() if v is not None})
    try:
        yield
    finally:
        for table, before in zip(tables, saved, strict=True):
            table.clear()
            (table.update if isinstance(table, dict) else table.extend)(before)


@contextlib.contextmanager
def plainly() -> Iterator[None]:
    """Turns off gradients, TF32, and torch.nn's fast attention, which zeroes the padding."""
    was_fast = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.no_grad(), without_tf32():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fast)


@dataclasses.dataclass(frozen=True)
class Reference:
    """``select`` picks from the method's result what an export of it returns."""

    model: Any
    method: str = "forward"
    select: Callable[[Any], Any] = lambda result: result

    def __call__(self, call: Call) -> Any:
        with state_kept(self.model):
            return self.advance(call)

    def advance(self, call: Call) -> Any:
        """Calls the model, and leaves its state as the call does."""
        args, kwargs = split(leaves.cloned(call))
        function = self.model if self.method == "forward" else getattr(self.model, self.method)
        with plainly():
            return self.select(function(*args, **kwargs))

    def tracing(self) -> contextlib.AbstractContextManager[None]:
        """Returns the context manager that is active while export traces the method."""
        return contextlib.nullcontext()

    def argument_names(self, call: Call) -> dict[int | str, str]:
        args, kwargs = split(call)
        names = leaves.positional_names(getattr(self.model, self.method), len(args))
        names += [f"args_{index}" for index in range(len(args) - len(names))]
        return dict([*enumerate(names), *zip(kwargs, kwargs, strict=True)])

    def attempt(self, call: Call) -> Any:
        """The outputs, or None if the model refuses the call."""
        try:
            return self(call)
        except Exception as error:
            raise_if_short(error)
            return None

    def accepts(self, call: Call) -> bool:
        return self.attempt(call) is not None

    def in_float64(self, call: Call) -> Any:
        """The outputs with next to no rounding, or None if the model does not run that way."""
        wide = {p: t.double() for p, t in leaves.tensors(call).items() if t.is_floating_point()}
        try:
            model = copy.deepcopy(self.model).double()
            return dataclasses.replace(self, model=model)(leaves.replaced(call, wide))
        except Exception as error:
            raise_if_short(error)
            return None


@contextlib.contextmanager
def plain_forward(reference: Reference, call: Call) -> Iterator[None]:
    """Makes the method the model's ``forward``, with one parameter for each argument given.

    torch.export cannot pair dynamic shapes with ``**kwargs``, or with arguments out of order. A
    wrapping module would do too, but would change every module's path in the file's metadata.
    """
    model, forward = reference.model, reference.model.forward
    is_of_class = inspect.ismethod(forward) and "forward" not in vars(model)

    def current(*args: Any, **kwargs: Any) -> Any:
        """By now a patch may have replaced the class's method."""
        return type(model).forward(model, *args, **kwargs)

    if is_of_class:
        vars(current)["__signature__"] = inspect.signature(forward)

    def entry(*args: Any, **kwargs: Any) -> Any:
        with overridden(model, "forward", current if is_of_class else forward), reference.tracing():
            return reference.select(getattr(model, reference.method)(*args, **kwargs))

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(n, kind) for n in reference.argument_names(call).values()]
    vars(entry)["__signature__"] = inspect.Signature(parameters)
    with overridden(model, "forward", entry):
        yield
