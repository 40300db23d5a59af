"""``len``, ``int`` and their kin, in forms that leave a dynamic size dynamic.

Python requires a plain number of each, so the model's calls of them are redirected. Shadowing the
names would not do: ``int`` and ``float`` also stand for types, as in ``dtype=int``.
"""

import builtins
import contextlib
import dis
import functools
import inspect
import itertools
import math
import sys
import types
from collections.abc import Iterator
from typing import Any

import torch

from .model_code import Swap, classes

_NOT_FOLLOWED = {"torch", "numpy", "sympy", "onnxray", "kernels", *sys.stdlib_module_names}
_SYMBOLIC = (torch.SymInt, torch.SymFloat)


def _len(value: Any) -> Any:
    return value.shape[0] if isinstance(value, torch.Tensor) and value.ndim else len(value)


def _for_sizes(plain: Any, symbolic: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and isinstance(args[0], _SYMBOLIC):
            return symbolic(args[0])
        return plain(*args, **kwargs)

    return call


def _extreme(name: str, symbolic: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        are_numbers = all(isinstance(each, (int, float, *_SYMBOLIC)) for each in args)
        if are_numbers and not kwargs and any(isinstance(each, _SYMBOLIC) for each in args):
            return functools.reduce(symbolic, args)
        # Export has put its own in place, for tensors.
        return getattr(builtins, name)(*args, **kwargs)

    return call


_CALLS = {
    "len": _len,
    "int": _for_sizes(int, torch.sym_int),
    "float": _for_sizes(float, torch.sym_float),
    "max": _extreme("max", torch.sym_max),
    "min": _extreme("min", torch.sym_min),
}
_PREFIX = "_onnxray_"
_sqrt = _for_sizes(math.sqrt, torch.sym_sqrt)
# It stands for math in the model's files only: Dynamo knows the real functions by identity.
_math = types.ModuleType("math")
vars(_math).update(sqrt=_sqrt, __getattr__=functools.partial(getattr, math))


class _Globals:
    """A function's globals as attributes, since code that was run from a path has no module."""

    def __init__(self, function: types.FunctionType) -> None:
        self.__dict__ = function.__globals__


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _codes(inner)


def _is_followed(package: str | None) -> bool:
    return (package or "").partition(".")[0] not in _NOT_FOLLOWED


def _reachable(model: Any) -> Iterator[types.FunctionType]:
    """The model's methods, and the functions that they name or hold."""
    kinds = classes(model)
    pending = [member for kind in kinds for key, member in vars(kind).items() if key != "__init__"]
    pending += [each for module in model.modules() for each in vars(module).values()]
    seen = set()
    while pending:
        function = pending.pop()
        if isinstance(function, (staticmethod, classmethod, types.MethodType)):
            function = function.__func__
        if not inspect.isfunction(function) or function in seen:
            continue
        seen.add(function)
        pending.append(getattr(function, "__wrapped__", None))
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # an empty cell
                pending.append(cell.cell_contents)
        if not _is_followed(function.__globals__.get("__name__")):
            continue
        yield function
        names = {name for code in _codes(function.__code__) for name in code.co_names}
        named = [function.__globals__.get(name) for name in names]
        files = [vars(x) for x in named if inspect.ismodule(x) and _is_followed(x.__name__)]
        pending += named + [file.get(name) for file in files for name in names]


@functools.lru_cache(maxsize=4096)
def _redirected(code: types.CodeType, file: str, calls: frozenset[str]) -> types.CodeType:
    """``file`` is part of the cache's key, since code objects compare equal across files."""
    names, raw = list(code.co_names), bytearray(code.co_code)
    steps = dis.get_instructions(code) if calls.intersection(names) else ()
    for step, following in itertools.pairwise(steps):
        # The argument is twice the name's index, plus 1 when the global is loaded to be called.
        is_call = step.opname == "LOAD_GLOBAL" and (step.arg or 0) & 1
        if is_call and step.argval in calls and following.opname != "LOAD_ATTR":
            if (name := _PREFIX + step.argval) not in names:
                names.append(name)
            if (argument := 2 * names.index(name) + 1) < 256:
                raw[step.offset + 1] = argument
    constants = [_redirected(c, file, calls) if inspect.iscode(c) else c for c in code.co_consts]
    return code.replace(co_code=bytes(raw), co_names=tuple(names), co_consts=tuple(constants))


def swaps(model: Any) -> Iterator[Swap]:
    # These stay, since a closure made during export may outlive it, as a hook does.
    vars(builtins).update({_PREFIX + name: function for name, function in _CALLS.items()})
    for function in _reachable(model):
        code, calls = function.__code__, frozenset(_CALLS.keys() - function.__globals__.keys())
        if (redirected := _redirected(code, code.co_filename, calls)) != code:
            yield function, "__code__", redirected
        if any("sqrt" in each.co_names for each in _codes(code)):
            for name, plain, ours in ("math", math, _math), ("sqrt", math.sqrt, _sqrt):
                if function.__globals__.get(name) is plain:
                    yield _Globals(function), name, ours
