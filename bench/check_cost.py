"""What `check` costs: time on all-MiniLM-L6-v2 against one load and run, and memory at 1 GB."""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx

import scale

MOST_TIMES, BUDGET = 20, 2**30


def measure_time(program, folder, repeats):
    model = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ones, inputs = np.ones((2, 8), np.int64), folder / "tokens.npz"
    np.savez(
        inputs, input_ids=ones * np.arange(1000, 1008), attention_mask=ones, token_type_ids=0 * ones
    )
    plain, ours = [], []
    for _ in range(repeats):
        plain.append(
            float(subprocess.check_output([sys.executable, "-c", scale.PLAIN_RUN, inputs, model]))
        )
        seconds, _, report = scale.watch([program, "check", model, "-i", inputs, "--json"])
        ours.append(seconds)
    plain, ours = statistics.median(plain), statistics.median(ours)
    print(
        f"all-MiniLM-L6-v2: ONNX Runtime {plain:.2f} s, check {ours:.2f} s:"
        f" {ours / plain:.1f} times, {report['verdict']}"
    )
    return report["verdict"] == "ok" and ours <= MOST_TIMES * plain


def measure_memory(program, folder, make):
    path = folder / f"{make.__name__}.onnx"
    onnx.save(make()[0], path, save_as_external_data=True, location=f"{make.__name__}.data")
    seconds, peak, report = scale.watch([program, "check", path, "--json"])
    print(f"{make.__name__}: {peak / 1e6:.0f} MB private in {seconds:.0f} s, {report['verdict']}")
    return report["verdict"] == "ok" and peak <= BUDGET


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    program = shutil.which("onnxray") or Path(sys.executable).with_name("onnxray")
    with tempfile.TemporaryDirectory() as folder:
        met = measure_time(program, Path(folder), arguments.repeats)
        for make in (scale.matrix_products, scale.elementwise):
            met &= measure_memory(program, Path(folder), make)
    return not met


if __name__ == "__main__":
    sys.exit(main())
