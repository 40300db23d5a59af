"""Finding the other engines, confirming their faults without onnxray, and hiding one in a model."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, version_converter
from onnx.reference import ReferenceEvaluator

import fusable
import operator_cases
from builder import Graph
from command import ROOT

FOLDER = ROOT / "build/engines"
NAMES = ("openvino", "opencv", "tract")
# Without the last, OpenVINO's TBB loads a library in a way that ASan refuses.
ENVIRONMENT = {
    "PYTHONPATH": str(FOLDER),
    "OPENCV_LOG_LEVEL": "SILENT",
    "TBB_ENABLE_SANITIZERS": "1",
}


def column_bias():
    """OpenCV 5.1 adds this column as if it were a row."""
    g = Graph()
    return g.model(g.Add(g.MatMul(g.input("x", [2, 6, 6]), g.weight(6, 6)), g.weight(6, 1)))


def plain_run(model, inputs):
    """ONNX Runtime without its optimizations."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def _agrees(compute, model, inputs, expected):
    try:
        for got, exact in zip(compute(model, inputs), expected, strict=True):
            scale = np.abs(exact[np.isfinite(exact)].astype(float)).max(initial=0)
            np.testing.assert_allclose(got, exact, rtol=0, atol=1e-4 * scale, strict=True)
    except Exception:
        return False
    return True


def is_confirmed(repro, packages=FOLDER):
    """The engine alone fails the script, and someone else computes what the script expects."""
    folder = Path(repro)
    if not (folder / "repro.py").exists():
        return False
    line = [sys.executable, folder / "repro.py"]
    environment = os.environ | ENVIRONMENT | {"PYTHONPATH": str(packages)}
    ended = subprocess.run(line, capture_output=True, text=True, env=environment, timeout=300)
    model, inputs = onnx.load(folder / "model.onnx"), dict(np.load(folder / "inputs.npz"))
    if not (folder / "expected.npz").exists():
        return ended.returncode != 0 and "ModuleNotFoundError" not in ended.stderr
    expected = list(np.load(folder / "expected.npz").values())
    others = plain_run, lambda model, inputs: ReferenceEvaluator(model).run(None, inputs)
    return "AssertionError" in ended.stderr and any(
        _agrees(compute, model, inputs, expected) for compute in others
    )


_ALONE = """
import runpy, sys, numpy
name, model, inputs = sys.argv[1], sys.argv[2], dict(numpy.load(sys.argv[3]))
if name == "onnxruntime":
    import onnxruntime
    results = onnxruntime.InferenceSession(model).run(None, inputs)
elif name == "openvino":
    sys.modules["openvino_telemetry"] = None
    import openvino
    exact = openvino.Core().compile_model(model, "CPU", {"EXECUTION_MODE_HINT": "ACCURACY"})
    results = exact(list(inputs.values())).to_tuple()
else:
    results = runpy.run_path(f"{sys.argv[4]}/{name}.py")["load"](model, {})(inputs)
numpy.savez(sys.argv[5], *results)
"""


def run_alone(runtime, model, inputs):
    """The engine's outputs for these files, without onnxray; None if it fails."""
    adapters = ROOT / "python/onnxray/_engines"
    with tempfile.NamedTemporaryFile(suffix=".npz") as saved:
        line = [sys.executable, "-c", _ALONE, runtime, model, inputs, adapters, saved.name]
        ended = subprocess.run(line, capture_output=True, text=True, env=os.environ | ENVIRONMENT)
        assert "ModuleNotFoundError" not in ended.stderr, ended.stderr
        return None if ended.returncode else list(np.load(saved.name).values())


def fails_alone(runtime, model, inputs):
    return run_alone(runtime, model, inputs) is None


