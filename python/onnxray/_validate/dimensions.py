"""The size behind each name of an axis in tasks.py."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from .plans import DOUBLED, Sizes
from .settings import Settings, find, is_count, merged_patches, text_parts
from .tasks import FreeAxis

# The sizes that a set's `variant` changes.
VARYING = (
    "height",
    "width",
    "frames",
    "samples",
    "clip",
    "latents",
    "patches",
    "crops",
    "batch_patches",
)
# For a model whose config names no size. Convolutional networks halve the image five times.
_SIDE, _STRIDE = 128, 32
_LATENT_SIDE = 16
_SAMPLES = 4000
# Rows and columns of merged patches, or of crops, by variant.
_GRIDS = ((2, 2), (3, 6), (5, 3))
_CROPS = ((1, 1), (1, 2), (2, 2))


def _pair(value: Any) -> tuple[int, int]:
    if isinstance(value, dict):
        return value["height"], value["width"]
    return (value[-2], value[-1]) if isinstance(value, list) else (value, value)


class Dimensions:
    """Each is worked out only when asked for, since a config has the settings of its task alone."""

    def __init__(self, settings: Settings, sizes: Sizes, options: Mapping[str, Any]) -> None:
        self.settings, self.sizes, self._options = settings, sizes, options
        self._exact, self.variant = dict(sizes.exact), sizes.variant % DOUBLED

    def __getitem__(self, name: str | int) -> Any:
        if isinstance(name, int):
            return name
        if name in self._exact:
            return self._exact[name]
        if isinstance(name, FreeAxis):
            return (3, 5, 4)[self.variant]
        if name in _RULES:
            return _RULES[name](self)
        return getattr(self.sizes, name, None) or self.find(name)

    def find(self, *keys: str) -> Any:
        return find(self.settings, *keys)

    def image(self) -> tuple[int, int]:
        """The other sizes differ in patches too, so a model with fixed positions refuses them."""
        patch = _pair(self.find("patch_size") or 0)[1]
        if "model_type" in self.settings:
            side = self.find("image_size", "img_size", "max_img_size")
            side = side or (patch and self.find("input_size")) or _SIDE
            native, unit = _pair(side), max(patch, _STRIDE)
            unit, odd = unit - unit % (patch or 1), (3, 5)
        else:
            native, unit = _pair(self.find("sample_size") or _LATENT_SIDE), 8
            native, odd = (min(native[0], 64), min(native[1], 64)), (0, 0) if patch else (3, 5)
        height = self._options.get("image_height", native[0])
        width = self._options.get("image_width", native[1])
        extra = ((0, 0), (2 * unit, unit), (unit + odd[0], 2 * unit + odd[1]))[self.variant]
        extra = (height, width) if self.sizes.variant == DOUBLED else extra
        height, width = height + extra[0], width + extra[1]
        return self._exact.get("height", height), self._exact.get("width", width)

    def grid(self) -> tuple[int, int, int]:
        merge = merged_patches(self.settings)
        rows, columns = _GRIDS[self.variant]
        return 1, rows * merge, columns * merge

    def crops(self) -> tuple[int, int]:
        return _CROPS[self.variant]

    def vocabulary(self) -> int:
        keys = ("vocab_size", "decoder_vocab_size", "src_vocab_size", "tgt_vocab_size")
        sizes = [part.get(key) for part in text_parts(self.settings) for key in keys]
        return min(size for size in sizes if isinstance(size, int) and is_count(size))

    def added(self) -> Any:
        return self.find("projection_class_embeddings_input_dim"), self.find(
            "addition_time_embed_dim"
        )


def _context(d: Dimensions) -> Any:
    keys = ("encoder_hid_dim", "caption_channels", "joint_attention_dim", "text_embed_dim")
    width = d.find(*keys, "text_dim", "cross_attention_dim")
    return width[0] if isinstance(width, list) else width


def _frames(d: Dimensions) -> Any:
    whole = d.find("time_stride") and d.find("max_length")
    return whole or 2 * (d.find("max_source_positions") or 32)


def _clip(d: Dimensions) -> Any:
    return ("model_type" in d.settings and d.find("num_frames")) or 2


def _history(d: Dimensions) -> Any:
    """A forecaster looks back over its context and its longest lag."""
    return (d.find("context_length") or 32) + max(d.find("lags_sequence") or [0])


_RULES: dict[str, Callable[[Dimensions], Any]] = {
    "total": lambda d: d.sizes.past + d.sizes.sequence,
    "codebook_rows": lambda d: (count := d.find("num_codebooks")) and count * d.sizes.batch,
    "texts": lambda d: 2 * d.sizes.batch - 1,
    "queries": lambda d: d.sizes.batch * (2 + d.sizes.batch % 2),
    "hidden": lambda d: d.find("hidden_size", "d_model"),
    "codebooks": lambda d: d.find("num_codebooks", "num_channels"),
    "audio_channels": lambda d: d.find("audio_channels") or 1,
    "history": _history,
    "variables": lambda d: d.find("num_input_channels", "input_size"),
    "batch_patches": lambda d: d.sizes.batch * d["patches"],
    "batch_clip": lambda d: d.sizes.batch * d["clip"],
    "objects": lambda d: 2 * d.sizes.batch - 1,
    "points": lambda d: max(d.sizes.sequence - 5, 1),
    "segments": lambda d: (d.find("type_vocab_size") or 0) > 1,
    "channels": lambda d: d.find("num_channels", "in_channels") or 3,
    "height": lambda d: d.image()[0],
    "width": lambda d: d.image()[1],
    "mel": lambda d: d.find(
        "num_mel_bins",
        "input_feat_per_channel",
        "feature_projection_input_dim",
        "feature_size",
        "input_feat_size",
        "n_mels",
        "input_dim",
    ),
    "frames": lambda d: _frames(d) + (0, 24, 37)[d.variant],
    "audio_window": _frames,
    "samples": lambda d: _SAMPLES + (0, 2400, 1237)[d.variant],
    "sections": lambda d: 3,
    "patches": lambda d: math.prod(d.grid()),
    "patch_values": lambda d: (
        d["channels"]
        * (d.find("temporal_patch_size", "patch_temporal") or 1)
        * d["patch_size"] ** 2
    ),
    "crops": lambda d: 1 + math.prod(d.crops()),
    "crop": lambda d: d.find("crop_size"),
    "crop_patches": lambda d: d["crop"] // d["patch_size"],
    "clip": lambda d: _clip(d) + (0, 2, 1)[d.variant],
    "latents": lambda d: (16, 24, 15)[d.variant],
    "context": _context,
    "pooled": lambda d: d.find("pooled_projection_dim"),
    "classes": lambda d: (
        d.find("num_class_embeds") or (not _context(d) and d.find("num_embeds_ada_norm"))
    ),
    "text_time": lambda d: d.find("addition_embed_type") == "text_time",
    "added": lambda d: d.added()[0] - 6 * d.added()[1],
    "time_ids": lambda d: d.added()[0] // d.added()[1],
}
