"""Rewrites of an exported model into ONNX Runtime's fused operators.

Each changes the model in place, and returns how many places it fused. Any subset may be applied,
in the order of `FUSIONS`.
"""

from collections.abc import Callable

import onnx_ir as ir

from .attention import ATTENTION_OPSET, fuse_attention, fuse_grouped_attention
from .grouped import fuse_grouped_heads
from .norms import fuse_norms, fuse_residual_norms
from .projections import fuse_projections
from .rotary import fuse_rotary_embeddings

FUSIONS: dict[str, Callable[[ir.Model], int]] = {
    "residual norms": fuse_residual_norms,
    "rotary embeddings": fuse_rotary_embeddings,
    "attention": fuse_attention,
    "grouped attention": fuse_grouped_attention,
    "grouped heads": fuse_grouped_heads,
    "projections": fuse_projections,
    # These come last, since they have an operator once attention has raised the opset.
    "norms": fuse_norms,
}
_RAISE_OPSET = ("attention", "grouped attention")


def for_opset(opset: int | None) -> list[str]:
    """The fusions that keep to an opset, or all of them if none is asked for."""
    is_too_old = opset is not None and opset < ATTENTION_OPSET
    return [name for name in FUSIONS if not (is_too_old and name in _RAISE_OPSET)]
