"""Two models that are built by one function, and what ONNX Runtime says of a fault's witness."""

from pathlib import Path

import numpy as np

import oracle
from builder import Graph
from hidden_faults import gap_on


def built(build, *settings):
    """One model for each setting, from `build(g, setting)`. They get the same weights."""
    graphs = [Graph() for _ in settings]
    return [g.model(build(g, setting)) for g, setting in zip(graphs, settings, strict=True)]


def witness_of(fault):
    return dict(np.load(Path(fault["repro"], "model_inputs.npz")))


def gap_at(fault, reference, candidate):
    """How far apart the outputs are on the fault's witness; infinite if the candidate fails."""
    feeds = witness_of(fault)
    return gap_on(oracle.session(candidate), feeds, oracle.outputs(reference, feeds))
