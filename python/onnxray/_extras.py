"""Importing the parts that need an optional dependency."""

import importlib
from types import ModuleType

_TORCH = ("torch", "transformers", "onnx", "onnx_ir", "onnxscript", "huggingface_hub")
_PACKAGES = dict.fromkeys(_TORCH, "torch transformers onnx onnxscript") | {
    "xlsxwriter": "XlsxWriter"
}


class MissingExtraError(ImportError):
    pass


def import_with_extra(module: str, purpose: str) -> ModuleType:
    """Imports a module of this package; if it lacks a dependency, says how to install that."""
    try:
        return importlib.import_module(f"onnxray.{module}")
    except ModuleNotFoundError as error:
        missing = (error.name or "").partition(".")[0]
        if missing not in _PACKAGES:
            raise
        advice = f"run `pip install {_PACKAGES[missing]}`"
        raise MissingExtraError(f"{purpose} needs {missing}; {advice}") from None
