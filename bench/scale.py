"""sbs on 1 GB of weights and 3 GB of activations a side, against a plain run of both models."""

import argparse
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import rewrites
from builder import Graph

MOST_TIMES, MOST_BYTES = 3, 10**9

# Prints the seconds that ONNX Runtime takes, without Python's start.
PLAIN_RUN = """
import sys, time, numpy, onnxruntime
inputs, start = dict(numpy.load(sys.argv[1])), time.perf_counter()
for path in sys.argv[2:]:
    onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, inputs)
print(time.perf_counter() - start)
"""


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


def children_of(pid):
    return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def private_bytes(pid):
    """Anonymous memory of a process and its children, and the memory that they share, once."""
    anonymous = shared = 0
    for each in (pid, *children_of(pid)):
        fields = dict(
            line.split(":") for line in Path(f"/proc/{each}/status").read_text().splitlines()
        )
        anonymous += int(fields.get("RssAnon", "0").split()[0]) * 1024
    for link in Path(f"/proc/{pid}/fd").iterdir():
        if "memfd" in str(link.readlink()):
            shared = link.stat().st_blocks * 512
    return anonymous + shared


def watched(command, output, most_seconds=np.inf, most_bytes=np.inf):
    """Its exit status, its seconds, and the peak of its private memory. A limit kills it."""
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen(command, stdout=output)
    while process.poll() is None:
        try:
            if time.perf_counter() - start > most_seconds or peak > most_bytes:
                for each in (process.pid, *children_of(process.pid)):
                    os.kill(each, signal.SIGKILL)
            peak = max(peak, private_bytes(process.pid))
        except OSError:
            continue
        time.sleep(0.01)
    return process.returncode, time.perf_counter() - start, peak


def watch(command):
    with tempfile.TemporaryFile() as output:
        _, seconds, peak = watched(command, output)
        output.seek(0)
        return seconds, peak, json.load(output)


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
