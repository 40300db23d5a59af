"""`optimize auto` on ten real models, against the model itself and each tool's default.

Plain ONNX Runtime times the results in turns, and NumPy measures their loss, on samples that
`optimize auto` was never given. All use one thread.
"""

import argparse
import contextlib
import dataclasses
import logging
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import skimage.data
from PIL import Image

import corpus_conversions
import corpus_models
from command import INSTALLED, ROOT, report
from corpus_inputs import TYPICAL
from data_sets import folder_of

GIVEN, UNSEEN = 24, 12
MAX_ERROR, BOXES_KEPT = 0.05, 0.85
# Two sessions of one file differ by up to this much.
NOISE = 1.05
DETECTOR_SPEEDUP = 1.8
TURNS, TURN_SECONDS = 15, 0.01


@dataclasses.dataclass(frozen=True)
class Case:
    """With `by_boxes`, the bound is on a detector's boxes instead of its error."""

    model: str
    by_boxes: bool = False

    @property
    def name(self):
        return f"{self.model}_boxes" if self.by_boxes else self.model


NAMES = (
    "minilm ocr_det ocr_rec ocr_cls wake_embedding silero_op15 magika orientation retsim nudenet"
)
CASES = [*map(Case, NAMES.split()), Case("nudenet", by_boxes=True)]


def portrait(seed):
    """A piece of a photograph of a person. The detector finds nothing in generated patches."""
    random = np.random.default_rng(seed)
    image = Image.fromarray((skimage.data.astronaut, skimage.data.camera)[seed % 2]()).convert(
        "RGB"
    )
    side = image.height * random.uniform(0.55, 0.95)
    left, top = (image.height - side) * random.uniform(0, (0.6, 0.2))
    piece = image.resize((320, 320), box=(left, top, left + side, top + side))
    return {"images": np.asarray(piece, np.float32).transpose(2, 0, 1)[None].copy() / 255}


def samples_of(model):
    seeds = range(GIVEN + UNSEEN)
    if model.name == "nudenet":
        return [portrait(seed) for seed in seeds]
    return [model.feed(TYPICAL, 1, seed) for seed in seeds]


def overlap(a, b):
    sides = np.minimum(a[:2] + a[2:] / 2, b[:2] + b[2:] / 2)
    sides -= np.maximum(a[:2] - a[2:] / 2, b[:2] - b[2:] / 2)
    shared = np.prod(np.maximum(sides, 0))
    return shared / (np.prod(a[2:]) + np.prod(b[2:]) - shared)


def has_match(box, others):
    return any(box[0] == label and overlap(box[1], place) >= 0.5 for label, place in others)


def detections(output):
    """YOLOv8's classes and boxes above 0.25, after non-maximum suppression."""
    kept = []
    for anchor in sorted(output[0].T, key=lambda each: -each[4:].max()):
        box = anchor[4:].argmax(), anchor[:4]
        if anchor[4:].max() > 0.25 and not has_match(box, kept):
            kept.append(box)
    return kept


def boxes_kept(expected, got):
    pairs = [(detections(a[0]), detections(b[0])) for a, b in zip(expected, got, strict=True)]
    matches = [has_match(box, y) for a, b in pairs for x, y in ((a, b), (b, a)) for box in x]
    return float(np.mean(matches))


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options)


def _transformers(source, target, feeds):
    from onnxruntime.transformers import optimizer

    optimizer.optimize_model(str(source)).save_model_to_file(str(target))


def defaults(case, source, folder, feeds):
    """The file that each tool makes with its usual settings."""
    tools = corpus_conversions.CONVERSIONS | {"transformers": _transformers}
    for name, convert in tools.items():
        if name == "transformers" and case.model == "nudenet":
            continue  # It has no MatMul, and the tool's shape inference takes long.
        with contextlib.chdir(folder), contextlib.suppress(Exception):
            Path("model.onnx").write_bytes(source.read_bytes())
            convert(Path("model.onnx"), folder / f"{name}.onnx", feeds)
            yield name, folder / f"{name}.onnx"


