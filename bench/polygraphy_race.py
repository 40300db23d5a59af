"""The time from a wrong model to its named node, beside Polygraphy, from build/peer-polygraphy.

Polygraphy pairs tensors by name, so both models keep their names, and it is given a tolerance.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx

from builder import Graph

LAYERS, WIDTH, LIMIT_SECONDS = 30, 64, 900
# Without this environment's packages, since it would spend most of its time importing torch.
PEER_PATH = Path(__file__).resolve().parents[1] / "build/peer-polygraphy"
PEER = [sys.executable, "-S", str(PEER_PATH / "bin/polygraphy")]
TOLERANCE = ["--atol", "1e-4", "--rtol", "1e-4"]


def write_pair():
    """210 nodes; one constant in the second half is wrong. Returns the tensor that it spoils."""
    g = Graph()
    x = g.input("x", [8, WIDTH])
    for _ in range(LAYERS):
        hidden = g.linear(g.LayerNormalization(x, g.weight(WIDTH, mean=1)), WIDTH, WIDTH)
        x = g.Add(x, g.Mul(g.LeakyRelu(g.Tanh(hidden), alpha=0.1), 0.5))
    model = onnx.shape_inference.infer_shapes(g.model(x))
    onnx.save(model, "reference.onnx")
    victim = [node for node in model.graph.node if node.op_type == "LeakyRelu"][2 * LAYERS // 3]
    victim.attribute[0].f = 0.2
    onnx.save(model, "candidate.onnx")
    return victim.output[0], len(model.graph.node)


def timed(*lines):
    start = time.perf_counter()
    for line in lines:
        result = subprocess.run(line, capture_output=True, text=True, timeout=LIMIT_SECONDS)
    return time.perf_counter() - start, result


def main():
    culprit, count = write_pair()
    program = Path(sys.executable).with_name("onnxray")
    ours, result = min(
        (timed([program, "sbs", "reference.onnx", "candidate.onnx", "--json"]) for _ in range(3)),
        key=lambda each: each[0],
    )
    found = [each["tensors"] for each in json.loads(result.stdout)["findings"]] == [[culprit]]
    print(f"{count} nodes; onnxray sbs: {ours:.3f} s, {'named' if found else 'MISSED'}")

    run, everything = [*PEER, "run", "--onnxrt"], ["--onnx-outputs", "mark", "all"]
    golden = ["--save-inputs", "inputs.json", "--save-outputs", "golden.json"]
    prepared, _ = timed([*run, "reference.onnx", *everything, *golden])
    against = ["--load-outputs", "golden.json", *TOLERANCE]
    line = [*run, "candidate.onnx", "--load-inputs", "inputs.json", *against, *everything]
    quick, result = timed([*line, "--fail-fast"])
    quick += prepared
    named = f"FAILED | Output: '{culprit}'" in result.stdout
    print(f"polygraphy run --fail-fast: {quick:.1f} s, {quick / ours:.0f} times; named: {named}")

    inputs = ["--load-inputs", "all.json"]
    reduce = [*PEER, "debug", "reduce", "candidate.onnx", "-o", "reduced.onnx", "--mode", "bisect"]
    slow, _ = timed(
        [*PEER, "data", "merge", "inputs.json", "golden.json", "-o", "all.json"],
        [*reduce, *inputs, "--check", *run, "polygraphy_debug.onnx", *inputs, *against],
    )
    slow += prepared
    left = [node.output[0] for node in onnx.load("reduced.onnx").graph.node]
    print(
        f"polygraphy debug reduce: {slow:.1f} s, {slow / ours:.0f} times; "
        f"{len(left)} nodes left, the culprit among them: {culprit in left}"
    )
    return not found or ours >= min(quick, slow)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PYTHONPATH"] = str(PEER_PATH)
        os.chdir(folder)
        sys.exit(int(main()))
