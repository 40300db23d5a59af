"""sbs on 1 GB of weights and 3 GB of activations a side, against a plain run of both models."""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import rewrites
from builder import Graph
from watching import watch

MOST_TIMES, MOST_BYTES = 3, 10**9

# Prints the seconds that ONNX Runtime takes, without Python's start.
PLAIN_RUN = """
import sys, time, numpy, onnxruntime
inputs, start = dict(numpy.load(sys.argv[1])), time.perf_counter()
for path in sys.argv[2:]:
    onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, inputs)
print(time.perf_counter() - start)
"""

# Prints the CPU seconds of loading and of one run, on one thread.
PLAIN_CPU = """
import sys, time, numpy, onnxruntime
inputs, options = dict(numpy.load(sys.argv[1])), onnxruntime.SessionOptions()
options.intra_op_num_threads, options.log_severity_level = 1, 3
start = time.process_time()
session = onnxruntime.InferenceSession(sys.argv[2], options, providers=["CPUExecutionProvider"])
loaded = time.process_time()
session.run(None, inputs)
print(loaded - start, time.process_time() - loaded)
"""


def plain_cpu_seconds(inputs, model):
    """Of one load and one run in ONNX Runtime, without Python's start."""
    line = [sys.executable, "-c", PLAIN_CPU, inputs, model]
    return [float(each) for each in subprocess.check_output(line).split()]


def matrix_products():
    """31 gated feed-forward layers: time goes into the kernels."""
    g, width, rows = Graph(), 1024, 256
    x = g.input("x", [rows, width])
    for _ in range(31):
        hidden = g.linear(g.LayerNormalization(x, g.weight(width, mean=1)), width, 4 * width)
        for _ in range(7):
            hidden = g.Mul(g.Mul(hidden, g.Sigmoid(hidden)), 1.4)
        x = g.Add(x, g.linear(hidden, 4 * width, width))
    return g.model(x), (rows, width)


def elementwise():
    """64 scaled residual steps: time goes into moving memory, which is the harder case."""
    g, shape = Graph(), (4096, 1024)
    x = g.input("x", shape)
    for _ in range(64):
        x = g.Add(x, g.Relu(g.Mul(x, g.weight(*shape, scale=0.05))))
    return g.model(x), shape


def write_pair(make, folder):
    """The candidate has other names, another order and one wrong weight element.

    It is also written at the next opset, and at opset 12. There no node counts as the reference's
    own, as between two runtimes, so both models run twice.
    """
    model, shape = make()
    np.savez(folder / "inputs.npz", x=np.random.default_rng(0).standard_normal(shape, np.float32))
    candidate, names = rewrites.scramble(model)
    large = [each for each in model.graph.initializer if len(each.dims) == 2]
    victim = names[large[len(large) // 2].name]
    for each in candidate.graph.initializer:
        if each.name == victim:
            values = numpy_helper.to_array(each).copy()
            values[5, 7] += 0.5
            each.CopyFrom(numpy_helper.from_array(values, victim))
    for name, proto in (("reference", model), ("candidate", candidate)):
        onnx.save(
            proto, folder / f"{name}.onnx", save_as_external_data=True, location=f"{name}.data"
        )
    candidate.opset_import[0].version += 1
    onnx.save(candidate, folder / "converted.onnx")
    candidate.opset_import[0].version = 12
    onnx.save(candidate, folder / "old.onnx")
    return next(node.output[0] for node in candidate.graph.node if victim in node.input)


def measure(title, folder, candidate, culprit, arguments):
    inputs, *models = (folder / name for name in ("inputs.npz", "reference.onnx", candidate))
    program = shutil.which("onnxray") or Path(sys.executable).with_name("onnxray")
    plain, ours, peak = [], [], 0
    for _ in range(arguments.repeats):
        plain.append(
            float(subprocess.check_output([sys.executable, "-c", PLAIN_RUN, inputs, *models]))
        )
        seconds, memory, report = watch(
            [program, "sbs", *models, "-i", inputs, "--json", "--memory", arguments.memory]
        )
        ours.append(seconds)
        peak = max(peak, memory)
    found = [finding["tensors"] for finding in report["findings"]] == [[culprit]]
    plain, ours = statistics.median(plain), statistics.median(ours)
    print(
        f"{title:32} ONNX Runtime {plain:5.1f} s, sbs {ours:5.1f} s: {ours / plain:.2f} times, "
        f"{peak / 1e6:.0f} MB private, fault {'found' if found else 'MISSED'}"
    )
    return found and ours <= MOST_TIMES * plain and peak <= MOST_BYTES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", default="1G", help="sbs's budget")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    met = True
    for make in (elementwise, matrix_products):
        with tempfile.TemporaryDirectory() as folder:
            culprit = write_pair(make, Path(folder))
            # LayerNormalization came with opset 17.
            old = ["old.onnx"] if make is elementwise else []
            for candidate in ("candidate.onnx", "converted.onnx", *old):
                title = f"{make.__name__}, {candidate}"
                met &= measure(title, Path(folder), candidate, culprit, arguments)
    return not met


if __name__ == "__main__":
    sys.exit(main())
