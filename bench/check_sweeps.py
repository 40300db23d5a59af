"""`check` on many small models. Each fault is confirmed without onnxray, by its own reproducer.

`graphs` are random chains of fusable patterns, `operators` random single nodes, and `nodes` those
of ONNX's node tests that the runtime passes. It prints the faults by cause, and fails if one cannot
be confirmed, or if optimizing moves a graph's output by 0.1% and the report is silent.
"""

import argparse
import collections
import contextlib
import runpy
import sys
import tempfile

import numpy as np
import onnxruntime

import fusable
import fused_cases
import node_tests
import onnxray
import operator_cases


def graphs(count):
    for seed in range(count):
        model = fusable.graph(seed)
        yield seed, model, fusable.inputs(model)


def operators(count):
    families = operator_cases.FAMILIES + fused_cases.FAMILIES
    for seed in range(count):
        model = families[seed % len(families)](operator_cases.Draw(seed)).model()
        with contextlib.suppress(Exception):
            onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})
            yield seed, model, None


def nodes(count):
    def session(model):
        return onnxruntime.InferenceSession(model.SerializeToString())

    for case in node_tests.collect()[:count]:
        names = [each.name for each in case.model.graph.input]
        inputs = dict(zip(names, map(node_tests.as_value, case.data_sets[0][0]), strict=False))
        try:
            passes = not node_tests.failure_of(case, session)
        except Exception:
            passes = False
        if passes and all(isinstance(each, np.ndarray) for each in inputs.values()):
            yield case.name, case.model, inputs


def fails(script):
    try:
        runpy.run_path(script)
    except Exception:
        return True
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", choices=("graphs", "operators", "nodes"))
    parser.add_argument("--count", type=int, default=3000)
    parser.add_argument("--keep", metavar="DIR", help="for the reproducers")
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    verdicts, causes, unconfirmed = collections.Counter(), collections.defaultdict(list), []
    with tempfile.TemporaryDirectory() as scratch:
        for name, model, inputs in globals()[arguments.sweep](arguments.count):
            report = onnxray.check(
                model, inputs, threads=1, repro=f"{arguments.keep or scratch}/{name}"
            )
            verdicts[report.verdict] += 1
            if report.verdict == "unchecked":
                stages = [stage for stage, status in report.stages.items() if status != "passed"]
                causes["unchecked", stages[0]].append(name)
            cure = [name for each in report.findings for name in each.optimizers]
            if arguments.sweep == "graphs" and fusable.error(model, cure) > 1e-3:
                kinds = {each.kind for each in report.findings if each.severity == "note"}
                causes["noted" if kinds else "MISSED", ",".join(sorted(kinds))].append(name)
            for fault in (each for each in report.findings if each.severity == "fault"):
                causes[fault.kind, ";".join(fault.optimizers) or fault.op_type].append(name)
                if not (fault.repro and fails(f"{fault.repro}/repro.py")):
                    unconfirmed.append(name)
    print(f"ONNX Runtime {onnxruntime.__version__}:", dict(verdicts))
    for (kind, cause), names in sorted(causes.items(), key=str):
        print(f"{len(names):5} {kind:10} {cause}: {', '.join(map(str, names[:12]))}")
    if unconfirmed:
        print("Not confirmed:", unconfirmed)
    return bool(unconfirmed) or ("MISSED", "") in causes


if __name__ == "__main__":
    sys.exit(main())
