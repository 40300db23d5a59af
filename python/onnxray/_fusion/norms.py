"""Fuses root mean square normalization, alone or with the residual sum before it."""

from __future__ import annotations

import dataclasses

import onnx_ir as ir

from .editing import MICROSOFT, Editor, rewrite
from .matching import (
    FUSED_TYPES,
    attribute,
    before_casts,
    dims,
    either_order,
    is_axis,
    producer,
    same,
    scalar,
)

_OPSET_WITH_RMS_NORMALIZATION = 23


@dataclasses.dataclass
class _Norm:
    """``source / sqrt(mean(source ** 2) + epsilon) * weight``, along the last axis."""

    source: ir.Value
    weight: ir.Value
    epsilon: float
    # The node that divides, or that multiplies by the inverse.
    scaling: ir.Node
    # The mean of the squares, plus epsilon.
    variance: ir.Value


def _under_inverse_root(value: ir.Value) -> ir.Value | None:
    if (inverse := producer(value, "Reciprocal")) and (root := producer(inverse.inputs[0], "Sqrt")):
        return root.inputs[0]
    power = producer(value, "Pow")
    return power.inputs[0] if power and scalar(power.inputs[1]) == -0.5 else None


def _epsilon(variance: ir.Value | None, source: ir.Value) -> float | None:
    """The constant that ``variance`` adds to the mean square of ``source``, if that is all."""
    rank = len(dims(source))
    for mean_value, epsilon in either_order(producer(variance, "Add")):
        mean = producer(mean_value, "ReduceMean")
        if mean is None or len(mean.inputs) < 2 or not attribute(mean, "keepdims", 1):
            continue
        square = producer(mean.inputs[0], "Pow")
        if (
            square
            and scalar(square.inputs[1]) == 2
            and before_casts(square.inputs[0]) is before_casts(source)
            and is_axis(scalar(mean.inputs[1]), rank - 1, rank)
        ):
            return None if scalar(epsilon) is None else float(scalar(epsilon))
    return None


def _match(product: ir.Node) -> _Norm | None:
    for normalized, weight in either_order(product):
        scaling = producer(before_casts(normalized), "Mul", "Div")
        if scaling is None or len(dims(weight)) != 1 or weight.dtype not in FUSED_TYPES:
            continue
        if scaling.op_type == "Div":
            root = producer(scaling.inputs[1], "Sqrt")
            choices = [(scaling.inputs[0], root and root.inputs[0])]
        else:
            choices = [(x, _under_inverse_root(factor)) for x, factor in either_order(scaling)]
        for source, variance in choices:
            epsilon = _epsilon(variance, source)
            if epsilon is not None and same(dims(source)[-1:], dims(weight)):
                return _Norm(source, weight, epsilon, scaling, variance)
    return None


def _narrow_source(norm: _Norm) -> ir.Value | None:
    """The source in the type of the weight, if no rounding lies between the two."""
    cast = producer(norm.source, "Cast")
    if norm.source.dtype == norm.weight.dtype:
        return norm.source
    return cast.inputs[0] if cast and cast.inputs[0].dtype == norm.weight.dtype else None


def _fuse_residual(editor: Editor, product: ir.Node) -> bool:
    norm = _match(product)
    total = norm and _narrow_source(norm)
    add, shape = producer(total, "Add"), dims(total)
    if norm is None or add is None or len(shape) not in (2, 3):
        return False
    if not all(same(dims(term), shape) for term in add.inputs):
        return False
    result, _, _, new_total = editor.node(
        "SkipSimplifiedLayerNormalization",
        [*add.inputs, norm.weight],
        [shape, None, None, shape],
        MICROSOFT,
        epsilon=norm.epsilon,
    )
    editor.replace(total, new_total)
    editor.replace(product.outputs[0], result)
    return True


def _fuse_alone(editor: Editor, product: ir.Node) -> bool:
    if (norm := _match(product)) is None:
        return False
    shape, source = dims(norm.source), _narrow_source(norm)
    if source and editor.model.opset_imports[""] >= _OPSET_WITH_RMS_NORMALIZATION:
        fused = editor.add("RMSNormalization", [source, norm.weight], shape, epsilon=norm.epsilon)
        editor.replace(product.outputs[0], fused)
        return True
    if norm.scaling.op_type == "Div":
        return False
    # Earlier opsets have no such operator. ONNX Runtime makes one kernel of the form that divides.
    editor.anchor = norm.scaling
    root = editor.add("Sqrt", [norm.variance], (*shape[:-1], 1))
    editor.replace(norm.scaling.outputs[0], editor.add("Div", [norm.source, root], shape))
    return True


def fuse_residual_norms(model: ir.Model) -> int:
    return rewrite(model, "Mul", _fuse_residual)


def fuse_norms(model: ir.Model) -> int:
    return rewrite(model, "Mul", _fuse_alone)
