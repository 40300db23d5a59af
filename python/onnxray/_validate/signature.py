"""What a model's ``forward`` says of its arguments: names, annotations and documented shapes."""

import inspect
import re
from typing import Any

from .settings import Settings, find, is_count
from .tasks import ARGUMENTS, FreeAxis, Input

# Training targets, other forms of an input, and what a model works out when it is not given.
_NOT_DATA = re.compile(
    r"label|target|^(start|end)_positions$|^future_values$|^actions$|noise|^logits_to_keep$"
    r"|embeds$|embeddings$|_outputs?$|^per_layer_|^num_|^(encoder|decoder)_"
    r"|mask|position|_lengths?$|^cu_|_idx$|offsets?$|token_type|deltas$|^segment|^lengths$"
    r"|cache|^past_key|^past_buckets|^mems$|states?$"
)
_SOUNDS = ("input_values", "input_features")
_DOCUMENTED_AXES = {
    r"^batch(_size)?$": "batch",
    r"^(text_)?seq(uence)?_len(gth)?$": "sequence",
    r"^(num_)?channels$": "channels",
    r"^(image_)?height$": "height",
    r"^(image_)?width$": "width",
}
_WIDTH = re.compile(r"hidden_(size|dim)|embed(ding)?_(size|dim)|d_model")


def parameters(model: Any) -> dict[str, inspect.Parameter]:
    found = inspect.signature(model.forward).parameters
    spread = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return {name: each for name, each in found.items() if each.kind not in spread}


def required(model: Any) -> list[str]:
    return [name for name, each in parameters(model).items() if each.default is each.empty]


def usual(name: str) -> list[Input]:
    """The inputs that an argument of this name commonly is."""
    forms = next((each for pattern, each in ARGUMENTS.items() if re.fullmatch(pattern, name)), ())
    return [Input(name, kind, axes) for kind, axes in forms]


def _is_tensor(name: str, parameter: inspect.Parameter) -> bool:
    bare = parameter.annotation is parameter.empty
    return bool(usual(name)) if bare else "Tensor" in str(parameter.annotation)


def data_arguments(model: Any) -> list[str]:
    """The tensor arguments that bring the model something that it cannot know otherwise."""
    found = parameters(model)
    # Nothing else tells where a padded sound ends.
    masks = ["attention_mask"] if next(iter(found), None) in _SOUNDS else []
    return [
        name
        for name, each in found.items()
        if _is_tensor(name, each) and (name in masks or not _NOT_DATA.search(name))
    ]


def _axis(word: str, settings: Settings) -> str | int:
    word = word.strip().removeprefix("config.")
    if word.isdigit():
        return int(word)
    if name := next((n for form, n in _DOCUMENTED_AXES.items() if re.search(form, word)), None):
        return name
    if is_count(size := find(settings, word)):
        return int(size)
    return "hidden" if _WIDTH.search(word) else FreeAxis(re.sub(r"\W+", "_", word))


def documented(model: Any, name: str, settings: Settings) -> list[Input]:
    """An input for each shape that the docstring gives this argument."""
    line = re.search(rf"^\s*{name} \((.*)", model.forward.__doc__ or "", re.MULTILINE)
    if not line:
        return []
    whole = re.search("Long|Int", f"{line[1]} {parameters(model)[name].annotation}")
    kind = "flags" if "Bool" in line[1] else "indices" if whole else "normal"
    kind = "mask" if "mask" in name and kind != "flags" else kind
    shapes = re.findall(r"`[(\[]([\w ,.*+]+)[)\]]`", line[1])
    return [
        Input(name, kind, tuple(_axis(word, settings) for word in shape.split(",") if word.strip()))
        for shape in shapes
    ]
