"""Writes docs/coverage.md: each architecture under `validate` and under two other exporters.

Results are kept under build/coverage, so a run that was stopped goes on. Names given as arguments
are run again.
"""

import argparse
import collections
import concurrent.futures
import dataclasses
import gc
import importlib
import importlib.metadata
import json
import multiprocessing
import os
import random
import re
import resource
import signal
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch

import architectures
import coverage_peers
from onnxray._commands.work import libraries_hushed
from onnxray._export import leaves
from onnxray._validate import model_under_test, sets, start
from onnxray._validate.request import Recipe, Request

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "build/coverage"
# Of processor time, so that a busy machine changes no result.
SECONDS = 300
AUDITS = 6
PRELOADED = (
    "diffusers.models.attention",
    "onnxray._validate.steps",
    "sympy.tensor.tensor",
    "torch.export._trace",
    "transformers.exporters.exporter_onnx",
    "transformers.exporters.runners",
    "transformers.models.llama.modeling_llama",
)
LONGEST_REASON = 90
COLUMNS = {"onnxray": "onnxray", "plain": "torch.onnx.export", "own": "transformers' exporter"}


def _audit(validation, file):
    """Tries an export that was called right on other seeds and sizes, judged by NumPy alone."""
    caller, chance = validation.under_test.caller, random.Random(0)
    session = onnxruntime.InferenceSession(file)
    variants = sorted({each.sizes.variant for each in validation.sets})
    for seed in range(1, AUDITS + 1):
        caller.recipe = dataclasses.replace(caller.recipe, seed=seed)
        sizes = dataclasses.replace(
            validation.sets[0].sizes,
            batch=chance.randint(1, 4),
            sequence=chance.randint(1, 20),
            past=chance.choice([0, chance.randint(1, 60)]) * caller.layout.cached,
            source=chance.randint(2, 20),
            images=chance.randint(0, 3) * bool(caller.layout.images),
            variant=chance.choice(variants),
            padding=chance.choice([None, "left" if caller.layout.cached else "right"]),
        )
        if (drawn := sets.make_set(caller, "", sizes)).refusal:
            continue
        given = zip(session.get_inputs(), leaves.tensors(drawn.calls.fed).values(), strict=True)
        try:
            got = session.run(None, {each.name: tensor.numpy() for each, tensor in given})[0]
        except Exception as error:
            return f"{drawn.label}: {error}"
        wanted = next(iter(drawn.expected.values())).numpy()
        # Nothing reads what a decoder makes of its padding.
        last = np.s_[:, -1] if caller.layout.cached else np.s_[...]
        if not np.allclose(got[last], wanted[last], rtol=0, atol=1e-3 * np.abs(wanted[last]).max()):
            return drawn.label
    return None


def _ours(request):
    outcome, validation = start.validate(request, lambda words, seconds: None)
    (Path(request.folder) / "report.txt").write_text(outcome.text(everything=False))
    if outcome.verdict == "ok":
        if label := _audit(validation, outcome.summary["onnx_filename"]):
            return "called right, but wrong", label
        return "right", ""
    if outcome.one_image_size:
        return "one size", outcome.findings[0].message
    numeric = any(row["verdict"] == "fault" and row["abs"] is not None for row in outcome.rows)
    reasons = [each.message for each in outcome.report().findings] + [
        row["reason"] for row in outcome.rows
    ]
    return "wrong" if numeric else "fails", reasons[0]


def _judge(name, column, folder):
    request = Request(recipe=Recipe(model_id=str(folder)), folder=str(folder / "out"), quiet=True)
    os.makedirs(request.folder, exist_ok=True)
    os.dup2(os.open(folder / f"{column}.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    with libraries_hushed(0):
        if column == "onnxray":
            result = _ours(request)
        else:
            made = model_under_test.create(start.open_model(request.recipe))
            export = coverage_peers.plain if column == "plain" else coverage_peers.own_exporter
            result = export(made, sets.make_sets(made.caller), request, folder / "out")
    (folder / f"{column}.json").write_text(json.dumps([*result, time.process_time()]))


def _folder(name):
    return RESULTS / re.sub(r"\W+", "_", name)


def _run(name, column):
    """In a process of its own, since the exporters change torch for good."""
    file = _folder(name) / f"{column}.json"
    file.unlink(missing_ok=True)
    child = multiprocessing.get_context("fork").Process(
        target=_judge, args=(name, column, file.parent)
    )
    child.start()
    child.join()
    if not file.exists():
        cause = f"not done in {SECONDS} s" if child.exitcode == -signal.SIGKILL else "it crashed"
        file.write_text(json.dumps(["fails", cause, SECONDS]))
    verdict, reason, seconds = json.loads(file.read_text())
    print(f"{name}, {column}: {verdict} in {seconds:.0f} s {reason[:300]}", flush=True)


def _cell(verdict, reason, seconds):
    reason = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : |/\S*/|[|`<>]", "", reason.split("\n")[0])
    reason = reason[:LONGEST_REASON] + "..." * (len(reason) > LONGEST_REASON)
    return verdict if verdict == "right" else f"**{verdict}**: `{reason}`"


def _tables():
    results = {
        name: [json.loads((_folder(name) / f"{column}.json").read_text()) for column in COLUMNS]
        for name in architectures.BY_NAME
    }
    counts = [collections.Counter(row[at][0] for row in results.values()) for at in range(3)]
    packages = ("torch", "transformers", "diffusers", "onnxscript", "onnxruntime")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    seconds = sorted(row[0][2] for row in results.values())
    heading, rule = " | ".join(COLUMNS.values()), "| --- " * 4
    lines = [f"Measured with {versions}.", "", f"| Of {len(results)} | {heading} |", f"{rule}|"]
    for verdict in ("right", "one size", "wrong", "fails", "called right, but wrong"):
        lines.append(f"| {verdict} | {' | '.join(str(count[verdict]) for count in counts)} |")
    lines += [
        "",
        f"With the libraries loaded, `validate` took {seconds[len(seconds) // 2]:.0f} s at the "
        f"median in processor time, and over a minute on {sum(each > 60 for each in seconds)}.",
        "",
        f"| Architecture | Task | {heading} |",
        f"{rule}| --- |",
    ]
    for name, row in results.items():
        cells = [name, architectures.BY_NAME[name][0], *(_cell(*each) for each in row)]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--only", choices=COLUMNS, action="append", help="run this column alone")
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    torch.set_num_threads(1)
    gc.set_threshold(500_000, 50)
    for name in architectures.BY_NAME:
        architectures.write(name, _folder(name))
    for module in PRELOADED:
        importlib.import_module(module)
    with libraries_hushed(0):
        torch.onnx._internal.exporter._registration.ONNXRegistry.from_torchlib()
    gc.freeze()
    jobs = [
        (name, column)
        for column in given.only or COLUMNS
        for name in given.names or architectures.BY_NAME
        if given.names or not (_folder(name) / f"{column}.json").exists()
    ]
    with concurrent.futures.ThreadPoolExecutor(given.jobs) as pool:
        list(pool.map(lambda job: _run(*job), jobs))
    if not given.only:
        page, mark = ROOT / "docs/coverage.md", "## Results\n"
        page.write_text(f"{page.read_text().partition(mark)[0]}{mark}\n{_tables()}\n")


if __name__ == "__main__":
    main()
