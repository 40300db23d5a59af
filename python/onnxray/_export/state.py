"""What a model remembers from call to call, which a file can have only as inputs and outputs."""

import contextlib
import dataclasses
import inspect
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch

from . import leaves
from .eager import Call, Reference, holders, overridden, state_kept
from .leaves import Axes, Path

ARGUMENT, _RESULT, _METHOD = "state", "next_state", "_forward_with_state"
# State that changes at every call gets more calls in which to show.
_CALLS, _MOST_CALLS = 3, 32


def _table_of(model: Any, name: str) -> tuple[dict[str, Any], str]:
    path, _, attribute = name.rpartition(".")
    module = model.get_submodule(path)
    return module._buffers if attribute in module._buffers else vars(module), attribute


def _snapshot(model: Any) -> dict[str, Any]:
    """A copy of each buffer, and of the tensors and numbers among the modules' attributes."""
    found = {}
    for path, module in model.named_modules():
        values = [*module._buffers.items(), *vars(module).items()]
        for name, table in holders(module).items():
            items = table.items() if isinstance(table, dict) else enumerate(table)
            values += [(f"{name}[{key}]", value) for key, value in items]
        for name, value in values:
            if torch.is_tensor(value) or isinstance(value, int | float):
                own = value.detach().clone() if torch.is_tensor(value) else value
                found[f"{path}.{name}".lstrip(".")] = own
    return found


def _same(one: Any, other: Any) -> bool:
    if not (torch.is_tensor(one) and torch.is_tensor(other)):
        return repr(one) == repr(other)
    if (one.shape, one.dtype) != (other.shape, other.dtype):
        return False
    return bool(((one == other) | ((one != one) & (other != other))).all())


def _changed(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return [name for name in after if not _same(before.get(name), after[name])]


def training_norms(model: Any) -> list[str]:
    """The batch normalizations that use the batch's statistics and update their own."""
    return [
        name or type(module).__name__
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm)
        and module.training
        and module.track_running_stats
    ]


@contextlib.contextmanager
def _sandbox(model: Any) -> Iterator[None]:
    """Also undoes what is written into a tensor that is no buffer."""
    with state_kept(model):
        for module in model.modules():
            plain = {k: v.clone() for k, v in vars(module).items() if torch.is_tensor(v)}
            vars(module).update(plain)
        yield


@dataclasses.dataclass
class Memory:
    """The state that calls change: as it was, where it had a value, and as they leave it."""

    initial: dict[str, Any]
    later: dict[str, Any]
    # Whether a later call's result differs from that of a model that starts afresh.
    matters: bool = False
    keeps_changing: bool = False

    @property
    def exposable(self) -> list[str]:
        """The tensors that a module holds itself."""
        return [name for name, x in self.later.items() if torch.is_tensor(x) and "[" not in name]


def _scaled(call: Call, factor: float) -> Call:
    floats = {p: t for p, t in leaves.tensors(call).items() if t.is_floating_point()}
    return dict(leaves.replaced(call, {p: t.roll(1) * factor for p, t in floats.items()}))


def find_memory(reference: Reference, call: Call) -> Memory:
    """Calls the model several times, first with other values: it may hold the example's already."""
    model = reference.model
    first = before = _snapshot(model)
    others = [each for each in (_scaled(call, 4), _scaled(call, 0.5)) if reference.accepts(each)]
    calls, memory = [*others, *[call] * _MOST_CALLS], Memory({}, {})
    with _sandbox(model):
        fresh = leaves.tensors(leaves.cloned(reference.advance(call)))
    with _sandbox(model), contextlib.suppress(IndexError, RuntimeError, ValueError):
        for index, each in enumerate(calls):
            results = leaves.tensors(reference.advance(each))
            changed = _changed(before, after := _snapshot(model))
            before, memory.keeps_changing = after, bool(changed)
            if index and each is call and memory.later:
                memory.matters |= not all(_same(fresh.get(p), x) for p, x in results.items())
            memory.later = {
                name: after[name] for name in (*memory.later, *changed) if name in after
            }
            if not memory.later or (index >= _CALLS and (memory.matters or not changed)):
                break
    memory.initial = {name: first[name] for name in memory.later if name in first}
    return memory


def axes_of(memory: Memory, names: Collection[str]) -> dict[Path, Axes]:
    """The axes along which the state changes its size."""
    found: dict[Path, Axes] = {}
    for name in names:
        before, after = memory.initial.get(name, memory.later[name]), memory.later[name]
        if before.ndim == after.ndim and (axes := leaves.varying_axes([before, after], (name,))):
            found[ARGUMENT, name] = {axis: f"{ARGUMENT}_{name}_{axis}" for axis in axes}
    return found


@contextlib.contextmanager
def exposed(reference: Reference, call: Call) -> Iterator[Reference]:
    """Gives the model a method that takes its state as an argument, and returns the next one."""
    model, names = reference.model, reference.argument_names(call)
    method = getattr(model, reference.method)

    def step(*args: Any, **kwargs: Any) -> Any:
        given = kwargs.pop(ARGUMENT)
        places = {name: _table_of(model, name) for name in given}
        saved = {name: table.get(key) for name, (table, key) in places.items()}
        try:
            for name, (table, key) in places.items():
                table[key] = given[name].clone()
            result = reference.select(method(*args, **kwargs))
            later = {name: table[key].clone() for name, (table, key) in places.items()}
        finally:
            for name, (table, key) in places.items():
                table[key] = saved[name]
        return {**(result if isinstance(result, Mapping) else {"output": result}), _RESULT: later}

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind) for name in [*names.values(), ARGUMENT]]
    vars(step)["__signature__"] = inspect.Signature(parameters)
    with overridden(model, _METHOD, step):
        yield Reference(model, _METHOD)
