"""The steps of an image processor's preprocessor_config.json."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from .answers import RefusalError, listed
from .scaling import Scaling

_BILINEAR, _BICUBIC = 2, 3
_CROPPING = {"default_to_square": False, "do_center_crop": True}
_DETECTING = {"default_to_square": False, "max_size": 1333}
# The processors whose steps are all known here, with the defaults that their configs leave out.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "Beit": {"resample": _BICUBIC},
    "Bit": {"resample": _BICUBIC, **_CROPPING},
    "Blip": {"resample": _BICUBIC},
    "CLIP": {"resample": _BICUBIC, **_CROPPING},
    "ConditionalDetr": _DETECTING,
    "ConvNext": {"resample": _BICUBIC, "default_to_square": False, "crop_pct": 0.875},
    "DeformableDetr": _DETECTING,
    "DeiT": {"resample": _BICUBIC, "do_center_crop": True},
    "Detr": _DETECTING,
    "MobileNetV1": _CROPPING,
    "MobileNetV2": _CROPPING,
    "MobileViT": {
        "resample": _BICUBIC,
        "do_normalize": False,
        "do_flip_channel_order": True,
        **_CROPPING,
    },
    "Segformer": {},
    "Siglip": {"resample": _BICUBIC, "default_to_square": False},
    "ViT": {},
}
# Keys that are followed, or that do not change the pixels of a single image.
_KNOWN = re.compile(
    r"do_(resize|center_crop|rescale|normalize|flip_channel_order|convert_(rgb|annotations)|pad)"
    r"|(crop_|max_)?size|default_to_square|crop_pct|resample|rescale_factor|image_(mean|std)"
    r"|(do_)?reduce_labels|format|data_format|processor_class|\w+_type|\w+_version|_\w+"
)
_SIZE_KEYS = [
    {"height", "width"},
    {"shortest_edge"},
    {"longest_edge"},
    {"shortest_edge", "longest_edge"},
]
# From this size on, a config with crop_pct resizes to a square and does not crop.
_UNCROPPED_FROM = 384


@dataclass(frozen=True)
class Steps:
    size: dict[str, int]
    resample: int
    crop: tuple[int, int] | None
    scaling: Scaling
    flipped: bool

    def resized(self, height: int, width: int) -> tuple[int, int]:
        if "height" in self.size:
            return self.size["height"], self.size["width"]
        short, long = sorted((height, width))
        target: float = self.size.get("shortest_edge", long if self.size else short)
        limit = self.size.get("longest_edge")
        if limit and ("shortest_edge" not in self.size or long / short * target > limit):
            target = limit * short / long
        if round(target) == short:
            return height, width
        sides = max(round(target), 1), int(target * long / short)
        return sides if height <= width else sides[::-1]

    def __str__(self) -> str:
        size, words = self.size, {"shortest_edge": "shorter", "longest_edge": "longer"}
        edges = [f"{size[key]} on the {word} side" for key, word in words.items() if key in size]
        target = f"{size['height']}x{size['width']}" if "height" in size else ""
        resized = f"resized to {target or ' and at most '.join(edges)}" if size else "not resized"
        return resized + (f", cropped to {self.crop[0]}x{self.crop[1]}" if self.crop else "")


def family(config: dict[str, Any]) -> str:
    """The processor's name without its suffix, such as ViT; empty if the config names none."""
    name = config.get("image_processor_type") or config.get("feature_extractor_type") or ""
    return re.sub(r"(ImageProcessor(Fast|Pil)?|FeatureExtractor)$", "", name)


def _sizes(size: Any, square: bool = True, longest: int | None = None) -> dict[str, int]:
    if isinstance(size, list) and len(size) == 2:
        size = {"height": size[0], "width": size[1]}
    elif isinstance(size, int):
        size = {"height": size, "width": size} if square else {"shortest_edge": size}
        size |= {} if square else {"longest_edge": longest}
    return {key: side for key, side in size.items() if side} if isinstance(size, dict) else {}


def _per_channel(numbers: Any) -> list[float]:
    return [float(each) for each in (numbers if isinstance(numbers, list) else [numbers])]


def steps_of(config: dict[str, Any]) -> Steps | None:
    """None if only the processor that the config names can follow it."""
    name = family(config)
    if name and name not in _DEFAULTS:
        return None
    given = {key: value for key, value in config.items() if value is not None}
    implied = {
        "do_resize": "size" in given,
        "do_normalize": "image_mean" in given or "image_std" in given,
        "do_center_crop": "crop_size" in given,
        "default_to_square": not {"crop_pct", "crop_size", "max_size"} & given.keys(),
    }
    defaults = {"do_resize": True, "do_normalize": True, **_DEFAULTS[name]} if name else implied
    settings = {"default_to_square": True} | defaults | given
    unknown = [key for key, value in given.items() if value and not _KNOWN.fullmatch(key)]
    if given.get("do_pad") and "Detr" not in name:
        unknown.append("do_pad")
    if given.get("crop_pct") and name and "crop_pct" not in defaults:
        unknown.append("crop_pct")

    size = _sizes(settings.get("size"), settings["default_to_square"], settings.get("max_size"))
    crop = _sizes(settings.get("crop_size"))
    if not settings["do_resize"]:
        size = {}
    elif set(size) not in ([{"shortest_edge"}] if settings.get("crop_pct") else _SIZE_KEYS):
        unknown.append("size")
    if not settings.get("do_center_crop"):
        crop = {}
    elif set(crop) != {"height", "width"}:
        unknown.append("crop_size")
    if settings["do_normalize"]:
        unknown += [key for key in ("image_mean", "image_std") if key not in settings]
    if unknown and name:
        return None
    if unknown:
        raise RefusalError(
            f"the preprocessor config names no processor, and its {listed(unknown)} cannot be "
            "followed; --preprocessor names another config"
        )

    if size and settings.get("crop_pct"):
        edge = size["shortest_edge"]
        size = _sizes(edge)
        if edge < _UNCROPPED_FROM:
            size, crop = {"shortest_edge": int(edge / settings["crop_pct"])}, crop or size
    scale = Fraction(
        settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    )
    scaling = Scaling(scale)
    if settings["do_normalize"]:
        scaling = Scaling(
            scale, _per_channel(settings["image_mean"]), _per_channel(settings["image_std"])
        )
    return Steps(
        size,
        settings.get("resample", _BILINEAR),
        (crop["height"], crop["width"]) if crop else None,
        scaling,
        bool(settings.get("do_flip_channel_order")),
    )
