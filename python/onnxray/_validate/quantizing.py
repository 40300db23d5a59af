"""Writes a model's weights as integers, with ONNX Runtime's quantizer."""

from typing import Any

import onnx_ir as ir

from .request import QUANTIZATIONS, Request

# One scale serves this many weights.
_BLOCK = 32
# The products are computed in int8, which is what makes the file faster.
_INT8_PRODUCTS = 4


def quantized(model: Any, request: Request) -> Any:
    from onnxruntime.quantization import QuantFormat
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(
        ir.to_proto(model),
        bits=QUANTIZATIONS[str(request.quantization)],
        block_size=_BLOCK,
        accuracy_level=_INT8_PRODUCTS,
        quant_format=QuantFormat.QDQ if request.standard_ops else QuantFormat.QOperator,
    )
    quantizer.process()
    return ir.from_proto(quantizer.model.model)
