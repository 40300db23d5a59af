"""Exports and validates a language model, plants a fault in the export, and has sbs find it."""

import shlex
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import onnx
from onnx import numpy_helper

MODEL = "distilbert/distilgpt2"


def onnxray(*arguments):
    print(f"\n$ onnxray {shlex.join(map(str, arguments))}", flush=True)
    return subprocess.run([Path(sys.executable).with_name("onnxray"), *arguments]).returncode


def choose_model(folder):
    try:
        huggingface_hub.snapshot_download(
            MODEL, allow_patterns=["config.json", "model.safetensors"]
        )
    except (OSError, huggingface_hub.errors.HfHubHTTPError):
        import transformers

        print(f"{MODEL} is out of reach, so a small GPT-2 with random weights stands in.")
        transformers.GPT2Config(n_layer=2, n_embd=64, n_head=4).save_pretrained(folder / "small")
        return ["-m", folder / "small"]
    return ["-m", MODEL, "--trained"]


def plant_fault(source, target):
    """Puts the cubic coefficient of the last GELU off by 1%. The two files share their weights."""
    model = onnx.load(source, load_external_data=False)
    scalars = {each.name: each for each in model.graph.initializer if not each.dims}
    cubes = {node.output[0] for node in model.graph.node if node.op_type == "Pow"}
    node = [each for each in model.graph.node if cubes.intersection(each.input)][-1]
    old = numpy_helper.to_array(scalars[node.input[1]])
    node.input[1] = "planted"
    model.graph.initializer.append(numpy_helper.from_array(old * 1.01, "planted"))
    onnx.save(model, target)
    print(
        f"\nPlanted a fault: {node.name} now multiplies by {old * 1.01:.6f} instead of {old:.6f}."
    )


def main(folder):
    if onnxray("validate", *choose_model(folder), "--export", "onnx-dynamo", "--run", "-o", folder):
        return "The export did not validate."
    plant_fault(folder / "model.onnx", folder / "faulty.onnx")
    status = onnxray("sbs", folder / "model.onnx", folder / "faulty.onnx")
    return None if status == 1 else "sbs did not find the fault."


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo")))
