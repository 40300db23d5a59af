"""Each mistake gets one line that names the file and the cause, and status 2."""

import io
import os
import resource
import zipfile

import numpy as np
import pytest
from onnx import helper

import zoo
from builder import Graph
from command import refusal


def _zip(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, b"\x80\x02")
    return content.getvalue()


def _broken(edit):
    model = zoo.resnet()
    edit(model.graph.node)
    return model.SerializeToString()


def _recursive():
    g = Graph()
    function = g.function("Again", ["a"], [g.Again("a", domain="local")])
    g = Graph()
    return g.model(
        g.Again(g.input("x", [1]), domain="local"), functions=[function]
    ).SerializeToString()


NOT_MODELS = {
    "empty": b"",
    "truncated": zoo.resnet().SerializeToString()[:5000],
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "web page": b"\xef\xbb\xbf\n<!DOCTYPE html><html><body>Not found</body></html>",
    "PyTorch": _zip("archive/data.pkl"),
    "not an ONNX model": b'{"architectures": ["BertModel"]}',
    "cycle through node": _broken(lambda nodes: nodes[0].input.__setitem__(0, nodes[2].output[0])),
    "which nothing defines": _broken(lambda nodes: nodes[3].input.__setitem__(0, "ghost")),
    "defined twice": _broken(lambda nodes: nodes[3].output.__setitem__(0, nodes[1].output[0])),
    "calls itself": _recursive(),
}


@pytest.mark.parametrize("cause", NOT_MODELS)
def test_a_file_that_is_no_model(tmp_path, save, cause):
    (bad := tmp_path / "bad.onnx").write_bytes(NOT_MODELS[cause])
    good = save(zoo.resnet())
    for command in (["run", bad], ["print", bad], ["sbs", good, bad], ["compare", good, bad]):
        line = refusal(*command)
        assert cause in line.replace(str(tmp_path), "")
        assert "bad.onnx" in line


IMAGE = np.zeros((1, 3, 24, 24), "f")


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"image": IMAGE}, "'image' is not an input"),
        ({"x": IMAGE.astype("U")}, "'x' is string[1,3,24,24]"),
        ({"x": IMAGE[0, 0]}, "takes float32[batch,3,24,24]"),
        ({"x": IMAGE[:, :2]}, "give it that shape"),
        ({"x": np.array([{}])}, "pickled"),
        ({}, "also needs x"),
    ],
)
def test_inputs_that_do_not_fit(save, inputs, cause):
    line = refusal("run", save(zoo.resnet()), "--inputs", path := save(inputs))
    assert cause in line
    assert path.name in line


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--dim", "rows=2"], "its free dimensions are batch"),
        (["--dim", "batch"], "NAME=N"),
        (["--dim", "batch=2000000000"], "limit"),
        (["--seed", "x"], "whole number"),
        (["--provider", "quantum"], "no provider 'quantum'"),
        (["--ort-lib", "nowhere.so"], "nowhere.so"),
        (["--ort-lib", __file__], "cannot load ONNX Runtime"),
        (["--custom-ops", "nowhere.so"], "nowhere.so"),
        (["--tensor", "relu"], "similar names: relu_"),
        (["--inputs", "nowhere.npz"], "no such file"),
        (["-o", "out.xyz"], ".npz"),
        (["-o", "nowhere/out.npz"], "folder"),
        (["--frobnicate"], "no option"),
        (["--seed"], "needs a value"),
    ],
)
def test_flags_that_cannot_be_followed(save, flags, cause):
    assert cause in refusal("run", save(zoo.resnet()), *flags)


def test_an_opset_that_the_runtime_lacks_is_no_fault_of_a_node(save):
    future = zoo.resnet()
    future.opset_import[0].CopyFrom(helper.make_opsetid("", 999))
    assert "opset" in refusal("sbs", save(zoo.resnet()), save(future))


@pytest.mark.not_on("windows", reason="it needs ulimit")
def test_a_failed_write_leaves_the_old_file(tmp_path, save):
    output = tmp_path / "out.npz"
    output.write_text("precious")
    room = (300_000, 300_000)
    g = Graph()
    model = save(g.model(g.Add(g.input("x", ["batch", 1]), g.constant([1.0])), g.weight(100_000)))
    flags = ("--tensor", "constant_2", "-o", output)
    assert "cannot write" in refusal(
        "run", model, *flags, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, room)
    )
    assert output.read_text() == "precious"
    assert not [name for name in os.listdir(tmp_path) if name.endswith(".part")]
