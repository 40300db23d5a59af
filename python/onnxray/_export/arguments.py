"""The tensors that a model could take, and that a call of it leaves out."""

import inspect
import re
from collections.abc import Callable, Collection
from typing import Any

# For training, another form of a given input, or what a model works out by itself.
_NEEDLESS = re.compile(
    r"labels?$|targets?$|^(start|end)_positions$|_embeds$|position_ids$|^cache|^past_|_cache$"
    r"|head_mask$|^encoder_(outputs|hidden_states|attention_mask)$|^(output|return|use)_|^logits_to"
)


def left_out(function: Callable[..., Any], given: Collection[str]) -> list[str]:
    """The parameters that default to None, and are tensors or have no annotation."""
    return [
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is None
        and (parameter.annotation is parameter.empty or "Tensor" in str(parameter.annotation))
        and name not in given
        and not _NEEDLESS.search(name)
        and not (name == "input_ids" and "inputs_embeds" in given)
    ]
