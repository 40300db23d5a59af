"""Writes a model's weights as integers, with ONNX Runtime's quantizer."""

from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from .request import QUANTIZATIONS, Request

# One scale serves this many weights.
_BLOCK = 32
# The products are computed in int8, which is what makes the file faster.
_INT8_PRODUCTS = 4


def _matrix(value: Any) -> Any:
    """The weights that a product reads, also through a Transpose; or None."""
    node = value.producer()
    if node and node.op_type == "Transpose":
        source = _matrix(node.inputs[0])
        return None if source is None else source.transpose(node.attributes.get_ints("perm"))
    is_matrix = value.is_initializer() and len(value.const_value.shape) == 2
    return value.const_value.numpy() if is_matrix else None


def _as_plain_product(graph: Any, node: Any) -> None:
    """The quantizer takes only a MatMul whose second input is a weight of its own."""
    given = node.attributes
    if given.get_int("transA", 0) or {given.get_float(x, 1.0) for x in ("alpha", "beta")} != {1.0}:
        return
    if (matrix := _matrix(node.inputs[1])) is None:
        return
    result, name = node.outputs[0], f"{node.outputs[0].name}.weight"
    tensor = ir.tensor(np.ascontiguousarray(matrix.T if given.get_int("transB", 0) else matrix))
    weight = ir.Value(name=name, const_value=tensor, type=result.type, shape=tensor.shape)
    graph.register_initializer(weight)
    nodes = [ir.node("MatMul", [node.inputs[0], weight], name=f"{result.name}.product")]
    if bias := [each for each in node.inputs[2:] if each is not None]:
        nodes.append(ir.node("Add", [nodes[0].outputs[0], *bias], name=f"{result.name}.sum"))
    ir.convenience.replace_nodes_and_values(graph, node, [node], nodes, [result], nodes[-1].outputs)


def count_quantized(model: Any) -> int:
    kinds = "MatMulNBits", "DequantizeLinear"
    return sum(node.op_type in kinds for node in model.graph.all_nodes())


def quantized(model: Any, request: Request) -> Any:
    from onnxruntime.quantization import QuantFormat
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    for node in list(model.graph):
        if node.op_type == "Gemm" or (node.op_type == "MatMul" and node.inputs[1].producer()):
            _as_plain_product(model.graph, node)
    RemoveUnusedNodesPass()(model)
    quantizer = MatMulNBitsQuantizer(
        ir.to_proto(model),
        bits=QUANTIZATIONS[str(request.quantization)],
        block_size=_BLOCK,
        accuracy_level=_INT8_PRODUCTS,
        quant_format=QuantFormat.QDQ if request.standard_ops else QuantFormat.QOperator,
    )
    quantizer.process()
    return ir.from_proto(quantizer.model.model)
