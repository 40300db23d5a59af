"""Patches to the model's own code, picked by the functions and methods that it has."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import torch

from .registry import Patch, swapped

# An object, the name of its attribute, and the attribute's value during export.
Swap: TypeAlias = tuple[Any, str, Any]
Finder: TypeAlias = Callable[[Any], Iterable[Swap]]


def classes(model: Any) -> list[type]:
    """The classes of the model's modules with their bases, except the libraries' common ones."""
    kinds = dict.fromkeys(kind for module in model.modules() for kind in type(module).__mro__)
    own = [kind for kind in kinds if issubclass(kind, torch.nn.Module)]
    return [
        kind for kind in own if not kind.__module__.startswith(("torch.", "transformers.modeling_"))
    ]


def library_classes(model: Any) -> list[type]:
    return [kind for kind in classes(model) if kind.__module__.startswith("transformers.models.")]


def library_files(model: Any) -> set[Any]:
    return {sys.modules[kind.__module__] for kind in library_classes(model)}


def mentioned(model: Any) -> set[str]:
    """The globals and attributes that the methods of the model's own classes mention."""
    members = [member for kind in classes(model) for member in vars(kind).values()]
    return {name for member in members for name in names_in(member)}


def names_in(function: Any) -> tuple[str, ...]:
    """The globals and attributes that a function mentions."""
    function = inspect.unwrap(function) if inspect.isfunction(function) else None
    return function.__code__.co_names if inspect.isfunction(function) else ()


def functions(**replacements: Any) -> Finder:
    """Finds functions by name, in each transformers model file that copies or imports them."""

    def find(model: Any) -> Iterator[Swap]:
        for file in library_files(model):
            yield from ((file, n, new) for n, new in replacements.items() if hasattr(file, n))

    return find


def methods(wrapper: Any, name: str | None = None, using: Iterable[str] = ()) -> Finder:
    """Finds the methods of that ``name`` that mention all of ``using``.

    ``wrapper(original, module, ...)`` is called in their place.
    """

    def find(model: Any) -> Iterator[Swap]:
        for kind in library_classes(model):
            for key, member in vars(kind).items():
                if name in (None, key) and set(using) <= set(names_in(member)):
                    yield kind, key, _wrapped(wrapper, member)

    return find


def _wrapped(wrapper: Any, original: Any) -> Any:
    return functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def code_patch(name: str, reason: str, *finders: Finder) -> Patch:
    """A patch that makes the finders' swaps for as long as torch.export runs."""

    def replace(original: Any) -> Any:
        @functools.wraps(original)
        def export(model: Any, *args: Any, **kwargs: Any) -> Any:
            with contextlib.ExitStack() as stack:
                for find in finders:
                    for owner, key, value in list(find(model)):
                        if isinstance(value, functools.partial):
                            # Export notes the name of each torch function that it meets.
                            vars(value)["__name__"] = key
                        stack.enter_context(swapped(owner, key, value))
                return original(model, *args, **kwargs)

        return export

    def needed(model: Any) -> bool:
        owner = getattr(model, "__self__", model)
        if not isinstance(owner, torch.nn.Module):
            return True
        return any(True for find in finders for _ in find(owner))

    return Patch(name, reason, "torch.export._trace:_export", replace, needed)
