"""Slow nodes and wasteful patterns to plant in a model, and profiles made without onnxray."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto

from builder import Graph


def _spread(g, seed, *shape):
    """A large tensor that no optimizer can fold."""
    return g.Add(g.weight(*shape, scale=1), seed)


def _in_loop(g, seed):
    body = Graph(outer=g)
    body.input("planted_step", [], TensorProto.INT64)
    going = body.input("planted_going", [], TensorProto.BOOL)
    slow = body.MatMul(body.input("planted_state", [192, 192]), g.weight(192, 192))
    outputs = (body.Identity(going), TensorProto.BOOL), slow
    return g.Loop(24, np.True_, _spread(g, seed, 192, 192), body=body.graph(*outputs)), slow


def _fused(g, seed):
    slow = g.MatMul(_spread(g, seed, 2, 200, 768), g.weight(768, 768))
    return g.Relu(g.Add(slow, g.weight(768))), slow


def _convolution(g, seed):
    slow = g.Conv(_spread(g, seed, 1, 32, 64, 64), g.weight(32, 32, 9, 9))
    return g.Relu(
        g.BatchNormalization(slow, *(g.weight(32, scale=0.1, mean=1) for _ in "1234"))
    ), slow


def _plain(make):
    return lambda g, seed: (make(g, seed),) * 2


# Each gives the last tensor that it adds, and the slow node's.
PLANTS = {
    "MatMul": _plain(lambda g, x: g.MatMul(_spread(g, x, 640, 640), g.weight(640, 640))),
    "MatMul that is fused": _fused,
    "Conv in a blocked layout": _convolution,
    "MatMul in a Loop": _in_loop,
    "TopK": _plain(lambda g, x: g.TopK(_spread(g, x, 16, 8192), [8000], outputs=2)[0]),
    "Pow": _plain(lambda g, x: g.Pow(g.Abs(_spread(g, x, 512, 1024)), g.weight(1024, scale=1))),
    "Einsum": _plain(
        lambda g, x: g.Einsum(
            _spread(g, x, 4, 384, 384), g.weight(384, 384), equation="bij,kj->bik"
        )
    ),
    "LSTM": _plain(
        lambda g, x: g.LSTM(
            _spread(g, x, 200, 1, 256), *(g.weight(1, 1024, 256) for _ in "WR"), hidden_size=256
        )
    ),
    "AveragePool": _plain(
        lambda g, x: g.AveragePool(_spread(g, x, 1, 3, 200, 200), kernel_shape=[21, 21])
    ),
    "ConvTranspose": _plain(
        lambda g, x: g.ConvTranspose(_spread(g, x, 1, 64, 48, 48), g.weight(64, 32, 5, 5))
    ),
}


def plant(model, kind, seed):
    """Adds the slow work after a random tensor; gives the name of the slow node's result."""
    g = Graph(seed)
    g.counter = iter(range(10**6, 10**7))
    typed = onnx.shape_inference.infer_shapes(model).graph.value_info
    floats = {each.name for each in typed if each.type.tensor_type.elem_type == TensorProto.FLOAT}
    nodes = list(model.graph.node)
    places = [i for i, node in enumerate(nodes) if node.output[0] in floats]
    at = int(g.random.choice(places))
    name, nodes[at].output[0] = nodes[at].output[0], "planted_source"
    last, slow = PLANTS[kind](g, g.Tanh(g.ReduceMax("planted_source", keepdims=0)))
    g.Add("planted_source", g.Mul(g.Tanh(g.ReduceMax(last, keepdims=0)), 1e-9))
    g.nodes[-1].output[0] = name
    del model.graph.node[:]
    model.graph.node.extend(nodes[: at + 1] + g.nodes + nodes[at + 1 :])
    model.graph.initializer.extend(g.initializers)
    return slow


def record(path, feeds, runs):
    """A profile by ONNX Runtime's own Python API, and the kernel time of each run in it."""
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(path)
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    for _ in range(runs):
        session.run(None, feeds)
    recording = Path(session.end_profiling())
    totals, end = [0.0], 0
    for event in sorted(json.loads(recording.read_text()), key=lambda e: (e["ts"], -e["dur"])):
        if event["name"] == "model_run":
            totals.append(0.0)
        elif event["name"].endswith("_kernel_time") and event["ts"] >= end:
            totals[-1] += event["dur"] * 1e-6
            end = event["ts"] + event["dur"]
    return recording, totals[1:]


def _attention(g, x):
    scores = g.Add(g.MatMul(x, g.Neg(x)), x)
    return g.MatMul(g.Softmax(scores), x)


def _overridable(g, x):
    weight = g.input(g.weight(96, 96), [96, 96])
    return g.Add(x, g.Sin(weight))


PATTERNS = {
    "unfused attention": _attention,
    "unfused normalization": lambda g, x: g.Mul(
        x, g.Reciprocal(g.Sqrt(g.Add(g.ReduceMean(g.Mul(x, x), [-1]), 1e-6)))
    ),
    "cast pair": lambda g, x: g.Cast(g.Cast(x, to=TensorProto.INT8), to=TensorProto.FLOAT),
    "needless transpose": lambda g, x: g.Transpose(
        g.Reshape(g.Transpose(x, perm=[1, 0]), [64, 144])
    ),
    "foldable": _overridable,
    None: lambda g, x: g.Softmax(g.Transpose(g.MatMul(x, g.weight(96, 96)), perm=[1, 0])),
}
