"""Faulty and harmless copies of a model, and whether sbs blamed exactly the planted nodes."""

import numpy as np

import faults
import oracle
import rewrites
from builder import scopes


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
