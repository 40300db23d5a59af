"""A model that is compiled once, as users deploy it, and run many times."""

import os
import signal

import numpy as np
import onnx
import psutil
import pytest

import onnxray
from onnxray._export.runners import FileRunner, UnsupportedError

HEAD = '<ir_version: 9, opset_import: ["": 18]> g '


def deployed(text, **settings):
    return FileRunner(onnxray.load(onnx.parser.parse_model(HEAD + text)), deployed=True, **settings)


def doubling(**settings):
    return deployed("(float[n] x) => (float[n] y) { y = Add(x, x) }", **settings)


def doubles(runner, size):
    x = np.arange(size, dtype=np.float32)
    return np.array_equal(runner({"x": x})["y"], 2 * x)


def test_it_is_compiled_once_for_every_size(capfd):
    runner = doubling(logs=True)
    assert doubles(runner, 3)
    assert capfd.readouterr().err
    assert all(doubles(runner, size) for size in (0, 1, 100_000, 3))
    assert not capfd.readouterr().err


def test_results_outlive_later_runs_and_the_runner():
    runner = doubling()
    results = [runner({"x": np.full(9999, each, np.float32)})["y"] for each in range(5)]
    del runner
    assert [set(each) for each in results] == [{0}, {2}, {4}, {6}, {8}]


def test_timed_runs_are_counted_and_leave_it_usable():
    runner = doubling()
    seconds = runner.time({"x": np.ones(3, np.float32)}, warmup=2, repeat=5)
    assert len(seconds) == 5
    assert 0 < min(seconds) <= max(seconds) < 1
    assert doubles(runner, 4)


@pytest.mark.parametrize(
    ("number", "error"), [(signal.SIGKILL, onnxray.ResourceError), (signal.SIGABRT, onnxray.Error)]
)
def test_it_is_compiled_again_after_its_worker_has_died(number, error):
    before = set(psutil.Process().children())
    runner = doubling()
    assert doubles(runner, 3)
    [worker] = set(psutil.Process().children()) - before
    worker.send_signal(number)
    with pytest.raises(error):
        doubles(runner, 3)
    assert doubles(runner, 5)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_both_sides_of_a_fork_can_run_it():
    runner = doubling()
    assert doubles(runner, 3)
    if (child := os.fork()) == 0:
        is_right = False
        try:
            is_right = doubles(runner, 7) and doubles(runner, 2)
        finally:
            os._exit(0 if is_right else 1)
    assert doubles(runner, 5)
    assert os.waitpid(child, 0)[1] == 0
    assert doubles(runner, 6)


def test_a_failed_run_names_its_node_and_spoils_no_later_one():
    runner = deployed("(float[3] x, int64[1] i) => (float[1] y) { [pick] y = Gather(x, i) }")
    x = np.arange(3, dtype=np.float32)
    with pytest.raises(onnxray.Error, match=r"node 'pick' \(Gather\) fails") as raised:
        runner({"x": x, "i": np.array([9])})
    assert not isinstance(raised.value, UnsupportedError)
    assert runner({"x": x, "i": np.array([2])})["y"] == [2]


def test_a_lacking_kernel_is_told_from_a_wrong_input():
    runner = deployed("(double[2] x) => (double[2] y) { y = Asinh(x) }")
    for _ in range(2):
        with pytest.raises(UnsupportedError):
            runner({"x": np.ones(2)})
    with pytest.raises(onnxray.Error) as raised:
        runner({"x": np.ones(3)})
    assert not isinstance(raised.value, UnsupportedError)
