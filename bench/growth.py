"""Time and memory at ten times the size, and sbs on 8 GB under a budget of 2 GB.

It needs 17 GB under the temporary folder.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from commands import OURS, write_heavy, write_long
from scale import plain_cpu_seconds
from watching import cpu_seconds, watch, watched

# Of ten times the cost: a larger model leaves the processor's caches.
MOST_EXCESS = 2
BUDGET = 2 << 30
# Of our own CPU time at ten times the nodes.
MOST_OWN_GROWTH = 12


def cost(*arguments):
    status, seconds, peak = watched([*OURS, *arguments], subprocess.DEVNULL)
    assert status < 2, arguments
    return np.array([seconds, peak])


def write_square(path, count, wrong=None):
    """`count` matrix products with 16 MB of weights each, one of which may be wrong."""
    model = onnx.load(write_heavy(path, count, 16), load_external_data=False)
    # Without this, the products would grow or fade to nothing.
    for index in reversed(range(1, count)):
        node = model.graph.node[index]
        model.graph.node.insert(index, onnx.helper.make_node("Sign", node.input[:1], [f"s{index}"]))
        node.input[0] = f"s{index}"
    onnx.save(model, path)
    if wrong is not None:
        with open(f"{path}.data", "r+b") as file:
            file.seek((wrong << 24) + 4000)
            file.write(np.float32(0.5).tobytes())
    return path


def write_layers(path, count, edit_every=0):
    """Each layer has a weight of its own.

    If thousands share one, ONNX Runtime's CommonSubexpressionElimination takes quadratic time in
    any session, and that would be all that is measured.
    """
    model = onnx.load(write_long(path, count, edit_every))
    weight = onnx.numpy_helper.to_array(model.graph.initializer.pop())
    random = np.random.default_rng(0)
    for index, node in enumerate(each for each in model.graph.node if each.op_type == "MatMul"):
        node.input[1] = f"weight_{index}"
        own = random.permuted(weight)
        model.graph.initializer.append(onnx.numpy_helper.from_array(own, node.input[1]))
    onnx.save(model, path)
    return path


def write_pair(folder, kind, size):
    a, b = folder / "a.onnx", folder / "b.onnx"
    if kind == "nodes":
        return write_layers(a, size), write_layers(b, size, edit_every=size // 5)
    return write_square(a, size), write_square(b, size, wrong=size // 2)


def growth(folder):
    met = True
    for kind, usual in (("nodes", 2_000), ("16 MB weights", 6)):
        costs = {}
        for size in (usual, 10 * usual):
            a, b = write_pair(folder, kind, size)
            for line in (["run", a], ["sbs", a, b], ["check", a], ["profile", a]):
                costs.setdefault(line[0], []).append(cost(*line))
        for command, (small, large) in costs.items():
            (seconds, memory), ratios = large, large / small
            print(
                f"{command:8} {usual:,} to {10 * usual:,} {kind}: {seconds:.2f} s, {ratios[0]:.1f} "
                f"times; {memory / 1e6:.0f} MB, {ratios[1]:.1f} times"
            )
            met &= bool(all(ratios <= 10 * MOST_EXCESS))
    return met


def nodes(folder):
    """CPU time on one thread. The worker's is the runtime's loading and running."""
    inputs, costs = folder / "inputs.npz", {"check": [], "sbs": [], "plain": []}
    np.savez(inputs, x=np.random.default_rng(0).standard_normal((1, 8), np.float32))
    for size in (10_000, 100_000):
        a, b = write_pair(folder, "nodes", size)
        costs["plain"].append(plain_cpu_seconds(inputs, a))
        for command, models, verdict in (("check", [a], "ok"), ("sbs", [a, b], "fault")):
            line = [*OURS, command, *models, "-i", inputs, "--threads", "1", "--json"]
            *seconds, report = cpu_seconds(line)
            assert report["verdict"] == verdict, report["summary"]
            costs[command].append(seconds)
    plain = np.array(costs.pop("plain"))
    print(
        f"ONNX Runtime loads 10,000 nodes in {plain[0, 0]:.2f} s and 100,000 in "
        f"{plain[1, 0]:.1f} s: {plain[1, 0] / plain[0, 0]:.0f} times"
    )
    met = True
    for command, seconds in costs.items():
        small, large = np.array(seconds)
        own, worker = large / small
        print(
            f"{command:6} itself {small[0]:.2f} s and {large[0]:.2f} s: {own:.1f} times; "
            f"the runtime {small[1]:.1f} s and {large[1]:.1f} s: {worker:.0f} times; in all "
            f"{small.sum() / plain[0].sum():.1f} and {large.sum() / plain[1].sum():.1f} times "
            "one load and run"
        )
        met &= own <= MOST_OWN_GROWTH
    return met


def huge(folder):
    count = 512
    a, b = write_pair(folder, "weights", count)
    seconds, peak, report = watch([*OURS, "sbs", a, b, "--memory", "2G", "--json"])
    found = [each["nodes"] for each in report["findings"]] == [[f"/layers.{count // 2}/MatMul"]]
    print(
        f"sbs on two models of {count * 16 / 1024:.0f} GB: {seconds:.1f} s, "
        f"{peak / 1e6:.0f} MB private, fault {'found' if found else 'MISSED'}"
    )
    return found and peak <= BUDGET


def main():
    parts = {part.__name__: part for part in (growth, nodes, huge)}
    met = True
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            met &= parts[name](Path(folder))
    return not met


if __name__ == "__main__":
    sys.exit(main())
