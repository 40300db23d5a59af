"""Defects to plant in a model from ONNX Runtime's quantizers, with `hidden_faults.plant`."""

import numpy as np

# Which operands of an operator are a weight's codes, its scales and its zero points.
_OPERANDS = {
    "DequantizeLinear": (0, 1, 2),
    "MatMulInteger": (1, None, 3),
    "ConvInteger": (1, None, 3),
    "MatMulNBits": (1, 2, 3),
}
_CODES, _SCALES, _ZERO_POINTS = range(3)


def _weight_part(site, part):
    """(index, value) of that operand, if the node reads a quantized matrix or filter."""
    operands = _OPERANDS.get(site.node.op_type)
    codes = site.value(site.operand(operands[_CODES])) if operands else None
    if codes is None or codes.ndim < 2 or codes.size < 16 or operands[part] is None:
        return None
    value = site.value(site.operand(operands[part]))
    return None if value is None else (operands[part], value)


def _edit_codes(site, codes, edit):
    """Applies `edit` to the codes as floats; 4-bit ones lie two in a byte."""
    if site.is_a("MatMulNBits"):
        low, high = (np.clip(np.rint(edit(1.0 * each)), 0, 15) for each in (codes & 15, codes >> 4))
        return (low + 16 * high).astype(np.uint8)
    limits = np.iinfo(codes.dtype)
    return np.clip(np.rint(edit(1.0 * codes)), limits.min, limits.max).astype(codes.dtype)


def wrong_operator(site):
    others = {"Add": "Sub", "Sub": "Add", "Mul": "Add", "Relu": "Abs", "Sigmoid": "HardSigmoid"}
    if site.node.op_type not in others or "quant" in site.node.name:
        return False
    site.node.op_type = others[site.node.op_type]
    return True


def _stored(site, name):
    """The constant behind a tensor, through the nodes that a quantizer puts between."""
    for node in site.subject.scopes[site.scope].node:
        if name in node.output and node.op_type in ("DequantizeLinear", "Reshape"):
            return _stored(site, node.input[0])
    return site.value(name)


def lost_bias(site):
    if site.is_a("Conv", "Gemm") and site.operand(2):
        del site.node.input[2]
        return True
    for index in range(2 * site.is_a("Add")):
        bias = _stored(site, site.operand(index))
        if bias is not None and bias.size == max(bias.shape, default=0) > 1:
            return site.replace(site.add("Identity", site.operand(1 - index)))
    return False


def other_checkpoint(site):
    """The weight of a model that was trained on: off by 30% of its deviation."""
    if not (found := _weight_part(site, _CODES)):
        return False
    index, codes = found
    moved = _edit_codes(site, codes, lambda x: site.random.normal(x, 0.3 * x.std()))
    return site.feed(index, moved)


def weight_zero_point(site):
    if not (found := _weight_part(site, _ZERO_POINTS)):
        return False
    index, points = found
    steps = 1 if site.is_a("MatMulNBits") else 3
    return site.feed(index, _edit_codes(site, points, lambda x: x + steps))


def activation_zero_point(site):
    """A DequantizeLinear that disagrees with its QuantizeLinear."""
    if not site.is_a("DequantizeLinear") or site.value(site.operand(0)) is not None:
        return False
    points = site.value(site.operand(2))
    return points is not None and site.feed(2, _edit_codes(site, points, lambda x: x + 10))


def scales_too_large(site):
    if site.is_a("Mul") and site.node.name.endswith("_scales_mul"):
        found = 1, site.value(site.operand(1))
    else:
        found = _weight_part(site, _SCALES)
    return found and found[1] is not None and site.feed(found[0], found[1] * np.float32(1.15))


PLANTERS = {
    planter.__name__: planter
    for planter in (
        wrong_operator,
        lost_bias,
        other_checkpoint,
        weight_zero_point,
        activation_zero_point,
        scales_too_large,
    )
}
