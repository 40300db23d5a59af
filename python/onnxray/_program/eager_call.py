"""One call of a module, with its inputs and outputs flattened as an exported file has them."""

import contextlib
import dataclasses
import inspect
import types
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch

from .. import _native
from .._export import leaves
from .._export.eager import plainly, state_kept
from .._inspect import info
from .._model import Model
from .._native import Error
from .._tensors import to_native


@contextlib.contextmanager
def plain_run(model: Any) -> Iterator[None]:
    """Runs the operators that an exporter sees, and restores the model's state on exit."""
    scripted = [each for each in model.modules() if isinstance(each, torch.jit.ScriptModule)]
    eager = [each for each in model.modules() if not isinstance(each, torch.jit.ScriptModule)]
    with contextlib.ExitStack() as scope:
        scope.enter_context(plainly())
        scope.enter_context(torch.compiler.set_stance("force_eager"))
        scope.enter_context(torch.jit.optimized_execution(False))
        scope.enter_context(state_kept(types.SimpleNamespace(modules=lambda: eager)))
        for module in scripted:
            for name, buffer in module.named_buffers(recurse=False):
                scope.callback(setattr, module, name, buffer)
                setattr(module, name, buffer.clone())
        yield


def as_real(tensor: Any) -> Any:
    """An exported file gives a complex number as a pair of real ones."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def agree(expected: list[Any], got: list[Any]) -> bool:
    """Whether two results are the same, but for rounding."""
    natives = (
        [to_native(as_real(x) if torch.is_tensor(x) else x) for x in side]
        for side in (expected, got)
    )
    pairs = zip(*natives, strict=False)
    grades = (_native.judge_output(want, have, 0, 0, False, None)[0] for want, have in pairs)
    return not {"suspect", "wrong"} & set(grades)


def defaults_of(model: Any) -> dict[str, Any]:
    """The defaults of ``forward``'s parameters, by name."""
    if isinstance(model.forward, torch.ScriptMethod):
        return {each.name: each.default_value for each in model.forward.schema.arguments[1:]}
    parameters = inspect.signature(model.forward).parameters.values()
    return {
        each.name: each.default
        for each in parameters
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def _with_numbers(value: Any) -> dict[leaves.Path, Any]:
    """The tensors and the numbers, since the TorchScript exporter makes tensors of both."""
    return {
        path: torch.as_tensor(leaf, dtype=torch.float64 if isinstance(leaf, float) else None)
        for path, leaf in leaves.leaves(value).items()
        if isinstance(leaf, (torch.Tensor, int, float))
    }


def _fits(tensor: Any, declared: str) -> bool:
    """Whether it has the element type and the rank of a type such as ``float32[batch,4]``."""
    element, _, dimensions = declared.rstrip("]").partition("[")
    rank = len(dimensions.split(",")) if dimensions else 0
    return (str(tensor.dtype), tensor.ndim) == (f"torch.{element}", rank)


@dataclasses.dataclass(frozen=True)
class EagerCall:
    model: Any
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any]
    candidate: Model

    def cloned(self) -> "EagerCall":
        """The same call, with arguments that the model may write to."""
        arguments, keywords = leaves.cloned((self.arguments, dict(self.keywords)))
        return dataclasses.replace(self, arguments=arguments, keywords=keywords)

    def inputs(self) -> dict[str, Any]:
        """Flattens the arguments in the order of ``forward``'s parameters, under their names."""
        defaults = defaults_of(self.model)
        names = [*defaults, *(f"args_{index}" for index in range(len(self.arguments)))]
        given = dict(zip(names, self.arguments, strict=False)) | dict(self.keywords)
        found = _with_numbers(defaults | given)
        return {"_".join(map(str, path)): tensor for path, tensor in found.items()}

    def pair_inputs(self, used: Collection[str]) -> dict[str, str]:
        """Names the input that feeds each of the file's: by name, and otherwise in order.

        Tracing drops inputs from which no output is computed, so those that are not ``used`` are
        passed over unless their type fits.
        """
        given = self.inputs()
        declared = {row["name"]: row["type"] for row in info(self.candidate).to_dict()["inputs"]}
        unnamed = [name for name in self.candidate.inputs if name not in given]
        others = [name for name in given if name not in self.candidate.inputs]
        pairs = {name: name for name in self.candidate.inputs if name in given}
        for index, name in enumerate(others):
            if not unnamed:
                break
            rest = others[index + 1 :]
            has_room = sum(each in used for each in rest) < len(unnamed)
            fits = _fits(given[name], declared[unnamed[0]])
            if len(rest) < len(unnamed) or (fits and (name in used or has_room)):
                pairs[unnamed.pop(0)] = name
        if unnamed:
            raise Error(f"inputs: there is none for the model's input {unnamed[0]!r}")
        return pairs

    def outputs(self, result: Any) -> list[Any]:
        tensors = leaves.tensors(result)
        has_numbers = len(tensors) < len(self.candidate.outputs)
        return list((_with_numbers(result) if has_numbers else tensors).values())

    def run(self) -> list[Any]:
        call = self.cloned()
        with plain_run(self.model):
            return self.outputs(self.model(*call.arguments, **call.keywords))
