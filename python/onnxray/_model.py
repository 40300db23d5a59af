"""ONNX models, held by the library."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from . import _native

FilePath: TypeAlias = str | os.PathLike[str]


class _Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


def _spelling(value: Any) -> bytes:
    if isinstance(value, bool):
        return b"true" if value else b"false"
    return os.fsencode(value if isinstance(value, os.PathLike) else str(value))


def settings(options: Mapping[str, Any]) -> _native.Settings:
    """Keywords as the library's options: a list repeats its option, and None leaves it out."""
    return [
        (name.replace("_", "-"), _spelling(each))
        for name, value in options.items()
        for each in (value if isinstance(value, (list, tuple, set)) else [value])
        if each is not None
    ]


class Model:
    """An ONNX model whose weights stay in their files. Get one from :func:`load`."""

    def __init__(self, handle: _native.ModelHandle) -> None:
        self._handle = handle

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs that have no default."""
        return _native.interface(self._handle, False)

    @property
    def outputs(self) -> list[str]:
        return _native.interface(self._handle, True)

    def save(self, path: FilePath) -> None:
        """Writes the model, with ``path + ".data"`` if it had external data or passes 2 GB."""
        _native.save_model(self._handle, os.fsencode(path))

    def render(
        self,
        format: str = "pretty",
        *,
        around: str | Sequence[str] | None = None,
        radius: int | None = None,
    ) -> str:
        """What ``onnxray print FORMAT`` gives; the keywords are those of ``onnxray dot``.

        The listing of an invalid graph is returned as it is.
        """
        options = settings({"around": around, "radius": radius})
        return b"".join(_native.print_model(self._handle, format, options)).decode()

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return f"<onnxray.Model inputs={self.inputs} outputs={self.outputs}>"


ModelSource: TypeAlias = Model | FilePath | bytes | _Serializable


def load(source: ModelSource) -> Model:
    """Opens a file, serialized bytes or an ``onnx.ModelProto``, leaving weights where they are."""
    if isinstance(source, Model):
        return source
    if isinstance(source, (str, os.PathLike)):
        return Model(_native.load(os.fsencode(source)))
    if isinstance(source, bytes):
        return Model(_native.parse(source))
    if not hasattr(source, "SerializeToString"):
        raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(source)}")
    return Model(_native.parse(source.SerializeToString()))
