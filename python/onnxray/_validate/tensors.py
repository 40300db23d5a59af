"""Filling each kind of input in tasks.py with valid values."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch

from .dimensions import Dimensions
from .settings import merged_patches, text_parts, token_ids
from .tasks import Input

_LAST_TIMESTEP = 1000
_PAGE = 1000


class UnknownSizeError(ValueError):
    """The layout is for another kind of model."""


@dataclasses.dataclass
class Filler:
    dimensions: Dimensions
    generator: Any
    dtype: Any

    def fill(self, spec: Input, processed: Mapping[str, Any]) -> Any:
        tensor = processed[spec.name] if spec.kind == "processed" else self._made(spec)
        return tensor.to(self.dtype) if tensor.is_floating_point() else tensor

    def _made(self, spec: Input) -> Any:
        shape = tuple(self.dimensions[axis] for axis in spec.axes)
        if None in shape:
            raise UnknownSizeError(f"the config does not give the size of {spec.name}")
        return _KINDS[spec.kind](self, shape, "source" in spec.axes)

    def integers(self, limit: int, shape: tuple[int, ...]) -> Any:
        return torch.randint(limit, shape, generator=self.generator)

    def normal(self, shape: tuple[int, ...], source: bool) -> Any:
        """Each channel of an image has a mean of its own, which survives pooling."""
        noise = torch.randn(shape, generator=self.generator)
        means = (*shape[:-2], 1, 1)
        return noise + torch.randn(means, generator=self.generator) if len(shape) > 3 else noise

    def mask(self, shape: tuple[int, ...], source: bool) -> Any:
        """The first row is whole. An encoder's text is always padded on the right."""
        mask, side = torch.ones(shape, dtype=torch.int64), self.dimensions.sizes.padding
        for row in range(1, shape[0]) if side else ():
            mask[row, : min(row + 1, shape[1] - 1)] = 0
        return mask.flip(1) if source or side == "right" else mask

    def token(self, name: str) -> int | None:
        values = [part.get(name) for part in reversed(text_parts(self.dimensions.settings))]
        tokens = [value[0] if isinstance(value, list) and value else value for value in values]
        usable = range(self.dimensions.vocabulary())
        return next((token for token in tokens if type(token) is int and token in usable), None)

    def tokens(self, shape: tuple[int, ...], source: bool) -> Any:
        """Ordinary ones, since a special token may stand for an image or an end."""
        usable = torch.ones(self.dimensions.vocabulary(), dtype=torch.bool)
        usable[[n for n in token_ids(self.dimensions.settings) if 0 <= n < len(usable)]] = False
        choices = usable.nonzero()[:, 0]
        return choices[self.integers(len(choices), shape)]

    def sentence(self, shape: tuple[int, ...], source: bool) -> Any:
        """As a tokenizer gives it: some models pool at the end token, or find padding by its id."""
        tokens, mask = self.tokens(shape, source), self.mask(shape, source)
        if (padding := self.token("pad_token_id")) is not None:
            tokens[mask == 0] = padding
        if (end := self.token("eos_token_id")) is not None and shape[1] > 1:
            tokens[torch.arange(shape[0]), mask.cumsum(1).argmax(1)] = end
        return tokens

    def pixel_mask(self, shape: tuple[int, ...], source: bool) -> Any:
        mask = torch.ones(shape, dtype=torch.int64)
        if self.dimensions.sizes.padding:
            mask[1:2, shape[1] // 2 :] = 0
            mask[2:, :, shape[2] * 2 // 3 :] = 0
        return mask

    def boxes(self, shape: tuple[int, ...], source: bool) -> Any:
        """Left, top, right and bottom, in thousandths of the page."""
        corners = self.integers(_PAGE + 1, (*shape[:-1], 2, 2))
        return corners.sort(dim=-2).values.reshape(shape)

    def crop_mask(self, shape: tuple[int, ...], source: bool) -> Any:
        """The first crop is the whole image. The last column of crops ends in padding."""
        mask, columns = torch.ones(shape, dtype=torch.bool), self.dimensions.crops()[1]
        if columns > 1:
            mask[:, columns::columns, :, shape[3] // 2 :] = False
        return mask

    def audio_mask(self, shape: tuple[int, ...], source: bool) -> Any:
        """The frames of a window that the recording fills, in the type that Whisper's has."""
        return (torch.arange(shape[1]) < self.dimensions["audio_frames"]).int().expand(shape)


def _repeated(values: Callable[[Dimensions], Any]) -> Callable[[Filler, Any, bool], Any]:
    return lambda f, shape, _: torch.tensor(values(f.dimensions)).expand(shape).clone()


def _positions(f: Filler, shape: tuple[int, ...], source: bool) -> Any:
    return (f.mask(shape[-2:], source).cumsum(-1) - 1).clamp(min=0).expand(shape).clone()


_KINDS: dict[str, Callable[[Filler, Any, bool], Any]] = {
    "normal": Filler.normal,
    "tokens": Filler.tokens,
    "sentence": Filler.sentence,
    "mask": Filler.mask,
    "positions": _positions,
    "grid_positions": _positions,
    "segments": lambda f, shape, _: f.integers(2, shape).sort().values,
    "image_marks": lambda f, shape, _: torch.zeros(shape, dtype=torch.int64),
    "pixel_mask": Filler.pixel_mask,
    "boxes": Filler.boxes,
    "flags": lambda f, shape, _: torch.ones(shape, dtype=torch.bool),
    "indices": lambda f, shape, _: f.integers(2, shape),
    "crop_mask": Filler.crop_mask,
    "audio_mask": Filler.audio_mask,
    "audio_tokens": _repeated(lambda d: math.ceil(d["audio_frames"] / d["time_reduction"])),
    "grid": _repeated(Dimensions.grid),
    "merge_size": _repeated(lambda d: merged_patches(d.settings)),
    "image_size": _repeated(Dimensions.image),
    "cropped_size": _repeated(lambda d: [count * d["crop"] for count in d.crops()]),
    "points": lambda f, shape, _: f.integers(min(f.dimensions.image()), shape).float(),
    # -1 marks a point that only pads its object's list.
    "point_labels": lambda f, shape, _: f.integers(3, shape) - 1,
    "timestep": lambda f, shape, _: f.integers(_LAST_TIMESTEP, shape).float(),
    # Small, since the sine of a thousand times it must not be mostly rounding.
    "fraction": lambda f, shape, _: torch.rand(shape, generator=f.generator) / 8,
    "label": lambda f, shape, _: f.integers(f.dimensions["classes"], shape),
    "places": lambda f, shape, _: f.integers(8, shape).float(),
}
