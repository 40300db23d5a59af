"""The summary's keys, under the names that onnx-diagnostic's scripts and ``agg`` read."""

import collections
import pathlib
import platform
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._describe import string_type
from .._inspect import find, info
from .._model import load
from .._native import version
from .comparison import Row
from .model_under_test import ModelUnderTest
from .plans import EXAMPLE
from .request import listed
from .sets import InputSet

_PACKAGES = ("diffusers", "numpy", "onnx", "onnx_ir", "onnxscript", "torch", "transformers")
_SHOWN_CHANGES = ("layers", "hidden_size", "d_model", "n_layer", "n_embd", "window", "experts")


def versions() -> dict[str, str]:
    loaded = {name: sys.modules.get(name) for name in (*_PACKAGES, "onnxruntime")}
    found = {name: str(module.__version__) for name, module in loaded.items() if module}
    found |= {"onnxray": version, "python": platform.python_version()}
    return {f"version_{name}": each for name, each in found.items()}


def of_model(under_test: ModelUnderTest, example: InputSet) -> dict[str, Any]:
    weights = list(under_test.model.parameters())
    config = getattr(under_test.model, "config", None)
    return {
        "model_class": type(under_test.model).__name__,
        "model_module": type(under_test.model).__module__,
        "model_config_class": type(config).__name__,
        "model_task": under_test.task,
        "model_attn_impl": getattr(config, "_attn_implementation", None) or "default",
        "model_nweights": sum(each.numel() for each in weights),
        "model_size": sum(each.nbytes for each in weights),
        "model_inputs": string_type(example.calls.fed, with_shape=True),
    }


def remarks(under_test: ModelUnderTest, keys: Mapping[str, Any]) -> dict[str, str]:
    """Says which model the verdict is about, by reason code."""
    recipe = under_test.library.recipe
    kind = "trained" if recipe.trained else "random"
    weights = f"{keys['model_nweights']:,} {kind} weights"
    found = {"model_under_test": f"{keys['model_class']} for {under_test.task}, {weights}"}
    shown = {
        name: value
        for name, value in under_test.changes.items()
        if name.endswith((*_SHOWN_CHANGES, "backbone_config.model_type"))
        and not isinstance(value, list)
        and "max_window" not in name
    }
    if shown and not (recipe.trained or recipe.full_size):
        found["small_copy"] = f"a small copy: {listed(shown)}"
    if under_test.repairs:
        repaired = f"the config is completed with {listed(under_test.repairs)}"
        found["small_copy"] = "; ".join(filter(None, (found.get("small_copy"), repaired)))
    return found


def of_files(files: Sequence[pathlib.Path]) -> dict[str, Any]:
    """The inputs and outputs are those of the last file."""
    keys = collections.Counter[str]()
    for file in files:
        model = load(file)
        facts, nodes = info(model).to_dict(), find(model).rows
        roles = [row["role"] for row in find(model, regex=".").rows if not row["scope"]]
        keys.update(f"op_onnx_{node['domain']}_{node['op_type']}" for node in nodes)
        keys["onnx_size"] += sum(each.stat().st_size for each in file.parent.glob(f"{file.name}*"))
        keys["onnx_n_nodes"] += len(nodes)
        keys["onnx_n_functions"] += facts["functions"]
        keys["onnx_n_initializer"] += roles.count("initializer")
    return {
        **keys,
        "export_opset": next(each["version"] for each in facts["opsets"] if not each["domain"]),
        "onnx_n_nodes_no_cst": keys["onnx_n_nodes"] - keys["op_onnx__Constant"],
        "onnx_n_inputs": len(model.inputs),
        "onnx_n_outputs": len(model.outputs),
    }


def of_rows(prefix: str, rows: Iterable[Row]) -> dict[str, Any]:
    """The keys without a set's name hold the worst of all sets, since scripts may read no other."""
    keys: dict[str, Any] = {}
    for row in (row for row in rows if row.measures):
        name = row.inputs.name
        suffix = {EXAMPLE: "1", "inputs2": "22"}.get(name) or f"2_{name.removeprefix('inputs_')}"
        keys[f"{prefix}{suffix}_abs"] = row.measures["abs"]
        for measure, value in row.measures.items():
            so_far = keys.get(key := f"{prefix}_{measure}", 0)
            keys[key] = max(so_far, value) if measure in ("abs", "rel") else so_far + value
    return keys
