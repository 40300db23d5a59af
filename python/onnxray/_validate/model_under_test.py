"""The model under test: trained, or a small copy that PyTorch can run."""

import dataclasses
import importlib.util
from collections.abc import Iterator
from typing import Any

import torch

from .._export.caches import register_flattening_functions
from .._machine import raise_if_short
from .._native import Error
from .._text import first_line
from . import fitting, given, hub, repairs, shrink, weights
from .calls import Caller
from .fitting import Fit
from .libraries import Library, missing_package
from .overrides import overridden
from .request import Recipe
from .settings import Settings, parts, text_parts

# A copy with more weights than this takes over a minute to validate.
_MOST_WEIGHTS = 600_000_000
# Once a copy has been built and has refused its inputs, a large one seldom does better.
_MOST_WEIGHTS_AGAIN = 120_000_000
_LAYER_COUNTS = (2, 4, 8)
_MOST_REPAIRS = 6


class _TooLargeError(ValueError):
    pass


@dataclasses.dataclass
class ModelUnderTest:
    """``changes`` has each setting that differs from the published model's.

    ``untrained`` names the weights that a trained model's checkpoint lacks. ``repairs`` has the
    changes without which the library could not build or run the model.
    """

    library: Library
    task: str
    caller: Caller
    changes: dict[str, Any]
    untrained: list[str]
    repairs: dict[str, Any]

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


def _without_noise(settings: Settings) -> Settings:
    """Two runs of a speech model that draws noise cannot be compared."""
    return settings | {key: 0.0 for key in settings if key.startswith("noise_scale")}


def _candidates(library: Library, kind: Any) -> Iterator[Settings]:
    recipe, full = library.recipe, with_options(library, _without_noise(library.settings))
    if not recipe.trained:
        _without_timm(full)
        for _, part in parts(full):
            part.pop("quantization_config", None)
    if recipe.trained or recipe.full_size:
        yield full
        return
    for settings in shrink.candidates(
        _with_every_kind_of_layer(library, kind, full), full, same_inputs=bool(recipe.inputs)
    ):
        yield with_options(library, settings)


def _instantiate(
    library: Library, kind: Any, settings: Settings, most_weights: int
) -> tuple[Any, list[str]]:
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
        if count > most_weights:
            raise _TooLargeError(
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


def _check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device)
    except Exception as error:
        raise Error(f"--device {device}: PyTorch cannot use it: {first_line(error)}") from error


@dataclasses.dataclass
class _Trial:
    """One set of settings: the error from building its model, or else how that can be called."""

    settings: Settings
    failure: Exception | None = None
    fit: Fit = dataclasses.field(default_factory=lambda: Fit(None, []))
    untrained: list[str] = dataclasses.field(default_factory=list)
    repairs: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def rank(self) -> tuple[int, bool]:
        return self.fit.shortfall, self.failure is not None


def _try(library: Library, kind: Any, task: str, settings: Settings, most_weights: int) -> _Trial:
    try:
        model, untrained = _instantiate(library, kind, settings, most_weights)
    except Error:
        raise
    except ImportError as error:
        raise missing_package(library.recipe.model_id, error) from None
    except Exception as error:
        raise_if_short(error)
        return _Trial(settings, error)
    return _Trial(settings, None, fitting.fit(model, settings, task, library.recipe), untrained)


def _try_with_repairs(
    library: Library, kind: Any, task: str, settings: Settings, most_weights: int
) -> _Trial:
    best = latest = _try(library, kind, task, settings, most_weights)
    for _ in range(0 if library.recipe.trained else _MOST_REPAIRS):
        if not latest.fit.shortfall or isinstance(latest.failure, _TooLargeError):
            break
        errors = [latest.failure] if latest.failure else latest.fit.errors
        changed = repairs.repaired(latest.settings, errors)
        if changed is None or (changed := with_options(library, changed)) == latest.settings:
            break
        latest = _try(library, kind, task, changed, most_weights)
        latest.repairs = shrink.changes(settings, changed)
        best = min(best, latest, key=lambda trial: trial.rank)
    return best


def _explain(library: Library, kind: Any, trial: _Trial) -> Error:
    recipe, name = library.recipe, kind.__name__
    options = " under these --mop" if recipe.model_options else ""
    error = trial.failure or next(iter(trial.fit.errors), None)
    cause = first_line(error.__cause__ or error) if error else ""
    if isinstance(error, _TooLargeError):
        message = cause
    elif trial.failure:
        message = f"{library.name} cannot build {name} from this config{options}: {cause}"
    elif recipe.inputs:
        where = given.origin(recipe, trial.fit.refusals[0].given)
        return Error(f"{where}: {name}{options} refuses these inputs: {cause}")
    elif error:
        inputs = ", ".join(spec.name for spec in trial.fit.refusals[0].caller.layout.specs)
        message = f"the inputs that validate made ({inputs}) do not fit {name}{options}: {cause}"
        message += "; give your own with -i"
    else:
        message = f"validate cannot make the inputs of {name}; give your own with -i"
    explained = Error(f"{recipe.model_id}: {message}")
    explained.__cause__ = error
    return explained


def _most_weights(best: _Trial | None, recipe: Recipe) -> int:
    if best is None or best.failure or recipe.inputs:
        return _MOST_WEIGHTS
    return _MOST_WEIGHTS_AGAIN // 3 if best.fit.caller else _MOST_WEIGHTS_AGAIN


def create(library: Library) -> ModelUnderTest:
    recipe = library.recipe
    _check_device(recipe.device)
    configured(library)
    register_flattening_functions()
    task = recipe.task or library.infer_task()
    kind, best = library.model_class(task), None
    if kind.forward is torch.nn.Module.forward:
        raise Error(f"{recipe.model_id}: {kind.__name__} has no forward(), so nothing to export")
    for settings in _candidates(library, kind):
        if task == "text-classification":
            # A decoder finds the last token of a row by the padding.
            for part in text_parts(settings):
                if part.get("pad_token_id", 0) is None:
                    part["pad_token_id"] = 0
        most_weights = _most_weights(best, recipe)
        trial = _try_with_repairs(library, kind, task, settings, most_weights)
        best = trial if best is None or trial.rank < best.rank else best
        no_layout = not (best.failure or best.fit.refusals)
        if no_layout or (best.fit.caller and not best.fit.lacks_data):
            break
    assert best is not None
    if best.fit.caller is None:
        raise _explain(library, kind, best)
    changes = shrink.changes(library.settings, best.settings)
    return ModelUnderTest(library, task, best.fit.caller, changes, best.untrained, best.repairs)