def measure(case, session, feeds, expected):
    """The worst loss, the share of boxes that it keeps, and whether that is within the bound."""
    got = [session.run(None, feed) for feed in feeds]
    loss = max(corpus_conversions.losses(a, b)[0] for a, b in zip(expected, got, strict=True))
    kept = boxes_kept(expected, got) if case.model == "nudenet" else 1
    return loss, kept, kept >= BOXES_KEPT and (case.by_boxes or loss <= MAX_ERROR)


def latencies(sessions, feed):
    """The quickest run of each, from turns that alternate. CPU time leaves out other processes."""
    best = dict.fromkeys(sessions, np.inf)
    for _ in range(TURNS):
        for name, session in sessions.items():
            end, runs = time.perf_counter() + TURN_SECONDS, 0
            while runs < 2 or time.perf_counter() < end:
                start = time.thread_time()
                session.run(None, feed)
                best[name], runs = min(best[name], time.thread_time() - start), runs + 1
    return best


def run_case(case, options, folder):
    """Prints a row, and returns the targets that it misses."""
    model = next(x for x in corpus_models.WORKING + corpus_models.HELD_OUT if x.name == case.model)
    cache = options.cache.resolve()
    source = cache / "models" / model.name / "model.onnx"
    if not source.exists():
        source.parent.mkdir(parents=True, exist_ok=True)
        model.fetch(source, cache / "wheels")
    samples = samples_of(model)
    given, unseen = samples[:GIVEN], samples[GIVEN:]
    bound = ("--bound", f"matched={BOXES_KEPT}") if case.by_boxes else ("--max-error", MAX_ERROR)
    line = "auto", source, "-i", folder_of(folder / "samples", given), "-o", folder / "auto.onnx"
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
        line += "-o", options.keep / f"{case.name}.txt", "-o", options.keep / f"{case.name}.html"
    start = time.perf_counter()
    found = report("optimize", *line, *bound, "--threads", 1, program=INSTALLED)
    took = time.perf_counter() - start

    sessions = {"original": session_of(source), "auto": session_of(folder / "auto.onnx")}
    expected = [sessions["original"].run(None, feed) for feed in unseen]
    loss, kept, holds = measure(case, sessions["auto"], unseen, expected)
    for name, path in list(defaults(case, source, folder, given[: GIVEN // 3])):
        with contextlib.suppress(Exception):
            if measure(case, session := session_of(path), unseen, expected)[2]:
                sessions[name] = session
    seconds = latencies(sessions, unseen[0])
    speedups = {name: seconds["original"] / own for name, own in seconds.items()}
    own = speedups.pop("auto")
    rival = max(speedups, key=speedups.get)
    boxes = f", {kept:.0%} of the boxes" if case.model == "nudenet" else ""
    others = " ".join(f"{name} {each:.2f}" for name, each in list(speedups.items())[1:])
    print(
        f"| {case.name} | {1000 * seconds['original']:.3g} | {found['variant']} | {own:.2f} "
        f"| {loss:.1%}{boxes} | {others} | {took:.0f} |"
    )
    missed = {
        "is beyond the bound on the unseen samples": not holds,
        f"is slower than {rival}": own * NOISE < speedups[rival],
        f"is not {DETECTOR_SPEEDUP} times as fast": case.by_boxes and own < DETECTOR_SPEEDUP,
    }
    return [f"{case.name} {words}" for words, is_missed in missed.items() if is_missed]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(case.name for case in CASES))
    parser.add_argument("--cache", type=Path, default=ROOT / "build" / "corpus")
    parser.add_argument("--keep", type=Path, help="a folder for the reports of the searches")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    logging.disable()
    onnxruntime.set_default_logger_severity(4)
    print("| Model | ms | Chosen | Speedup | Loss | Defaults within the bound | Search, s |")
    missed = []
    for case in CASES:
        if case.name in options.cases or not options.cases:
            with tempfile.TemporaryDirectory() as folder:
                missed += run_case(case, options, Path(folder))
    for each in missed:
        print("MISSED:", each)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
