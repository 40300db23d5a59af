"""An optimizer's result until it is saved. It has no file name, so a kill leaves no copy of it."""

from __future__ import annotations

import dataclasses
import mmap
import os
import tempfile
from pathlib import Path
from typing import IO, Any

from .. import _native
from .._model import Model, load
from .interface import graphs

# onnx.checker looks for no file behind a location that starts so.
_IN_MEMORY = "#weights"
# Smaller tensors stay inside, where shape inference can read them.
_SMALLEST_OUTSIDE = 1024
_ALIGNMENT = 64


@dataclasses.dataclass(frozen=True)
class UnsavedModel:
    """``serialized`` lacks the weights that ``model`` has as external data."""

    serialized: bytes
    model: Model


def _move_weights(proto: Any, file: IO[bytes]) -> None:
    for tensor in (each for graph in graphs(proto.graph) for each in graph.initializer):
        if len(data := tensor.raw_data) < _SMALLEST_OUTSIDE:
            continue
        file.write(bytes(-file.tell() % _ALIGNMENT))
        place = {"location": _IN_MEMORY, "offset": file.tell(), "length": file.write(data)}
        for field in ("raw_data", "external_data"):
            tensor.ClearField(field)
        tensor.data_location = tensor.EXTERNAL
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))


def unsaved_model(proto: Any, target: Path, with_external_data: bool) -> UnsavedModel:
    """Moves the large weights of ``proto`` to a nameless file on the disk of ``target``."""
    with tempfile.TemporaryFile(dir=target.parent) as file:
        if with_external_data:
            _move_weights(proto, file)
            file.flush()
        weights = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.tell() else b""
    model = load(serialized := proto.SerializeToString())
    _native.supply_data(model._handle, os.fsencode(target), weights)
    return UnsavedModel(serialized, model)
