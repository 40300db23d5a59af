"""Looking at models without running them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from ._keywords import CompareOptions, FindOptions, StatsOptions
from ._model import FilePath, ModelSource, load
from ._options import settings, shows_options
from ._report import Report, do_job


def do_task(
    name: str, model: ModelSource, options: Mapping[str, Any], path: FilePath = ""
) -> Report:
    return do_job(name, settings(name, options), load(model), path=path)


def info(model: ModelSource) -> Report:
    """The producer, opsets, interface, operators and parameters; see ``to_dict()``."""
    return do_task("info", model, {})


@shows_options("find")
def find(
    model: ModelSource, names: str | Sequence[str] | None = None, **options: Unpack[FindOptions]
) -> Report:
    """Tensors with their producers and consumers, or nodes, in ``rows``."""
    return do_task("find", model, {**options, "names": names})


@shows_options("stats")
def stats(model: ModelSource, **options: Unpack[StatsOptions]) -> Report:
    """Exact statistics of each weight in ``rows``, and ``findings`` for the odd ones."""
    return do_task("stats", model, options)


@shows_options("compare")
def compare(
    reference: ModelSource, candidate: ModelSource, **options: Unpack[CompareOptions]
) -> Report:
    """A finding for each edit between the two. The report is true only if there is none."""
    return do_job("compare", settings("compare", options), load(reference), load(candidate))
