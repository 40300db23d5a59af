"""Writing changed copies of models. Keywords are the commands' flags."""

from __future__ import annotations

from collections.abc import Mapping

from ._inspect import Names, do_task
from ._model import FilePath, ModelSource
from ._report import Report


def lighten(model: ModelSource, output: FilePath, *, strip: bool = True) -> Report:
    """Writes the model without its large weights, and their statistics to ``output + ".stats"``.

    ``strip=False`` keeps metadata and doc strings, where exporters record the author's paths.
    """
    return do_task("lighten", model, output, strip=strip)


def unlighten(model: ModelSource, output: FilePath, *, seed: int = 0) -> Report:
    """Writes a lightened model with random weights that have the saved statistics."""
    return do_task("unlighten", model, output, seed=seed)


def extract(
    model: ModelSource,
    output: FilePath,
    *,
    inputs: Names = None,
    outputs: Names = None,
    module: str | None = None,
    types: Mapping[str, str] | None = None,
) -> Report:
    """Writes the part from the tensors ``inputs`` to ``outputs``, or a module, as a model.

    ``types`` declares tensors whose type cannot be inferred: ``{"x": "float32[batch,3]"}``.
    """
    declared = [f"{name}={type_}" for name, type_ in (types or {}).items()]
    return do_task(
        "extract", model, output, module=module, type=declared, to=outputs, **{"from": inputs}
    )


def partition(
    model: ModelSource,
    output: FilePath,
    *,
    regex: str | None = None,
    meta_prefix: str | None = None,
    module: str | None = None,
) -> Report:
    """Writes the model with a local function for each group of nodes, by default each layer."""
    return do_task("partition", model, output, regex=regex, meta_prefix=meta_prefix, module=module)
