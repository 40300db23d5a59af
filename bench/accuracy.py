"""How often sbs blames exactly the planted nodes, and how often it raises a false alarm."""

import argparse
import collections
import sys
from pathlib import Path

import numpy as np
import onnx

import faults
import onnxray
import oracle
import rewrites
import zoo
from builder import scopes

TARGET = 0.98


def faults_in(report):
    return [vars(finding) for finding in report.findings if finding.severity == "fault"]


def is_exact(found, candidate, blamed):
    """One fault for each planted node, naming that node and no other.

    It may add the Constant that holds the wrong value and, to a function call with a wrong
    argument, the node inside that reads it.
    """
    constants = {n.output[0] for s in scopes(candidate) for n in s.node if n.op_type == "Constant"}
    functions = {function.name for function in candidate.functions}
    named = [
        fault["tensors"][:1]
        if fault["op_type"] in functions
        else sorted(set(fault["tensors"]) - constants)
        for fault in found
    ]
    return sorted(named) == sorted(map(sorted, blamed))


def planted_cases(model, seed, trios):
    """(kind, names, candidate, blamed) for each kind of fault that has a place in the model."""
    inputs, random = oracle.inputs_for(model), np.random.default_rng(seed)
    choices = [[kind] for kind in faults.KINDS]
    choices += [random.choice(list(faults.KINDS), 3, replace=False) for _ in range(trios)]
    for kinds in choices:
        if planted := faults.plant(model, kinds, inputs, random.integers(2**32)):
            kind = kinds[0] if len(kinds) == 1 else "three_at_once"
            yield kind, "kept", *planted
            scrambled, names = rewrites.scramble(planted[0], random.integers(2**32))
            yield kind, "scrambled", scrambled, [[names[n] for n in each] for each in planted[1]]


def harmless_cases(model):
    """(rewrite, reference, candidate), leaving out what the rewriting tools cannot do."""
    inputs = oracle.inputs_for(model)
    for name, rewrite in (rewrites.EQUIVALENT | rewrites.LOSSY).items():
        try:
            candidate = rewrite(model)
            oracle.session(candidate)
        except Exception:
            continue
        if (
            name in rewrites.EQUIVALENT
            and oracle.difference(oracle.outputs(model, inputs), oracle.outputs(candidate, inputs))
            > 1e-4
        ):
            continue
        scrambled = rewrites.scramble(candidate)[0]
        yield name, model, candidate
        yield f"{name}, scrambled", model, scrambled
        if name in rewrites.EQUIVALENT:
            yield f"{name}, scrambled, as the reference", scrambled, model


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
            if not (report := onnxray.sbs(reference, candidate, inputs, threads=1)):
                alarms += 1
                title = f"false alarm in {name}, {rewrite}"
                show(title, report, (reference, candidate), inputs, arguments.keep)
    for group in sorted(total, key=lambda group: (group == "all", " " in group, group)):
        print(f"{group:28} {exact[group]:4} of {total[group]:4} exact")
    print(f"false alarms: {alarms} of {pairs} pairs")
    return alarms > 0 or exact["all"] < TARGET * total["all"]


if __name__ == "__main__":
    sys.exit(main())
