"""Applying ``--mop`` to a model's settings."""

import copy
import difflib
from collections.abc import Mapping
from typing import Any

from .._native import Error
from .layers import keep_layers
from .settings import LAYER_COUNT, Settings, is_count, parts, rope_kinds, text_parts

# transformers takes these, but does not list them among a config's settings.
_UNLISTED = ("attn_implementation", "experts_implementation", "num_labels")


def _set_rope(part: Settings, rope: Any) -> None:
    """``rope_scaling`` is the older name, and leaves the base frequency as it was."""
    if not isinstance(rope, dict | None):
        raise Error(f"--mop rope_scaling takes a dictionary, not {rope!r}")
    rope = dict(rope or {"rope_type": "default"})
    rope.setdefault("rope_type", rope.pop("type", "default"))
    for each in rope_kinds(part):
        kept = {key: each[key] for key in ("rope_theta", "partial_rotary_factor") if key in each}
        each.clear()
        each.update(kept | rope)


def _set(settings: Settings, name: str, value: Any, aliases: Mapping[str, str]) -> None:
    path, _, key = name.rpartition(".")
    places = [part for at, part in parts(settings) if at == path] if path else text_parts(settings)
    key = key if any(key in part for part in places) else aliases.get(key, key)
    rotary = [part for part in places if "rope_parameters" in part]
    if key in _UNLISTED and places and "model_type" in settings:
        places[0][key] = value
        for stale in ("id2label", "label2id") if key == "num_labels" else ():
            places[0].pop(stale, None)
    elif key == "rope_scaling" and rotary:
        _set_rope(rotary[0], value)
    elif key == "rope_theta" and rotary:
        for rope in rope_kinds(rotary[0]):
            rope[key] = value
    elif part := next((part for part in places if key in part), None):
        if LAYER_COUNT.search(key) and is_count(value) and is_count(part[key]):
            keep_layers(part, key, value, exactly=True)
        old = part[key]
        if isinstance(old, int | float) and not isinstance(value, int | float | list | None):
            raise Error(f"--mop {name} takes a value such as {old}, not {value!r}")
        nested = isinstance(old, dict) and "model_type" in old and isinstance(value, dict)
        part[key] = old | value if nested else copy.deepcopy(value)
    else:
        known = [f"{at}.{each}".lstrip(".") for at, part in parts(settings) for each in part]
        close = difflib.get_close_matches(name, [*known, *_UNLISTED], n=1)
        advice = f"did you mean {close[0]}?" if close else "`onnxray config` lists them"
        raise Error(f"--mop: the config has no setting {name!r}; {advice}")


def overridden(
    settings: Settings, options: Mapping[str, Any], aliases: Mapping[str, str]
) -> Settings:
    """A name reaches into the text model's settings, and a dotted one into any part's."""
    settings = copy.deepcopy(settings)
    for name, value in options.items():
        _set(settings, name, value, aliases)
    return settings
