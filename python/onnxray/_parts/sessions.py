"""Opens an exported decoder for generation: a file, a session, or a folder of parts."""

import dataclasses
import importlib.util
import json
import os
import pathlib
from typing import Any

from .._evaluators.runtime import OnnxruntimeEvaluator
from .._model import load
from .._native import Error
from .._text import first_line
from . import names
from .running import Declared, Part, declared


class _LibrarySession(OnnxruntimeEvaluator):
    """What decoding needs of an InferenceSession, where onnxruntime's Python package is absent."""

    def __init__(self, source: Any) -> None:
        super().__init__(model := load(source))
        self._model = model

    def get_inputs(self) -> list[Declared]:
        return declared(self._model, "inputs")

    def get_outputs(self) -> list[Declared]:
        return declared(self._model, "outputs")


def _session(model: Any) -> Any:
    if hasattr(model, "get_inputs"):
        return model
    model = getattr(model, "model_proto", model)
    if not importlib.util.find_spec("onnxruntime"):
        return _LibrarySession(model)
    onnxruntime = importlib.import_module("onnxruntime")
    source = model.SerializeToString() if hasattr(model, "SerializeToString") else os.fspath(model)
    try:
        return onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise Error(f"cannot load the model: {error}") from None


def _part(session: Any) -> Part:
    outputs = [each.name for each in session.get_outputs()]

    def run(feeds: dict[str, Any]) -> dict[str, Any]:
        try:
            return dict(zip(outputs, session.run(None, feeds), strict=True))
        except Exception as error:
            raise Error(str(error)) from None

    return Part({each.name: each for each in session.get_inputs()}, run)


@dataclasses.dataclass
class Opened:
    """``sessions`` go by file name, the decoder last. ``settings`` come from a folder's configs."""

    sessions: dict[str, Any]
    settings: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        self.parts = {name: _part(session) for name, session in self.sessions.items()}

    @property
    def decoder(self) -> Any:
        return list(self.sessions.values())[-1]


def _settings(folder: pathlib.Path) -> dict[str, Any]:
    """The generation config, over the model's config, over that of its text model."""
    found: dict[str, Any] = {}
    for path in filter(os.path.exists, (folder / "config.json", folder / "generation_config.json")):
        try:
            given = dict(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise Error(f"{path}: it is not a JSON object: {first_line(error)}") from None
        for part in (given.get("text_config"), given.get("decoder"), given):
            found |= {key: value for key, value in (part or {}).items() if value is not None}
    return found


def open_model(source: Any) -> Opened:
    if isinstance(source, Opened):
        return source
    if not (isinstance(source, str | os.PathLike) and os.path.isdir(source)):
        return Opened({names.WHOLE: _session(source)})
    folder = pathlib.Path(source)
    for kind in names.KINDS:
        if (folder / kind[-1]).exists():
            optional = names.MEDIA_ENCODERS.values()
            files = [x for x in kind if x not in optional or (folder / x).exists()]
            if missing := [x for x in files if not (folder / x).exists()]:
                raise Error(f"{folder}: it has {kind[-1]}, but no {missing[0]}")
            return Opened({file: _session(folder / file) for file in files}, _settings(folder))
    wanted = ", ".join(kind[-1] for kind in names.KINDS)
    raise Error(f"{folder}: it has none of {wanted}; `onnxray validate -o` writes such a folder")
