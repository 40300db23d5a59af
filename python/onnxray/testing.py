"""Assertions for a test suite."""

from __future__ import annotations

from typing import Any, Unpack

from ._data import Inputs
from ._jobs import sbs
from ._keywords import SbsOptions
from ._model import ModelSource
from ._options import shows_options

__all__ = ["assert_same"]


@shows_options("sbs")
def assert_same(
    reference: ModelSource | Any,
    candidate: ModelSource,
    inputs: Inputs = None,
    **options: Unpack[SbsOptions],
) -> None:
    """Raises ``AssertionError``, with the report of :func:`onnxray.sbs`, unless the two agree.

    Models that could not be compared do not pass.
    """
    __tracebackhide__ = True
    if not (report := sbs(reference, candidate, inputs, **options)):
        raise AssertionError(str(report))
