"""The float64 evaluator beside ONNX Runtime and onnx.reference, on real models.

Each is timed twice: loading and running once, and running again (the best of several).
The exports are kept in build/models.
"""

import subprocess
import sys
import time
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import onnx.reference
import onnxruntime

import onnxray
from builder import Graph

MODELS = Path(__file__).parents[1] / "build/models"
SLOWER_THAN_RUNTIME = 5
FASTER_ON_SMALL_NODES = 10
# Of the largest output; float32 kernels differ from float64 by about 1e-6 of it.
TOLERANCE = 1e-4
TOKENS = 128

random = np.random.default_rng(0)


def _tokens():
    ones = np.ones((1, TOKENS), np.int64)
    return {"input_ids": random.integers(1000, 20000, ones.shape), "attention_mask": ones}


def minilm():
    path = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    return path, _tokens() | {"token_type_ids": np.zeros((1, TOKENS), np.int64)}


def distilgpt2():
    path = MODELS / "distilgpt2/model.onnx"
    if not path.exists():
        line = ["validate", "-m", "distilbert/distilgpt2", "--trained", "--standard-ops"]
        line += ["-o", path.parent]
        subprocess.run([sys.executable, "-m", "onnxray", *line], check=True, capture_output=True)
    empty = np.zeros((1, 12, 0, 64), np.float32)
    cache = {name: empty for name in onnxray.load(path).inputs if name.startswith("past")}
    return path, _tokens() | {"position_ids": np.arange(TOKENS)[None]} | cache


def resnet50():
    path, image = MODELS / "resnet-50.onnx", random.standard_normal((1, 3, 224, 224), np.float32)
    if not path.exists():
        import torch
        import transformers

        model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
        arguments = (torch.from_numpy(image),)
        torch.onnx.export(
            model.eval(), arguments, path, input_names=["pixel_values"], verbose=False
        )
    return path, {"pixel_values": image}


def small_nodes():
    graph = Graph()
    x, scale, shift = graph.input("x", [4, 4]), graph.weight(4, 4), graph.weight(4)
    for _ in range(2000):
        x = graph.Tanh(graph.Add(graph.Mul(graph.Transpose(graph.Neg(x)), scale), shift))
    path = MODELS / "small-nodes.onnx"
    onnx.save(graph.model(x), path)
    return path, {"x": random.standard_normal((4, 4), np.float32)}


EVALUATORS = {
    "ref": onnxray.ExtendedReferenceEvaluator,
    "ONNX Runtime": onnxruntime.InferenceSession,
    "onnx.reference": lambda path: onnx.reference.ReferenceEvaluator(onnx.load(path)),
}


def measure(make, path, feeds):
    """The outputs, the time to load and run, and the time to run again."""
    time.sleep(0.5)  # the last one's threads still spin
    start = time.perf_counter()
    evaluator = make(str(path))
    outputs = evaluator.run(None, feeds)
    first, again = time.perf_counter() - start, []
    while len(again) < 2 or (len(again) < 20 and sum(again) < 3):
        start = time.perf_counter()
        evaluator.run(None, feeds)
        again.append(time.perf_counter() - start)
    return outputs, np.array([first, min(again)])


def main():
    MODELS.mkdir(parents=True, exist_ok=True)
    missed = False
    for case in (minilm, distilgpt2, resnet50, small_nodes):
        path, feeds = case()
        measured = [measure(make, path, feeds) for make in EVALUATORS.values()]
        (got, ours), (expected, runtime), (_, peer) = measured
        error = max(
            np.abs(a - b).max() / np.abs(b).max() for a, b in zip(got, expected, strict=True)
        )
        print(f"{case.__name__}: differs from ONNX Runtime by {error:.1e} of the largest output")
        for name, (_, seconds) in zip(EVALUATORS, measured, strict=True):
            first, again = 1000 * seconds
            ratios = "ref takes {:.2f} and {:.2f} of that".format(*ours / seconds)
            print(f"  {name:15}{first:8.1f} ms with loading,{again:8.1f} ms again; {ratios}")
        lead = FASTER_ON_SMALL_NODES if case is small_nodes else 1
        missed |= not error <= TOLERANCE or any(ours * lead > peer)
        missed |= case is not small_nodes and any(ours > SLOWER_THAN_RUNTIME * runtime)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
