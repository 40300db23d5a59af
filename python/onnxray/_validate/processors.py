"""Inputs that a model's own image processor or feature extractor makes from noise."""

import contextlib
import dataclasses
import functools
import importlib
import posixpath
from collections.abc import Iterator
from typing import Any

import torch

from .._machine import raise_if_short
from .._native import Error
from . import hub, signature
from .dimensions import Dimensions
from .plans import Sizes
from .request import Recipe
from .settings import Settings, find, is_count
from .tasks import MIXED_PROMPT, TEXT, Input, Layout

# A processor's setting, and the model's that it must equal.
_SHARED = {
    "patch_size": ("patch_size",),
    "temporal_patch_size": ("temporal_patch_size",),
    "merge_size": ("spatial_merge_size",),
    "image_grid_pinpoints": ("image_grid_pinpoints",),
    "num_mel_bins": ("num_mel_bins",),
}
_SIDES = ("size", "crop_size", "max_image_size")
_SIDE_KEYS = {"height", "width", "shortest_edge", "longest_edge"}
# A larger number under these keys counts pixels, not a side.
_LONGEST_SIDE = 3000


@dataclasses.dataclass(frozen=True)
class _Medium:
    """How transformers names things for images or for sound."""

    word: str
    table: str
    axis: str


_IMAGE = _Medium("image_processor", "image_processing_auto.IMAGE_PROCESSOR", "patches")
_SOUND = _Medium("feature_extractor", "feature_extraction_auto.FEATURE_EXTRACTOR", "frames")


def _saved(medium: _Medium, recipe: Recipe) -> Settings:
    for name in ("processor_config.json", "preprocessor_config.json"):
        settings = hub.read(recipe, posixpath.join(recipe.subfolder or "", name))
        settings = settings.get(medium.word, settings)
        if isinstance(settings, dict) and f"{medium.word}_type" in settings:
            return settings
    return {}


def _class_names(medium: _Medium, saved: Settings, config: Any) -> list[str]:
    """Those that need no torchvision come first. A part has the processor of its whole model."""
    module, _, table = medium.table.partition(".")
    auto = importlib.import_module(f"transformers.models.auto.{module}")
    defaults = getattr(auto, f"{table}_MAPPING_NAMES")
    family = type(config).__module__.rpartition(".configuration_")[2]
    found = saved.get(f"{medium.word}_type") or defaults.get(
        config.model_type, defaults.get(family)
    )
    names = found.values() if isinstance(found, dict) else [found] if isinstance(found, str) else ()
    return [each for name in names for each in (f"{name.removesuffix('Fast')}Pil", name)]


def _fitted(defaults: Settings, settings: Settings) -> Settings:
    """The processor's settings for this copy of the model, whose images may be smaller."""
    changes = {
        key: value
        for key, keys in _SHARED.items()
        if type(value := find(settings, *keys)) is type(defaults.get(key)) and value
    }
    if is_count(side := find(settings, "image_size")):
        for key in (key for key in _SIDES if isinstance(defaults.get(key), dict)):
            old = {name: size for name, size in defaults[key].items() if size}
            if old.keys() <= _SIDE_KEYS and max(old.values(), default=0) < _LONGEST_SIDE:
                changes[key] = dict.fromkeys(old, side)
    return defaults | changes


def _load(medium: _Medium, model: Any, settings: Settings, recipe: Recipe) -> Any:
    library, saved = importlib.import_module("transformers"), _saved(medium, recipe)
    for name in _class_names(medium, saved, model.config):
        with contextlib.suppress(AttributeError, ImportError):
            kind = getattr(library, name)
            defaults = kind.from_dict(saved).to_dict()
            return kind.from_dict(defaults if recipe.trained else _fitted(defaults, settings))
    return None


def _process(
    processor: Any, count_axis: str, dimensions: Dimensions, generator: Any
) -> dict[str, Any]:
    count = dimensions[count_axis]
    if rate := getattr(processor, "sampling_rate", None):
        sounds = torch.randn(count, dimensions["samples"], generator=generator) / 4
        made = processor(list(sounds.numpy()), sampling_rate=rate, return_tensors="pt")
    else:
        shape = (count, 3, *dimensions.image())
        images = list(torch.randint(256, shape, generator=generator, dtype=torch.uint8).numpy())
        made = processor(images, return_tensors="pt")
    return {name: each for name, each in made.items() if torch.is_tensor(each)}


def _axes(shapes: list[Any], count_axis: str, medium: _Medium) -> tuple[str | int, ...]:
    """``shapes`` are for one item, for two, and for one of each other size."""
    one, two, *others = shapes
    names: list[str | int] = []
    for axis, size in enumerate(one):
        if any(other[axis] != size for other in others):
            picture = medium is _IMAGE and len(one) > 3 and axis >= len(one) - 2
            names.append(("height", "width")[axis - len(one)] if picture else medium.axis)
        elif two[axis] != size:
            names.append(count_axis if size == 1 else medium.axis)
        else:
            names.append(size)
    return tuple(names)


def _layout(
    medium: _Medium, count_axis: str, model: Any, settings: Settings, recipe: Recipe
) -> Layout | None:
    """What the processor makes and the model takes, or None if there is no such thing."""
    trials = [(1, 0), (2, 0), (1, 1), (1, 2)]
    sizes = [Sizes(count, 1, images=count, variant=variant) for count, variant in trials]
    try:
        if (processor := _load(medium, model, settings, recipe)) is None:
            return None
        source = functools.partial(_process, processor, count_axis)
        made = [source(Dimensions(settings, each, {}), torch.Generator()) for each in sizes]
        specs = tuple(
            Input(name, "processed", _axes([each[name].shape for each in made], count_axis, medium))
            for name in made[0]
            if name in signature.parameters(model)
        )
    except Error:
        raise
    except ImportError:
        return None
    except Exception as error:
        raise_if_short(error)
        # A processor may raise any exception for a setting that it does not take.
        return None
    return Layout(specs, source=source) if specs else None


def prompt_layouts(model: Any, settings: Settings, recipe: Recipe) -> Iterator[Layout]:
    """For a decoder whose images stand in its text."""
    if found := _layout(_IMAGE, "images", model, settings, recipe):
        yield Layout(MIXED_PROMPT, cached=True, images=found.inputs, source=found.source)


def plain_layouts(model: Any, settings: Settings, recipe: Recipe) -> Iterator[Layout]:
    """For a model that takes a batch of images or sounds, with a text for each or without."""
    modalities = str(getattr(model, "input_modalities", ""))
    for medium in (_SOUND, _IMAGE) if "audio" in modalities else (_IMAGE, _SOUND):
        if found := _layout(medium, "batch", model, settings, recipe):
            names = {spec.name for spec in found.inputs}
            text = tuple(spec for spec in TEXT if spec.name not in names)
            target = Input("decoder_input_ids", "tokens", ("batch", "sequence"))
            for more in (text, (target,), ()):
                yield found._replace(inputs=(*found.inputs, *more))
