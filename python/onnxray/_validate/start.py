"""The entry point of validation. It checks the request before torch takes seconds to load."""

import datetime
import os
import platform
from collections.abc import Callable
from typing import Any

from .._extras import MissingExtraError, import_with_extra, require
from .._machine import raise_if_short
from .._native import Error
from .._report_builder import note
from .._text import first_line
from . import hub
from .outcome import Outcome
from .request import Recipe, Request, listed
from .settings import Settings

_PACKAGES = {"modelbuilder": "onnxruntime_genai", "custom": "experimental_experiment"}


def read_config(recipe: Recipe) -> tuple[Settings, str]:
    require("validate", "torch", "huggingface_hub")
    saved, subfolder = hub.read_config(recipe)
    require(recipe.model_id, hub.library_of(saved))
    return saved, subfolder


def open_model(recipe: Recipe) -> Any:
    """The library that makes this model, with its settings read."""
    saved, subfolder = read_config(recipe)
    libraries = import_with_extra("_validate.libraries", "validate")
    return libraries.open_library(recipe, saved, subfolder)


def identity(request: Request) -> dict[str, Any]:
    """The keys that tell this row of a log from others."""
    recipe = request.recipe
    keys = {
        "DATE": datetime.datetime.now().isoformat(timespec="seconds"),
        "model_id": recipe.model_id,
        "model_name": recipe.model_id,
        "model_trained": recipe.trained,
        "model_subfolder": recipe.subfolder,
        "model_options": listed(recipe.model_options),
        "model_inputs_options": listed(recipe.input_options),
        "suite": "validate",
        "machine": platform.machine(),
        "device": recipe.device,
        "dtype": recipe.dtype,
        "dynamic": 1,
        "exporter": request.exporter,
        "opt_patterns": request.optimization or "ir",
        "export_exporter": request.exporter,
        "export_optimization": request.optimization or "ir",
        "export_options": listed(request.exporter_options),
        "version_runtime": request.runtime,
    }
    return {key: value for key, value in keys.items() if value not in (None, "")}


def use_of_onnxruntime(request: Request) -> str | None:
    """The flag that needs ONNX Runtime's Python package, or None if its library is enough."""
    if not request.exporter or request.exporter.startswith("export-"):
        return None
    if request.quantization:
        return "--quantize"
    if request.fusions:
        return "--ortfusiontype"
    if request.optimization == "slim":
        # Without it, onnxslim folds no constants and does not say so.
        return "--opt slim"
    return None


def _prepare(request: Request) -> None:
    if purpose := use_of_onnxruntime(request):
        require(purpose, "onnxruntime")
    if package := _PACKAGES.get(str(request.exporter)):
        require(f"--export {request.exporter}", package)
    if request.engine:
        import_with_extra("_validate.engines", "validate").require_engine(request)
    if request.folder:
        try:
            os.makedirs(request.folder, exist_ok=True)
        except OSError as error:
            raise Error(f"{request.folder}: cannot write: {error.strerror}") from error


def validate(
    request: Request, progress: Callable[[str, float | None], None]
) -> tuple[Outcome, Any]:
    """Returns the outcome, and its Validation or None. With ``quiet``, an error becomes a key."""
    outcome, validation = Outcome(request.recipe.model_id, summary=identity(request)), None
    try:
        saved, subfolder = read_config(request.recipe)
        _prepare(request)
        steps = import_with_extra("_validate.steps", "validate")
        validation = steps.Validation(request, outcome, progress)
        validation.run(saved, subfolder)
        return validation.outcome, validation
    except Exception as error:
        if not request.quiet:
            raise_if_short(error)
            if isinstance(error, Error | MissingExtraError) or request.verbose > 1:
                raise
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise Error(f"{outcome.model_id}: {cause}; -v 2 shows the traceback") from error
        step = "validate" if validation and validation.under_test else "create"
        outcome.summary[f"ERR_{step}"] = first_line(error)
        reason = "validation_stopped" if step == "validate" else "model_not_created"
        outcome.findings.append(note(reason, first_line(error)))
        outcome.unchecked.append(reason)
        return outcome, validation
