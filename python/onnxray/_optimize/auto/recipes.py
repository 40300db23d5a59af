"""The variants to try: for each, a tool of ``tools.py`` and its settings."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The tool is of use only to a model with one operator of ``needs``, and one of ``also_needs``.

    If a result loses too much, ``gentler`` is tried, and after the gentlest that ``can_exclude``,
    one that leaves its worst layers in float.
    """

    name: str
    tool: str
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    needs: tuple[str, ...] = ()
    also_needs: tuple[str, ...] = ()
    is_lossy: bool = False
    gentler: Recipe | None = None
    can_exclude: bool = False


_MATRICES = ("MatMul", "Gemm")
_PRODUCTS = ("Conv", *_MATRICES)
_DYNAMIC = (*_MATRICES, "LSTM", "Attention")


def _quantizer(name: str, tool: str, needs: tuple[str, ...], **settings: Any) -> Recipe:
    return Recipe(name, tool, settings, needs, is_lossy=True)


def _with_fallbacks(recipe: Recipe) -> Recipe:
    """Without VNNI, x86 saturates sums of 8-bit weights. Weights of 7 bits cannot do that."""
    recipe = dataclasses.replace(recipe, can_exclude=True)
    settings = {**recipe.settings, "reduce_range": True}
    gentler = dataclasses.replace(recipe, name=f"{recipe.name}, 7 bits", settings=settings)
    return dataclasses.replace(recipe, gentler=gentler)


SLIM = Recipe("onnxslim", "algorithm", {"name": "slim"})
# In the order in which they are preferred as the quantizers' input.
SIMPLIFIERS = (
    SLIM,
    Recipe("onnxsim", "onnxsim"),
    Recipe("onnxscript", "algorithm", {"name": "ir"}),
)
PREPARATION = Recipe("pre-processed", "prepare")

_OF_TRANSFORMERS = ("Softmax", "Erf", "ReduceMean", "LayerNormalization")
FUSIONS = (
    Recipe("transformer fusions", "fuse", {}, ("MatMul",), _OF_TRANSFORMERS),
    Recipe("onnxscript fusions", "algorithm", {"name": "os_ort"}, ("MatMul",), _OF_TRANSFORMERS),
)

_TUNED = {"per_channel": True, "head_in_float": True}
STATIC = (
    _quantizer("static default", "static", _PRODUCTS),
    _with_fallbacks(_quantizer("static uint8", "static", _PRODUCTS, unsigned=True, **_TUNED)),
    _with_fallbacks(
        _quantizer("static products", "static", _PRODUCTS, unsigned=True, only=_PRODUCTS, **_TUNED)
    ),
)
DYNAMIC_DEFAULT = _quantizer("dynamic default", "dynamic", ("Conv", *_DYNAMIC))
# These also take a model with fused operators.
OF_MATRICES = (
    _with_fallbacks(
        _quantizer("dynamic products", "dynamic", _DYNAMIC, only=_DYNAMIC, per_channel=True)
    ),
    _quantizer("8-bit blocks", "blocks", ("MatMul",), bits=8),
    _quantizer("4-bit blocks", "blocks", ("MatMul",), bits=4),
)
# ONNX Runtime's CPU provider runs these no faster than float32.
FOR_OTHER_ENGINES = (
    _quantizer("float16", "float16", ()),
    dataclasses.replace(
        _quantizer("static symmetric", "static", _PRODUCTS, symmetric=True, **_TUNED),
        can_exclude=True,
    ),
)
