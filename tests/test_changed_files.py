"""A file that changes under a loaded model or a running job gives an error, and no verdict."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import psutil
import pytest

import onnxray
from builder import Graph
from command import COMMAND, RUNTIME, SUPPORT


def layer(seed, width=300):
    g = Graph(seed)
    return g.model(g.linear(g.input("x", [2, width]), width, width))


def shorter(path):
    os.truncate(path, 100)


def other_bytes(path):
    with open(path, "r+b") as file:
        file.seek(5000)
        file.write(bytes(64))


def other_bytes_with_the_old_time(path):
    before = os.stat(path)
    other_bytes(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def other_bytes_after_a_move(path):
    other_bytes(path.rename(path.with_name("moved")))


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize(
    "change", [shorter, other_bytes, other_bytes_with_the_old_time, other_bytes_after_a_move]
)
def test_every_use_of_a_changed_model_names_the_file(tmp_path, save, change, external):
    path = save(layer(0), save_as_external_data=external, location="weights")
    other, output = save(layer(0)), tmp_path / "out.onnx"
    model = onnxray.load(path)
    evaluators = onnxray.OnnxruntimeEvaluator(model), onnxray.ExtendedReferenceEvaluator(model)
    change(changed := tmp_path / "weights" if external else path)
    uses = [
        lambda: onnxray.sbs(model, other),
        lambda: onnxray.sbs(other, model),
        lambda: onnxray.compare(other, model),
        lambda: model.save(output),
        lambda: model.render("raw"),
        lambda: onnxray.lighten(model, output),
        *(lambda job=job: job(model) for job in (onnxray.run, onnxray.check, onnxray.stats)),
        *(lambda job=job: job(model) for job in (onnxray.profile, onnxray.precision)),
        *(lambda e=each: e.run(None, {"x": np.ones((2, 300), "f")}) for each in evaluators),
    ]
    for use in uses:
        with pytest.raises(onnxray.Error, match=f"{changed.name}: the file has changed"):
            use()
    assert not list(tmp_path.glob("out*"))


def test_a_model_saved_over_at_once_is_noticed(tmp_path):
    path, small = tmp_path / "model.onnx", [layer(seed, 4) for seed in range(2)]
    for _ in range(50):
        onnx.save(small[0], path)
        before = onnxray.load(path)
        onnx.save(small[1], path)
        with pytest.raises(onnxray.Error, match="has changed"):
            onnxray.compare(before, path)


def test_a_model_keeps_its_weights_when_its_files_are_replaced_or_removed(tmp_path, save):
    original, other = (
        save(layer(seed), save_as_external_data=True, location=f"w{seed}") for seed in range(2)
    )
    onnxray.load(original).save(path := tmp_path / "model.onnx")
    before = onnxray.load(path)
    path.chmod(0o600)
    assert onnxray.sbs(before, original)
    onnxray.load(other).save(path)
    assert onnxray.sbs(before, path).verdict == "fault"
    for file in tmp_path.glob("model.onnx*"):
        file.unlink()
    assert onnxray.sbs(before, original)


def test_results_do_not_change_with_the_file(save):
    model = layer(0)
    weight = model.graph.initializer[0]
    [result] = onnxray.run(path := save(model), tensors=weight.name).values()
    shorter(path)
    np.testing.assert_array_equal(result, onnx.numpy_helper.to_array(weight))


# Cuts the file at the first node, which then reads its weight from what is no longer there.
SHRINKING = """
import faulthandler, mmap, os, sys
import numpy as np, onnxray
from builder import Graph
g = Graph()
path = sys.argv[1]
model = g.model(g.linear(g.Cut(g.input("x", [2, 300]), domain="test"), 300, 300))
open(path, "wb").write(model.SerializeToString())
class Cut:
    op_domain = "test"
    def __init__(self, *arguments):
        pass
    def run(self, x):
        os.truncate(path, 10)
        return (x,)
evaluator = onnxray.ExtendedReferenceEvaluator(path, new_ops=[Cut])
faulthandler.enable()
try:
    evaluator.run(None, {"x": np.ones((2, 300), "f")})
except onnxray.Error as error:
    print(error, flush=True)
with open(path, "w+b") as file:
    file.truncate(9000)
    own = mmap.mmap(file.fileno(), 0)
    file.truncate(0)
    own[8000]
"""


def test_a_file_cut_during_a_run_is_an_error_and_other_bus_errors_stay_fatal(tmp_path):
    line = [sys.executable, "-c", SHRINKING, path := tmp_path / "cut.onnx"]
    result = subprocess.run(line, cwd=SUPPORT, capture_output=True, text=True, timeout=60)
    assert result.stdout.startswith(f"{path}: the file has changed"), result.stderr
    assert "Fatal Python error: Bus error" in result.stderr
    assert result.returncode == -signal.SIGBUS


@pytest.mark.parametrize("command", ["check", "run", "sbs {model}", "precision", "profile"])
@pytest.mark.parametrize("victim", ["model", "inputs"])
def test_a_command_whose_file_is_cut_ends_with_its_name(tmp_path, command, victim):
    """The command reads a pipe after its other files, and the test cuts one of those meanwhile."""
    g = Graph()
    x = g.Add(g.input("x", [300, 300]), g.input("y", [1]))
    files = {"model": tmp_path / "model.onnx", "inputs": tmp_path / "x.npy"}
    onnx.save(g.model(g.linear(x, 300, 300)), files["model"])
    np.save(files["inputs"], np.ones((300, 300), "f"))
    np.save(last := tmp_path / "y.npy", np.ones(1, "f"))
    os.mkfifo(pipe := tmp_path / "pipe")
    words = [*command.format(**files).split(), files["model"]]
    process = subprocess.Popen(
        [COMMAND, *words, "-i", f"x={files['inputs']}", "-i", f"y={pipe}"],
        env=os.environ | {"ONNXRAY_ORT_LIB": str(RUNTIME)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    with open(pipe, "wb") as writer:
        shorter(files[victim])
        writer.write(last.read_bytes())
    printed, said = process.communicate(timeout=60)
    assert (process.returncode, printed) == (2, "")
    assert f"{files[victim].name}: the file has changed" in said


def test_a_file_that_is_replaced_during_a_run_keeps_its_old_weights(save):
    """The worker is held up, so that it opens the path only after the replacement."""
    path, other = save(layer(0)), save(layer(1))
    feeds = {"x": np.ones((2, 300), "f")}
    known = psutil.Process().children()
    evaluator = onnxray.OnnxruntimeEvaluator(path)
    [expected] = evaluator.run(None, feeds)
    [worker] = set(psutil.Process().children()) - set(known)
    worker.suspend()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(evaluator.run, None, feeds)
        time.sleep(0.3)
        other.replace(path)
        worker.resume()
        np.testing.assert_array_equal(running.result(60)[0], expected)
