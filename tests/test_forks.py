"""Objects that own a worker, in the child and the parent of a fork."""

import subprocess
import sys

import pytest

from command import SUPPORT

# In a fresh interpreter: the test runner's own has threads. Results of this size are in the memory
# that is shared with the worker.
PRELUDE = """
import multiprocessing, os, signal, threading, time
import numpy as np, onnxray, psutil
from builder import Graph
g = Graph()
model = g.model(g.Add(g.input("x", [100_000]), 1.0))
evaluator = onnxray.OnnxruntimeEvaluator(model)
def feeds(number):
    return {"x": np.full(100_000, number, "f")}
def compute(number):
    return evaluator.run(None, feeds(number))[0]
def is_right(number):
    return bool((compute(number) == number + 1).all())
def in_child(work):
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(0 if work() else 1)
    return lambda: os.waitpid(child, 0)[1] == 0
"""

SCRIPTS = {
    "a pool and its parent": """
with multiprocessing.get_context("fork").Pool(4) as pool:
    theirs = pool.map_async(is_right, range(40), 1)
    assert all(map(is_right, range(100, 140)))
    assert all(theirs.get(60))
assert is_right(7)
""",
    "the parent drops results that the child holds": """
held = [compute(1), *onnxray.run(model, feeds(1)).values()]
reader, writer = os.pipe()
succeeded = in_child(lambda: os.read(reader, 1) and all((each == 2).all() for each in held))
held.clear()
assert all(map(is_right, range(10)))
del evaluator
os.write(writer, b"x")
assert succeeded()
""",
    "the child drops what the parent holds": """
held = [compute(1), *onnxray.run(model, feeds(1)).values()]
def drop():
    global evaluator
    held.clear()
    del evaluator
    return True
assert in_child(drop)()
assert all((each == 2).all() for each in held) and is_right(5)
""",
    "another thread is running it": """
done, results = threading.Event(), []
def keep_running():
    while not done.is_set():
        results.append(is_right(len(results)))
(thread := threading.Thread(target=keep_running)).start()
children = [in_child(lambda: is_right(3))() for _ in range(5)]
done.set()
thread.join()
assert all(children) and results and all(results)
""",
    "the worker ends with its owner, though a child lives on": """
reader, writer = os.pipe()
def own_and_die():
    compute(1)
    [worker] = psutil.Process().children()
    in_child(lambda: time.sleep(20))
    os.write(writer, b"%d %d" % (worker.pid, max(each.pid for each in psutil.Process().children())))
    return True
assert in_child(own_and_die)()
worker, sleeper = map(int, os.read(reader, 99).split())
def is_running():
    try:
        return psutil.Process(worker).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
while is_running():
    time.sleep(0.01)
assert psutil.Process(sleeper).status() != psutil.STATUS_ZOMBIE
os.kill(sleeper, signal.SIGKILL)
""",
}


@pytest.mark.parametrize("case", SCRIPTS)
def test_both_sides_of_a_fork_are_right(case):
    line = [sys.executable, "-c", PRELUDE + SCRIPTS[case]]
    result = subprocess.run(line, cwd=SUPPORT, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
