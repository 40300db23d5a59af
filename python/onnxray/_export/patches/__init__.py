"""Changes to torch and transformers that last for one export."""

import contextlib
import dataclasses
import inspect
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from ..._compatibility import accepts_legacy_arguments
from .. import caches, frozen
from ..rewrite import torch_export_rewrite
from .builtin import BUILTIN, TORCH_PATCHES
from .perception import PERCEPTION
from .registry import MissingTargetError, Patch, installed, is_needed, swapped

__all__ = ["Patch", "torch_export_patches"]

_OWN = (*BUILTIN, *PERCEPTION)
for _patch in _OWN:
    _patch.register()


@dataclasses.dataclass
class Patched:
    """The names of the patches in force, and why each other one is not."""

    applied: list[str] = dataclasses.field(default_factory=list)
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)

    def __call__(self, inputs: Any) -> Any:
        """Returns the inputs unchanged. Scripts for onnx-diagnostic call this on theirs."""
        return inputs


def _check_custom(patch: Any) -> None:
    is_class = hasattr(patch, "_PATCHED_CLASS_") and hasattr(patch, "_PATCHES_")
    if not is_class and not isinstance(patch, Patch):
        raise TypeError(
            f"{patch!r} is neither an onnxray.Patch nor a class with _PATCHED_CLASS_ and _PATCHES_"
        )


@accepts_legacy_arguments
@contextlib.contextmanager
def torch_export_patches(
    *,
    patch_torch: bool | int = True,
    patch_transformers: bool | None = None,
    stop_if_static: int = 0,
    verbose: int = 0,
    patch: bool = True,
    custom_patches: Iterable[Any] | None = None,
    rewrite: Any = None,
    dump_rewriting: str | None = None,
    model: Any = None,
    skip: Iterable[str] = (),
) -> Iterator[Patched]:
    """Applies the registered patches and ``custom_patches``, and undoes them on exit.

    Given a ``model``, only those that it needs are applied; ``skip`` names others to leave out.
    ``patch_transformers`` is on by default once transformers is imported. ``patch=False`` only
    makes caches flattenable. ``rewrite`` is as for ``torch_export_rewrite``, and True means
    ``model``.
    """
    custom, skip = list(custom_patches or ()), {skip} if isinstance(skip, str) else set(skip)
    for each in custom:
        _check_custom(each)
    patches = {p.name: p for p in [*Patch.registered(), *custom] if isinstance(p, Patch)}
    if unknown := skip - patches.keys():
        raise ValueError(f"no patch is named {min(unknown)!r}; there are {', '.join(patches)}")
    if patch_transformers is None:
        patch_transformers = "transformers" in sys.modules
    state = Patched()
    with contextlib.ExitStack() as stack:
        if patch_transformers or "transformers" in sys.modules:
            with contextlib.suppress(ModuleNotFoundError):
                caches.register_flattening_functions(verbose=verbose)
        for name, each in patches.items():
            group = patch_torch if name in TORCH_PATCHES else patch_transformers
            # It also finds the shapes of a cache under either of transformers' names for it.
            group = group or (name == "shapes_by_name" and patch_transformers)
            if not patch or name in skip or (each in _OWN and not group):
                state.skipped[name] = "turned off"
            elif not is_needed(each, model):
                state.skipped[name] = "the model does not need it"
            else:
                try:
                    stack.enter_context(installed(each))
                    state.applied.append(name)
                except MissingTargetError as error:
                    state.skipped[name] = str(error)
        for each in custom:
            if patch and not isinstance(each, Patch):
                for name in each._PATCHES_:
                    method = inspect.getattr_static(each, name)
                    stack.enter_context(swapped(each._PATCHED_CLASS_, name, method))
                state.applied.append(each.__name__)
        if verbose:
            for name in state.applied:
                print(f"patched {patches.get(name, name)}", file=sys.stderr)
            for name, why in state.skipped.items():
                print(f"skipped {name}: {why}", file=sys.stderr)
        if targets := model if rewrite is True else rewrite:
            stack.enter_context(torch_export_rewrite(targets, dump_rewriting, verbose))
        if stop_if_static:
            stack.enter_context(frozen.stop_if_static(stop_if_static))
        yield state
