"""Why a model is slow, and what it loses in low precision."""

from __future__ import annotations

import contextlib
import os
from typing import Unpack, cast

from . import _native
from ._data import Inputs, read_data
from ._jobs import run_settings
from ._keywords import PrecisionOptions, ProfileOptions
from ._model import FilePath, ModelSource, load
from ._native import Error
from ._options import shows_options
from ._report import Report, do_job


def _is_recording(source: object) -> bool:
    return isinstance(source, (str, os.PathLike)) and os.fspath(source).lower().endswith(".json")


@shows_options("profile")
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
    settings = run_settings("profile", options)
    sources = [model] if other is None else [model, other]
    models = [load(each) for each in sources if not _is_recording(each)]
    recordings = [cast(FilePath, each) for each in sources if _is_recording(each)]
    count = max(len(models), len(recordings))
    if count == 2 and options.get("trace"):
        raise Error("trace shows one profile; leave it out when comparing two")
    with contextlib.ExitStack() as scope:
        data = read_data(inputs, len(models[0].inputs) if models else 0, scope, again=count == 2)
        reports = [
            do_job(
                "profile",
                settings,
                models[i] if models else None,
                data=data,
                path=recordings[i] if recordings else None,
            )
            for i in range(count)
        ]
    if count == 1:
        return reports[0]
    return Report(_native.compare_profiles(settings, reports[0]._handle, reports[1]._handle))


@shows_options("precision")
def precision(
    model: ModelSource,
    quantized: ModelSource | None = None,
    *,
    inputs: Inputs = None,
    output: FilePath | None = None,
    **options: Unpack[PrecisionOptions],
) -> Report:
    """Finds what to keep in float32 in a 16-bit model, or which layers of ``quantized`` to exclude.

    ``inputs`` are as for :func:`run`. Of many samples, a few choose and the rest confirm.
    ``output`` receives the mixed model. The lists are ``report.to_dict()["node_block_list"]`` and
    ``["nodes_to_exclude"]``.
    """
    original, copy = load(model), None if quantized is None else load(quantized)
    settings = run_settings("precision", options)
    with contextlib.ExitStack() as scope:
        data = read_data(inputs, len(original.inputs), scope, again=True)
        return do_job("precision", settings, original, copy, data=data, path=output)
