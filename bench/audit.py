"""Runs `validate` in a forked process, and tries what it calls right again with NumPy alone."""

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

from onnxray._commands.work import libraries_hushed
from onnxray._export import leaves
from onnxray._export.observation import Observation
from onnxray._validate import sets, start
from onnxray._validate.request import Recipe, Request

# Of processor time, so that a busy machine changes no result.
SECONDS = 300
DRAWS, PROMPTS = 6, (65, 128, 300)
PRELOADED = (
    "onnxray._validate.steps",
    "sympy.tensor.tensor",
    "torch.export._trace",
    "transformers.models.llama.modeling_llama",
)
ASIDES = ("input_left_out", "fusion_left_out", "not_split")
LONGEST_REASON = 90
MISSED = "called right, but wrong"


def preload(*others):
    torch.set_num_threads(1)
    gc.set_threshold(500_000, 50)
    for module in (*PRELOADED, *others):
        importlib.import_module(module)
    with libraries_hushed(0):
        torch.onnx._internal.exporter._registration.ONNXRegistry.from_torchlib()
    gc.freeze()


def _other_sizes(validation):
    caller, chance = validation.under_test.caller, random.Random(0)
    example, cached = validation.sets[0].sizes, caller.layout.cached
    variants = sorted({each.sizes.variant for each in validation.sets})
    axes = sets.dynamic_axes(caller, validation.sets)
    tensors = leaves.tensors(validation.sets[0].calls.fed)
    free = {caller.axis_name(p, a): tensors[p].shape[a] for p in axes for a in axes[p]}
    for draw in range(DRAWS):
        exact = [
            (name, size + chance.randint(1, 3) * 32 if draw % 2 else size + chance.randint(1, 70))
            for name, size in free.items()
            if name in ("height", "width", "frames", "samples") and draw >= 2
        ]
        yield dataclasses.replace(
            example,
            batch=chance.randint(1, 4),
            sequence=chance.randint(1, 20),
            past=chance.choice([0, chance.randint(1, 60)]) * cached,
            source=chance.randint(2, 20),
            images=chance.randint(0, 3) * bool(caller.layout.images),
            variant=chance.choice(variants),
            padding=chance.choice([None, "left" if cached else "right"]),
            exact=tuple(exact) or example.exact,
        )
    for length in PROMPTS if {"sequence", "source"} & set(free) else ():
        yield dataclasses.replace(example, batch=1, sequence=length, past=0, source=length)


def _agrees(drawn, results, cached):
    for path, tensor in leaves.tensors(drawn.expected).items():
        wanted, got = tensor.numpy().astype(float), results[path].astype(float)
        if wanted.shape != got.shape:
            return False
        # Nothing reads what a decoder makes of its padding, or the keys that a window dropped.
        if drawn.sizes.padding == "left" and wanted.ndim > 1:
            if path[0] != "logits":
                continue
            wanted, got = wanted[:, -1], got[:, -1]
        counted = (np.abs(wanted) < 1e30) & ((wanted != 0) | (not cached))
        scale = np.abs(wanted[counted]).max(initial=0)
        if not np.allclose(got[counted], wanted[counted], rtol=0, atol=1e-3 * scale):
            return False
    return True


def _run(session, known):
    results = session.run(None, {each.name: known[each.name] for each in session.get_inputs()})
    return dict(zip((each.name for each in session.get_outputs()), results, strict=True))


def _run_encoder_decoder(encoder, decoder, feeds):
    encoded = _run(encoder, feeds)["last_hidden_state"]
    given = feeds | {"input_ids": feeds["decoder_input_ids"], "encoder_hidden_states": encoded}
    given |= {"encoder_attention_mask": feeds.get("attention_mask")}
    for each in (each for each in decoder.get_inputs() if ".encoder." in each.name):
        given[each.name] = np.zeros((len(encoded), each.shape[1], 1, each.shape[3]), encoded.dtype)
    results = _run(decoder, given | {"use_cache_branch": np.array([False])})
    kept = {name: value for name, value in results.items() if ".encoder." in name}
    if feeds["past_key_values.0.decoder.key"].size:
        given |= {name.replace("present", "past_key_values"): x for name, x in kept.items()}
        results = _run(decoder, given | {"use_cache_branch": np.array([True])})
    return results | kept | {"encoder_last_hidden_state": encoded}


