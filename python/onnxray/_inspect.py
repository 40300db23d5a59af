"""Looking at models without running them. Keywords are the commands' flags."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from ._model import FilePath, ModelSource, load, settings
from ._report import Report, do_job

Names: TypeAlias = str | Sequence[str] | None


def do_task(name: str, model: ModelSource, path: FilePath = "", **options: Any) -> Report:
    return do_job(name, settings(options), load(model), path=path)


def info(model: ModelSource) -> Report:
    """The producer, opsets, interface, operators and parameters; see ``to_dict()``."""
    return do_task("info", model)


def find(
    model: ModelSource,
    names: Names = None,
    *,
    regex: str | None = None,
    op: Names = None,
    module: str | None = None,
    around: Names = None,
    radius: int | None = None,
) -> Report:
    """Tensors with their producers and consumers, or nodes, in ``rows``."""
    return do_task(
        "find", model, names=names, regex=regex, op=op, module=module, around=around, radius=radius
    )


def stats(
    model: ModelSource, *, regex: str | None = None, begin: int = 0, end: int | None = None
) -> Report:
    """Exact statistics of each weight in ``rows``, and ``findings`` for the odd ones."""
    return do_task("stats", model, regex=regex, begin=begin, end=end)


def compare(
    reference: ModelSource, candidate: ModelSource, *, weights: bool = True, columns: bool = False
) -> Report:
    """A finding for each edit between the two. The report is true only if there is none."""
    options = settings({"weights": weights, "columns": columns})
    return do_job("compare", options, load(reference), load(candidate))
