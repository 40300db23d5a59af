"""What a model remembers from call to call, which a file can have only as inputs and outputs."""

import contextlib
import dataclasses
import inspect
import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch

from . import leaves
from .eager import Call, Reference, overridden, state_kept
from .leaves import Axes, Path

ARGUMENT, _RESULT, _METHOD = "state", "next_state", "_forward_with_state"
_CALLS = 3


def _table_of(model: Any, name: str) -> tuple[dict[str, Any], str]:
    path, _, attribute = name.rpartition(".")
    module = model.get_submodule(path)
    return module._buffers if attribute in module._buffers else vars(module), attribute


def _snapshot(model: Any) -> dict[str, Any]:
    """A copy of each buffer, and of each other tensor that a module has as an attribute."""
    return {
        f"{path}.{name}".lstrip("."): value.detach().clone()
        for path, module in model.named_modules()
        for name, value in itertools.chain(module._buffers.items(), vars(module).items())
        if torch.is_tensor(value)
    }


def _same(one: Any, other: Any) -> bool:
    if one is None or other is None or (one.shape, one.dtype) != (other.shape, other.dtype):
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
    # The first call whose result differs from that of a model that starts afresh.
    shows_at: int | None
    keeps_changing: bool


def find_memory(reference: Reference, call: Call) -> Memory:
    """Calls the model a few times, first with other values: it may hold the example's already."""
    model, shows_at = reference.model, None
    halved = {p: t.roll(1) / 2 for p, t in leaves.tensors(call).items() if t.is_floating_point()}
    other = leaves.replaced(call, halved)
    snapshots, results = [_snapshot(model)], []
    with _sandbox(model), contextlib.suppress(Exception):
        for each in [other if halved and reference.accepts(other) else call, *[call] * _CALLS]:
            results.append(leaves.cloned(reference.advance(each)))
            snapshots.append(_snapshot(model))
            if len(results) == 1 and not _changed(*snapshots):
                return Memory({}, {}, None, False)
    names = [name for pair in itertools.pairwise(snapshots) for name in _changed(*pair)]
    with _sandbox(model):
        fresh = leaves.tensors(reference.advance(call))
    for index, result in enumerate(results[1:]):
        if shows_at is None and not all(
            _same(fresh.get(p), t) for p, t in leaves.tensors(result).items()
        ):
            shows_at = index + 2
    return Memory(
        {name: snapshots[0][name] for name in names if name in snapshots[0]},
        {name: snapshots[-1][name] for name in names if name in snapshots[-1]},
        shows_at,
        len(snapshots) > 2 and bool(_changed(*snapshots[-2:])),
    )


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
