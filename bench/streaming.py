"""sbs on 1,000 samples against a plain loop over both models, and its memory at 10,000."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

import oracle
import zoo
from command import INSTALLED
from data_sets import folder_of, network
from precision_oracle import Reader

MOST_TIMES, MOST_GROWTH = 1.5, 1.1

# Prints the seconds that it takes, without Python's start.
PLAIN_LOOP = """
import pathlib, sys, time, numpy, onnxruntime
start = time.perf_counter()
sessions = [onnxruntime.InferenceSession(path) for path in sys.argv[2:]]
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    inputs = dict(numpy.load(path))
    results = [session.run(None, inputs) for session in sessions]
print(time.perf_counter() - start)
"""

# Each model, the sizes of its samples, and whether it is quantized statically.
MODELS = {
    "two layers": (lambda: network(), {"batch": 1}, False),
    "small ResNet": (lambda: zoo.resnet(blocks=8, width=64), {"batch": 1}, True),
    "encoder": (lambda: zoo.encoder(layers=6, width=384), {"batch": 1, "sequence": 32}, False),
}


def measure(line):
    """The seconds, the output, and the largest resident size of any of its processes."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-S", "-c", PEAK, *line], stdout=subprocess.PIPE) as job:
        *printed, peak = job.stdout.read().splitlines()
    return time.perf_counter() - start, json.loads(b"".join(printed)), int(peak) * 1024


# A child's peak starts at its parent's size, so a small parent asks for it.
PEAK = """
import os, sys
print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)
"""


def compare(folder, make, sizes, is_static):
    model, paths = make(), [folder / "model.onnx", folder / "int8.onnx"]
    onnx.save(model, paths[0])
    samples = [oracle.inputs_for(model, seed, **sizes) for seed in range(1000)]
    if is_static:
        quantization.quantize_static(*paths, Reader(samples[0]))
    else:
        quantization.quantize_dynamic(*paths)
    few, many = folder_of(folder / "few", samples), folder / "many"
    many.mkdir()
    for copy in range(10):
        for file in few.iterdir():
            os.link(file, many / f"{copy}{file.name}")
    plain, ours = [], []
    for _ in range(3):
        plain.append(
            float(subprocess.check_output([sys.executable, "-c", PLAIN_LOOP, few, *paths]))
        )
        seconds, fields, small = measure([INSTALLED, "sbs", *paths, "--json", "-i", few])
        ours.append(seconds)
    _, more, large = measure([INSTALLED, "sbs", *paths, "--json", "-i", many])
    assert (fields["samples"]["count"], more["samples"]["count"]) == (1000, 10000)
    return np.median(plain), np.median(ours), small, large


def main():
    missed = False
    for name, recipe in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            plain, ours, small, large = compare(Path(folder), *recipe)
        missed |= ours > MOST_TIMES * plain or large > MOST_GROWTH * small
        print(
            f"{name}: {ours:.2f} s against {plain:.2f} s, {ours / plain:.2f} times; "
            f"{small / 1e6:.0f} MB at 1,000 samples and {large / 1e6:.0f} MB at 10,000"
        )
    return missed


if __name__ == "__main__":
    sys.exit(main())
