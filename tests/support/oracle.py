"""What ONNX Runtime's own Python package says about a model, without onnxray."""

import numpy as np
import onnxruntime
from onnx import helper

onnxruntime.set_default_logger_severity(4)

_SIZES = {"batch": 2, "sequence": 8, "past": 3, "total": 11}


def session(model, level=onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, save_to=None):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = 1
    if save_to:
        options.optimized_model_filepath = str(save_to)
    source = model.SerializeToString() if hasattr(model, "graph") else str(model)
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def outputs(model, inputs):
    return session(model).run(None, inputs)


def inputs_for(model, seed=0, **sizes):
    """Inputs for the zoo's models, which name their dimensions alike."""
    random, inputs, sizes = np.random.default_rng(seed), {}, _SIZES | sizes
    has_cache = any("past" in each.name for each in model.graph.input)
    for declared in model.graph.input:
        tensor = declared.type.tensor_type
        shape = [
            dim.dim_value or sizes.get(dim.dim_param, sizes["total"]) for dim in tensor.shape.dim
        ]
        if "mask" in declared.name:
            values = np.ones(shape)
            values[-1, 0 if has_cache else -1] = 0
        elif "position" in declared.name:
            values = np.broadcast_to(np.arange(shape[-1]) + sizes["past"], shape)
        elif "type" in declared.name:
            values = random.integers(2, size=shape)
        elif "ids" in declared.name:
            values = random.integers(50, size=shape)
        else:
            values = random.standard_normal(shape)
        inputs[declared.name] = values.astype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return inputs


def difference(expected, got):
    """The largest error of any output, relative to that output's largest element."""
    errors = [
        np.abs(a - b).max() / np.abs(a).max() if a.shape == b.shape else np.inf
        for a, b in zip(expected, got, strict=True)
    ]
    return np.nan_to_num(errors, nan=np.inf).max()
