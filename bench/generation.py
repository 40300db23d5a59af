"""The time to generate with whisper-tiny and t5-small: `validate`'s folder against optimum's.

optimum runs both, in turns, in a process that has the older transformers that it needs. The folders
are kept under build/generation.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import optimum_side

TARGET, ROUNDS, TOKENS = 1.05, 9, 32
FOLDERS = Path(__file__).parents[1] / "build/generation"
MODELS = {
    "openai/whisper-tiny": "ORTModelForSpeechSeq2Seq",
    "google-t5/t5-small": "ORTModelForSeq2SeqLM",
}
TEXT = (
    "translate English to German: The ferry leaves the harbour at dawn, and when the weather is "
    "good it reaches the island before the shops open and the first visitors come down to the "
    "beach."
)


def _inputs(name, folder):
    import numpy as np
    import transformers

    if "whisper" not in name:
        return transformers.AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt")
    sound = np.sin(np.arange(80_000) ** 1.2 / 100) / 4
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    return {**extractor(sound, sampling_rate=16_000, return_tensors="pt"), "language": "en"}


def _measure(name):
    kind, ours, theirs = optimum_side.model_class(MODELS[name]), *_folders(name)
    if not theirs.exists():
        kind.from_pretrained(name, export=True, use_merged=True).save_pretrained(theirs)
    models, inputs = [kind.from_pretrained(each) for each in (ours, theirs)], _inputs(name, ours)
    seconds, tokens = [[], []], [None, None]
    for _ in range(ROUNDS + 1):
        for side, model in enumerate(models):
            start = time.perf_counter()
            tokens[side] = model.generate(**inputs, min_new_tokens=TOKENS, max_new_tokens=TOKENS)
            seconds[side].append(time.perf_counter() - start)
    assert tokens[0].equal(tokens[1]), "the two exports generate different tokens"
    return [statistics.median(each[1:]) for each in seconds]


def _folders(name):
    return [FOLDERS / side / name.partition("/")[2] for side in ("onnxray", "optimum")]


def main():
    ratios = []
    for name in MODELS:
        command = [Path(sys.executable).with_name("onnxray"), "validate", "-m", name, "--trained"]
        subprocess.run([*command, "-o", _folders(name)[0]], check=True, capture_output=True)
        ours, theirs = optimum_side.in_own_process(__file__, name)
        ratios.append(ours / theirs)
        print(f"{name}: {ours:.3f} s against {theirs:.3f} s, a ratio of {ratios[-1]:.2f}")
    return max(ratios) > TARGET


if __name__ == "__main__":
    sys.exit(print(json.dumps(_measure(sys.argv[1]))) if sys.argv[1:] else main())
