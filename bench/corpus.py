"""Verdicts on real models, their conversions and faults planted in them, with no inputs given."""

import argparse
import collections
import dataclasses
import fnmatch
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import corpus_conversions
import corpus_faults
import corpus_models
import oracle
from command import INSTALLED, ROOT, RUNTIME
from corpus_inputs import FAINT, STRONG, TYPICAL
from hidden_faults import VISIBLE, gap, gap_on, survey
from scale import PLAIN_RUN
from watching import watched

BUDGET = 2**30
MOST_UNCHECKED, LEAST_PLANTED, LEAST_DEFECTS, MOST_TIMES = 0.05, 0.9, 0.95, 5
# The defaults of --max-error.
FLOAT16_BOUND, QUANTIZED_BOUND = 0.01, 0.05
# A witness must move an output by this much, and by ten times what the rewrite around it does.
LEAST_GAP = 1e-4
LOSS_KINDS = {"loss", "overflow", "underflow", "rounding", "quantization"}


@dataclasses.dataclass
class Case:
    model: corpus_models.Model
    kind: str  # a conversion, a kind of fault, or "model"
    path: Path
    reference: Path | None = None
    truth: dict | None = None
    base: Path | None = None  # the file in which the fault was planted
    planted: list | None = None

    def arguments(self):
        return ("sbs", self.reference, self.path) if self.reference else ("check", self.path)


@dataclasses.dataclass
class Run:
    line: list
    seconds: float
    peak: int
    report: dict

    @property
    def faults(self):
        return [each for each in self.report["findings"] if each["severity"] == "fault"]

    @property
    def answered(self):
        return self.report["verdict"] in ("ok", "fault")


class Bench:
    def __init__(self, options, scratch):
        self.options, self.scratch, self.runs = options, scratch, {}

    def run(self, *arguments, repro=False):
        """Runs the command once for these arguments. It is killed at three times the budget."""
        if arguments not in self.runs:
            line = [str(each) for each in (self.options.command, *arguments)]
            line += shlex.split(self.options.flags)
            shutil.rmtree(self.scratch / "repro", ignore_errors=True)
            extra = ["--json", *(["--repro", self.scratch / "repro"] if repro else [])]
            with tempfile.TemporaryFile() as output:
                status, seconds, peak = watched(
                    line + extra, output, self.options.timeout, 3 * BUDGET
                )
                output.seek(0)
                text = output.read()
            summary = f"no report after {seconds:.0f} s and {peak >> 20} MB: status {status}"
            silence = {"verdict": "none", "summary": summary, "findings": []}
            report = json.loads(text) if text and status in (0, 1, 2) else silence
            self.runs[arguments] = Run(line, seconds, peak, report)
        return self.runs[arguments]

    def show(self, case, outcome, run, wrong):
        """Prints a case that went wrong, with the command that repeats it."""
        if not wrong and not self.options.verbose:
            return
        name, line = f"{case.model.name}/{case.path.stem}", run.line
        if wrong and self.options.keep:
            folder = self.options.keep / name.replace("/", ".")
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "report.json").write_text(json.dumps(run.report, indent=1))
            for path in (case.reference, case.path, case.path.with_suffix(".npz")):
                if path and path.exists():
                    copy = shutil.copy(path, folder)
                    line = [copy if each == str(path) else each for each in line]
        print(f"{name}: {outcome} ({run.seconds:.1f} s, {run.peak >> 20} MB)")
        print(f"    {shlex.join(line)}")
        if case.planted:
            print(f"    planted at {case.planted[-1]}; shown by {case.path.with_suffix('.npz')}")
        for fault in run.faults[:2]:
            print(f"    {fault['reason']} {fault['tensors'][:2]} {fault['message'][:150]!r}")
        if not run.faults:
            print(f"    {run.report['summary'][:200]!r}")


# What plain ONNX Runtime says of a report


