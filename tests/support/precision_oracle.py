"""The error of a low-precision model, measured by ONNX Runtime and by NumPy's float16."""

import numpy as np
import onnx
import onnx.reference
import onnxruntime
from onnx import TensorProto, numpy_helper
from onnxruntime import quantization

import onnxray
from builder import scopes


def relative_error(expected, got):
    pairs = zip(expected, got, strict=True)
    errors = [np.linalg.norm(b.astype("d") - a) / np.linalg.norm(a.astype("d")) for a, b in pairs]
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


def run(model, feeds):
    """As the graph is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options).run(None, feeds)


def error_in_numpy(original, mixed, feeds):
    with np.errstate(all="ignore"):
        got = onnx.reference.ReferenceEvaluator(mixed).run(None, feeds)
    return relative_error(run(original, feeds), got)


def narrow_share(model, narrow=TensorProto.FLOAT16):
    sizes = {TensorProto.FLOAT: 0, narrow: 0}
    for weight in (each for scope in scopes(model) for each in scope.initializer):
        if weight.data_type in sizes:
            sizes[weight.data_type] += numpy_helper.to_array(weight).nbytes
    return sizes[narrow] / sum(sizes.values())


def generated_inputs(model, seed):
    return onnxray.run(model, tensors=onnxray.load(model).inputs, seed=seed)


class Reader(quantization.CalibrationDataReader):
    def __init__(self, *sets):
        self.sets = iter(sets)

    def get_next(self):
        return next(self.sets, None)
