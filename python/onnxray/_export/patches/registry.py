"""What a patch is, and how one is put in place and undone."""

import contextlib
import dataclasses
import functools
import inspect
import pkgutil
from collections.abc import Callable, Iterator
from typing import Any

import torch

_REGISTRY: dict[str, "Patch"] = {}


class MissingTargetError(LookupError):
    pass


@dataclasses.dataclass(frozen=True)
class Patch:
    """A change to a library that lasts for one export.

    ``target`` is ``"module:attribute"`` or ``"module:Class.method"``. ``replace`` receives what is
    there and returns what takes its place. ``needed`` tells whether a model needs the patch.
    """

    name: str
    reason: str
    target: str
    replace: Callable[[Any], Any] = dataclasses.field(repr=False)
    needed: Callable[[Any], bool] | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not all(self.target.partition(":")):
            raise ValueError(f"the target {self.target!r} is not of the form 'module:attribute'")
        if not self.reason.strip():
            raise ValueError(f"the patch {self.name!r} needs a reason")

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"

    def register(self) -> "Patch":
        """Adds the patch to every later export, in place of any other of the same name."""
        _REGISTRY[self.name] = self
        return self

    def unregister(self) -> None:
        _REGISTRY.pop(self.name, None)

    @staticmethod
    def registered(model: Any = None) -> list["Patch"]:
        """All the registered patches, or those that ``model`` needs."""
        return [patch for patch in _REGISTRY.values() if is_needed(patch, model)]


def is_needed(patch: Patch, model: Any) -> bool:
    return model is None or patch.needed is None or bool(patch.needed(model))


@contextlib.contextmanager
def swapped(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Sets an attribute for a while. An inherited one is inherited again afterwards."""
    absent = name not in vars(owner) if inspect.isclass(owner) else not hasattr(owner, name)
    original = vars(owner).get(name) if inspect.isclass(owner) else getattr(owner, name, None)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if absent:
            delattr(owner, name)
        else:
            setattr(owner, name, original)


def installed(patch: Patch) -> contextlib.AbstractContextManager[None]:
    module, _, path = patch.target.partition(":")
    parent, _, name = path.rpartition(".")
    try:
        owner = pkgutil.resolve_name(f"{module}:{parent}")
        original = getattr(owner, name)
    except (ImportError, AttributeError) as error:
        raise MissingTargetError(f"{patch.target} is not there ({error})") from None
    kind = type(inspect.getattr_static(owner, name, None))
    if inspect.isclass(owner) and kind in (staticmethod, classmethod):
        return swapped(owner, name, kind(patch.replace(getattr(original, "__func__", original))))
    return swapped(owner, name, patch.replace(original))


def while_exporting(function: Callable[..., Any]) -> Callable[[Any], Any]:
    """Makes a ``replace`` of ``function(original, *args)``, which leaves eager calls as they were.

    A model run inside the context is thus still a fair reference for its export.
    """

    def replace(original: Any) -> Any:
        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_exporting():
                return function(original, *args, **kwargs)
            return original(*args, **kwargs)

        return patched

    return replace
