"""What ``--opt`` and ``--ortfusiontype`` do to a file after its export."""

import dataclasses
import importlib
import pathlib
from typing import Any

from .._native import Error
from .._optimize.job import optimized, verify
from .exporters import Exported
from .files import save
from .request import Request, unknown
from .settings import Settings, text_parts


def optimized_export(exported: Exported, request: Request) -> Exported:
    """Optimizes the file in place. The exporter has already run ``ir``."""
    file, algorithm = exported.file, request.optimization
    if not file or algorithm in (None, "ir", "none"):
        return exported
    if exported.model:
        save(exported.model, file)
    result = optimized(str(algorithm), file, file)
    if found := verify(file, result):
        raise Error(f"{file}: after {algorithm}, {found[0][1]}")
    result.model.save(file)
    return dataclasses.replace(exported, model=None)


def _fuser() -> Any:
    return importlib.import_module("onnxruntime.transformers.optimizer")


def fusion_kinds(given: str | None) -> list[str]:
    if not given:
        return []
    known = list(_fuser().MODEL_TYPES)
    kinds = known if given == "ALL" else given.split("|")
    if wrong := [kind for kind in kinds if kind not in known]:
        raise unknown("--ortfusiontype", wrong[0], known)
    return kinds


def fuse(file: pathlib.Path, kind: str, settings: Settings) -> pathlib.Path:
    """Writes the fused file and returns its path. For sizes of 0, the optimizer reads the graph."""
    sizes = [(p.get("num_attention_heads"), p.get("hidden_size")) for p in text_parts(settings)]
    heads, width = next((each for each in sizes if all(each)), (0, 0))
    fused, target = (
        _fuser().optimize_model(str(file), kind, heads, width, opt_level=0),
        file.with_name(f"{file.stem}.{kind}.onnx"),
    )
    fused.save_model_to_file(str(target), use_external_data_format=True)
    return target