def witnesses(run):
    paths = [Path(fault["repro"], "model_inputs.npz") for fault in run.faults if fault["repro"]]
    return [dict(np.load(path)) for path in paths if path.exists()]


def expected_outputs(path, feeds):
    """(feed, outputs) for the feeds on which the model runs."""
    session = oracle.session(path)
    for feed in feeds:
        try:
            yield feed, session.run(None, feed)
        except Exception:
            continue


def is_confirmed(case, feeds):
    candidate, base = oracle.session(case.path), oracle.session(case.base)
    return any(
        gap_on(candidate, *each) > max(LEAST_GAP, 10 * gap_on(base, *each))
        for each in expected_outputs(case.reference, feeds)
    )


def loses(case, feeds, least):
    candidate = oracle.session(case.path)
    for feed, expected in expected_outputs(case.reference, feeds):
        try:
            if max(corpus_conversions.losses(expected, candidate.run(None, feed))) >= least:
                return True
        except FloatingPointError:
            return True
    return False


def mixes_rows(case):
    """Whether a faint first row changes when the others become strong."""
    faint, strong = (case.model.feed(style, 0) for style in (FAINT, STRONG))
    mixed = {name: values.copy() for name, values in strong.items()}
    for name, (shape, _) in case.model.inputs.items():
        if "batch" in shape:
            row = (slice(None),) * shape.index("batch") + (0,)
            mixed[name][row] = faint[name][row]
    if "batch" not in case.model.sizes:
        return False
    first_rows = ([each[:1] for each in oracle.outputs(case.path, x)[:1]] for x in (faint, mixed))
    return gap(*first_rows) > VISIBLE


# The parts. Each gives a case's outcome and its run.


def is_true_of_the_model(case, run, fault):
    if fault["reason"] == "rows_mixed":
        return mixes_rows(case)
    feeds = witnesses(run)
    results = [outputs for _, outputs in expected_outputs(case.path, feeds)]
    if fault["reason"] == "frozen_dimension":
        return len(results) < len(feeds)
    ranks = [len(each.shape) for each in oracle.session(case.path).get_outputs()]
    return fault["reason"] == "wrong_declaration" and any(
        [each.ndim for each in outputs] != ranks for outputs in results
    )


def judge_check(bench, case):
    run = bench.run(*case.arguments(), repro=True)
    if not run.answered:
        return "unchecked", run
    if not all(is_true_of_the_model(case, run, fault) for fault in run.faults):
        return "false fault", run
    return "true fault" if run.faults else "ok", run


def is_true_when_deployed(case, fault):
    """The truths are from unoptimized sessions on the CPU, which hide these two kinds."""
    feed = case.path.with_name("typical.npz")
    if fault["reason"] == "optimizer_fails":
        line = [sys.executable, "-c", PLAIN_RUN, feed, case.path]
        return subprocess.run(line, capture_output=True).returncode != 0
    if fault["reason"] != "overflow":
        return False
    seen = survey(onnx.load(case.reference), [dict(np.load(feed))]).get(fault["tensors"][0], [])
    return any(max(each.high, -each.low) > float(np.finfo(np.float16).max) for each in seen)


def judge_conversion(bench, case):
    run = bench.run(*case.arguments())
    if case.truth["state"] == "broken":
        return "true fault" if run.faults else "broken, missed", run
    if not run.answered:
        return "unchecked", run
    bound = FLOAT16_BOUND if case.kind == "float16" else QUANTIZED_BOUND
    if not run.faults:
        return "loss missed" if case.truth["loss"] > 2 * bound else "ok", run
    if all(is_true_when_deployed(case, fault) for fault in run.faults):
        return "true fault", run
    if case.kind in corpus_conversions.EXACT or not all(
        fault["kind"] in LOSS_KINDS or fault["reason"] == "constant_slice" for fault in run.faults
    ):
        return "false fault", run
    fresh = [case.model.feed(TYPICAL, 1, seed) for seed in (1, 2, 3)]
    if case.truth["slice_loss"] >= bound / 2 or loses(case, fresh, bound / 2):
        return "true loss", run
    return "false loss", run


