"""An adapter for ONNX Runtime that is wrong as its settings say, and logs each compile."""

import os
import time

import onnx
import onnxruntime

NAME = "Planted"
EXACT = {"rounds": "no"}


def _fuse_wrongly(graph, first, second):
    """Negates the result of `second` after `first`, unless the tensor between them is fetched."""
    fetched = {each.name for each in graph.output}
    inner = {x.output[0] for x in graph.node if x.op_type == first} - fetched
    for at, node in reversed(list(enumerate(graph.node))):
        if node.op_type == second and inner & set(node.input):
            result, node.output[0] = node.output[0], f"{node.output[0]}.right"
            graph.node.insert(at + 1, onnx.helper.make_node("Neg", node.output[:1], [result]))


def load(path, options):
    model = onnx.load(path)
    op_types = {node.op_type for node in model.graph.node}
    if "log" in options:
        with open(options["log"], "a") as log:
            print(len(model.graph.node), file=log)
    if lacking := op_types & set(options.get("lacks", "").split("+")):
        raise NotImplementedError(min(lacking))
    dims = [dim for each in model.graph.input for dim in each.type.tensor_type.shape.dim]
    if options.get("needs_sizes") in op_types and any(dim.dim_param for dim in dims):
        raise ValueError("a size is not known")
    if options.get("crashes") in op_types or options.get("rounds") in op_types:
        os.abort()
    if options.get("hangs") in op_types:
        time.sleep(600)
    for node in model.graph.node:
        if node.op_type == options.get("kernel"):
            node.op_type = "Sin"
    if "fusion" in options:
        _fuse_wrongly(model.graph, *options["fusion"].split("+"))
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)

    def run(inputs):
        results = session.run(None, inputs)
        return [each.round(2) for each in results] if options.get("rounds") == "yes" else results

    return run
