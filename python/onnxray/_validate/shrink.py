"""Settings for a small model that still has what is special about its architecture.

The rules go by what settings are commonly called, not by architecture. So any stage may break a
model, and the caller tries the candidates in turn until one runs.
"""

import copy
import re
from collections.abc import Callable, Iterator
from typing import Any

from .layers import keep_layers, keep_stages, limit_pointers
from .settings import (
    EXPERTS,
    GROUP_COUNT,
    HEAD_COUNT,
    LAYER_COUNT,
    TOKEN_ID,
    WIDTH_KEYS,
    Settings,
    head_count,
    is_count,
    merged_patches,
    parts,
    rope_kinds,
    rope_threshold,
    token_ids,
    width_of,
    window_keys,
)

_VOCABULARY = 1024
# The fewest heads for which grouped attention differs from multi-query and multi-head attention.
_HEADS, _GROUPS = 4, 2
# A narrower model is cheap as it is, and its parts often depend on each other's widths.
_NARROW = 384
_INNER, _HEAD_SIZE, _WIDEST_HEAD = 128, 64, 256
_EXPERT_LIMITS = {"experts": 8, "chosen": 2, "groups": 2, "chosen groups": 1}
# Among few keys, one too many or too few at a window's edge moves the result visibly.
_WINDOW, _ROPE_THRESHOLD, _AUDIO_POSITIONS = 32, 48, 50
_MOST_PATCHES, _PATCHES, _SIDE = 16, 8, 224
_QUERIES, _SOUND_CHANNELS = 10, 32
_LATENT_SIDE, _LATENT_CHANNELS = 16, 32

_WIDTH = re.compile(r"(_size|_dim|^dim|^d_model|^n_embd|_width|_out_channel)$|^hidden_size_")
_NOT_WIDTH = re.compile(r"vocab|image|window|chunk|head_(dim|size)|sample|patch|crop|rotary")
_INNER_WIDTH = re.compile(
    r"intermediate|ffn_(dim|hidden)|^d(im)?_ff$|^n_inner$|^mlp_dim$|^hidden_dim$"
)
_SCAN_SIZE = re.compile(r"^(mamba_)?chunk_size$|d_state$|state_size$")
_VOCABULARY_SIZE = re.compile(r"vocab_size|_vocab$")
_GOES_WITH_IMAGE = re.compile(r"^image_grid_pinpoints$|feat(ure)?_sizes$")
_EXPERT_KEYS = {
    "experts": EXPERTS,
    "chosen": re.compile(r"experts_per_tok|^(moe_)?top_?k(_experts)?$|^moe_k$"),
    "groups": re.compile(r"^n_group$|expert_groups?$"),
    "chosen groups": re.compile(r"^topk_group$"),
}


def _limit(part: Settings, key: str, most: int) -> None:
    if isinstance(value := part.get(key), list):
        part[key] = [min(each, most) if is_count(each) else each for each in value]
    elif is_count(value):
        part[key] = min(part[key], most)


