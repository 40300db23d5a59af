"""Tells whether an ONNX model is right, wrong or slow, and where."""

import importlib.util
import os
from typing import TYPE_CHECKING, Any

from ._compatibility import NAMES as _LEGACY_NAMES
from ._edit import extract, lighten, partition, unlighten
from ._extras import import_with_extra
from ._inspect import compare, find, info, stats
from ._model import Model, load
from ._native import Error, ResourceError
from ._native import version as __version__
from ._pretty import pretty_onnx
from ._report import Finding, Report, RunError

if TYPE_CHECKING:
    from . import testing
    from ._compare import max_diff
    from ._describe import string_type
    from ._jobs import check, fix, run, sbs
    from ._tuning import precision, profile

__all__ = [
    "Error",
    "Finding",
    "Model",
    "Report",
    "ResourceError",
    "RunError",
    "__version__",
    "check",
    "compare",
    "extract",
    "find",
    "fix",
    "info",
    "lighten",
    "load",
    "max_diff",
    "partition",
    "precision",
    "pretty_onnx",
    "profile",
    "run",
    "sbs",
    "stats",
    "string_type",
    "testing",
    "unlighten",
]

# Some jobs import onnxruntime, or a library that does, and it would then report to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Loaded on first use: these need NumPy, which some commands never do, and the next ones an extra.
_WITH_NUMPY = {
    "max_diff": "_compare",
    "string_type": "_describe",
    "check": "_jobs",
    "fix": "_jobs",
    "run": "_jobs",
    "sbs": "_jobs",
    "precision": "_tuning",
    "profile": "_tuning",
}
_WITH_EXTRA = {
    "ExtendedReferenceEvaluator": "_evaluators.reference",
    "OnnxruntimeEvaluator": "_evaluators.runtime",
    "TorchOnnxEvaluator": "_evaluators.kernels",
    "optimize": "_optimize.job",
    "get_untrained_model_with_inputs": "_validate.api",
    "validate_model": "_validate.api",
    "make_dynamic_cache": "_export.caches",
    "make_encoder_decoder_cache": "_export.caches",
    "make_hybrid_cache": "_export.caches",
    "make_sliding_window_cache": "_export.caches",
    "make_static_cache": "_export.caches",
    "register_flattening_functions": "_export.caches",
    "CoupleInputsDynamicShapes": "_export.dynamic_shapes",
    "ModelInputs": "_export.dynamic_shapes",
    "all_dynamic_shapes_from_inputs": "_export.dynamic_shapes",
    "guess_dynamic_shapes_from_inputs": "_export.dynamic_shapes",
    "make_fake_with_dynamic_dimensions": "_export.dynamic_shapes",
    "onnx_generate": "_export.generate",
    "simple_loop_for": "_export.loops",
    "InputObserver": "_export.observer",
    "Patch": "_export.patches",
    "torch_export_patches": "_export.patches",
    "EagerDirectReplacementWithOnnx": "_export.replacement",
    "torch_export_rewrite": "_export.rewrite",
    "steal_forward": "_export.steal",
    "method_to_onnx": "_export.method",
    "to_onnx": "_export.to_onnx",
    **_LEGACY_NAMES,
}


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_with_extra(name, name)
    if not (module := _WITH_NUMPY.get(name) or _WITH_EXTRA.get(name)):
        raise AttributeError(f"module 'onnxray' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_with_extra(module, name), name))


def __dir__() -> list[str]:
    # help() gets every name that is listed.
    installed = all(map(importlib.util.find_spec, ("torch", "onnxscript")))
    return [*__all__, *(_WITH_EXTRA if installed else ())]
