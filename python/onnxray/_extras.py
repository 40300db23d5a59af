"""Importing the parts that need an optional dependency."""

import importlib
import importlib.util
from types import ModuleType

_WHEELS = {
    **dict.fromkeys(("onnx", "onnx_ir", "onnxscript"), "onnx onnxscript"),
    **dict.fromkeys(
        ("torch", "transformers", "huggingface_hub"), "torch transformers onnx onnxscript"
    ),
    **dict.fromkeys(("soundfile", "soxr"), "soundfile soxr"),
    "PIL": "Pillow",
    "dask": "distributed",
    "diffusers": "diffusers",
    "distributed": "distributed",
    "duckdb": "duckdb XlsxWriter",
    "onnxruntime": "onnxruntime",
    "onnxruntime_genai": "onnxruntime-genai",
    "onnxsim": "onnxsim",
    "onnxslim": "onnxslim",
    "tokenizers": "tokenizers",
    "xlsxwriter": "XlsxWriter",
}


class MissingExtraError(ImportError):
    pass


def _missing(purpose: str, package: str) -> MissingExtraError:
    wheels = _WHEELS.get(package)
    if package == "onnxruntime_genai" and importlib.util.find_spec("onnxruntime"):
        # It depends on onnxruntime, which would overwrite onnxruntime-gpu and its like.
        wheels = f"--no-deps {wheels}"
    advice = f"run `pip install {wheels}`" if wheels else "install it from its author's repository"
    return MissingExtraError(f"{purpose} needs {package}; {advice}")


def require(purpose: str, *packages: str) -> None:
    """Says how to install the first that is missing, and imports none."""
    for package in packages:
        if not importlib.util.find_spec(package):
            raise _missing(purpose, package)


def import_with_extra(module: str, purpose: str) -> ModuleType:
    """Imports a module of this package; if it lacks a dependency, says how to install that."""
    try:
        return importlib.import_module(f"onnxray.{module}")
    except ModuleNotFoundError as error:
        missing = (error.name or "").partition(".")[0]
        if missing not in _WHEELS:
            raise
        raise _missing(purpose, missing) from None
