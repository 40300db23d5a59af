"""The wall time of `validate` on a tiny Llama, beside onnx-diagnostic's, and the trained models.

The peer runs from the folders in PEER_PATH, which hold it and the transformers that it needs.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import huggingface_hub

TARGET, ROUNDS = 0.5, 3
LLAMA = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": 32000}
LLAMA |= {"hidden_size": 192, "intermediate_size": 1024, "num_hidden_layers": 1}
LLAMA |= {"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 1024}
FLAGS = ["-t", "text-generation", "--run", "--export", "onnx-dynamo", "--opt", "ir", "--patch"]
TRAINED = (
    "distilbert/distilgpt2",
    "google-t5/t5-small",
    "openai/whisper-tiny",
    "google/vit-base-patch16-224",
    "sentence-transformers/all-MiniLM-L6-v2",
)
DECODER, DECODER_TARGET = "HuggingFaceTB/SmolLM2-135M-Instruct", 11.8
OURS = [Path(sys.executable).with_name("onnxray"), "validate"]


def timed(line, **environment):
    start = time.perf_counter()
    result = subprocess.run(line, capture_output=True, text=True, env=os.environ | environment)
    if result.returncode or ":disc_onnx_ort_run_abs," not in result.stdout:
        sys.exit(f"{line} failed:\n{result.stdout}{result.stderr}")
    return time.perf_counter() - start, result.stdout.splitlines()[0]


def processor_seconds(line):
    before = os.times()
    subprocess.run(line, capture_output=True, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    return sum(os.times()[2:4]) - sum(before[2:4])


def beside_the_builder():
    """The builder writes its graph from the config, and runs nothing."""
    source = huggingface_hub.snapshot_download(DECODER, allow_patterns=["*.json", "*.safetensors"])
    with tempfile.TemporaryDirectory() as folder:
        ours = processor_seconds([*OURS, "-m", source, "--trained", "-o", f"{folder}/ours"])
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", source]
        builder += ["-o", f"{folder}/built", "-c", folder, "-p", "fp32", "-e", "cpu"]
        theirs = processor_seconds([*builder, "--extra_options", "hf_token=false"])
    print(f"{DECODER}: {ours:.0f} s of CPU against {theirs:.1f} s, a ratio of {ours / theirs:.1f}")
    return ours / theirs


def main():
    peer = [sys.executable, "-m", "onnx_diagnostic", "validate"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(LLAMA))
        flags = ["-m", folder, *FLAGS, "-o", f"{folder}/out"]
        rounds = [
            (timed(OURS + flags)[0], timed(peer + flags, PYTHONPATH=os.environ["PEER_PATH"])[0])
            for _ in range(ROUNDS)
        ]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"tiny Llama: {ours:.1f} s against {theirs:.1f} s, a ratio of {ours / theirs:.2f}")
    for name in TRAINED if "--trained" in sys.argv else ():
        seconds, verdict = timed([*OURS, "-m", name, "--trained"])
        print(f"{seconds:.0f} s  {verdict}")
    return max(ours / theirs / TARGET, beside_the_builder() / DECODER_TARGET) >= 1


if __name__ == "__main__":
    sys.exit(main())
