"""Writing changed copies of models."""

from __future__ import annotations

from typing import Unpack

from ._inspect import do_task
from ._keywords import ExtractOptions, LightenOptions, PartitionOptions, UnlightenOptions
from ._model import FilePath, ModelSource
from ._options import shows_options
from ._report import Report


@shows_options("lighten")
def lighten(model: ModelSource, output: FilePath, **options: Unpack[LightenOptions]) -> Report:
    """Writes the model without its large weights, and their statistics to ``output + ".stats"``.

    ``strip=False`` keeps metadata and doc strings, where exporters record the author's paths.
    """
    return do_task("lighten", model, options, output)


@shows_options("unlighten")
def unlighten(model: ModelSource, output: FilePath, **options: Unpack[UnlightenOptions]) -> Report:
    """Writes a lightened model with random weights that have the saved statistics."""
    return do_task("unlighten", model, options, output)


@shows_options("extract")
def extract(model: ModelSource, output: FilePath, **options: Unpack[ExtractOptions]) -> Report:
    """Writes the part from the tensors ``inputs`` to ``outputs``, or a module, as a model.

    ``types`` declares tensors whose type cannot be inferred: ``{"x": "float32[batch,3]"}``.
    """
    return do_task("extract", model, options, output)


@shows_options("partition")
def partition(model: ModelSource, output: FilePath, **options: Unpack[PartitionOptions]) -> Report:
    """Writes the model with a local function for each group of nodes, by default each layer."""
    return do_task("partition", model, options, output)
