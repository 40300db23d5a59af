"""Rewrites that leave a model's meaning alone, exactly or up to expected loss."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from onnx import numpy_helper
from onnxruntime import GraphOptimizationLevel, quantization
from onnxruntime.transformers import float16, optimizer

import oracle
from builder import clone, scopes

logging.disable(logging.WARNING)


def scramble(model, seed=0):
    """A copy with new inner names and another valid node order, and the new name of each tensor."""
    model, random = clone(model), np.random.default_rng(seed)
    kept = {"", *(each.name for each in (*model.graph.input, *model.graph.output))}
    names = {name: name for name in kept}

    def rename(name):
        return names.setdefault(name, f"t{random.integers(10**12)}")

    for scope in scopes(model):
        for node in scope.node:
            node.name, node.doc_string = f"n{random.integers(10**12)}", ""
            node.input[:], node.output[:] = (
                list(map(rename, node.input)),
                list(map(rename, node.output)),
            )
            del node.metadata_props[:]
        if isinstance(scope, onnx.FunctionProto):
            scope.input[:], scope.output[:] = (
                list(map(rename, scope.input)),
                list(map(rename, scope.output)),
            )
        else:
            for each in (*scope.input, *scope.output, *scope.initializer, *scope.value_info):
                each.name = rename(each.name)
    for scope in reversed(scopes(model)):
        _shuffle(scope, random)
    return model, names


def _reads(node):
    bodies = [each.g for each in node.attribute if each.HasField("g")]
    return {
        *node.input,
        *(name for body in bodies for inner in body.node for name in _reads(inner)),
    }


def _shuffle(scope, random):
    waiting, ordered = [(node, _reads(node)) for node in scope.node], []
    missing = {name for node in scope.node for name in node.output if name}
    while waiting:
        ready = [i for i, (_, reads) in enumerate(waiting) if missing.isdisjoint(reads)]
        node, _ = waiting.pop(ready[random.integers(len(ready))])
        missing.difference_update(node.output)
        ordered.append(onnx.NodeProto.FromString(node.SerializeToString()))
    del scope.node[:]
    scope.node.extend(ordered)


def _through_file(write):
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "model.onnx"))
        return onnx.load(path)


def optimized(model, level="EXTENDED"):
    chosen = getattr(GraphOptimizationLevel, f"ORT_ENABLE_{level}")
    return _through_file(lambda path: oracle.session(model, chosen, path))


def transformer_fusions(model):
    return optimizer.optimize_by_fusion(clone(model), "bert").model


def other_opset(model):
    inlined = onnx.inliner.inline_local_functions(model)
    return onnx.version_converter.convert_version(inlined, 21)


def rescaled(model):
    """Moves a factor of 3 between the weights on the two sides of each ReLU that allows it."""
    model = clone(model)
    weights = {each.name: each for each in model.graph.initializer}
    nodes = list(model.graph.node)
    for norm, relu, conv in zip(nodes, nodes[1:], nodes[2:], strict=False):
        readers = sum(relu.output[0] in node.input for node in nodes)
        if (norm.op_type, relu.op_type, conv.op_type, readers) == (
            "BatchNormalization",
            "Relu",
            "Conv",
            1,
        ):
            for name, factor in ((norm.input[1], 3), (norm.input[2], 3), (conv.input[1], 1 / 3)):
                scaled = numpy_helper.to_array(weights[name]) * np.float32(factor)
                weights[name].CopyFrom(numpy_helper.from_array(scaled, name))
    return model


def half(model, keep_io_types=True):
    inlined = onnx.inliner.inline_local_functions(model)
    return float16.convert_float_to_float16(inlined, keep_io_types=keep_io_types)


def dynamic_int8(model):
    return _through_file(
        lambda path: quantization.quantize_dynamic(
            clone(model), path, weight_type=quantization.QuantType.QUInt8
        )
    )


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, model):
        self.batches = (oracle.inputs_for(model, seed) for seed in range(8))

    def get_next(self):
        return next(self.batches, None)


def static_int8(model, form="QDQ", **settings):
    """Quantizes the heavy operators, as users do; quantizing a mask's addition ruins a model."""
    chosen = quantization.QuantFormat[form]
    return _through_file(
        lambda path: quantization.quantize_static(
            clone(model),
            path,
            _Calibration(model),
            chosen,
            op_types_to_quantize=["Conv", "MatMul", "Gemm", "Relu", "MaxPool"],
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QUInt8,
            **settings,
        )
    )


EQUIVALENT = {
    "copy": clone,
    "basic fusions": lambda model: optimized(model, "BASIC"),
    "extended fusions": optimized,
    "all fusions": lambda model: optimized(model, "ALL"),
    "transformer fusions": transformer_fusions,
    "other opset": other_opset,
    "rescaled": rescaled,
}
LOSSY = {
    "float16": half,
    "float16 interface": lambda model: half(model, keep_io_types=False),
    "dynamic int8": dynamic_int8,
    "QDQ int8": static_int8,
    "QDQ int8 per channel": lambda model: static_int8(model, per_channel=True),
    "QOperator int8": lambda model: static_int8(model, "QOperator"),
}
