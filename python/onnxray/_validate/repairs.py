"""Completing a config with which the library cannot build or run its own model.

Many default configs leave a setting unset that every checkpoint has, or have parts that disagree.
A rule is used only after a failure, and goes by the error and by the code that raised it.
"""

import ast
import copy
import re
import traceback
from collections.abc import Callable, Collection, Iterator
from typing import Any

from .settings import (
    Settings,
    head_count,
    is_count,
    language_part,
    layer_count,
    merged_patches,
    parts,
    rope_kinds,
    width_of,
)

_DEMAND = re.compile(r"(?:sure that|requires|set) `?(?:config\.)?(\w+) ?= ?(True|False|\d+)")
_OUTER_WIDTH = re.compile(r"^(out|text|llm)_hidden_size$|^(projection|output)_dim$")


def _head_size(part: Settings) -> int | None:
    width, heads = width_of(part), head_count(part)
    return part.get("head_dim") or (width // heads if width and heads else None)


# The first pattern that matches the name of an unset setting gives its value.
_USUAL: dict[str, Callable[[Settings], Any]] = {
    r"^num_key_value_heads$": head_count,
    r"head_dim$": _head_size,
    r"heads$": lambda part: 2,
    r"^vocab_size$": lambda part: 1024,
    r"_map$": lambda part: {},
    r"scale_factors$": lambda part: [1.0],
    r"^pad_token_id$": lambda part: 0,
    r"^layer_types$": lambda part: ["full_attention"] * (layer_count(part) or 0),
    r"^mlp_layer_types$": lambda part: ["dense"] + ["sparse"] * ((layer_count(part) or 1) - 1),
    r"^dropout(_rate)?$": lambda part: 0.0,
    r"^initializer_range$": lambda part: 0.02,
    r"^attn_layer_indices$": lambda part: [(layer_count(part) or 1) - 1],
    r"experts_per_tok|top_?k$|_ratio$|^num_buckets$": lambda part: 2,
    r"^(n_group|topk_group|first_k_dense_replace|n(um)?_shared_experts)$": lambda part: 1,
    r"experts$|^clip_|^(prediction|context)_length$": lambda part: 8,
    r"_budget$|intermediate_size$|_rank$": lambda part: 32,
}


def _names_in_failing_code(error: BaseException) -> set[str]:
    """The names that the innermost module of the model uses, there or as it is built."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    own = [frame for frame in frames if "modeling_" in frame.f_code.co_filename]
    if not own:
        return set()
    kind: Any = type(own[-1].f_locals.get("self"))
    constructor = getattr(kind.__init__, "__code__", own[-1].f_code)
    codes = (own[-1].f_code, constructor)
    return {x for code in codes for x in (*code.co_names, *code.co_consts) if isinstance(x, str)}


def _usual_value(part: Settings, key: str) -> Any:
    if key.startswith("default_") and (choices := part.get(f"{key.removeprefix('default_')}s")):
        return choices[0] if isinstance(choices, list) else None
    return next((rule(part) for pattern, rule in _USUAL.items() if re.search(pattern, key)), None)


def _fill_unset(settings: Settings, names: Collection[str] | None) -> None:
    for _, part in parts(settings):
        for key in part:
            unset = part[key] in (None, []) and (names is None or key in names)
            if unset and (value := _usual_value(part, key)) not in (None, []):
                part[key] = value


def _do_as_told(settings: Settings, error: BaseException) -> None:
    for key, value in _DEMAND.findall(str(error)):
        for _, part in parts(settings):
            if key in part:
                part[key] = ast.literal_eval(value)


def _add_missing(settings: Settings, error: BaseException) -> None:
    """A setting that the model reads from one part may be kept in another."""
    if not isinstance(error, AttributeError) or not hasattr(error.obj, "to_dict"):
        return
    name, owner = str(error.name), error.obj.to_dict().keys()
    places = [at for _, part in parts(settings) for at in (part, *rope_kinds(part))]
    value = next((at[name] for at in places if at.get(name) is not None), None)
    part = min((part for _, part in parts(settings)), key=lambda each: len(owner ^ each.keys()))
    if (value := _usual_value(part, name) if value is None else value) is not None:
        part[name] = value


def _fill_named(settings: Settings, error: BaseException) -> None:
    _fill_unset(settings, _names_in_failing_code(error))


def _fit_rope_sections(settings: Settings, error: BaseException) -> None:
    """Time, rows and columns share a head's frequencies, so their sections add up to those."""
    if "mrope_section" not in _names_in_failing_code(error):
        return
    for _, part in parts(settings):
        for rope in rope_kinds(part) if is_count(part.get("vocab_size")) else ():
            count = int((_head_size(part) or 0) * rope.get("partial_rotary_factor", 1)) // 2
            rope["mrope_section"] = [count // 3, count // 3, count - count // 3 * 2]


def _rope_for_each_kind(settings: Settings, error: BaseException) -> None:
    for _, part in parts(settings) if isinstance(error, KeyError) else ():
        if "rope_parameters" in part and error.args[0] in (part.get("layer_types") or ()):
            rope = {"rope_type": "default", "rope_theta": 10000.0}
            part["rope_parameters"] = {kind: dict(rope) for kind in part["layer_types"]}


def _join_widths(settings: Settings, error: BaseException) -> None:
    """Features of images and sounds take the place of tokens, so they must be as wide."""
    if (text := language_part(settings)) is None:
        return
    for part in (part for _, part in parts(settings) if part is not text):
        # With both, embed_dim is the inner width.
        outer = ["hidden_size"] if part.keys() >= {"embed_dim", "spatial_merge_size"} else []
        for key in (*filter(_OUTER_WIDTH.search, part), *outer):
            if is_count(part.get(key)):
                part[key] = width_of(text)


def _even_patches(settings: Settings, error: BaseException) -> None:
    """Patches that are merged must divide the image into whole groups."""
    for _, part in parts(settings):
        if is_count(part.get("image_size")) and is_count(part.get("patch_size")):
            part["image_size"] += -part["image_size"] % (
                part["patch_size"] * merged_patches(settings)
            )


_RULES: tuple[Callable[[Settings, BaseException], None], ...] = (
    _do_as_told,
    _add_missing,
    _fit_rope_sections,
    _rope_for_each_kind,
    _fill_named,
    _join_widths,
    _even_patches,
    lambda settings, error: _fill_unset(settings, None),
)


def _causes(errors: Collection[BaseException]) -> Iterator[BaseException]:
    for error in errors:
        yield from filter(None, (error, error.__cause__))


def repaired(settings: Settings, errors: Collection[BaseException]) -> Settings | None:
    """The settings under the first rule that changes them, or None if no rule does."""
    for rule in _RULES:
        for error in _causes(errors):
            rule(changed := copy.deepcopy(settings), error)
            if changed != settings:
                return changed
    return None
