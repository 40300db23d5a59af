"""Why a model is slow, what it loses in low precision, and a report as a page."""

from __future__ import annotations

import html
import json
import os
from collections.abc import Callable, Mapping
from typing import Any, Literal, Protocol, TypeAlias, Unpack, cast

from . import _native
from ._jobs import Inputs, _native_inputs, _settings, _SharedOptions
from ._model import FilePath, ModelSource, load
from ._native import Error
from ._report import Report

_Settings: TypeAlias = list[tuple[str, bytes]]
_Tensors: TypeAlias = "list[tuple[str, _native.Tensor | bytes]] | None"
_Model: TypeAlias = "_native.ModelHandle | None"
_Report: TypeAlias = "_native.ReportHandle"


class _Library(Protocol):
    """The functions of python/native/tuning.c."""

    def profile(
        self, options: _Settings, inputs: _Tensors, model: _Model, recording: bytes | None, /
    ) -> _Report: ...
    def compare_profiles(self, options: _Settings, a: _Report, b: _Report, /) -> _Report: ...
    def precision(
        self,
        options: _Settings,
        sets: list[_Tensors],
        model: _Model,
        quantized: _Model,
        path: bytes | None,
        /,
    ) -> _Report: ...
    def page(
        self, report: _Report | None, fields: str | None, write: Callable[[bytes], object], /
    ) -> None: ...


_library = cast(_Library, _native)


class ProfileOptions(_SharedOptions, total=False):
    top: int | None
    warmup: int | None
    repeat: int | None
    trace: FilePath | None


class PrecisionOptions(_SharedOptions, total=False):
    top: int | None
    to: Literal["float16", "bfloat16"] | None
    max_error: float | str | None
    memory: int | str | None


def _is_recording(source: object) -> bool:
    return isinstance(source, (str, os.PathLike)) and os.fspath(source).lower().endswith(".json")


def profile(
    model: ModelSource,
    other: ModelSource | None = None,
    *,
    inputs: Inputs = None,
    **options: Unpack[ProfileOptions],
) -> Report:
    """Times a model by node, operator and module, or tells where the time moved in ``other``.

    Either may be the path of a ``.json`` that ONNX Runtime's profiler wrote. One beside a model is
    read as that model's. ``inputs`` are as for :func:`run`.
    """
    settings, tensors = _settings(options, ProfileOptions), _native_inputs(inputs)
    sources = [each for each in (model, other) if each is not None]
    models = [load(each) for each in sources if not _is_recording(each)]
    recordings = [os.fsencode(cast(FilePath, each)) for each in sources if _is_recording(each)]
    count = max(len(models), len(recordings))
    if count == 2 and options.get("trace"):
        raise Error("trace shows one profile; leave it out when comparing two")
    reports = [
        _library.profile(
            settings,
            tensors,
            models[i]._handle if models else None,
            recordings[i] if recordings else None,
        )
        for i in range(count)
    ]
    return Report(_library.compare_profiles(settings, *reports) if count == 2 else reports[0])


def precision(
    model: ModelSource,
    quantized: ModelSource | None = None,
    *,
    inputs: Inputs = None,
    output: FilePath | None = None,
    **options: Unpack[PrecisionOptions],
) -> Report:
    """Finds what to keep in float32 in a 16-bit model, or which layers of ``quantized`` to exclude.

    ``inputs`` are as for :func:`run`, or a list of dictionaries or of files, each an input set.
    ``output`` receives the mixed model. The lists are ``report.to_dict()["node_block_list"]`` and
    ``["nodes_to_exclude"]``.
    """
    if isinstance(inputs, (list, tuple)) and all(
        isinstance(each, (Mapping, str, os.PathLike)) for each in inputs
    ):
        sets = list(inputs)
    else:
        sets = [] if inputs is None else [inputs]
    original, copy = load(model), None if quantized is None else load(quantized)
    handle = _library.precision(
        _settings(options, PrecisionOptions),
        [_native_inputs(each) for each in sets],
        original._handle,
        copy._handle if copy else None,
        None if output is None else os.fsencode(output),
    )
    return Report(handle)


def page(fields: Mapping[str, Any] | None, located: Report | None = None) -> str:
    """The HTML of ``fields``, as ``--json`` prints them, with the drawings of a report."""
    pieces: list[bytes] = []
    _library.page(
        None if located is None else located._handle,
        None if fields is None else json.dumps(fields, allow_nan=False, default=str),
        pieces.append,
    )
    return b"".join(pieces).decode()


def notebook_frame(report: Report) -> str:
    """The page in a frame, which keeps its style and its script apart from the notebook's."""
    return (
        f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(page(None, report))}" '
        'style="width: 100%; height: 640px; border: 0; resize: vertical"></iframe>'
    )
