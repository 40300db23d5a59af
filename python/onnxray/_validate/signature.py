"""What a model's ``forward`` says of its arguments."""

import inspect
import re
from typing import Any

# Training targets, other forms of an input, and what a model works out when it is not given.
_NOT_DATA = re.compile(
    r"label|target|^(start|end)_positions$|^future_values$|^actions$|noise|^logits_to_keep$"
    r"|embeds$|embeddings$|_outputs?$|^per_layer_|^num_|^(encoder|decoder)_"
    r"|mask|position|_lengths?$|^cu_|_idx$|offsets?$|token_type|deltas$|^segment|^lengths$"
    r"|cache|^past_key|^past_buckets|^mems$|states?$"
)


def parameters(model: Any) -> dict[str, inspect.Parameter]:
    found = inspect.signature(model.forward).parameters
    spread = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return {name: each for name, each in found.items() if each.kind not in spread}


def data_arguments(model: Any) -> list[str]:
    """The tensor arguments that bring the model something that it cannot know otherwise."""
    return [
        name
        for name, each in parameters(model).items()
        if "Tensor" in str(each.annotation) and not _NOT_DATA.search(name)
    ]
