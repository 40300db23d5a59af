"""Small models, and folders of samples for them."""

import numpy as np
from onnx import numpy_helper

import oracle
from builder import Graph, clone


def named(model, *names):
    """Renames the outputs."""
    new = dict(zip((each.name for each in model.graph.output), names, strict=True))
    for node in model.graph.node:
        for side in (node.input, node.output):
            side[:] = [new.get(name, name) for name in side]
    for output in model.graph.output:
        output.name = new[output.name]
    return model


def network(width=10, last=None, name="y", batch="batch", clip=None):
    """Two layers from 16 features. With `clip`, the first is wrong above that."""
    g = Graph()
    hidden = g.linear(g.input("x", [batch, 16]), 16, 32)
    hidden = g.Clip(hidden, 0.0, clip) if clip else g.Relu(hidden)
    y = g.linear(hidden, 32, width)
    return named(g.model(getattr(g, last)(y) if last else y), name)


def centred():
    """A regressor whose predictions lie around zero."""
    g = Graph()
    hidden = g.Tanh(g.linear(g.input("x", ["batch", 16]), 16, 32))
    return named(g.model(g.linear(hidden, 32, 1)), "y")


def noisy(model, amount, seed=1):
    """A copy whose larger weights are off by that share."""
    copy, random = clone(model), np.random.default_rng(seed)
    for each in copy.graph.initializer:
        values = numpy_helper.to_array(each)
        if values.dtype == np.float32 and values.size > 8:
            values = values * (1 + amount * random.standard_normal(values.shape, np.float32))
            each.CopyFrom(numpy_helper.from_array(values, each.name))
    return copy


def detector(bias):
    """YOLOv8's layout: four coordinates in pixels, then a score for each class."""
    g = Graph()
    features = g.Relu(g.Conv(g.input("x", [1, 8, 16, 16]), g.weight(32, 8, 1, 1, scale=0.35)))
    row, column = np.mgrid[:16, :16].reshape(2, 1, -1) * 40.0
    places = np.concatenate([column, row, 30 + 0 * row, 30 + 0 * row])
    raw = g.Reshape(g.Conv(features, g.weight(12, 32, 1, 1, scale=0.25)), [1, 12, 256])
    boxes, scores = g.Split(raw, [4, 8], axis=1, outputs=2)
    scores = g.Sigmoid(g.Add(scores, float(bias)))
    return named(g.model(g.Concat(g.Add(boxes, places), scores, axis=1)), "output0")


def rows(count, shape=(1, 16), seed=0):
    return list(np.random.default_rng(seed).standard_normal((count, *shape), np.float32))


def folder_of(folder, samples, name="x"):
    """Writes 000.npz, 001.npz, ... A sample is an array for `name`, or a dictionary."""
    folder.mkdir(parents=True, exist_ok=True)
    for i, each in enumerate(samples):
        np.savez(folder / f"{i:03}.npz", **(each if isinstance(each, dict) else {name: each}))
    return folder


def results(model, samples, position=0):
    """One output of all samples, as plain ONNX Runtime computes it."""
    session = oracle.session(model)
    return np.concatenate([session.run(None, {"x": each})[position] for each in samples])
