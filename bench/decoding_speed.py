"""The time that SmolLM2-135M takes for one token, beside the file of onnxruntime-genai's builder.

Both files run in plain ONNX Runtime sessions, which is what the target is for, and then under
onnxruntime-genai. They take turns token by token. Where its weights land in memory changes a
session's speed by several percent, so both are loaded many times, and a ratio is the mean of each
round's median. The exports are kept in build/models.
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
TARGET, PASTS, STEPS = 1.05, (32, 1024), 15
KEY_HEADS, HEAD_SIZE = 3, 64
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
    """A function that decodes one token on a random cache, and returns its logits."""
    random = np.random.default_rng(0)
    text = {"input_ids": TOKENS[:, :1], "position_ids": np.array([[past]])}
    text["attention_mask"] = np.ones((1, past + 1), np.int64)
    declared = {each.name for each in session.get_inputs()}
    feeds = {name: tensor for name, tensor in text.items() if name in declared}
    for name in sorted(declared - set(text)):
        feeds[name] = random.standard_normal((1, KEY_HEADS, past, HEAD_SIZE), np.float32)
    return lambda: session.run(None, feeds)[0]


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


def seconds(step, threads):
    """One thread is timed by its CPU time, which other processes disturb less."""
    clock = time.thread_time if threads == 1 else time.perf_counter
    start = clock()
    step()
    return clock() - start


def race(label, open_model, make_step, folders, threads, rounds):
    """Prints both times at each length of the past, and returns the ratios."""
    times, ratios = {past: [] for past in PASTS}, {past: [] for past in PASTS}
    for number in range(rounds):
        order = reversed(folders) if number % 2 else folders
        models = {folder: open_model(folder, threads) for folder in order}
        for past in PASTS:
            ours, theirs = (make_step(models[folder], past) for folder in folders)
            np.testing.assert_allclose(ours(), theirs(), atol=1e-2)
            pairs = [(seconds(ours, threads), seconds(theirs, threads)) for _ in range(STEPS)]
            times[past] += pairs
            ratios[past].append(statistics.median(own / other for own, other in pairs))
    for past in PASTS:
        own, other = 1000 * np.median(times[past], axis=0)
        error = statistics.stdev(ratios[past]) / rounds**0.5
        print(
            f"{label}, {past} past tokens: {own:.1f} ms against {other:.1f} ms, "
            f"a ratio of {statistics.mean(ratios[past]):.3f} +- {error:.3f}"
        )
    return [statistics.mean(each) for each in ratios.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=MODELS / "smollm2")
    parser.add_argument("--builder", type=Path, default=MODELS / "smollm2-builder")
    parser.add_argument("--threads", type=int, default=0, help="0 lets ONNX Runtime choose")
    flags = parser.parse_args()
    folders = exported(flags.folder), built(flags.builder)
    ratios = race("ONNX Runtime", open_session, session_step, folders, flags.threads, 16)
    if (flags.folder / "genai_config.json").exists():
        race("onnxruntime-genai", open_genai, genai_step, folders, flags.threads, 6)
    return max(ratios) > TARGET


if __name__ == "__main__":
    sys.exit(main())
