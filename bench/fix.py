"""`fix` on faults that `check` finds. Each cure is confirmed by running the engine alone.

`graphs` and `operators` are the random models of bench/engines.py. `cases` takes a folder of models
named ENGINE__CASE.onnx, each with its .npz. `latency` splices those into MiniLM and a ResNet.
"""

import argparse
import collections
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

import engines
import other_engines
from command import INSTALLED, ROOT, faults_of, report

LEAST_CURED, MOST_COST = 0.9, 0.05
# A quantizer's tie may go either way, by a whole step.
LIMIT, QUANTIZED_LIMIT = 1e-4, 0.02


def is_confirmed(runtime, folder, model, inputs):
    quantizes = any("quantize" in node.op_type.lower() for node in model.graph.node)
    for compute in (
        other_engines.plain_run,
        lambda *_: ReferenceEvaluator(model).run(None, inputs),
    ):
        try:
            expected = compute(model, inputs)
        except Exception:
            continue
        files = folder / "fixed.onnx", folder / "inputs.npz"
        error = other_engines.error_alone(runtime, *files, expected)
        if error <= (QUANTIZED_LIMIT if quantizes else LIMIT):
            return True
    return False


def fix(options, runtime, name, model, inputs, *flags):
    """Returns the outcome and the report. The outcome is None for a model without a fault."""
    checked = engines.check(options, runtime, name, model, inputs, *flags)
    if not faults_of(checked):
        return None, checked
    folder = engines.folder_of(options, runtime, name)
    line = ("fix", checked["path"], "-i", folder / "inputs.npz", "-o", folder / "fixed.onnx")
    line += ("--runtime", runtime, "--threads", 1, *flags)
    fields = report(*line, program=INSTALLED, env=other_engines.ENVIRONMENT)
    if fields["verdict"] != "ok":
        return "not cured", fields
    return "cured" if is_confirmed(runtime, folder, model, inputs) else "NOT CONFIRMED", fields


def words(fields):
    left = [f"{x['reason']} {x['op_type']}" for x in faults_of(fields)]
    edits = [f"{x['op_type']} {x['description']}" for x in fields["edits"]]
    return "; ".join(left or edits) if fields["verdict"] != "unchecked" else "not proved"


def cases(options, runtime):
    for path in sorted(options.cases.glob(f"{runtime}__*.onnx")):
        yield path.stem, onnx.load(path), dict(np.load(path.with_suffix(".npz")))


def survey(options):
    total = collections.Counter()
    for runtime in options.runtimes:
        counts, ways = collections.Counter(), collections.defaultdict(list)
        is_random = options.part != "cases"
        for name, *model in (
            engines.random_models(options) if is_random else cases(options, runtime)
        ):
            outcome, fields = fix(options, runtime, name, *model, *("--probes", 0) * is_random)
            if outcome:
                counts[outcome] += 1
                ways[outcome, words(fields)].append(str(name))
        print(f"{runtime}: {dict(counts)}")
        for (outcome, way), names in sorted(ways.items()):
            print(f"{len(names):5} {outcome}: {way}: {', '.join(names)}")
        total += counts
    print(f"{total['cured']} of {total.total()} are cured; the target is {LEAST_CURED:.0%}")
    return total["cured"] < LEAST_CURED * total.total() or total["NOT CONFIRMED"] > 0


def latency(options):
    missed = False
    for host_name, host, host_inputs in engines.hosts(options):
        for runtime in options.runtimes:
            for name, case, inputs in cases(options, runtime):
                whole = engines.splice(host_name, host, host_inputs, case, inputs)
                outcome, fields = fix(
                    options, runtime, f"{name}-{host_name}", *whole, "--probes", 0
                )
                cost = np.nan
                if fields.get("seconds_before"):
                    cost = fields["seconds_after"] / fields["seconds_before"] - 1
                missed |= outcome != "cured" or cost > MOST_COST
                print(f"{name} in {host_name}: {outcome}, {cost:+.1%}")
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("graphs", "operators", "cases", "latency"))
    parser.add_argument("cases", nargs="?", type=Path, help="the folder for cases and latency")
    parser.add_argument("--runtimes", nargs="+", default=("onnxruntime", *other_engines.NAMES))
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--cache", type=Path, default=ROOT / "build/corpus/models")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for the models")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with engines.SCRATCH:
        return latency(options) if options.part == "latency" else survey(options)


if __name__ == "__main__":
    sys.exit(main())