def _run_all(sessions, feeds):
    if "encoder_model.onnx" in sessions:
        return _run_encoder_decoder(*sessions.values(), feeds)
    for session in sessions.values():
        feeds = feeds | _run(session, feeds)
    return feeds


def _audit(validation, folder):
    """Returns the sizes on which the files are wrong, or None."""
    caller, options = validation.under_test.caller, onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    exported, files = validation.export.exported, [x.name for x in validation.export.files.paths]
    sessions = {name: onnxruntime.InferenceSession(folder / name, options) for name in files}
    for seed, sizes in enumerate(_other_sizes(validation), 1):
        caller.recipe = dataclasses.replace(caller.recipe, seed=seed)
        if (drawn := sets.make_set(caller, "", sizes)).refusal:
            continue
        fed = leaves.tensors(drawn.calls.fed)
        try:
            results = _run_all(
                sessions, {n: fed[path].numpy() for n, path in exported.inputs.items()}
            )
        except Exception as error:
            return f"{drawn.label}: {error}"
        by_path = {path: results[name] for name, path in exported.outputs.items()}
        if not _agrees(drawn, by_path, caller.layout.cached):
            # PyTorch leaves the order of equal scores open, and ONNX takes the first first.
            with Observation():
                drawn.expected = caller.reference(drawn.calls.native)
        if not _agrees(drawn, by_path, caller.layout.cached):
            return drawn.label
    return None


def validate(request):
    """Returns the result, and its reason."""
    outcome, validation = start.validate(request, lambda words, seconds: None)
    (Path(request.folder) / "report.txt").write_text(outcome.text(everything=False))
    findings = outcome.report().findings
    if outcome.verdict == "ok":
        if label := _audit(validation, Path(request.folder)):
            return MISSED, label
        return "right", next((x.message for x in findings if x.reason == "input_left_out"), "")
    causes = [each for each in findings if each.reason not in ASIDES]
    reasons = [" ".join(filter(None, [x.source, x.message])) for x in causes]
    reasons += [row["reason"] for row in outcome.rows if row["verdict"] != "ok"]
    reason = reasons[0].replace(f"{request.recipe.model_id}: ", "")
    if outcome.one_image_size:
        return "one size", reason
    if "ERR_create" in outcome.summary:
        return "not made", reason
    if outcome.verdict == "unchecked":
        return "unchecked", reason
    numeric = any(row["verdict"] == "fault" and row["abs"] is not None for row in outcome.rows)
    return "wrong" if numeric else "fails", reason


def _judge(judge, file):
    folder = file.parent
    request = Request(recipe=Recipe(model_id=str(folder)), folder=str(folder / "out"), quiet=True)
    os.makedirs(request.folder, exist_ok=True)
    os.dup2(os.open(file.with_suffix(".log"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    with libraries_hushed(0):
        result = judge(request)
    for model in Path(request.folder).glob("*.onnx*"):
        model.unlink()
    file.write_text(json.dumps([*result, time.process_time()]))


def run(judge, file):
    """Writes the result for the model beside `file`. The exporters change torch for good."""
    file.unlink(missing_ok=True)
    child = multiprocessing.get_context("fork").Process(target=_judge, args=(judge, file))
    child.start()
    child.join()
    if not file.exists():
        cause = f"not done in {SECONDS} s" if child.exitcode == -signal.SIGKILL else "it crashed"
        file.write_text(json.dumps(["fails", cause, SECONDS]))
    verdict, reason, seconds = json.loads(file.read_text())
    name = f"{file.parent.name}, {file.stem}"
    print(f"{name}: {verdict} in {seconds:.0f} s {' '.join(reason.split())[:300]}", flush=True)


def cell(verdict, reason, seconds=0):
    reason = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : |/\S*/|[|`<>]", "", reason.split("\n")[0])
    reason = reason[:LONGEST_REASON] + "..." * (len(reason) > LONGEST_REASON)
    return verdict if verdict == "right" else f"**{verdict}**: `{reason}`"


def versions(*packages):
    packages = ("torch", "transformers", *packages, "onnxscript", "onnxruntime")
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
