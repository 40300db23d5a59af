"""A recurrence over the tokens, exported as one ONNX Scan."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._higher_order_ops.scan import scan_op

from .. import subgraphs


def _own_copy(tensor: Any) -> Any:
    """With dynamic sizes, scan cannot trace gradients or views."""
    return subgraphs.fresh(tensor.detach().float())


def over_tokens(
    step: Callable[..., Sequence[Any]],
    states: Sequence[Any],
    tokens: Sequence[Any],
    constants: Sequence[Any] = (),
) -> list[Any]:
    """Calls ``step(*states, *token, *constants)`` in float32 along axis 1 of ``tokens``.

    It returns the next states and then the token's result. So does this, for all the tokens.
    """
    states, constants = list(map(_own_copy, states)), tuple(map(_own_copy, constants))
    tokens = [_own_copy(each.transpose(0, 1)) for each in tokens]
    with subgraphs.untraced():
        first = [each.new_empty(each.shape[1:]) for each in tokens]
    graph = subgraphs.trace(lambda *args: list(step(*args)), [*states, *first, *constants], ())
    *last, results = scan_op(graph, states, tokens, constants)
    return [*last, results.transpose(0, 1)]


def is_one(size: Any, like: Any) -> Any:
    """Whether a size is 1, as a tensor on the device of ``like``."""
    return torch.full((), size, dtype=torch.int64, device=like.device) == 1
