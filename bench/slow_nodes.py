"""Plants a slow node in 20 models, and asks `onnxray profile` which node is the slowest."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import zoo
from slow_models import PLANTS, plant, record

LEAST_ACCOUNTED = 0.9


def _onnxray(*arguments):
    command = Path(sys.executable).with_name("onnxray")
    return subprocess.run([command, *map(str, arguments)], capture_output=True, check=True).stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    first, shares = 0, ([], [])
    with tempfile.TemporaryDirectory() as folder:
        path, inputs = Path(folder, "model.onnx"), Path(folder, "inputs.npz")
        for case in range(20):
            family = list(zoo.MODELS)[(case + case // 10) % len(zoo.MODELS)]
            kind, model = list(PLANTS)[case % len(PLANTS)], zoo.MODELS[family](seed=case + seed)
            slow = plant(model, kind, case + seed)
            for node in model.graph.node if case >= 10 else ():
                node.name = ""
            onnx.save(model, path)
            rows = json.loads(_onnxray("profile", path, "--json", "--threads", 1))["rows"]
            first += (right := slow in rows[0]["tensors"])

            names = [f"--tensor={each.name}" for each in model.graph.input]
            _onnxray("run", path, *names, "-o", inputs)
            recording, totals = record(path, dict(np.load(inputs)), 10)
            for warmup, found in zip((9, 1), shares, strict=True):
                read = _onnxray("profile", path, recording, "--json", "--warmup", warmup)
                seconds = sum(row["seconds"] for row in json.loads(read)["rows"])
                found.append(seconds / statistics.median(totals[warmup:]))
            print(f"{family:9} {kind:25} {'first' if right else 'MISSED'}, {rows[0]['share']:4.0%}")
    print(f"ranked first in {first} of 20")
    for found, runs in zip(shares, ("one run", "the median of nine runs"), strict=True):
        print(
            f"the rows are {statistics.median(found):.1%} of the kernel time of {runs}, "
            f"and at least {min(found):.1%}"
        )
    return int(first < 20 or min(map(min, shares)) < LEAST_ACCOUNTED)


if __name__ == "__main__":
    sys.exit(main())
