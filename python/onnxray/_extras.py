"""Importing the parts that need an optional dependency."""

import importlib
from types import ModuleType

_TORCH_EXTRA = ("torch", "transformers", "onnx", "onnx_ir", "onnxscript", "huggingface_hub")


class MissingExtraError(ImportError):
    pass


def import_with_extra(module: str, purpose: str) -> ModuleType:
    """Imports a module of this package; if it lacks a dependency, says how to install that."""
    try:
        return importlib.import_module(f"onnxray.{module}")
    except ModuleNotFoundError as error:
        missing = (error.name or "").partition(".")[0]
        if missing not in _TORCH_EXTRA:
            raise
        raise MissingExtraError(
            f"{purpose} needs {missing}; run `pip install torch transformers onnx onnxscript`"
        ) from None
