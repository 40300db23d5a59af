"""ONNX models, held by the library."""

from __future__ import annotations

import os
from typing import Protocol, TypeAlias, Unpack

from . import _native
from ._keywords import DotOptions
from ._options import settings, shows_options

FilePath: TypeAlias = str | os.PathLike[str]


class _Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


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

    @shows_options("dot")
    def render(self, format: str = "pretty", **options: Unpack[DotOptions]) -> str:
        """What ``onnxray print FORMAT`` gives.

        The listing of an invalid graph is returned as it is.
        """
        chosen = settings("dot", options)
        return b"".join(_native.print_model(self._handle, format, chosen)).decode()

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


def load_runnable(source: ModelSource) -> Model:
    """The same, for a job that also takes an ``.ort`` file."""
    if isinstance(source, (str, os.PathLike)):
        return Model(_native.load(os.fsencode(source), True))
    return load(source)
