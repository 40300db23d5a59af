"""Rewrites of an exported model into ONNX Runtime's fused operators.

Each changes the model in place, and returns how many places it fused. Any subset may be applied,
in the order of `FUSIONS`.
"""

from collections.abc import Callable

import onnx_ir as ir

from .attention import fuse_attention
from .grouped import fuse_grouped_heads
from .norms import fuse_norms, fuse_residual_norms
from .projections import fuse_projections
from .rotary import fuse_rotary_embeddings

FUSIONS: dict[str, Callable[[ir.Model], int]] = {
    "residual norms": fuse_residual_norms,
    "norms": fuse_norms,
    "rotary embeddings": fuse_rotary_embeddings,
    "attention": fuse_attention,
    "grouped heads": fuse_grouped_heads,
    "projections": fuse_projections,
}
