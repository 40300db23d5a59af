"""Computes the queries, keys and values with one MatMul, and parts their heads in one step."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from .editing import MICROSOFT, Editor, rewrite
from .heads import SWAP_HEADS, split_heads, transpose
from .matching import attribute, dims, either_order, is_op, only_reader, same


@dataclasses.dataclass
class _Projection:
    """A MatMul, perhaps a bias and a rotation, and the split into (batch, heads, tokens, size)."""

    weight: ir.Value
    bias: ir.Value | None
    rotation: ir.Node | None
    result: ir.Value
    heads: int
    head_size: int


def _is_own_weight(value: ir.Value, rank: int) -> bool:
    """Whether a copy can take its place without the file holding both."""
    stored = value.is_initializer() and not value.is_graph_input()
    return bool(stored) and len(dims(value)) == rank and len(value.uses()) == 1


def _match(product: ir.Node) -> _Projection | None:
    weight, value, bias, rotation = product.inputs[1], product.outputs[0], None, None
    if not _is_own_weight(weight, 2) or product.graph is not weight.graph:
        return None
    for term, other in either_order(add := only_reader(value, "Add")):
        if add and term is value and _is_own_weight(other, 1) and dims(other) == dims(weight)[1:]:
            value, bias = add.outputs[0], other
    if len(readers := value.consumers()) != 1 or value.is_graph_output():
        return None
    if (readers[0].domain, readers[0].op_type) == (MICROSOFT, "RotaryEmbedding"):
        rotation, value = readers[0], readers[0].outputs[0]
    reshape = only_reader(value, "Reshape")
    swap = reshape and only_reader(reshape.outputs[0], "Transpose")
    if swap is None or tuple(attribute(swap, "perm", ())) != SWAP_HEADS:
        return None
    if len(shape := dims(swap.outputs[0])) != 4 or swap.outputs[0].is_graph_output():
        return None
    batch, heads, tokens, size = shape
    # A result without readers has been replaced already.
    if not swap.outputs[0].uses():
        return None
    if not (isinstance(heads, int) and isinstance(size, int)):
        return None
    if rotation and attribute(rotation, "num_heads") != heads:
        return None
    whole = same(dims(product.outputs[0]), (batch, tokens, heads * size))
    return _Projection(weight, bias, rotation, swap.outputs[0], heads, size) if whole else None


def _side_by_side(editor: Editor, weights: Sequence[ir.Value]) -> ir.Value:
    """The weights joined along their last axis. They are read only when the model is saved."""
    tensors, name = [each.const_value for each in weights], f"{weights[0].name}.packed"
    shape = ir.Shape([*tensors[0].shape[:-1], sum(tensor.shape[-1] for tensor in tensors)])

    def join() -> ir.Tensor:
        return ir.tensor(np.concatenate([tensor.numpy() for tensor in tensors], axis=-1))

    packed = ir.LazyTensor(join, tensors[0].dtype, shape, name=name)
    value = ir.val(name, packed.dtype, shape, const_value=packed)
    editor.graph.register_initializer(value)
    return value


def _fuse(editor: Editor, product: ir.Node) -> bool:
    source = product.inputs[0]
    if _match(product) is None:
        return False
    siblings = sorted(source.consumers(), key=editor.place)
    parts = [part for node in siblings if is_op(node, "MatMul") and (part := _match(node))]
    if len(parts) != 3 or len({(part.head_size, part.bias is None) for part in parts}) != 1:
        return False
    counts, size = [part.heads for part in parts], parts[0].head_size
    # The split is one more copy. It pays at one token a step, and decoders group their heads.
    if len(set(counts)) == 1:
        return False
    shape = (*dims(product.outputs[0])[:2], sum(counts) * size)
    weight = _side_by_side(editor, [part.weight for part in parts])
    packed = editor.add("MatMul", [source, weight], shape)
    if biases := [part.bias for part in parts if part.bias]:
        packed = editor.add("Add", [packed, _side_by_side(editor, biases)], shape)
    packed = transpose(editor, split_heads(editor, packed, sum(counts), size), SWAP_HEADS)
    pieces = editor.node("Split", [packed, counts], [dims(part.result) for part in parts], axis=1)
    for part, piece in zip(parts, pieces, strict=True):
        if rotation := part.rotation:
            editor.anchor = rotation
            settings = {name: each.value for name, each in rotation.attributes.items()}
            operands = [piece, *rotation.inputs[1:]]
            piece = editor.add(
                rotation.op_type, operands, dims(piece), domain=MICROSOFT, **settings
            )
        editor.replace(part.result, piece)
    return True


def fuse_projections(model: ir.Model) -> int:
    return rewrite(model, "MatMul", _fuse)
