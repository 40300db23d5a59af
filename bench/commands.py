"""The commands that only read and write files, against onnx-diagnostic, `cat` and their own size.

Run it with `make bench-commands`. It needs 13 GB under the temporary folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, helper

from builder import Graph
from watching import watched

OURS = [Path(sys.executable).with_name("onnxray")]
PEER = [sys.executable, "-m", "onnx_diagnostic"]
MOST_TIMES_CAT, MOST_PRIVATE_BYTES = 8, 10**8
# Of the time for each node, between 10,000 nodes and 1,000,000, which no longer fit the caches.
MOST_SLOWDOWN = 3


def seconds(*line, limit=None):
    start = time.perf_counter()
    try:
        result = subprocess.run(
            line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, timeout=limit
        )
    except subprocess.TimeoutExpired:
        return limit
    assert result.returncode < 2, result.stderr
    assert b"Traceback" not in result.stderr, result.stderr
    return time.perf_counter() - start


def best(*line):
    return min(seconds(*line) for _ in range(3))


def race(title, target, arguments, limit):
    """A peer that is stopped at `limit` seconds gives a lower bound."""
    ours, peer = best(*OURS, *arguments), seconds(*PEER, *arguments, limit=limit)
    bound = "over " if peer == limit else ""
    print(f"{title:24} {ours:7.3f} s, peer {bound}{peer:.1f} s: {bound}{peer / ours:.0f} times")
    return peer >= target * ours


def write_heavy(path, count, megabytes, dtype=np.float32):
    """A chain of matrix products, with the weights in a file of their own."""
    g, random = Graph(), np.random.default_rng(0)
    itype, width = helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), 2048
    rows = (megabytes << 20) // width // np.dtype(dtype).itemsize
    scale = 30 if np.dtype(dtype).kind == "i" else 0.02
    pool = (random.standard_normal((1 << 22) + count, np.float32) * scale).astype(dtype)
    x = g.input("x", [1, width], itype)
    with open(f"{path}.data", "wb") as file:
        for number in range(count):
            tensor = TensorProto(name=f"w{number}", data_type=itype, dims=[rows, width])
            tensor.data_location, offset = TensorProto.EXTERNAL, file.tell()
            np.resize(pool[number : number + (1 << 22)], rows * width).tofile(file)
            place = {"location": f"{path.name}.data", "offset": offset, "length": megabytes << 20}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            g.initializers.append(tensor)
            x = g.MatMul(x, tensor.name)
            g.nodes[-1].name = f"/layers.{number}/MatMul"
    onnx.save(g.model((x, itype)), path)
    return path


def write_long(path, count, edit_every=0):
    """Identical layers of five nodes; the edits insert a node, or change an attribute."""
    g = Graph()
    x, weight = g.input("x", [1, 8]), g.weight(8, 8)
    model = g.model("y")

    def add(op_type, *inputs):
        model.graph.node.add(op_type=op_type, input=inputs, output=[f"t{len(model.graph.node)}"])
        return model.graph.node[-1].output[0]

    for layer in range(count // 5):
        edit = edit_every and layer % edit_every == 1 and layer // edit_every % 2 + 1
        h = add("Softmax", add("Relu", add("MatMul", add("Tanh", x), weight)))
        model.graph.node[-1].attribute.add(name="axis", type=2, i=int(edit == 1))
        x = add("Add", add("Neg", h) if edit == 2 else h, x)
    model.graph.node[-1].output[0] = "y"
    onnx.save(model, path)
    return path


def weights(folder, limit):
    met = True
    for dtype in (ml_dtypes.bfloat16, np.int8, np.float32):
        path = write_heavy(folder / "heavy.onnx", 64, 16, dtype)
        cat, ours = best("cat", f"{path}.data"), best(*OURS, "stats", path)
        name = np.dtype(dtype).name
        print(f"stats, {name:17} {ours:7.3f} s, cat {cat:.3f} s: {ours / cat:.1f} times")
        met &= ours <= MOST_TIMES_CAT * cat
    onnx.save(onnx.load(path), path := folder / "inline.onnx")
    os.remove(folder / "heavy.onnx.data")
    light, restored = folder / "light.onnx", folder / "restored.onnx"
    met &= race("stats, 1 GB", 50, ["stats", "-i", path], limit)
    met &= race("find, 1 GB", 50, ["find", "-i", path, "-n", "w3"], limit)
    # The peer has no such command; `find` is the least that it does with a model.
    ours, peer = best(*OURS, "info", path), seconds(*PEER, "find", "-i", path, "-n", "w3")
    print(f"{'info, 1 GB':24} {ours:7.3f} s, peer's find {peer:.1f} s: {peer / ours:.0f} times")
    met &= peer >= 50 * ours
    met &= race("lighten, 1 GB", 5, ["lighten", "-i", path, "-o", light], limit)
    return met & race("unlighten, 1 GB", 5, ["unlighten", "-i", light, "-o", restored], limit)


def nodes(folder, limit):
    met, pace = True, {}
    for count in (10_000, 100_000, 1_000_000):
        plain = write_long(folder / "plain.onnx", count)
        edited = write_long(folder / "edited.onnx", count, edit_every=100)
        if count == 10_000:
            met &= race("print, 10,000 nodes", 10, ["print", "pretty", plain], limit)
            met &= race("compare, 10,000 nodes", 50, ["compare", plain, edited], limit)
        half = write_long(folder / "half.onnx", count // 2, edit_every=100)
        for title, other in (("edited", edited), ("half as long", half)):
            taken = best(*OURS, "compare", plain, other)
            slowdown = taken / count / pace.setdefault(title, taken / count)
            print(f"compare, {count:9,} nodes, {title}: {taken:.3f} s, {slowdown:.1f} times a node")
            met &= slowdown <= MOST_SLOWDOWN
    return met


def memory(folder, limit):
    path, out, light = (
        write_heavy(folder / "huge.onnx", 4, 1024),
        folder / "out/m.onnx",
        folder / "light.onnx",
    )
    out.parent.mkdir()
    met = True
    for arguments in (
        *(["print", each, path] for each in ("pretty", "raw", "text", "printer", "shape", "dot")),
        ["info", path],
        ["find", path, "-n", "w1"],
        ["stats", path],
        ["extract", path, "--from", "matmul_0", "-o", out],
        ["partition", path, out],
        ["compare", path, out],
        ["lighten", path, "-o", light],
        ["unlighten", light, "-o", out],
        ["compare", path, out],
    ):
        status, taken, peak = watched([*OURS, *arguments], subprocess.DEVNULL)
        title = " ".join(each for each in arguments[:2] if isinstance(each, str))
        print(f"{title + ', 4 GB':24} {taken:7.3f} s, {peak / 1e6:.0f} MB private")
        met &= status < 2 and peak < MOST_PRIVATE_BYTES
    return met


def main():
    parts = {part.__name__: part for part in (weights, nodes, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; default: all")
    parser.add_argument("--limit", type=float, default=120, help="seconds that the peer may take")
    arguments = parser.parse_args()
    met = True
    for name in arguments.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            met &= parts[name](Path(folder), arguments.limit)
    return not met


if __name__ == "__main__":
    sys.exit(main())
