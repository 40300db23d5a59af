"""The sizes and values of generated inputs, which every command gets from one search."""

import numpy as np
import pytest
from onnx import TensorProto

from builder import Graph
from command import call, report


def _line_of_text(g):
    """It needs a height of 48, and takes any width."""
    x = g.Conv(g.input("x", ["n", 3, "h", "w"]), g.weight(4, 3, 4, 4), strides=[4, 4])
    x = g.AveragePool(x, kernel_shape=[12, 1], strides=[12, 1])
    return g.Add(g.Squeeze(x, [2]), 1.0), g.Reshape(g.MaxPool(x, kernel_shape=[1, 1]), [0, 4, -1])


def _frames(g):
    """Its window is longer than the usual length."""
    return (g.Conv(g.Unsqueeze(g.input("x", ["a", "b"]), [1]), g.weight(4, 1, 400), strides=[160]),)


def _patches(g):
    return (g.Reshape(g.input("x", ["batch", "length"]), [0, -1, 49]),)


def _joined_rows(g):
    """The two first dimensions must be equal, and look different."""
    x, state = g.input("x", ["p", 4]), g.input("state", [2, "q", 4])
    return (g.Concat(g.Unsqueeze(x, [0]), state, axis=0),)


@pytest.mark.parametrize("command", ["run", "check", "sbs", "profile", "precision"])
@pytest.mark.parametrize("build", [_line_of_text, _frames, _patches, _joined_rows])
def test_each_command_finds_sizes_that_work(save, command, build):
    g = Graph()
    path = save(g.model(*map(g.Tanh, build(g))))
    assert report(command, *[path] * (1 + (command == "sbs")))["verdict"] == "ok"


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_failure_on_sizes_that_we_chose_is_no_fault(save, command):
    g = Graph()
    x = g.input("x", ["length"])
    odd = g.Sub(g.Mul(g.Shape(x), 2), 100003)
    path = save(g.model(g.Reshape(x, odd)))
    assert report(command, path)["verdict"] == "unchecked"
    assert report(command, path, "--dim", "length=100003")["verdict"] == "ok"
    assert report(command, path, "-i", save({"x": np.ones(5, np.float32)}))["verdict"] == "fault"


@pytest.mark.parametrize(("tied", "sizes"), [(False, "q=3, kv=8"), (True, "q=3, kv=3")])
def test_dim_sets_another_dimension_only_if_the_model_ties_them(save, tied, sizes):
    g = Graph()
    a, b = g.input("a", [1, "q", 4]), g.input("b", [1, "kv", 4])
    path = save(g.model(g.Concat(a, b, axis=2 if tied else 1)))
    assert sizes in call("run", path, "--dim", "q=3").stdout


def test_a_length_is_that_of_its_data(save, tmp_path):
    g = Graph()
    g.input("waveforms", ["batch", "n"])
    lengths = g.input("waveforms_lens", ["batch"], TensorProto.INT64)
    path = save(g.model((g.Sub(lengths, g.Shape("waveforms", start=1)), TensorProto.INT64)))
    call("run", path, "-o", tmp_path / "outputs.npz")
    [difference] = np.load(tmp_path / "outputs.npz").values()
    assert difference.tolist() == [0, 0]


def test_floats_lie_within_the_range_of_their_quantizer(save, tmp_path):
    g = Graph()
    codes = g.QuantizeLinear(g.input("x", [1000]), 1.0, np.uint8(0))
    call("run", save(g.model((codes, TensorProto.UINT8))), "-o", tmp_path / "outputs.npz")
    [values] = np.load(tmp_path / "outputs.npz").values()
    assert 0 < values.min() < 80 < 175 < values.max() < 255
