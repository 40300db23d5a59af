"""Checks the interface and the validity of an optimizer's result."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from .._files import scratch_folder
from .._model import load
from .interface import GRAPH_FIELDS, IR_WITH_CONSTANTS, MODEL_FIELDS, defaults


def _rejection(onnx: ModuleType, model: Path | bytes, full: bool) -> str | None:
    """Why onnx.checker rejects the file, or None."""
    try:
        onnx.checker.check_model(model, full_check=full)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return str(error).strip().partition("\n")[0]
    return None


def _new_rejection(onnx: ModuleType, source: Path, result: bytes) -> str | None:
    """Returns why the result fails the strictest check that the source passes, or None."""
    if not (cause := _rejection(onnx, result, True)):
        return None
    with scratch_folder() as folder:
        if source.is_symlink():
            # The checker follows no links to weights, and the hub's cache is made of them.
            load(source).save(source := folder / "model.onnx")
        if not _rejection(onnx, source, True):
            return cause
        return None if _rejection(onnx, source, False) else _rejection(onnx, result, False)


def _interface(model: Any) -> dict[str, list[tuple[str, Any]]]:
    """Returns the inputs, outputs and metadata, each as ordered pairs of a name and a value."""
    graph, has_default = model.graph, defaults(model.graph)
    inputs = [
        (each.name, (each.type.SerializeToString(), each.name in has_default))
        for each in graph.input
        if model.ir_version >= IR_WITH_CONSTANTS or each.name not in has_default
    ]
    metadata = [(name, getattr(model, name)) for name in MODEL_FIELDS]
    metadata += [(f"graph.{name}", getattr(graph, name)) for name in GRAPH_FIELDS]
    return {
        "input": inputs,
        "output": [(each.name, each.type.SerializeToString()) for each in graph.output],
        "metadata": metadata + [(entry.key, entry.value) for entry in model.metadata_props],
    }


def _changes(
    part: str, before: list[tuple[str, Any]], after: list[tuple[str, Any]]
) -> Iterator[str]:
    old, new = dict(before), dict(after)
    yield from (f"the {part} {name!r} is gone" for name in old if name not in new)
    yield from (
        f"the {part} {name!r} changed" for name in old if new.get(name, old[name]) != old[name]
    )
    if part != "metadata":
        yield from (f"the {part} {name!r} is new" for name in new if name not in old)
        if before != after:
            yield f"the {part}s are in another order"


def faults(onnx: ModuleType, source: Path, result: bytes) -> list[tuple[str, str]]:
    """The reason and the message of each way in which ``result`` cannot stand in for ``source``."""
    before = _interface(onnx.load(source, "protobuf", load_external_data=False))
    after = _interface(onnx.load_from_string(result))
    found = [
        ("interface_changed", change)
        for part in before
        if (change := next(_changes(part, before[part], after[part]), None))
    ]
    if cause := _new_rejection(onnx, source, result):
        message = f"onnx.checker accepts the model, but rejects the result: {cause}"
        found.append(("invalid_file", message))
    return found
