"""Images: picks the input, and fits each picture to it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._extras import require
from . import pretrained
from .answers import Answers, Array, RefusalError, UnreadableError, sample
from .image_config import family, steps_of
from .request import Request, Slot, read_config
from .scaling import Scaling, cast_exactly

if TYPE_CHECKING:
    from PIL.Image import Image

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_LIKELY = re.compile("image|img|pixel|photo|picture|frame", re.IGNORECASE)
_UNLIKELY = re.compile("mask|past|cache|state", re.IGNORECASE)
_BILINEAR = 2
# With free sides, an image above the first size gets sides that strided networks accept.
_SMALL, _LONGEST, _STRIDE = 256, 1024, 32
_MOST_PIXELS = 1 << 26


@dataclass(frozen=True)
class _Form:
    slot: Slot
    # The order of the axes, such as NCHW.
    axes: str

    def size(self, axis: str) -> int | None:
        return dict(zip(self.axes, self.slot.dims or (), strict=False)).get(axis)

    @property
    def fits(self) -> bool:
        if "C" not in self.axes:
            return (self.size("H") or 0) > 1 and (self.size("W") or 0) > 1
        channels = [*_MODES, None] if "N" in self.axes else [*_MODES]
        return self.size("C") in channels and 1 not in (self.size("H"), self.size("W"))


def _form_of(slot: Slot) -> _Form | None:
    if not (slot.is_float or slot.is_integer):
        return None
    # Models that take bytes mostly come from TensorFlow, which puts the channels last.
    batched = ["NHWC", "NCHW"] if slot.type == "uint8" else ["NCHW", "NHWC"]
    orders = {4: batched, 3: ["CHW", "HWC", "NHW"]}.get(4 if slot.dims is None else len(slot.dims))
    forms = [form for axes in orders or () if (form := _Form(slot, axes)).fits]
    return max(forms, key=lambda form: (form.size("C") == 3, bool(form.size("C"))), default=None)


def _takes_file(slot: Slot) -> bool:
    return slot.type == "uint8" and slot.dims in ((None,), (1, None))


def _own_size(height: int, width: int, has_skips: bool) -> tuple[int, int]:
    if max(height, width) <= _SMALL and not has_skips:
        return height, width
    factor = min(1, _LONGEST / max(height, width)) / _STRIDE
    return max(round(height * factor), 1) * _STRIDE, max(round(width * factor), 1) * _STRIDE


def _resized(image: Image, height: int, width: int, resample: int) -> Image:
    if height * width > _MOST_PIXELS:
        raise UnreadableError(f"resizing would give it {height}x{width} pixels, which is too many")
    return image.resize((width, height), resample)


class Reader:
    def __init__(self, request: Request) -> None:
        self.request = request
        slots = [
            slot for slot in request.choices if request.name or not _UNLIKELY.search(slot.name)
        ]
        forms = [form for slot in slots if (form := _form_of(slot))]
        self.file_slot = None if forms else next(filter(_takes_file, slots), None)
        if self.file_slot:
            return
        if not forms:
            raise UnreadableError(f"the model has no {request.noun} that takes an image")
        require("reading images", "PIL")
        self.form = max(
            forms,
            key=lambda form: (bool(_LIKELY.search(form.slot.name)), form.size("C") == 3),
        )
        self.slot = self.form.slot
        if len(forms) > 1:
            request.note(f"images go to {self.slot.name}; -i NAME=FILE picks another input")
        self._read_settings()

    def _read_settings(self) -> None:
        request = self.request
        path = request.find("preprocessor_config.json", "preprocessor")
        config = read_config(path)
        if "sampling_rate" in config:
            config = {}
        self.steps = steps_of(config) if config else None
        scaling = Scaling(Fraction(1, 255)) if not self.steps else self.steps.scaling
        self.channels = self.form.size("C") or (3 if "C" in self.form.axes else 1)
        flipped = bool(self.steps and self.steps.flipped)
        order = request.options.get("channels", "bgr" if flipped else "rgb").lower()
        if order not in ("rgb", "bgr"):
            raise RefusalError(f"--channels takes rgb or bgr, not '{order}'")
        self.flipped = order == "bgr" and self.channels > 1
        if self.slot.is_integer:
            scaling = Scaling()
        elif self.flipped:
            scaling = Scaling(scaling.scale, scaling.mean[::-1], scaling.std[::-1])
        self.scaling = scaling.with_flags(request, self.channels)
        if {len(self.scaling.mean), len(self.scaling.std)} - {1, self.channels}:
            raise RefusalError(
                f"the mean and std of {path} do not fit the {self.channels} channels of "
                f"{self.slot.name}; --mean and --std replace them"
            )
        flags = [f"--{flag}" for flag in ("scale", "mean", "std", "channels")]
        used = ", ".join(flag for flag in flags if flag[2:] in request.options)
        self.source = f"; {', '.join(flags)} or --preprocessor change that"
        if path and config:
            self.source = f", as {path.name} says" + (f" but for {used}" if used else "")
        self.processor: Any = self._processor(config) if config and not self.steps else None

    def _processor(self, config: dict[str, Any]) -> Any:
        options, changes = self.request.options, dict[str, Any]()
        if "scale" in options or self.slot.is_integer:
            changes |= {"do_rescale": True, "rescale_factor": float(self.scaling.scale)}
        for flag, numbers in (("mean", self.scaling.mean), ("std", self.scaling.std)):
            if flag in options or self.slot.is_integer:
                each = np.broadcast_to(numbers, self.channels)[:: -1 if self.flipped else 1]
                changes |= {"do_normalize": True, f"image_{flag}": each.tolist()}
        return pretrained.processor(f"{family(config)}ImageProcessorPil", config | changes)

    def read(self, path: Path) -> Answers:
        if slot := self.file_slot:
            self.request.note(f"{slot.name}: the bytes of each image file, not decoded")
            content = np.frombuffer(path.read_bytes(), np.uint8)
            if not content.size:
                raise UnreadableError("it is empty")
            yield sample({slot.name: content if slot.dims == (None,) else content[None]})
            return
        from .image_files import open_image

        configured = bool(self.steps or self.processor)
        image = open_image(path, _MODES[self.channels], configured, self.request)
        arrays = self._by_transformers(image) if self.processor else self._by_steps(image)
        yield sample(arrays)

    def _laid_out(self, pixels: Array) -> Array:
        """From HWC to the input's axes and type."""
        dropped = [axis for axis in "NC" if axis not in self.form.axes]
        order = ["NHWC".index(axis) for axis in [*dropped, *self.form.axes]]
        return cast_exactly(pixels[None].transpose(order)[(0,) * len(dropped)], self.slot)

    def _ordered(self, pixels: Array) -> Array:
        return pixels[..., [2, 1, 0, 3][: self.channels]] if self.flipped else pixels

    def _by_transformers(self, image: Image) -> dict[str, Array]:
        results = dict(self.processor(image, return_tensors="np"))
        name = type(self.processor).__name__
        pixels = results.pop("pixel_values", np.empty(0))
        if pixels.shape[:2] != (1, self.channels) or pixels.ndim != 4:
            raise RefusalError(f"{name} does not give the one image that {self.slot.name} takes")
        self.request.note(f"{self.slot.name}: images prepared by transformers' {name}{self.source}")
        others = [slot for slot in self.request.open if slot.name in results]
        return {
            self.slot.name: self._laid_out(self._ordered(pixels[0].transpose(1, 2, 0))),
            **{slot.name: slot.cast(results[slot.name]) for slot in others},
        }

    def _by_steps(self, image: Image) -> dict[str, Array]:
        image, sizing = self._sized(image)
        pixels = self._ordered(np.atleast_3d(np.asarray(image)))
        colors = "gray" if self.channels == 1 else image.mode
        colors = colors.replace("RGB", "BGR") if self.flipped else colors
        self.request.note(
            f"{self.slot.name}: images {sizing}, {colors}, {self.scaling}{self.source}"
        )
        arrays = {self.slot.name: self._laid_out(self.scaling.apply(pixels, self.slot))}
        for slot in self.request.open:
            if slot.name == "pixel_mask" and len(dims := slot.dims or (None,) * 3) == 3:
                shape = 1, dims[1] or image.height, dims[2] or image.width
                arrays[slot.name] = np.ones(shape, slot.dtype)
        return arrays

    def _sized(self, image: Image) -> tuple[Image, str]:
        """The image at its final size, and the words for that."""
        steps, sizing = self.steps, "kept at their size"
        if steps:
            image = _resized(image, *steps.resized(image.height, image.width), steps.resample)
            sizing = str(steps)
        if steps and steps.crop:
            top, left = (image.height - steps.crop[0]) // 2, (image.width - steps.crop[1]) // 2
            image = image.crop((left, top, left + steps.crop[1], top + steps.crop[0]))
        height, width = self.form.size("H"), self.form.size("W")
        if height and width:
            target = f"{height}x{width}"
        elif height:
            width = max(round(image.width * height / image.height), 1)
            target = f"a height of {height}"
        elif width:
            height = max(round(image.height * width / image.width), 1)
            target = f"a width of {width}"
        else:
            own = _own_size(image.height, image.width, self.request.has_skips)
            height, width = image.size[::-1] if steps else own
            target = f"multiples of {_STRIDE} up to {_LONGEST} (--dim fixes the sides)"
        if (height, width) == (image.height, image.width):
            return image, sizing
        image = _resized(image, height, width, steps.resample if steps else _BILINEAR)
        if steps:
            self.request.note(
                f"{self.slot.name}: to fit the model, images are last resized to {target}"
            )
        return image, sizing if steps else f"resized to {target}"
