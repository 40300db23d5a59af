"""What is written replaces no input and no other model's weights, and tells no one's paths."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import helper

import onnxray
import oracle
import zoo
from builder import Graph, clone, scopes
from command import INSTALLED, ROOT, call, refusal, remark_of, report, wait_for

FEEDS = {"x": np.ones((2, 64), "f")}


def layer(seed):
    g = Graph(seed)
    model = g.model(g.linear(g.input("x", [2, 64]), 64, 64))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(g.nodes[-1].output[0], 1, [2, 64]))
    return model


RESULTS = [oracle.outputs(layer(seed), FEEDS) for seed in range(3)]


def seed_of(path):
    """Which of the layers the file computes, by the onnx package and ONNX Runtime."""
    got = oracle.outputs(onnx.load(path), FEEDS)
    return [oracle.difference(each, got) for each in RESULTS].index(0)


def contents(folder):
    return {each: each.read_bytes() for each in folder.rglob("*") if each.is_file()}


@pytest.fixture
def sources(save):
    return [save(layer(seed), save_as_external_data=True, location=f"w{seed}") for seed in range(3)]


@pytest.fixture
def target(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/e.onnx"


def whole(source):
    return ["extract", source, "--from", "x", "-o"]


@pytest.mark.parametrize(
    "line",
    [
        "run m.onnx -i in.npz -o in.npz",
        "run m.onnx -i link.npz -o ./in.npz",
        "run m.onnx -i x=x.npy -o x.npy",
        "run m.onnx -o w.safetensors",
        "check m.onnx -i in.txt -o in.txt",
        "sbs m.onnx m.json -o m.json",
        "compare m.onnx m.json -o m.json",
        "info m.json -o m.json",
        "check m.onnx m.json -o m.json",
        "profile m.onnx m.json.onnx -o m.json",
        "profile m.onnx -i in.json --trace in.json",
        "precision m.onnx -i in.onnx -o in.onnx",
        "dot m.onnx -o w.safetensors",
        "optimize slim m.onnx -i in.onnx -o in.onnx",
        "sbs r/fault-1/reference.onnx r/fault-1/candidate.onnx --repro r",
        "sbs m.onnx other.onnx -i r/fault-1/inputs.npz --repro r",
        "check c/fault-1/model.onnx -i in.npz --repro c",
        "agg a.xlsx a.xlsx.raw.csv --csv raw",
    ],
)
def test_no_output_replaces_an_input(tmp_path, line):
    def put(name, source):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, tmp_path / name)

    onnx.save(layer(0), tmp_path / "m.onnx", save_as_external_data=True, location="w.safetensors")
    onnx.save(layer(1), tmp_path / "other.onnx")
    np.savez(inputs := tmp_path / "in.npz", **FEEDS)
    np.save(tmp_path / "x.npy", FEEDS["x"])
    for name in ("in.txt", "in.json", "in.onnx", "r/fault-1/inputs.npz"):
        put(name, inputs)
    put("m.json", tmp_path / "other.onnx")
    put("r/fault-1/candidate.onnx", tmp_path / "other.onnx")
    onnx.save(layer(0), tmp_path / "r/fault-1/reference.onnx")
    (tmp_path / "c/fault-1").mkdir(parents=True)
    g = Graph()
    onnx.save(g.model(g.Sqrt(g.Neg(g.input("x", [2, 64])))), tmp_path / "c/fault-1/model.onnx")
    put("a.xlsx.raw.csv", ROOT / "tests/released/1/sweep.csv")
    (tmp_path / "link.npz").symlink_to("in.npz")
    (tmp_path / "m.json.onnx").symlink_to("m.json")
    before = contents(tmp_path)
    assert "would overwrite" in refusal(*line.split(), cwd=tmp_path, program=INSTALLED)
    assert contents(tmp_path) == before


def test_a_report_remembers_its_inputs(tmp_path):
    safetensors.numpy.save_file(FEEDS, inputs := tmp_path / "inputs.json")
    found = onnxray.check(layer(0), inputs)
    with pytest.raises(onnxray.Error, match="would overwrite the inputs"):
        found.save(inputs)


def _by_command(source, target):
    report(*whole(source), target)


def _by_optimize(source, target):
    assert onnxray.optimize("slim", source, target)


def _by_export(source, target):
    import torch

    weight, bias = (
        onnx.numpy_helper.to_array(each) for each in onnx.load(source).graph.initializer
    )

    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.bias = (torch.nn.Buffer(torch.tensor(x)) for x in (weight, bias))

        def forward(self, x):
            return x @ self.weight + self.bias

    settings = {"exporter_kwargs": {"external_data": True}, "optimize": False}
    onnxray.to_onnx(Layer().eval(), torch.ones(2, 64), filename=target, **settings)


@pytest.mark.parametrize("write", [_by_command, _by_optimize, _by_export])
def test_a_model_never_takes_the_data_of_another(sources, target, write):
    write(sources[0], target)
    write(sources[1], target)
    assert sorted(os.listdir(target.parent)) == ["e.onnx", "e.onnx.data"]
    moved = target.rename(target.with_name("old.bak"))
    write(sources[0], target)
    shutil.copy(target, copied := target.with_name("copy.onnx"))
    write(sources[2], target)
    assert [seed_of(each) for each in (copied, moved, target)] == [0, 1, 2]


def test_the_name_of_missing_data_is_not_taken_and_stray_data_is_kept(sources, target):
    _by_command(sources[0], target)
    moved = target.rename(target.with_name("old.onnx"))
    stray = target.with_name("e.onnx.data").rename(target.with_name("e.onnx.1.data"))
    before = stray.read_bytes()
    assert "e.onnx.2.data" in remark_of(report(*whole(sources[1]), target), "data_file_renamed")
    assert (seed_of(target), stray.read_bytes()) == (1, before)
    assert "is missing" in refusal("run", moved)


def test_writers_of_one_name_leave_one_whole_model(sources, target):
    models = [onnxray.load(each) for each in sources]
    with ThreadPoolExecutor(3) as pool:
        for _ in range(20):
            list(pool.map(lambda model: model.save(target), models))
            assert seed_of(target) in range(3)
            assert sorted(os.listdir(target.parent)) == ["e.onnx", "e.onnx.data"]


def test_a_kill_at_any_step_leaves_the_old_model_or_the_new(tmp_path, sources, target):
    source, library = ROOT / "tests/support/kill_at_step.c", tmp_path / "kill.so"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", library], check=True)
    seen = []
    for step in itertools.count(1):
        shutil.rmtree(target.parent)
        target.parent.mkdir()
        onnxray.load(sources[0]).save(target)
        settings = os.environ | {"LD_PRELOAD": str(library), "KILL_AT_STEP": str(step)}
        ended = subprocess.run([INSTALLED, *whole(sources[1]), target], env=settings)
        seen.append(seed_of(target))
        if ended.returncode != -signal.SIGKILL:
            break
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == (0, 1)


@pytest.mark.parametrize("algorithm", ["ir", "slim"])
def test_optimize_replaces_a_model_and_its_data(sources, target, algorithm):
    onnxray.load(sources[1]).save(target)
    assert call("optimize", algorithm, target, "-o", target, program=INSTALLED).returncode == 0
    assert seed_of(target) == 1
    assert sorted(os.listdir(target.parent)) == ["e.onnx", "e.onnx.data"]


def test_a_killed_optimize_leaves_nothing(tmp_path, sources, target):
    """It is killed as it reads its inputs, which is after it has made the result."""
    os.mkfifo(pipe := tmp_path / "inputs")
    line = [INSTALLED, "optimize", "slim", sources[0], "-o", target, "-i", pipe]
    process = subprocess.Popen(line, env=os.environ | {"TMPDIR": str(target.parent)})
    with open(pipe, "wb"):
        process.kill()
        process.wait()
    assert not os.listdir(target.parent)


KILLED_WRITE = """
import os, pathlib, signal, sys
from onnxray._files import replacing
with replacing(pathlib.Path(sys.argv[1])) as path:
    path.write_text("half")
    os.killpg(0, signal.SIGKILL)
