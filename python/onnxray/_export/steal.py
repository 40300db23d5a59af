"""Showing, and saving, what goes into and out of a model's modules."""

import collections
import contextlib
import functools
import json
import os
import pathlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import torch
import torch.utils._pytree as pytree

from .._describe import string_type
from .._files import replacing
from .._model import FilePath
from .._tensors import to_numpy
from . import leaves
from .cache_trees import is_cache
from .caches import register_flattening_functions
from .eager import overridden

# The metadata of an ONNX dump that says how its tensors were nested.
LAYOUT_KEY = "onnxray.calls"


def _layout(value: Any, names: Mapping[int, str]) -> Any:
    """Describes nested values in JSON. ``names`` has the name of each saved tensor by its id."""

    def described(items: Any) -> list[Any]:
        return [_layout(item, names) for item in items]

    if torch.is_tensor(value):
        return {"tensor": names.get(id(value))}
    if is_cache(value):
        items = described(leaves.leaves(value).values())
        return {"cache": items, "structure": pytree.treespec_dumps(pytree.tree_structure(value))}
    if isinstance(value, Mapping):
        return {"dict": described(value.items())}
    if isinstance(value, (list, tuple)):
        return {"list" if isinstance(value, list) else "tuple": described(value)}
    if isinstance(value, (bool, int, float, str)):
        return value
    tensors = leaves.tensors(value)
    return {"list": described(tensors.values())} if tensors else None


def restore(layout: str, tensors: Mapping[str, Any]) -> dict[Any, Any]:
    """The calls of a dump, from its metadata and its tensors by name."""
    containers: dict[str, Any] = {"dict": dict, "list": list, "tuple": tuple}

    def rebuild(entry: dict[str, Any]) -> Any:
        kind, content = next(iter(entry.items()))
        if kind == "cache":
            register_flattening_functions()
            return pytree.tree_unflatten(content, pytree.treespec_loads(entry["structure"]))
        return tensors.get(content) if kind == "tensor" else containers[kind](content)

    return {tuple(key): value for key, value in json.loads(layout, object_hook=rebuild)}


def _named_modules(model: Any, submodules: bool) -> dict[Any, str]:
    named: dict[Any, str] = {}
    for each in model if isinstance(model, list) else [model]:
        name, module = each if isinstance(each, tuple) else (type(each).__name__, each)
        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"steal_forward watches modules, not {type(module).__name__}")
        for path, part in module.named_modules(prefix=name) if submodules else [(name, module)]:
            while path in named.values():
                path += "'"
            named.setdefault(part, path)
    return named


def _save(stored: dict[str, Any], layouts: list[Any], target: pathlib.Path, external: bool) -> None:
    with replacing(target) as path:
        if target.suffix != ".onnx":
            torch.save(stored, path)
            return
        import onnx_ir as ir

        tensors = [ir.tensor(to_numpy(tensor), name=name) for name, tensor in stored.items()]
        values = [ir.val(t.name, t.dtype, t.shape, const_value=t) for t in tensors]
        graph = ir.Graph(
            [], values, nodes=[], initializers=values, opset_imports={"": 18}, name="stolen"
        )
        model = ir.Model(graph, ir_version=10, metadata_props={LAYOUT_KEY: json.dumps(layouts)})
        ir.save(model, path, external_data=f"{target.name}.data" if external else None)


@contextlib.contextmanager
def steal_forward(
    model: Any,
    fprint: Callable[..., Any] = string_type,
    dump_file: FilePath | None = None,
    dump_drop: Collection[str] | None = None,
    submodules: bool = False,
    verbose: int = 0,
    storage_limit: int = 2**27,
    save_as_external_data: bool = True,
    **kwargs: Any,
) -> Iterator[None]:
    """Prints each call's inputs and outputs, as ``fprint(value, **kwargs)`` describes them.

    ``model`` is a module, or a list of modules or of (name, module). ``dump_file`` gets the tensors
    of up to ``storage_limit`` bytes, even if the model fails, except arguments in ``dump_drop``.
    """
    if fprint is string_type:
        kwargs = {"with_shape": True} | kwargs
    stored: dict[str, Any] = {}
    layouts: list[Any] = []
    is_unnamed = isinstance(model, torch.nn.Module) and not submodules
    counts: collections.Counter[str] = collections.Counter()
    depth = 0

    def note(arrow: str, prefix: str, value: Any) -> None:
        print(f"{'  ' * depth}{arrow} {prefix} {fprint(value, **kwargs)}")

    def store(prefix: str, value: Any, key: tuple[str, int, str], shown: Any) -> None:
        if not dump_file:
            return
        names = {}
        for path, tensor in leaves.tensors(value).items():
            name = names[id(tensor)] = leaves.label((prefix, *path))
            if tensor.nbytes <= storage_limit:
                stored[name] = tensor.detach().to("cpu", copy=True)
            else:
                print(f"{name} is not saved: it is larger than storage_limit")
        if os.fspath(dump_file).endswith(".onnx"):
            layouts.append((key, _layout(shown, names)))

    def wrap(forward: Any, name: str) -> Any:
        @functools.wraps(forward)
        def recording(*args: Any, **named: Any) -> Any:
            nonlocal depth
            if torch.compiler.is_compiling():
                return forward(*args, **named)
            prefix = f"{name}#{counts[name]}"
            call = "" if is_unnamed else name, counts[name]
            counts[name] += 1
            note("<-", prefix, (args, named) if args and named else named or args)
            kept = {key: value for key, value in named.items() if key not in (dump_drop or ())}
            store(f"{prefix}.in", dict(enumerate(args)) | kept, (*call, "I"), (args, kept))
            depth += 1
            try:
                outputs = forward(*args, **named)
            finally:
                depth -= 1
            note("->", prefix, outputs)
            store(f"{prefix}.out", outputs, (*call, "O"), outputs)
            return outputs

        return recording

    with contextlib.ExitStack() as stack:
        for module, name in _named_modules(model, submodules).items():
            stack.enter_context(overridden(module, "forward", wrap(module.forward, name)))
        try:
            yield
        finally:
            if dump_file:
                _save(stored, layouts, pathlib.Path(dump_file), save_as_external_data)
                if verbose:
                    print(f"saved {len(stored)} tensors in {os.fspath(dump_file)}")