def error_alone(runtime, model, inputs, expected):
    """The largest relative error of the engine's outputs, without onnxray."""
    results = run_alone(runtime, model, inputs)
    if results is None or [x.shape for x in results] != [x.shape for x in expected]:
        return np.inf
    errors = []
    for got, exact in zip(results, expected, strict=True):
        known = np.isfinite(exact)
        if not np.array_equal(got[~known], exact[~known], equal_nan=exact.dtype.kind == "f"):
            return np.inf
        got, exact = got[known].astype(float), exact[known].astype(float)
        errors.append(np.linalg.norm(got - exact) / (np.linalg.norm(exact) or 1))
    return np.nan_to_num(np.max(errors), nan=np.inf)


def random_graph(seed):
    model = fusable.graph(seed)
    return model, fusable.inputs(model)


def random_operator(seed):
    """One node whose first operand is an input. It raises if ONNX Runtime cannot run it."""
    families = operator_cases.FAMILIES
    model = families[seed % len(families)](operator_cases.Draw(seed)).model()
    weight = model.graph.initializer.pop(0)
    model.graph.input.append(
        helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
    )
    inputs = {weight.name: numpy_helper.to_array(weight)}
    for output, result in zip(model.graph.output, plain_run(model, inputs), strict=True):
        kind = helper.np_dtype_to_tensor_dtype(result.dtype)
        output.type.CopyFrom(helper.make_tensor_type_proto(kind, result.shape))
    del model.opset_import[1:]
    return model, inputs


RANDOM_MODELS = {"graphs": random_graph, "operators": random_operator}


def _opset(model):
    return next(each.version for each in model.opset_import if not each.domain)


def spliced(host, host_inputs, case, case_inputs, tensor):
    """Puts the case after `tensor`, which feeds its first input and has its result added.

    The case's names get the prefix "case.". Returns the model and its inputs.
    """
    opset = max(_opset(host), _opset(case))
    host, case = (version_converter.convert_version(each, opset) for each in (host, case))
    host.ir_version = max(host.ir_version, case.ir_version)
    case, graph = onnx.compose.add_prefix(case, "case."), host.graph
    inputs = host_inputs | {f"case.{name}": array for name, array in case_inputs.items()}
    graph.output.append(onnx.ValueInfoProto(name=tensor))
    value = plain_run(host, host_inputs)[-1]
    graph.output.pop()
    result = plain_run(case, {each.name: inputs[each.name] for each in case.graph.input})[0]
    nodes = []

    def add(op_type, *operands, name=None, **attributes):
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                weight = numpy_helper.from_array(operand, f"glue.{len(graph.initializer)}")
                graph.initializer.append(weight)
            names.append(operand if isinstance(operand, str) else weight.name)
        output = name or f"glue.{op_type}.{len(nodes)}"
        nodes.append(helper.make_node(op_type, names, [output], **attributes))
        return output

    def fitted(source, size, shape):
        places = np.arange(np.prod(shape)) % size
        return add("Gather", add("Reshape", source, np.array([-1])), places.reshape(shape))

    first = case.graph.input[0]
    given = inputs[first.name]
    if given.dtype == np.float32:
        slight = add("Mul", fitted("glue.before", value.size, given.shape), np.float32([1e-3]))
        add("Add", "glue.input", slight, name=first.name)
        first.name = "glue.input"
        inputs[first.name] = inputs.pop(nodes[-1].output[0])
    nodes += case.graph.node
    as_float = add("Cast", case.graph.output[0].name, to=onnx.TensorProto.FLOAT)
    factor = np.float32([value.std() / max(np.abs(result).max(), 1e-6)])
    add(
        "Add",
        "glue.before",
        add("Mul", fitted(as_float, result.size, value.shape), factor),
        name=tensor,
    )
    place = next(index for index, node in enumerate(graph.node) if tensor in node.output)
    graph.node[place].output[list(graph.node[place].output).index(tensor)] = "glue.before"
    for offset, node in enumerate(nodes, 1):
        graph.node.insert(place + offset, node)
    # The glue holds these sizes.
    for each in graph.input:
        for dim, size in zip(each.type.tensor_type.shape.dim, inputs[each.name].shape, strict=True):
            dim.dim_value = size
    graph.input.extend(case.graph.input)
    graph.initializer.extend(case.graph.initializer)
    del graph.value_info[:]
    return host, inputs