"""


def test_a_scratch_folder_goes_with_its_killed_process(target):
    ended = subprocess.run([sys.executable, "-c", KILLED_WRITE, target], start_new_session=True)
    assert ended.returncode == -signal.SIGKILL
    wait_for(lambda: not os.listdir(target.parent))


SECRET = "/home/author/secret"


def _annotated(model):
    for scope in scopes(model):
        parts = [scope, *scope.node, *getattr(scope, "initializer", ()), *scope.value_info]
        for part in (*parts, *(each for each in scope.input if not isinstance(each, str))):
            part.doc_string = SECRET
            trace = f'File "{SECRET}/model.py", line 3, in forward'
            part.metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)
        for attribute in (each for node in scope.node for each in node.attribute):
            attribute.doc_string = SECRET
    return model


@pytest.mark.parametrize("make", [zoo.resnet, zoo.looping])
def test_a_reproducer_of_sbs_has_no_paths(tmp_path, save, make):
    wrong = clone(right := _annotated(make()))
    nodes = [node for scope in scopes(wrong) for node in scope.node]
    next(each for each in reversed(nodes) if each.op_type in ("Relu", "Tanh")).op_type = "Cos"
    report("sbs", save(right), save(wrong), "--repro", tmp_path / "r")
    written = contents(tmp_path / "r")
    assert len(written) >= 4
    assert not [name for name, content in written.items() if b"author" in content]


def test_a_reproducer_of_check_has_no_paths_in_a_subgraph(tmp_path, save):
    g = Graph()
    x, branches = g.input("x", [4]), [Graph(outer=g), Graph(outer=g)]
    then, otherwise = (each.graph(each.Sqrt(each.Neg(each.Exp(x)))) for each in branches)
    condition = g.Greater(g.ReduceSum(x, keepdims=0), 0.0)
    model = _annotated(g.model(g.If(condition, then_branch=then, else_branch=otherwise)))
    report("check", save(model), "--repro", tmp_path / "r")
    written = contents(tmp_path / "r")
    assert written
    assert not [name for name, content in written.items() if b"author" in content]


def test_a_killed_profile_leaves_no_copy_of_the_model(save, target):
    line = [INSTALLED, "profile", save(zoo.resnet()), "--repeat", "1000000"]
    settings = os.environ | {"TMPDIR": str(target.parent)}
    process = subprocess.Popen(line, env=settings, start_new_session=True)
    wait_for(lambda: list(target.parent.glob("*/graph.onnx")))
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    wait_for(lambda: not os.listdir(target.parent))


def test_a_reproducer_leaves_nothing_of_another_model_in_its_folder(tmp_path, save):
    g = Graph()
    report("check", save(g.model(g.Sqrt(g.Neg(g.Exp(g.input("x", [4])))))), "--repro", tmp_path)
    assert (tmp_path / "fault-1/model.onnx").exists()
    report("sbs", save(layer(0)), save(layer(1)), "--repro", tmp_path)
    written = ["candidate.onnx", "inputs.npz", "model_inputs.npz", "reference.onnx", "repro.json"]
    assert sorted(os.listdir(tmp_path / "fault-1")) == written
