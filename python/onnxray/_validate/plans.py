"""The sizes to try: around the example, and on both sides of each boundary in the config."""

import dataclasses
from collections.abc import Mapping
from typing import Literal

from .._export.patches.audio_chunks import CHUNK
from .request import Recipe
from .settings import Settings, audio_boundaries, boundaries, find, longest_text
from .tasks import Layout

EXAMPLE = "inputs"
# How far past its start a generation goes, so that it crosses a boundary in the middle.
GENERATED = 6
DOUBLED = 3
# The logits of more new tokens would take gigabytes. A long cache is cheap.
_LONGEST_PROMPT, _MOST_LOGITS = 600, 20_000_000
_LONG = 70
# Past two chunks of 64 tokens, in which many decoders scan.
_LONG_PROMPT = 131


@dataclasses.dataclass(frozen=True)
class Sizes:
    """``variant`` 0 is the size of image or sound that the config names, and 1 and 2 are others.
    ``DOUBLED`` is an image of twice the sides.

    ``exact`` sets the size of named axes, such as ``height`` or ``frames``, whatever the variant.
    ``given`` says which of the user's own calls the values come from.
    ``audio_frames`` is the length of the longest of the ``recordings``.
    """

    batch: int
    sequence: int
    past: int = 0
    source: int = 7
    images: int = 0
    variant: int = 0
    padding: Literal["left", "right"] | None = None
    exact: tuple[tuple[str, int], ...] = ()
    given: int = 0
    recordings: int = 0
    audio_frames: int = 45


def example(layout: Layout, options: Mapping[str, int]) -> Sizes:
    """Export freezes a size of 0 or 1. For a decoder, ``sequence_length`` is that of the cache."""
    batch = options.get("batch_size", 2)
    if not layout.cached:
        return Sizes(batch, options.get("sequence_length", 8))
    past, new = options.get("sequence_length", 5), options.get("sequence_length2", 3)
    images, recordings = 3 if layout.images else 0, 2 if layout.sounds else 0
    return Sizes(batch, new, past, images=images, recordings=recordings)


def _longest_prompt(settings: Settings) -> int:
    return min(_LONGEST_PROMPT, _MOST_LOGITS // int(find(settings, "vocab_size") or 1))


def _for_decoder(start: Sizes, settings: Settings, long: int) -> dict[str, Sizes]:
    def sized(batch: int, past: int, new: int, images: int = 0, padded: bool = False) -> Sizes:
        padding: Literal["left"] | None = "left" if padded else None
        images = images if start.images else 0
        return Sizes(batch, new, past, new + 4, images, start.variant, padding)

    plan = {
        "empty_cache": dataclasses.replace(start, past=0),
        "prompt": sized(1, 0, 11, images=1),
        "first_token": dataclasses.replace(sized(1, 0, 1), source=1 if start.images else 6),
        "decode": sized(1, 7, 1),
        "padded_prompt": sized(3, 0, 9, images=2, padded=True),
        "left_padded": sized(3, 6, 4, padded=True),
        "padded_decode": sized(2, 9, 1, padded=True),
        "long": sized(2, long - long // 3, long // 3),
        "long_prompt": sized(1, 0, min(_LONG_PROMPT, _longest_prompt(settings)), images=1),
    }
    for name, edge in boundaries(settings).items():
        plan[f"at_{name}"] = sized(1, edge - 1, 1)
        plan[f"after_{name}"] = sized(1, edge, 1)
        plan[f"across_{name}"] = sized(2, max(edge - 2, 1), 5)
        plan[f"past_{name}"] = sized(2, edge + 5, 3, padded=True)
        if edge <= _longest_prompt(settings):
            plan[f"prompt_past_{name}"] = sized(2, 0, edge + 7, images=1, padded=True)
    return plan


def _for_sounds(start: Sizes, settings: Settings) -> dict[str, Sizes]:
    """The example has every medium, and the sets of a decoder have no audio."""

    def sized(batch: int, recordings: int, frames: int, images: int = 0) -> Sizes:
        changed = dataclasses.replace(start, batch=batch, past=0, images=min(images, start.images))
        return dataclasses.replace(changed, recordings=recordings, audio_frames=frames)

    plan = {
        "audio": sized(1, 1, 64),
        "padded_audio": dataclasses.replace(sized(3, 4, 83), padding="left"),
    }
    if start.images:
        plan["audio_and_image"] = sized(1, 1, 27, images=1)
    for name, edge in audio_boundaries(settings, CHUNK).items():
        plan[f"at_audio_{name}"] = sized(2, 2, edge)
        # A feature extractor cuts a recording off at the end of a window.
        if name != "window":
            plan[f"after_audio_{name}"] = sized(1, 1, edge + 1)
            plan[f"past_audio_{name}"] = sized(2, 2, edge + 43)
    return plan


def _for_encoder(start: Sizes, settings: Settings, long: int) -> dict[str, Sizes]:
    def sized(batch: int, length: int, padding: Literal["left", "right"] | None = None) -> Sizes:
        return Sizes(batch, length, source=length + 1, variant=start.variant, padding=padding)

    plan = {
        "one_token": sized(1, 1),
        "padded": sized(3, 10, "right"),
        "left_padded": sized(3, 10, "left"),
        "long": sized(2, long),
    }
    for name, edge in boundaries(settings).items():
        if edge <= _longest_prompt(settings):
            plan[f"past_{name}"] = sized(2, 2 * edge + 3, "right")
    return plan


def plan(
    layout: Layout, start: Sizes, variants: list[int], settings: Settings, recipe: Recipe
) -> dict[str, Sizes]:
    """By the names that onnx-diagnostic gives its input sets, the example first."""
    step, limit = recipe.increment or 1, longest_text(settings)
    # Some models reserve their first two positions.
    long = max(min(_LONG, limit - 3), 3) if limit else _LONG
    larger = dataclasses.replace(
        start,
        batch=start.batch + 1,
        sequence=start.sequence + step,
        past=start.past and start.past + step,
        source=start.source + step,
        images=start.images and start.images + 1,
        recordings=start.recordings and start.recordings + 1,
        audio_frames=start.audio_frames + step,
    )
    others = {"batch1": dataclasses.replace(start, batch=1, images=min(start.images, 2))}
    others |= (_for_decoder if layout.cached else _for_encoder)(start, settings, long)
    if layout.sounds:
        others |= _for_sounds(start, settings)
    for variant in variants:
        name = ("native_size", "other_size", "odd_size", "doubled_size")[variant]
        others[name] = dataclasses.replace(start, variant=variant)
        if start.images:
            # Several images are padded to the largest, which would hide this one's size.
            others[f"{name}_alone"] = dataclasses.replace(
                others[name], batch=1, images=1, recordings=0
            )
    sizes = {EXAMPLE: start, "inputs2": larger} | {f"inputs_{n}": s for n, s in others.items()}
    return {
        name: each
        for name, each in sizes.items()
        if name == EXAMPLE or not limit or each.past + each.sequence <= limit
    }


def generation_start(start: Sizes, settings: Settings) -> Sizes:
    """A padded prompt that ends just before the nearest boundary."""
    limit = min(longest_text(settings) or _LONGEST_PROMPT, _longest_prompt(settings)) - GENERATED
    edges = [edge - GENERATED // 2 for edge in boundaries(settings).values()]
    length = min((edge for edge in edges if 4 <= edge <= limit), default=min(5, limit))
    return dataclasses.replace(start, past=0, sequence=max(length, 1), padding="left")
