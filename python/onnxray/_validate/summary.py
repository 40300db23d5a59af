"""The summary's keys, under the names that onnx-diagnostic's scripts and ``agg`` read."""

import collections
import pathlib
import platform
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from .._describe import string_type
from .._inspect import find, info
from .._model import load
from .._native import version
from .comparison import Row
from .plans import EXAMPLE
from .request import listed
from .sets import InputSet
from .subject import Subject

_PACKAGES = ("diffusers", "numpy", "onnx", "onnx_ir", "onnxscript", "torch", "transformers")
_SHOWN_CHANGES = ("layers", "hidden_size", "d_model", "n_layer", "n_embd", "window", "experts")


def versions() -> dict[str, str]:
    loaded = {name: sys.modules.get(name) for name in (*_PACKAGES, "onnxruntime")}
    found = {name: str(module.__version__) for name, module in loaded.items() if module}
    found |= {"onnxray": version, "python": platform.python_version()}
    return {f"version_{name}": each for name, each in found.items()}


def of_model(subject: Subject, example: InputSet) -> dict[str, Any]:
    weights = list(subject.model.parameters())
    config = getattr(subject.model, "config", None)
    return {
        "model_class": type(subject.model).__name__,
        "model_module": type(subject.model).__module__,
        "model_config_class": type(config).__name__,
        "model_task": subject.task,
        "model_attn_impl": getattr(config, "_attn_implementation", None) or "default",
        "model_nweights": sum(each.numel() for each in weights),
        "model_size": sum(each.nbytes for each in weights),
        "model_inputs": string_type(example.calls.fed, with_shape=True),
    }


def about(subject: Subject, keys: Mapping[str, Any]) -> list[str]:
    """Says in words which model the verdict is about."""
    recipe = subject.library.recipe
    kind = "trained" if recipe.trained else "random"
    lines = [f"{keys['model_class']} for {subject.task}, {keys['model_nweights']:,} {kind} weights"]
    shown = {
        name: value
        for name, value in subject.changes.items()
        if name.endswith((*_SHOWN_CHANGES, "backbone_config.model_type"))
        and not isinstance(value, list)
        and "max_window" not in name
    }
    if shown and not (recipe.trained or recipe.full_size):
        lines.append(f"a small copy: {listed(shown)}")
    return lines


def of_file(file: pathlib.Path) -> tuple[dict[str, Any], list[str]]:
    """The keys, and the inputs that nothing reads."""
    model = load(file)
    facts, nodes = info(model).to_dict(), find(model).rows
    counts = collections.Counter(f"op_onnx_{node['domain']}_{node['op_type']}" for node in nodes)
    roles = [row["role"] for row in find(model, regex=".").rows if not row["scope"]]
    keys = {
        "export_opset": next(each["version"] for each in facts["opsets"] if not each["domain"]),
        "onnx_size": sum(each.stat().st_size for each in file.parent.glob(f"{file.name}*")),
        "onnx_n_nodes": len(nodes),
        "onnx_n_nodes_no_cst": len(nodes) - counts["op_onnx__Constant"],
        "onnx_n_functions": facts["functions"],
        "onnx_n_initializer": roles.count("initializer"),
        "onnx_n_inputs": len(model.inputs),
        "onnx_n_outputs": len(model.outputs),
    }
    read = {name for x in nodes if not x["scope"] for name in (*x["inputs"], *x["captures"])}
    read.update(model.outputs)
    return keys | counts, [name for name in model.inputs if name not in read]


def of_rows(prefix: str, rows: Iterable[Row]) -> dict[str, Any]:
    """The plain keys have the worst of all sets, so that a script that reads no other is safe."""
    keys: dict[str, Any] = {}
    for row in (row for row in rows if row.measures):
        name = row.inputs.name
        suffix = {EXAMPLE: "1", "inputs2": "22"}.get(name) or f"2_{name.removeprefix('inputs_')}"
        keys[f"{prefix}{suffix}_abs"] = row.measures["abs"]
        for measure, value in row.measures.items():
            so_far = keys.get(key := f"{prefix}_{measure}", 0)
            keys[key] = max(so_far, value) if measure in ("abs", "rel") else so_far + value
    return keys
