"""Choosing which layers a small copy keeps: one of each kind that the settings describe."""

import re
from typing import Any

from .settings import LAYER_COUNT, Settings, is_count, layer_count

_INDEXES = re.compile(r"(layers?|_indexes|_indices|_idxs|_ids)$")
_NOT_LAYERS = re.compile(r"token|architectures|_factor$|section|^out_")
_LEADING = (
    "first_k_dense_replace",
    "num_dense_layers",
    "max_window_layers",
    "n_dense_first_layers",
)
_TRAILING = ("num_kv_shared_layers",)
_PERIOD = re.compile(
    r"(layer|attn|attention|sparse|moe).*(period|interval|every_n_layers|step|freq)$"
)
_POINTER = re.compile(r"^(?!n_|num_).*_layer$|(feature|extract)_layers$|^backbone_out_indices$")
_OFFSET = re.compile(r"layer_offset$")


def _describers(part: Settings, count: int) -> tuple[list[str], list[str]]:
    """The settings with an entry for each layer, and those that list some layers' numbers."""
    each, some = [], []
    for key, value in part.items():
        if not isinstance(value, str | list if "pattern" in key else list) or _NOT_LAYERS.search(
            key
        ):
            continue
        numbers = all(type(item) is int and 0 <= item < count for item in value)
        if numbers and _INDEXES.search(key) and len(set(value)) == len(value):
            some.append(key)
        elif len(value) == count:
            each.append(key)
    return each, some


def keep_stages(part: Settings, least: int) -> int:
    """Returns the layers that a backbone needs for its outputs, and points those at the last."""
    stages, chosen = part.get("stage_names"), part.get("out_indices")
    if not stages or not chosen or len(stages) != (layer_count(part) or 0) + 1 or "depths" in part:
        return least
    count = min(max(least, len(chosen)), len(stages) - 1)
    part["stage_names"] = stages[: count + 1]
    part["out_indices"] = list(range(count + 1))[-len(chosen) :]
    part["out_features"] = [stages[at] for at in part["out_indices"]]
    return count


def limit_pointers(part: Settings, least: int) -> None:
    """Settings that pick a layer's output pick one that a copy of ``least`` layers has."""

    def limited(layer: Any) -> Any:
        return max(-least, min(layer, least - 1)) if type(layer) is int else layer

    for key, value in part.items():
        if _POINTER.search(key) and not LAYER_COUNT.search(key):
            part[key] = list(map(limited, value)) if isinstance(value, list) else limited(value)


def keep_layers(part: Settings, key: str, least: int, exactly: bool = False) -> None:
    """Changes the count under ``key``, and with it every setting that goes by layer."""
    count = part[key]
    each, some = _describers(part, count)
    leading = [name for name in _LEADING if is_count(part.get(name))]
    trailing = [name for name in _TRAILING if is_count(part.get(name))]
    special = {int(at): value for at, value in (part.get("per_layer_config") or {}).items()}

    def kind(layer: int) -> Any:
        return repr(
            [part[name][layer] for name in each if type(part[name][layer]) is not float]
            + [layer in part[name] for name in some]
            + [layer < part[name] for name in leading]
            + [layer >= count - part[name] for name in trailing]
            + [special.get(layer)]
        )

    firsts = sorted({kind(layer): layer for layer in reversed(range(count))}.values())
    others = [layer for layer in range(count) if layer not in firsts]
    wanted = least if exactly else max(min(least, count), len(firsts))
    kept = sorted([*firsts, *others][:wanted]) + [at % count for at in range(count, wanted)]
    if len(kept) == count:
        return
    for name in each:
        picked = [part[name][layer] for layer in kept]
        part[name] = "".join(picked) if isinstance(part[name], str) else picked
    for name in some:
        part[name] = [at for at, layer in enumerate(kept) if layer in part[name]]
    for name in leading:
        part[name] = sum(layer < part[name] for layer in kept)
    for name in trailing:
        part[name] = sum(layer >= count - part[name] for layer in kept)
    if special:
        part["per_layer_config"] = {
            at: special[old] for at, old in enumerate(kept) if old in special
        }
    if "attention_types" in part and "attention_layers" in each:
        part["attention_types"] = [[part["attention_layers"], 1]]
    for name, value in part.items():
        if is_count(value) and (_PERIOD.search(name) or _OFFSET.search(name)):
            part[name] = min(value, len(kept) - bool(_OFFSET.search(name))) or value
    part[key] = len(kept)