def judge_planted(bench, case):
    run = bench.run(*case.arguments(), repro=True)
    if not run.faults:
        return "missed" if run.answered else "unchecked", run
    if not is_confirmed(case, witnesses(run)):
        return "no witness", run
    return "named" if names_planted(case, run.faults) else "found", run


def judge_defect(bench, case):
    """A fault that the sound conversion also gets does not count."""
    no_bound = ("--max-error", "1e9")
    run = bench.run(*case.arguments(), *no_bound)
    sound = bench.run("sbs", case.reference, case.base, *no_bound)
    old = [(fault["reason"], fault["tensors"]) for fault in sound.faults]
    new = [fault for fault in run.faults if (fault["reason"], fault["tensors"]) not in old]
    if not new:
        return "missed" if run.answered else "unchecked", run
    return "named" if names_planted(case, new) else "found", run


def judge_speed(bench, case):
    run, bare = bench.run(*case.arguments()), bench.run(*case.arguments(), "--probes", "0")
    return "slow" if run.seconds > MOST_TIMES * bare.seconds else "quick", run


def names_planted(case, faults):
    if case.kind == "interface_narrowed":
        return any(fault["kind"] == "interface" for fault in faults)
    return any(set(case.planted) & set(fault["tensors"]) for fault in faults)


PARTS = {
    "check": judge_check,
    "conversions": judge_conversion,
    "speed": judge_speed,
    "planted": judge_planted,
    "defects": judge_defect,
}
RIGHT = {"ok", "true fault", "true loss", "named", "found", "quick"}


def cases_of(part, model, folder):
    source = folder / "model.onnx"
    if part in ("check", "speed"):
        yield Case(model, "model", source)
    if part == "check":
        return
    truths = corpus_conversions.truths(model, folder)
    if part in ("planted", "defects"):
        find = corpus_faults.hidden_cases if part == "planted" else corpus_faults.defect_cases
        found = () if model.is_random else find(model, folder, truths)
        yield from (Case(model, reference=source, **each) for each in found)
        return
    for name, truth in truths.items():
        if truth["state"] == "sound" or (truth["state"], part) == ("broken", "conversions"):
            yield Case(model, name, folder / f"{name}.onnx", source, truth)


def matches(name, patterns):
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def chosen_cases(part, options):
    group = "held_out" if options.held_out else "working"
    cases = []
    for model in corpus_models.HELD_OUT if options.held_out else corpus_models.WORKING:
        if matches(model.name, options.models):
            folder = options.cache / group / model.name
            if not (folder / "model.onnx").exists():
                folder.mkdir(parents=True, exist_ok=True)
                model.fetch(folder / "model.onnx", options.cache / "wheels")
            cases += [
                each for each in cases_of(part, model, folder) if matches(each.kind, options.kinds)
            ]
    if options.sample < len(cases):
        kept = random.Random(options.seed).sample(range(len(cases)), options.sample)
        return [cases[i] for i in sorted(kept)]
    return cases


def print_tallies(part, results):
    tallies = collections.defaultdict(collections.Counter)
    for case, outcome, _ in results:
        groups = [case.kind, "all", *([f"in {case.base.stem}"] if case.base else [])]
        for group in groups:
            tallies[group][outcome] += 1
    print(f"\n{part}")
    for group in sorted(tallies, key=lambda group: (group == "all", " " in group, group)):
        tally = tallies[group]
        right = sum(tally[outcome] for outcome in RIGHT)
        counts = ", ".join(f"{count} {outcome}" for outcome, count in tally.most_common())
        print(f"  {group:24} {right:3} of {tally.total():3} right: {counts}")
    print()


