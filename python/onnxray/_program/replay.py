"""Single nodes of the ONNX model with PyTorch's inputs and results, to run in another process."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from .._edit import extract
from .._files import replacing, spare
from .._inspect import find
from .._jobs import run
from .._model import Model, load
from .._tensors import declaration, to_numpy
from .graph import ProgramGraph


def _savable(arrays: dict[str, Any]) -> dict[str, Any]:
    return {
        name: each.astype(np.float32) if each.dtype.kind == "V" else each
        for name, each in arrays.items()
    }


def write_replays(
    graph: ProgramGraph,
    inputs: dict[str, Any],
    model: Model,
    rows: list[dict[str, Any]],
    chosen: list[dict[str, Any]],
    folder: Path,
    from_start: bool,
    options: dict[str, Any],
    sources: list[str | None],
) -> list[Path]:
    """One folder for each chosen row of the report, in the main graph and with a partner.

    None of them replaces one of the files in ``sources``.
    """
    reference = inputs | graph.evaluate(None, inputs)
    partners = {row["tensor"]: row["reference"] for row in rows if row["reference"] in reference}
    declared = {
        name: inputs.get(name, fallback)
        for name, fallback in zip(model.inputs, inputs.values(), strict=False)
    }
    reads = {
        name: [*node["inputs"], *node["captures"]]
        for node in find(model).rows
        if not node["scope"] and node["op_type"] != "Constant"
        for name in filter(None, node["outputs"])
    }
    written = []
    for row in chosen:
        if (tensor := row["tensor"]) not in partners or tensor not in reads:
            continue
        cuts = [] if from_start else [name for name in reads[tensor] if name in reads]
        own = run(model, declared, tensors=[*model.inputs, *cuts, tensor], **options)
        target = folder / re.sub(r"[^\w-]", "_", tensor)[:200]
        spare(sources, target.glob("*"))
        with replacing(target / "replay.json", for_bug_report=True) as description:
            part = description.with_name("model.onnx")
            types = {name: declaration(array) for name, array in own.items()}
            extract(model, part, inputs=cuts, outputs=tensor, types=types)
            feeds = {name: own[name] for name in load(part).inputs}
            for name in feeds.keys() & partners.keys():
                theirs = to_numpy(reference[partners[name]])
                if theirs.size == own[name].size:
                    feeds[name] = theirs.astype(own[name].dtype).reshape(own[name].shape)
            expected = {tensor: to_numpy(reference[row["reference"]])}
            np.savez(description.with_name("inputs.npz"), **_savable(feeds))
            np.savez(description.with_name("expected.npz"), **_savable(expected))
            description.write_text(json.dumps({"format": 1} | row, indent=2))
        written.append(target)
    return written
