"""Single nodes of the ONNX model with PyTorch's inputs and results, to run in another process."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from .._files import replacing
from .._jobs import run
from .._model import load
from .._tensors import to_numpy
from .outline import Outline


def _reads(node: Any) -> list[str]:
    bodies = [each.g for each in node.attribute if each.HasField("g")]
    inner = [name for body in bodies for each in body.node for name in _reads(each)]
    return [name for name in (*node.input, *inner) if name]


def _nodes_up_to(graph: Any, output: str, from_start: bool) -> list[Any]:
    """The producer with its constants; with `from_start`, all that comes before it too."""
    wanted, nodes = {output}, list[Any]()
    for node in reversed(graph.node):
        if wanted.intersection(node.output) and (
            from_start or not nodes or node.op_type == "Constant"
        ):
            nodes.append(node)
            wanted.update(_reads(node))
    return nodes[::-1]


def _declare(name: str, array: Any) -> Any:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
    )


def _savable(arrays: dict[str, Any]) -> dict[str, Any]:
    return {
        name: each.astype(np.float32) if each.dtype.kind == "V" else each
        for name, each in arrays.items()
    }


def write_replays(
    outline: Outline,
    inputs: dict[str, Any],
    model_path: str,
    rows: list[dict[str, Any]],
    chosen: list[dict[str, Any]],
    folder: Path,
    from_start: bool,
    options: dict[str, Any],
) -> list[Path]:
    """One folder for each chosen row of the report, in the main graph and with a partner."""
    model, loaded = onnx.load(model_path), load(model_path)
    truth = inputs | outline.evaluate(None, inputs)
    partners = {row["tensor"]: row["reference"] for row in rows if row["reference"] in truth}
    declared = {
        name: inputs.get(name, fallback)
        for name, fallback in zip(loaded.inputs, inputs.values(), strict=False)
    }
    computed = {name for node in model.graph.node for name in node.output}
    written = []
    for row in chosen:
        if row["tensor"] not in partners or row["tensor"] not in computed:
            continue
        nodes = _nodes_up_to(model.graph, row["tensor"], from_start)
        made = {name for node in nodes for name in node.output}
        read = dict.fromkeys(name for node in nodes for name in _reads(node))
        names = [
            name for name in read if name not in made and (name in computed or name in declared)
        ]
        own = run(loaded, declared, tensors=[*names, row["tensor"]], **options)
        feeds = {name: own[name] for name in names}
        for name in feeds.keys() & partners.keys():
            theirs = to_numpy(truth[partners[name]])
            if theirs.size == own[name].size:
                feeds[name] = theirs.astype(own[name].dtype).reshape(own[name].shape)
        weights = [each for each in model.graph.initializer if each.name in read]
        graph = helper.make_graph(
            nodes,
            "replay",
            [_declare(*each) for each in feeds.items()],
            [_declare(row["tensor"], own[row["tensor"]])],
            weights,
        )
        part = helper.make_model(
            graph,
            opset_imports=model.opset_import,
            ir_version=model.ir_version,
            functions=model.functions,
        )
        target = folder / re.sub(r"[^\w-]", "_", row["tensor"])[:200]
        expected = {row["tensor"]: to_numpy(truth[row["reference"]])}
        with replacing(target / "replay.json") as description:
            onnx.save(part, description.with_name("model.onnx"))
            np.savez(description.with_name("inputs.npz"), **_savable(feeds))
            np.savez(description.with_name("expected.npz"), **_savable(expected))
            description.write_text(json.dumps({"format": 1} | row, indent=2))
        written.append(target)
    return written
