"""Keeping an exported program to the sizes for which it holds."""

from collections.abc import Callable, Mapping
from typing import Any

from torch._export.utils import _check_input_constraints_for_graph
from torch.export.graph_signature import InputKind
from torch.utils._pytree import MappingKey, SequenceKey

from .._text import first_line


def guard_of(program: Any) -> Callable[[Mapping[str, Any]], str | None]:
    """Returns a function that says why the program does not hold for inputs, if it does not."""
    specs = program.graph_signature.input_specs
    nodes = zip(program.graph.find_nodes(op="placeholder"), specs, strict=True)
    inputs = [node for node, spec in nodes if spec.kind == InputKind.USER_INPUT]
    recorded = getattr(program.module(), "_guards_fn", None)

    def refusal(given: Mapping[str, Any]) -> str | None:
        values = [given.get(node.name, node.meta.get("val")) for node in inputs]
        named = [
            ((SequenceKey(1), MappingKey(x.name)), value)
            for x, value in zip(inputs, values, strict=True)
        ]
        try:
            _check_input_constraints_for_graph(inputs, named, program.range_constraints)
            if recorded:
                recorded(*values)
        except (AssertionError, RuntimeError) as error:
            return f"the program holds only for other sizes: {first_line(error).partition('. ')[0]}"
        return None

    return refusal
