"""Refuses a PyTorch reference that draws random numbers."""

import inspect
from typing import Any

import torch

from .._native import Error


def _is_random(node: Any) -> bool:
    """Whether a node draws random numbers. One whose dropout is off is tagged, but does not."""
    function = inspect.unwrap(node.target)
    if torch.Tag.nondeterministic_seeded not in getattr(function, "tags", ()) or not node.users:
        return False
    schema = function._schema
    given = {each.name: each.default_value for each in schema.arguments}
    given |= dict(zip(given, node.args, strict=False)) | node.kwargs
    switches = ["train", "training", "dropout", "dropout_p"]
    if "dropout" in schema.name:
        switches.append("p")
    return all(given.get(name) != 0 for name in switches)


def refuse_random(graph: Any, label: str) -> None:
    for node in filter(_is_random, graph.nodes):
        raise Error(
            f"{label}: {node.target} draws random numbers, which no other runtime would draw; "
            "call model.eval() if that is dropout, or else make the noise an input"
        )
