"""The layouts of inputs to try on a model: its task's, its signature's and its processor's."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from . import media, processors, signature
from .request import Recipe
from .settings import Settings
from .tasks import DECODERS, PROMPT_SOUNDS, TASKS, TEXT_EXTRAS, Layout

# Each combination costs a call of the model.
_MOST_COMBINATIONS = 24


def _combinations(model: Any, settings: Settings, names: Iterable[str]) -> list[Layout]:
    names = list(dict.fromkeys(names))
    choices = [
        signature.usual(name) + signature.documented(model, name, settings) for name in names
    ]
    extras = [spec for spec in TEXT_EXTRAS if "input_ids" in names and spec.name not in names]
    combinations = itertools.islice(itertools.product(*choices), _MOST_COMBINATIONS)
    return [Layout((*specs, *extras)) for specs in combinations if specs]


def _essential(model: Any) -> list[str]:
    """The required arguments, and the main one. Many models inherit a wrong ``main_input_name``."""
    names, required = list(signature.parameters(model)), signature.required(model)
    main = getattr(model, "main_input_name", None)
    essential = required or ([main] if main in names else names[:1])
    decodes = "decoder_input_ids" in names and "encoder_outputs" in names
    return [*essential, "decoder_input_ids"] if decodes else essential


def _known_data(model: Any, settings: Settings) -> list[str]:
    """Images that stand in the text as tokens need a layout that places them."""
    placed = media.has_token(settings, "image")
    names = [name for name in signature.data_arguments(model) if signature.usual(name)]
    return [name for name in names if "mask" not in name and (name == "input_ids" or not placed)]


def _with_sounds(model: Any, settings: Settings, layouts: Iterable[Layout]) -> list[Layout]:
    """The decoders among these layouts with audio in their text, if the model takes that."""
    sounds = PROMPT_SOUNDS.get(settings.get("model_type", ""))
    if not (sounds and media.has_token(settings, "audio") and model.can_generate()):
        return []
    return [layout._replace(sounds=sounds) for layout in layouts if layout.cached]


def to_try(model: Any, settings: Settings, task: str, recipe: Recipe) -> Iterator[Layout]:
    """Those that feed the most come first."""
    own = TASKS[task].layouts
    if not TASKS[task].families:
        yield from own
        return
    essential, data = _essential(model), _known_data(model, settings)
    richest = _combinations(model, settings, [*essential, *data])
    listed = {spec.name for layout in own for spec in layout.specs}
    if set(data) - listed and not any(layout.cached for layout in own):
        yield from richest
    with_images = [layout for layout in own if layout.images]
    yield from _with_sounds(model, settings, with_images)
    yield from with_images
    if with_images:
        yield from processors.prompt_layouts(model, settings, recipe)
    yield from _with_sounds(model, settings, DECODERS)
    yield from (layout for layout in own if not layout.images)
    if "logits_to_keep" in signature.parameters(model) and "decoder_input_ids" not in essential:
        yield from DECODERS
    yield from richest
    yield from processors.plain_layouts(model, settings, recipe)
    yield from _combinations(model, settings, essential)
