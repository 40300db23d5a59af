"""The model under test: trained, or a small copy that PyTorch can run."""

import dataclasses
import functools
import importlib.util
from collections.abc import Iterator
from typing import Any

import torch

from .._export.caches import register_flattening_functions
from .._machine import raise_if_short
from .._native import Error
from .._text import first_line
from . import hub, plans, shrink, weights
from .calls import Caller
from .libraries import Library
from .overrides import overridden
from .request import Recipe, unknown
from .sets import make_set
from .settings import Settings, parts, text_parts
from .tasks import TASKS

# A copy with more weights than this takes over a minute to validate.
_MOST_WEIGHTS = 600_000_000
_LAYER_COUNTS = (2, 4, 8)


@dataclasses.dataclass
class ModelUnderTest:
    """``changes`` has each setting that differs from the published model's.

    ``untrained`` names the weights that a trained model's checkpoint lacks.
    """

    library: Library
    task: str
    caller: Caller
    changes: dict[str, Any]
    untrained: list[str]

    @property
    def model(self) -> Any:
        return self.caller.model


def with_options(library: Library, settings: Settings) -> Settings:
    aliases = getattr(getattr(library, "original", None), "attribute_map", {})
    return overridden(settings, library.recipe.model_options, aliases)


def configured(library: Library) -> Any:
    """The published config under ``--mop``."""
    settings = with_options(library, library.settings)
    try:
        return library.config(settings)
    except Error:
        raise
    except Exception as error:
        cause = first_line(error.__cause__ or error)
        raise Error(f"--mop: {library.name} refuses the changed config: {cause}") from error


def _without_weights(library: Library, kind: Any, settings: Settings) -> Any:
    with torch.device("meta"):
        return library.build(kind, library.config(settings))


def _with_every_kind_of_layer(library: Library, kind: Any, full: Settings) -> Settings:
    """Keeps enough layers to have every class of module, which may depend on a layer's number."""

    def classes(settings: Settings) -> set[type] | None:
        try:
            return {type(module) for module in _without_weights(library, kind, settings).modules()}
        except Exception:
            return None

    choices = [shrink.fewer_layers(full, count) for count in _LAYER_COUNTS]
    if choices[0] == full or (wanted := classes(full)) is None:
        return choices[0]
    return next((each for each in choices if (classes(each) or set()) >= wanted), full)


def _without_timm(settings: Settings) -> None:
    """transformers' own ResNet stands in for timm's where that is not installed."""
    backbone = settings.get("backbone_config") or {}
    is_resnet = str(backbone.get("backbone")).startswith("resnet")
    if is_resnet and not importlib.util.find_spec("timm"):
        indices = backbone.get("out_indices") or backbone.get("_out_indices") or [4]
        settings["backbone_config"] = {
            "model_type": "resnet",
            "out_indices": list(indices),
            "depths": [3, 4, 6, 3],
        }


def _candidates(library: Library, kind: Any) -> Iterator[Settings]:
    recipe, full = library.recipe, with_options(library, library.settings)
    if not recipe.trained:
        _without_timm(full)
        for _, part in parts(full):
            part.pop("quantization_config", None)
    if recipe.trained or recipe.full_size:
        yield full
        return
    for settings in shrink.candidates(_with_every_kind_of_layer(library, kind, full), full):
        yield with_options(library, settings)


def _instantiate(library: Library, kind: Any, settings: Settings) -> tuple[Any, list[str]]:
    recipe = library.recipe
    dtype, config = getattr(torch, recipe.dtype), library.config(settings)
    if recipe.trained:
        torch.manual_seed(recipe.seed)
        try:
            model, loading = library.load(kind, config, dtype)
        except OSError as error:
            raise hub.explain(recipe.model_id, error) from error
        return model.to(recipe.device).eval(), sorted(loading["missing_keys"])
    if not recipe.full_size:
        count = sum(each.numel() for each in _without_weights(library, kind, settings).parameters())
        if count > _MOST_WEIGHTS:
            raise ValueError(
                f"its copy still has {count:,} weights; --mop sets smaller sizes, "
                "and --same-as-trained builds it whole"
            )
    torch.manual_seed(recipe.seed)
    model = library.build(kind, config)
    weights.randomize(model, torch.Generator().manual_seed(recipe.seed))
    # Buffers such as RoPE's frequencies stay wide, as they do in a loaded model.
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if tensor.is_floating_point() and (tensor.requires_grad or "freq" not in name):
            tensor.data = tensor.data.to(dtype)
    return model.to(recipe.device).eval(), []


def _use_cache(config: Any, wanted: bool) -> None:
    if hasattr(config, "use_cache"):
        config.use_cache = wanted
    for name in getattr(config, "sub_configs", ()):
        _use_cache(getattr(config, name, None), wanted)


def _caller(model: Any, settings: Settings, task: str, recipe: Recipe) -> Caller:
    """Returns a caller for the first of the task's layouts that the model accepts."""
    refusals: list[str] = []
    cache_refusal = None
    for layout in TASKS[task].layouts:
        if not (caller := Caller(model, settings, layout, recipe)).fits():
            continue
        _use_cache(model.config, layout.cached)
        sizes = plans.example(layout, recipe.input_options)
        attempt = functools.partial(make_set, caller, plans.EXAMPLE, sizes)
        if not recipe.trained:
            weights.calibrate(model, attempt)
        if not (refusal := attempt().refusal):
            names = [spec.name for spec in layout.inputs]
            if wrong := [name for name in recipe.drop if name not in names]:
                raise unknown("input to drop", wrong[0], names)
            caller.cache_refusal = None if layout.cached else cache_refusal
            return caller
        cache_refusal = cache_refusal or (refusal if layout.cached and not layout.images else None)
        refusals.append(refusal)
    raise ValueError(refusals[0] if refusals else "its forward() takes other arguments")


def _check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device)
    except Exception as error:
        raise Error(f"--device {device}: PyTorch cannot use it: {first_line(error)}") from error


def create(library: Library) -> ModelUnderTest:
    recipe = library.recipe
    _check_device(recipe.device)
    configured(library)
    register_flattening_functions()
    task = recipe.task or library.infer_task()
    kind, failures = library.model_class(task), []
    for settings in _candidates(library, kind):
        if task == "text-classification":
            # A decoder finds the last token of a row by the padding.
            for part in text_parts(settings):
                if part.get("pad_token_id", 0) is None:
                    part["pad_token_id"] = 0
        try:
            model, untrained = _instantiate(library, kind, settings)
            caller = _caller(model, settings, task, recipe)
            changes = shrink.changes(library.settings, settings)
            return ModelUnderTest(library, task, caller, changes, untrained)
        except Error:
            raise
        except ImportError as error:
            raise Error(f"{recipe.model_id}: {' '.join(str(error).split())}") from error
        except Exception as error:
            raise_if_short(error)
            failures.append(error)
    blamed = " under these --mop" if recipe.model_options else ""
    raise Error(
        f"{recipe.model_id}: PyTorch cannot run {kind.__name__} for {task}{blamed}: "
        f"{first_line(failures[0].__cause__ or failures[0])}"
    ) from failures[0]
