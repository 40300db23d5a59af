"""Edits planted in a model, and whether `compare` isolates each of them."""

import numpy as np
from onnx import helper

import faults
import onnxray
import rewrites
import zoo
from builder import Graph, clone, scopes


def identical_layers(layers=8):
    """Every layer has the same weights, so only its place tells it from the others."""
    g = Graph()
    x, w, b = g.input("x", ["batch", 8]), g.weight(8, 8), g.weight(8)
    for _ in range(layers):
        h = g.Softmax(g.LeakyRelu(g.Add(g.MatMul(g.Tanh(x), w), b), alpha=0.1), axis=-1)
        x = g.Sub(g.Mul(h, 0.5), x)
    return g.model(x)


def plain_chain(layers=10):
    """The same without residual connections: an edit cuts the graph in two."""
    g = Graph()
    x, w = g.input("x", ["batch", 8]), g.weight(8, 8)
    for _ in range(layers):
        x = g.Relu(g.Div(g.Softmax(g.Add(g.MatMul(x, w), 0.5), axis=1), 3.0))
    return g.model(x)


def replaced_by_several(site):
    if site.node.op_type not in ("Relu", "Sigmoid", "Tanh", "Softmax", "Sqrt"):
        return False
    source, first, second = (
        site.node.input[0],
        *(f"new_{site.random.integers(10**9)}" for _ in "12"),
    )
    site.insert(site.position(), helper.make_node("Softplus", [source], [first]))
    site.insert(site.position(), helper.make_node("Sinh", [first], [second]))
    site.node.op_type, site.node.input[:] = "Min", [source, second]
    del site.node.attribute[:]
    return True


KINDS = faults.KINDS | {"replaced_by_several": replaced_by_several}
MODELS = zoo.MODELS | {
    "deep encoder": lambda: zoo.encoder(layers=5, width=8, heads=2),
    "identical layers": identical_layers,
    "plain chain": plain_chain,
}


def plant(model, count, random):
    """A copy with edits at nodes that share no tensor; each one's kind, and its node's tensors."""
    edited, planted, touched = clone(model), [], set()
    while len(planted) < count:
        kind, before = str(random.choice(list(KINDS))), edited.SerializeToString()
        places = [(scope, node) for scope in scopes(edited) for node in scope.node]
        sources = {name: list(node.input) for _, node in places for name in node.output}
        for index in random.permutation(len(places)):
            scope, node = places[index]
            around = {*node.input, *node.output}
            around.update(source for name in node.input for source in sources.get(name, ()))
            if node.op_type == "Constant" or around & touched:
                continue
            site = faults.Site(edited, scope, node, random)
            if KINDS[kind](site) and edited.SerializeToString() != before:
                touched |= around | set(node.input)
                planted.append((kind, {*site.blamed, *node.output}))
                break
    return edited, planted


def trial(model, count, seed):
    """Each edit's kind and whether just one finding names it, and how many findings name none."""
    edited, planted = plant(model, count, np.random.default_rng(seed))
    candidate, names = rewrites.scramble(edited, seed)
    report = onnxray.compare(model, candidate)
    found = [set(each.tensors) for each in report.findings]
    wanted = [{names[name] for name in tensors if name in names} for _, tensors in planted]
    isolated = [sum(bool(tensors & each) for each in found) == 1 for tensors in wanted]
    spurious = sum(not any(tensors & each for tensors in wanted) for each in found)
    return [(kind, hit) for (kind, _), hit in zip(planted, isolated, strict=True)], spurious, report
