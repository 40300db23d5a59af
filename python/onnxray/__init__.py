"""Tells whether an ONNX model is right or wrong, and where."""

from ._compare import max_diff
from ._describe import string_type
from ._jobs import run, sbs
from ._model import Model, load
from ._native import Error
from ._native import version as __version__
from ._report import Finding, Report, RunError

__all__ = [
    "Error",
    "Finding",
    "Model",
    "Report",
    "RunError",
    "__version__",
    "load",
    "max_diff",
    "run",
    "sbs",
    "string_type",
]