def fewer_layers(settings: Settings, least: int) -> Settings:
    settings = copy.deepcopy(settings)
    for _, part in parts(settings):
        needed = keep_stages(part, least)
        for key in [key for key in part if LAYER_COUNT.search(key) and is_count(part[key])]:
            keep_layers(part, key, needed)
        limit_pointers(part, least)
        _limit(part, "depths", least)
        _limit(part, "num_block_repeats", least // 2)
        for key in ("layers_per_block", "transformer_layers_per_block"):
            _limit(part, key, least // 2)
    return settings


def _vocabulary(settings: Settings) -> None:
    """Special tokens move to the end of the smaller vocabulary, and stay distinct."""
    sizes = [
        (part, key) for _, part in parts(settings) for key in filter(_VOCABULARY_SIZE.search, part)
    ]
    if not any(is_count(part[key]) and part[key] > _VOCABULARY for part, key in sizes):
        return
    special = token_ids(settings)
    free = [token for token in range(_VOCABULARY) if token not in special]
    moved = {token: free.pop() for token in sorted(special, reverse=True) if token >= _VOCABULARY}
    for part, key in sizes:
        _limit(part, key, _VOCABULARY)
    for _, part in parts(settings):
        for key in filter(TOKEN_ID.search, part):
            if isinstance(part[key], list):
                part[key] = [moved.get(token, token) for token in part[key]]
            elif is_count(part[key]):
                part[key] = moved.get(part[key], part[key])


def _experts(settings: Settings) -> None:
    for _, part in parts(settings):
        for key in part if any(map(EXPERTS.match, part)) else ():
            for what, pattern in _EXPERT_KEYS.items():
                if pattern.search(key):
                    _limit(part, key, _EXPERT_LIMITS[what])


def _narrower_heads(part: Settings, width: int, heads: int) -> int:
    """Returns the new width. A head keeps its size, on which rotary settings depend."""
    for each in (part, *(part.get("per_layer_config") or {}).values()):
        for key in [key for key in each if HEAD_COUNT.search(key) and is_count(each[key])]:
            grouped = GROUP_COUNT.search(key) and each[key] < heads and each is part
            each[key] = min(each[key], _GROUPS) if grouped else max(1, each[key] * _HEADS // heads)
    for key in ("n_groups", "mamba_n_groups"):
        _limit(part, key, _GROUPS)
    if is_count(part.get("mamba_d_ssm")):
        part["mamba_d_ssm"] = part["mamba_d_ssm"] * _HEADS // heads
    size = width // heads
    if width % heads or (size > _WIDEST_HEAD and not rope_kinds(part)):
        size = _HEAD_SIZE
    if part.get("attention_head_dim") == 2 * width // heads:
        part["attention_head_dim"] = 2 * size
    return size * _HEADS


def _narrower(part: Settings) -> tuple[int, int] | None:
    """The width before and after."""
    width, heads = width_of(part), head_count(part)
    if width is None and heads and is_count(part.get("attention_head_dim")):
        width = heads * part["attention_head_dim"]
    if width is None or width <= _NARROW or "depths" in part:
        return None
    if heads is None:
        whole = "vocab_size" in part and len(list(parts(part))) == 1
        return (width, _HEADS * _HEAD_SIZE) if whole else None
    return (width, _narrower_heads(part, width, heads)) if heads > _HEADS else None


def _widths(settings: Settings) -> None:
    """Widths that were equal stay so, also across sub-models."""
    narrowed = [(part, _narrower(part)) for _, part in parts(settings)]
    shared = dict(change for _, change in reversed(narrowed) if change)
    for part, change in narrowed:
        doubled = {2 * change[0]: 2 * change[1]} if change else {}
        changes = doubled | shared | dict([change] if change else [])
        owns_width = not change and any(map(HEAD_COUNT.search, part))
        _limit(part, "base_channels", _LATENT_CHANNELS)
        for key, value in part.items():
            if _INNER_WIDTH.search(key):
                _limit(part, key, _INNER)
            elif is_count(value) and _WIDTH.search(key) and not _NOT_WIDTH.search(key):
                part[key] = value if owns_width and key in WIDTH_KEYS else changes.get(value, value)


def _lengths(settings: Settings) -> None:
    for _, part in parts(settings):
        for key in window_keys(part):
            _limit(part, key, _WINDOW)
        _limit(part, "max_source_positions", _AUDIO_POSITIONS)
        _limit(part, "bias_max_distance", _WINDOW)
        _limit(part, "num_queries", _QUERIES)
        if "num_mel_bins" in part:
            _limit(part, "max_length", 2 * _AUDIO_POSITIONS)
        for key in filter(_SCAN_SIZE.search, part):
            _limit(part, key, _WINDOW)
        for rope in rope_kinds(part):
            if (place := rope_threshold(part, rope)) and (
                old := place[0][place[1]]
            ) > _ROPE_THRESHOLD:
                # Long RoPE scales its result by the ratio of these lengths.
                for at in (part, rope):
                    for key in filter(re.compile("max_position_embeddings$").search, at):
                        at[key] = at[key] * _ROPE_THRESHOLD // old


def _side(part: Settings) -> int:
    sides: Any = part.get("image_size")
    return max(filter(is_count, sides if isinstance(sides, list) else [sides]), default=0)


def _fewer_patches(settings: Settings, part: Settings) -> dict[int, int]:
    """The side of the part's images before and after, if it has many patches."""
    patch: Any = part.get("patch_size")
    if not is_count(patch) or "depths" in part or (count := _side(part) // patch) <= _MOST_PATCHES:
        return {}
    # A window of patches that does not divide the image.
    if is_count(part.get("window_size")) and part["window_size"] <= count:
        _limit(part, "window_size", 3)
    return {_side(part): patch * (_PATCHES + -_PATCHES % merged_patches(settings))}


def _scaled(sizes: Any, old: int, new: int) -> Any:
    if isinstance(sizes, list):
        return [_scaled(each, old, new) for each in sizes]
    return sizes * new // old if is_count(sizes) else sizes


def _images(settings: Settings) -> None:
    """Parts that took the same size of image still do."""
    _limit(settings, "mm_tokens_per_image", 4)
    own = [(part, _fewer_patches(settings, part)) for _, part in parts(settings)]
    shared = {old: new for _, change in own for old, new in change.items()}
    for part, change in own:
        if side := (shared | change).get(_side(part)):
            for key in ("image_size", "crop_size"):
                _limit(part, key, side)
        elif not part.keys() & {"patch_size", "window_size", "patch_sizes", "patch_stride"}:
            _limit(part, "image_size", _SIDE)
        for key in filter(_GOES_WITH_IMAGE.search, part if len(shared) == 1 else ()):
            part[key] = _scaled(part[key], *next(iter(shared.items())))


def _waveforms(settings: Settings) -> None:
    """Convolutions that work on every sample of a sound cost the most."""
    for _, part in parts(settings):
        for key in ("conv_dim", "nemo_conv_channels"):
            _limit(part, key, _SOUND_CHANNELS)
        if isinstance(ratios := part.get("upsampling_ratios"), list):
            _limit(part, "decoder_hidden_size", 4 << len(ratios))
        if isinstance(rates := part.get("upsample_rates"), list):
            _limit(part, "upsample_initial_channel", 4 << len(rates))
            for key in ("resblock_kernel_sizes", "resblock_dilation_sizes"):
                if isinstance(part.get(key), list):
                    part[key] = part[key][:2]


def _levels(settings: Settings) -> None:
    """A U-Net keeps its first and last level, and one of any other kind."""
    _limit(settings, "sample_size", _LATENT_SIDE)
    kinds: Any = settings.get("down_block_types")
    if not isinstance(kinds, list) or "block_out_channels" not in settings:
        return
    count = len(kinds)
    kept = sorted({*({kind: kinds.index(kind) for kind in kinds[:-1]}).values(), count - 1})
    for key, value in settings.items():
        if isinstance(value, list) and len(value) == count and "size" not in key:
            upward = key.startswith(("up_", "reverse_"))
            settings[key] = (
                [value[~at] for at in kept][::-1] if upward else [value[at] for at in kept]
            )
    widths = enumerate(settings["block_out_channels"])
    settings["block_out_channels"] = [min(n, _LATENT_CHANNELS * (at + 1)) for at, n in widths]
    for key in ("attention_head_dim", "num_attention_heads"):
        _limit(settings, key, _HEADS)


_STAGES = (_vocabulary, _experts, _lengths, _levels, _waveforms, _widths, _images)
_LEFT_OUT: tuple[tuple[Callable[[Settings], None], ...], ...] = (
    (),
    (_images,),
    (_widths,),
    (_widths, _images),
    (_experts, _lengths, _levels),
    (_experts, _lengths, _levels, _widths, _images),
    _STAGES,
)


def candidates(*starts: Settings, same_inputs: bool = False) -> Iterator[Settings]:
    """Shrinks each of ``starts``: first with all stages of shrinking, then with fewer.

    With ``same_inputs``, a copy takes the tokens and images that the original does.
    """
    seen, never = [], (_vocabulary, _images) if same_inputs else ()
    for start in starts:
        for left_out in _LEFT_OUT:
            settings = copy.deepcopy(start)
            for stage in (stage for stage in _STAGES if stage not in (*left_out, *never)):
                stage(settings)
            if settings not in seen:
                seen.append(settings)
                yield settings


def changes(before: Settings, after: Settings) -> dict[str, Any]:
    """The new value of each setting that differs, by dotted name."""
    old, new = dict(parts(before)), dict(parts(after))
    return {
        f"{name}.{key}".lstrip("."): value
        for name, part in new.items()
        for key, value in part.items()
        if value != old.get(name, {}).get(key) and f"{name}.{key}".lstrip(".") not in new
    }
