"""What every adapter must do, so that its own mistakes are not blamed on its engine."""

import os

import numpy as np
import onnx
import pytest

import onnxray
import other_engines
from command import ROOT, SUPPORT
from onnxray._evaluators.prepared import PreparedEvaluator

RUNTIMES = {name: name for name in other_engines.NAMES}
RUNTIMES |= {"own": SUPPORT / "planted_adapter.py", "iree": ROOT / "examples/iree_adapter.py"}
pytestmark = pytest.mark.slow("iree")

# The names are in no sorted order, and the later result is the first output.
MIXED = """<ir_version: 8, opset_import: ["" : 17]>
mixed (float[n,3,4] z, int64[n] a, float[4] m, float s, uint8[2,3] u)
   => (float[n,3,4] y, float total, int64[n] b, bool[n,3,4] k, float[2,3] c, int64[3] h)
   <float[4] w = {1, 2, 3, 4}, float[n,3,4] d> {
  h = Shape(z)
  c = Cast<to = 1>(u)
  b = Add(a, a)
  d = Sub(z, m)
  k = Greater(d, w)
  e = Mul(d, s)
  y = Div(e, w)
  total = ReduceSum<keepdims = 0>(y)
}"""


def mixed_inputs(rows):
    random = np.random.default_rng(rows)
    return {
        "z": 3 * random.standard_normal((rows, 3, 4), "f"),
        "a": np.arange(rows) - 2,
        "m": random.standard_normal(4, "f"),
        "s": np.array(1.5, "f"),
        "u": random.integers(0, 256, (2, 3), np.uint8),
    }


@pytest.fixture(params=RUNTIMES)
def runtime(request, monkeypatch):
    if request.param == "iree":
        monkeypatch.setenv("PYTHONPATH", str(ROOT / "build/iree"))
    return str(RUNTIMES[request.param])


def test_types_shapes_and_order_pass_at_many_sizes(runtime, tmp_path):
    model = onnx.parser.parse_model(MIXED)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([1, 2, 3, 4]), "w"))
    stored, path = onnx.load_from_string(model.SerializeToString()), tmp_path / "a b é.onnx"
    onnx.save(stored, path, save_as_external_data=True, location="weights", size_threshold=0)
    evaluator = PreparedEvaluator(path, {"runtime": runtime}, 0)
    sizes = (2, 5, 1)
    results = [evaluator.run(None, mixed_inputs(rows)) for rows in sizes]
    for rows, got in zip(sizes, results, strict=True):
        for pair in zip(got, other_engines.plain_run(model, mixed_inputs(rows)), strict=True):
            np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-5, strict=True)


def test_an_unknown_operator_is_refused_and_the_reproducer_needs_only_the_engine(runtime, tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
        g (float[3,3] x) => (float[3,3] y) {
          t = Tanh(x)
          i = com.microsoft.Inverse(t)
          y = Neg(i)
        }""")
    options = {"lacks": "Inverse"} if "planted" in runtime else {}
    report = onnxray.check(model, runtime=runtime, runtime_options=options, repro=tmp_path)
    [fault] = report.faults
    assert fault.tensors == ["i"]
    assert "onnxray" not in (tmp_path / "fault-1/repro.py").read_text().replace(str(ROOT), "")
    assert other_engines.is_confirmed(fault.repro, os.environ["PYTHONPATH"])