def is_over_budget(case, run):
    """The budget is for activations, so the weights come on top."""
    return run.peak > BUDGET + sum(each.stat().st_size for each in case.arguments()[1:])


def targets(bench, results):
    """(figure, whether it meets its target) for the parts that ran."""
    verdicts = results.get("check", []) + results.get("conversions", [])
    if verdicts:
        count = collections.Counter(outcome for _, outcome, _ in verdicts)
        false, unchecked = count["false fault"] + count["false loss"], count["unchecked"]
        yield f"False faults: {false} of {len(verdicts)}", false == 0
        yield (
            f"Unchecked: {unchecked} of {len(verdicts)}",
            unchecked <= MOST_UNCHECKED * len(verdicts),
        )
        over = sum(is_over_budget(case, run) for case, _, run in verdicts)
        peak = max(run.peak for _, _, run in verdicts) >> 20
        yield f"Past the memory budget: {over} of {len(verdicts)}; the peak is {peak} MB", over == 0
    for command in ("check", "sbs"):
        timed = [(case, run) for case, _, run in results.get("speed", []) if run.line[1] == command]
        if timed:
            full = np.array([run.seconds for _, run in timed])
            bare = np.array([bench.run(*c.arguments(), "--probes", "0").seconds for c, _ in timed])
            ratio, each = full.sum() / bare.sum(), full / bare
            figure = (
                f"{ratio:.1f} times --probes 0; median {np.median(each):.1f}, most {each.max():.1f}"
            )
            yield f"Time of {command}: {full.sum():.0f} s, {figure}", ratio <= MOST_TIMES
    for part, least in (("planted", LEAST_PLANTED), ("defects", LEAST_DEFECTS)):
        if outcomes := [outcome for _, outcome, _ in results.get(part, [])]:
            named = outcomes.count("named")
            found = named + outcomes.count("found")
            figure = (
                f"{found} of {len(outcomes)} ({found / len(outcomes):.0%}), {named} at their node"
            )
            yield f"Found of the {part}: {figure}", found >= least * len(outcomes)


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add("--models", nargs="+", default=["*"], help="names, or patterns such as 'ocr*'")
    add("--kinds", nargs="+", default=["*"], help="conversions or kinds of fault, or patterns")
    add("--sample", type=int, default=sys.maxsize, help="run this many cases of each part")
    add("--seed", type=int, default=0, help="chooses the sample")
    add("--held-out", action="store_true", help="run the third that was set aside instead")
    add("--list", action="store_true", help="fill the cache and list the cases; run nothing")
    add("--cache", type=Path, default=ROOT / "build" / "corpus")
    add("--command", type=Path, default=INSTALLED, help="the build of onnxray to run")
    add("--flags", default="", help="for each run, as in --flags='--threads 1'")
    add("--timeout", type=float, default=120, help="seconds for one run")
    add("--keep", type=Path, help="a folder for the cases that go wrong")
    add("--verbose", action="store_true", help="also print the cases that go right")
    options = parser.parse_args()
    options.cache = options.cache.resolve()
    return options


def main():
    options, results = parse(), {}
    sys.stdout.reconfigure(line_buffering=True)
    os.environ.setdefault("ONNXRAY_ORT_LIB", str(RUNTIME))
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        for part in options.parts:
            for case in chosen_cases(part, options):
                if options.list:
                    print(part, case.kind, case.path, case.truth or case.planted or "")
                    continue
                outcome, run = PARTS[part](bench, case)
                results.setdefault(part, []).append((case, outcome, run))
                over = is_over_budget(case, run)
                shown = f"{outcome}, past the memory budget" if over else outcome
                bench.show(case, shown, run, wrong=over or outcome not in RIGHT)
            if part in results:
                print_tallies(part, results[part])
        figures = list(targets(bench, results))
    for figure, met in figures:
        print(figure if met else f"{figure}: MISSES ITS TARGET")
    return not all(met for _, met in figures)


if __name__ == "__main__":
    sys.exit(main())
