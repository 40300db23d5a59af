"""How often sbs blames exactly the planted nodes, and how often it raises a false alarm."""

import argparse
import collections
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnxruntime.transformers.onnx_model import OnnxModel

import onnxray
import oracle
import rewrites
import zoo
from builder import clone
from planted_faults import faults_in, harmless_cases, is_exact, planted_cases

TARGET = 0.98


def show(title, report, models, inputs, keep):
    if keep:
        keep.mkdir(exist_ok=True)
        folder = keep / str(len(list(keep.iterdir())))
        folder.mkdir()
        onnx.save(models[0], folder / "reference.onnx")
        onnx.save(models[1], folder / "candidate.onnx")
        np.savez(folder / "inputs.npz", **inputs)
        title += f" ({folder})"
    print(title, file=sys.stderr)
    for finding in faults_in(report)[:4]:
        print(f"  {finding['tensors'][:4]} {finding['message'][:130]!r}", file=sys.stderr)


def rounds_positions(report, reference, candidate, inputs):
    """Whether the one fault is a Cast of positions, and the outputs do suffer far into a text."""
    if [each.reason for each in report.findings if each.severity == "fault"] != ["cast_rounds"]:
        return False
    late = inputs | {"position_ids": inputs["position_ids"] + 5000}
    # ONNX Runtime's CPU provider drops the Cast, so it would not show what a GPU does.
    ordered = OnnxModel(clone(candidate))
    ordered.topological_sort()
    rounded = ReferenceEvaluator(ordered.model).run(None, as_declared(candidate, late))
    return oracle.difference(oracle.outputs(reference, late), rounded) > 0.05


def as_declared(model, inputs):
    types = {each.name: each.type.tensor_type.elem_type for each in model.graph.input}
    return {
        name: values.astype(onnx.helper.tensor_dtype_to_np_dtype(types[name]))
        for name, values in inputs.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="names from the zoo, or files (default: the zoo)")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument(
        "--fused", action="store_true", help="plant in ONNX Runtime's optimized copy"
    )
    parser.add_argument("--no-rewrites", action="store_true", help="skip the harmless rewrites")
    parser.add_argument("--keep", type=Path, help="a folder for the cases that go wrong")
    arguments = parser.parse_args()
    exact, total, alarms, pairs = collections.Counter(), collections.Counter(), 0, 0
    for name in arguments.models or zoo.MODELS:
        model = zoo.MODELS[name]() if name in zoo.MODELS else onnx.load(name)
        inputs = oracle.inputs_for(model)
        victim = rewrites.optimized(model) if arguments.fused else model
        for seed in arguments.seeds:
            for kind, names, candidate, blamed in planted_cases(victim, seed, trios=4):
                report = onnxray.sbs(model, candidate, inputs, threads=1)
                hit = is_exact(faults_in(report), candidate, blamed)
                for group in (kind, f"names {names}", f"in {name}", "all"):
                    exact[group] += hit
                    total[group] += 1
                if not hit:
                    title = f"missed in {name}, {kind}, names {names}: {blamed}"
                    show(title, report, (model, candidate), inputs, arguments.keep)
        for rewrite, reference, candidate in () if arguments.no_rewrites else harmless_cases(model):
            pairs += 1
            report = onnxray.sbs(reference, candidate, inputs, threads=1)
            if not report and not rounds_positions(report, reference, candidate, inputs):
                alarms += 1
                title = f"false alarm in {name}, {rewrite}"
                show(title, report, (reference, candidate), inputs, arguments.keep)
    for group in sorted(total, key=lambda group: (group == "all", " " in group, group)):
        print(f"{group:28} {exact[group]:4} of {total[group]:4} exact")
    print(f"false alarms: {alarms} of {pairs} pairs")
    return alarms > 0 or exact["all"] < TARGET * total["all"]


if __name__ == "__main__":
    sys.exit(main())
