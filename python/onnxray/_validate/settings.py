"""A model's configuration as nested dictionaries, and finding a setting wherever it is."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

Settings: TypeAlias = dict[str, Any]

TOKEN_ID = re.compile(r"token_(id|ids|index)$|^(pad|bos|eos|unk|mask)_index$")
WINDOWS = ("sliding_window", "attention_chunk_size", "local_attention", "attention_window")
EXPERTS = re.compile(r"^(moe_)?(num|n)_(local_|routed_)?experts$")
WIDTH_KEYS = ("embed_dim", "hidden_size", "d_model", "n_embd", "dim")
HEAD_COUNT = re.compile(r"(^|_)(n_heads?|heads)$")
GROUP_COUNT = re.compile(r"key_value_heads$|kv_(n_)?heads$|n_head_kv$")
LAYER_COUNT = re.compile(
    r"^((num|n)_)?((hidden|encoder|decoder|single)_)?(layers?|blocks)$|^depth$"
    r"|_(num_(hidden_|wavenet_)?|encoder_|decoder_)layers$|_num_flows$"
)
_NOT_TEXT = re.compile("vision|visual|image|audio|speech|backbone")


def parts(settings: Settings, name: str = "") -> Iterator[tuple[str, Settings]]:
    """The settings and those of each sub-model, by dotted path, outermost first."""
    yield name, settings
    for key, value in settings.items():
        named = isinstance(value, dict) and all(isinstance(each, str) for each in value)
        if named and ("model_type" in value or key.endswith("_config")):
            yield from parts(value, f"{name}.{key}".lstrip("."))


def text_parts(settings: Settings) -> list[Settings]:
    return [part for name, part in parts(settings) if not _NOT_TEXT.search(name)]


def find(settings: Settings, *keys: str) -> Any:
    """The first of these that is set. A vision model's settings come before other sub-models'."""
    ordered = sorted(parts(settings), key=lambda each: not re.search("vision|visual", each[0]))
    values = (part.get(key) for _, part in ordered for key in keys)
    return next((value for value in values if value is not None), None)


def is_count(value: object) -> bool:
    return type(value) is int and value > 0


def language_part(settings: Settings) -> Settings | None:
    """The settings of a composite model's language model."""
    inner = [part for part in text_parts(settings) if part is not settings]
    return next((part for part in inner if "vocab_size" in part and width_of(part)), None)


def _first_count(part: Settings, keys: Iterable[str]) -> int | None:
    return next((part[key] for key in keys if is_count(part.get(key))), None)


def width_of(part: Settings) -> int | None:
    return _first_count(part, WIDTH_KEYS)


def head_count(part: Settings) -> int | None:
    """The number of query heads."""
    keys = [key for key in part if HEAD_COUNT.search(key) and not GROUP_COUNT.search(key)]
    return _first_count(part, ["num_attention_heads", *keys])


def layer_count(part: Settings) -> int | None:
    return _first_count(part, filter(LAYER_COUNT.search, part))


def merged_patches(settings: Settings) -> int:
    """How many patches a side are merged into one token."""
    count = find(
        settings, "spatial_merge_size", "merge_size", "scale_factor", "pixel_shuffle_factor"
    )
    return count if is_count(count) else 1


def has_experts(settings: Settings) -> bool:
    return any(
        EXPERTS.match(key) and is_count(value) and value > 1
        for _, part in parts(settings)
        for key, value in part.items()
    )


def token_ids(settings: Settings) -> set[int]:
    values = [v for _, part in parts(settings) for k, v in part.items() if TOKEN_ID.search(k)]
    return {
        token
        for value in values
        for token in (value if isinstance(value, list) else [value])
        if type(token) is int
    }


def rope_kinds(part: Settings) -> list[Settings]:
    """The rotary settings, of which a model may have one for each type of layer."""
    rope = part.get("rope_parameters") or part.get("rope_scaling")
    if not isinstance(rope, dict):
        return []
    return [each for each in rope.values() if isinstance(each, dict)] or [rope]


def rope_threshold(part: Settings, rope: Settings) -> tuple[Settings, str] | None:
    """Where the length is kept at which this RoPE changes its frequencies, if it ever does."""
    kind, original = (
        str(rope.get("rope_type") or rope.get("type")),
        "original_max_position_embeddings",
    )
    places = {
        "dynamic": [(part, "max_position_embeddings")],
        "longrope": [(rope, original), (part, original)],
    }
    return next(((at, key) for at, key in places.get(kind, ()) if is_count(at.get(key))), None)


def window_keys(part: Settings) -> list[str]:
    # In a vision model, window_size is not a sliding window.
    keys = [*WINDOWS, *(["window_size"] if "vocab_size" in part else [])]
    return [key for key in keys if is_count(part.get(key))]


def boundaries(settings: Settings) -> dict[str, int]:
    """The lengths of text at which the model changes its behaviour."""
    found: dict[str, int] = {}
    for part in text_parts(settings):
        for key in window_keys(part):
            found.setdefault("chunk" if "chunk" in key else "window", part[key])
        for rope in rope_kinds(part):
            if place := rope_threshold(part, rope):
                found.setdefault("rope", place[0][place[1]])
        if is_count(part.get(key := "relative_attention_max_distance")):
            found.setdefault("distance", part[key])
    return found


def audio_boundaries(settings: Settings, chunk: int) -> dict[str, int]:
    """The lengths of a recording, in frames, at which a decoder's audio encoder changes course.

    An encoder that subsamples recordings of any length attends within ``chunk`` positions.
    """
    part = settings.get("audio_config") or {}
    if is_count(positions := part.get("max_source_positions", 0)):
        return {"window": 2 * positions}
    if not is_count(reduction := part.get("time_reduction")):
        return {}
    found = {"token": 1, "chunk": chunk, "distance": part.get("bias_max_distance", 0)}
    found["stream"] = part.get("chunk_size", 0) * (part.get("left_chunk", 0) + 1)
    return {name: edge * reduction for name, edge in found.items() if 0 < edge <= chunk}


def longest_text(settings: Settings) -> int | None:
    """The limit of learned positions. Rotary ones have none."""
    keys = ("max_position_embeddings", "n_positions", "max_target_positions", "max_seq_len")
    # A model with a length of its own may also have a part, such as a head, with a shorter one.
    is_its_own = any(is_count(settings.get(key)) for key in keys)
    learned = [x for x in ([settings] if is_its_own else text_parts(settings)) if not rope_kinds(x)]
    return min((p[key] for p in learned for key in keys if is_count(p.get(key))), default=None)
