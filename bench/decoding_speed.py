"""The time that SmolLM2-135M takes for one token, beside the file of onnxruntime-genai's builder.

Both files run in plain ONNX Runtime sessions, which is what the target is for, and then under
onnxruntime-genai. They take turns token by token, and a ratio is the median over those pairs.
The exports are kept in build/models.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

import huggingface_hub
import numpy as np

# Importing it switches off the telemetry of both runtimes.
import onnxray  # noqa: F401

# isort: split
import onnxruntime
import onnxruntime_genai

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = Path(__file__).parents[1] / "build/models"
TARGET, PASTS, STEPS = 1.05, (32, 1024), 60
TOKENS = np.random.default_rng(0).integers(100, 20000, (1, max(PASTS) + STEPS + 1))


def exported(folder):
    if not (folder / "model.onnx").exists():
        line = ["-m", "onnxray", "validate", "-m", MODEL, "--trained", "-o", folder]
        subprocess.run([sys.executable, *line], check=True, capture_output=True)
    return folder


def built(folder):
    if not (folder / "model.onnx").exists():
        files = ["*.json", "*.txt", "model.safetensors"]
        source = huggingface_hub.snapshot_download(MODEL, allow_patterns=files)
        line = ["-m", "onnxruntime_genai.models.builder", "-i", source, "-o", folder, "-c", folder]
        line += ["-p", "fp32", "-e", "cpu", "--extra_options", "hf_token=false"]
        subprocess.run([sys.executable, *line], check=True, capture_output=True)
    return folder


def open_session(folder, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # The idle session's threads would otherwise spin while the other one is timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(folder / "model.onnx", options)


def session_step(session, past):
    """A function that decodes the token after a prompt of `past` tokens, and returns its logits."""
    declared = {each.name: each.shape for each in session.get_inputs()}
    names = [each.name for each in session.get_outputs()]

    def feed(start, end, cache):
        text = {"input_ids": TOKENS[:, start:end], "position_ids": np.arange(start, end)[None]}
        text["attention_mask"] = np.ones((1, end), np.int64)
        return {name: (text | cache)[name] for name in declared}

    empty = {name: np.zeros((1, 3, 0, 64), np.float32) for name in declared if "past" in name}
    results = zip(names, session.run(names, feed(0, past, empty)), strict=True)
    cache = {name.replace("present", "past_key_values"): value for name, value in results}
    inputs = feed(past, past + 1, cache)
    return lambda: session.run(names, inputs)[names.index("logits")]


def open_genai(folder, threads):
    config = onnxruntime_genai.Config(str(folder))
    options = f'"intra_op_num_threads": {threads}, "session.force_spinning_stop": "1"'
    config.overlay('{"model": {"decoder": {"session_options": {' + options + "}}}}")
    return onnxruntime_genai.Model(config)


def genai_step(model, past):
    """A function that decodes one more token each time, after a prompt of `past` tokens."""
    parameters = onnxruntime_genai.GeneratorParams(model)
    parameters.set_search_options(max_length=past + STEPS + 2)
    generator = onnxruntime_genai.Generator(model, parameters)
    generator.append_tokens(TOKENS[0, :past])
    following = iter(TOKENS[0, past:, None])

    def step():
        generator.append_tokens(next(following))
        return generator.get_logits()

    return step


def seconds(step):
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def race(label, open_model, make_step, folders, threads):
    """Prints both times at each length of the past, and returns the ratios."""
    models, ratios = [open_model(folder, threads) for folder in folders], []
    for past in PASTS:
        ours, theirs = (make_step(model, past) for model in models)
        np.testing.assert_allclose(ours(), theirs(), atol=1e-2)
        pairs = [(seconds(ours), seconds(theirs)) for _ in range(STEPS)]
        own, other = (1000 * statistics.median(side) for side in zip(*pairs, strict=True))
        ratios.append(statistics.median(left / right for left, right in pairs))
        print(
            f"{label}, {past} past tokens: {own:.1f} ms against {other:.1f} ms, "
            f"a ratio of {ratios[-1]:.2f}"
        )
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=MODELS / "smollm2")
    parser.add_argument("--builder", type=Path, default=MODELS / "smollm2-builder")
    parser.add_argument("--threads", type=int, default=0, help="0 lets ONNX Runtime choose")
    flags = parser.parse_args()
    folders = exported(flags.folder), built(flags.builder)
    ratios = race("ONNX Runtime", open_session, session_step, folders, flags.threads)
    if (flags.folder / "genai_config.json").exists():
        race("onnxruntime-genai", open_genai, genai_step, folders, flags.threads)
    return max(ratios) > TARGET


if __name__ == "__main__":
    sys.exit(main())
