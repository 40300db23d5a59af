"""`optimize auto`. Most tests give the search a clock that charges by a model's operators."""

import collections

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxray
from builder import Graph
from command import INSTALLED, refusal, remark_of, report
from data_sets import detector, folder_of, network, rows
from onnxray._optimize.auto import recipes, timing
from onnxray._optimize.auto.samples import _Reservoir


@pytest.fixture
def charge(monkeypatch):
    """Takes a function from the counts of operators and the input's type to a latency."""

    def use(cost, simplifiers=()):
        class Session:
            def __init__(self, entrant, samples, runs):
                facts = onnxray.info(entrant.model).to_dict()
                counts = {each["operator"]: each["count"] for each in facts["operators"]}
                self.turn = lambda: cost(collections.Counter(counts), facts["inputs"][0]["type"])

        monkeypatch.setattr(timing, "_Session", Session)
        monkeypatch.setattr(recipes, "SIMPLIFIERS", simplifiers)

    return use


def _dynamic_is_fastest(counts, _):
    return 1 / (1 + counts["MatMulInteger"]) + counts["QuantizeLinear"]


def _outputs(path, samples):
    session = onnxruntime.InferenceSession(path)
    return [session.run(None, {"x": each})[0] for each in samples]


def _error(source, target, samples):
    pairs = zip(_outputs(source, samples), _outputs(target, samples), strict=True)
    return max(np.linalg.norm(a - b) / np.linalg.norm(a) for a, b in pairs)


def _auto(source, samples, **options):
    target = source.with_suffix(".fast.onnx")
    feeds = samples and ({"x": each} for each in samples)
    found = onnxray.optimize("auto", source, target, inputs=feeds, threads=1, **options)
    assert found, found
    fields = found.to_dict()
    return target, fields, {row["variant"]: row for row in fields["rows"]}


def test_the_command_writes_a_model_within_the_bound_and_lists_all_it_tried(save, tmp_path):
    source, samples = save(network()), rows(9)
    folder, target, page = (
        folder_of(tmp_path / "d", samples),
        tmp_path / "out.onnx",
        tmp_path / "p.html",
    )
    line = "auto", source, "-i", folder, "-o", target, "-o", page, "--max-error", "2%"
    fields = report("optimize", *line, program=INSTALLED)
    assert _error(source, target, samples) == pytest.approx(fields["error"], abs=1e-5)
    assert fields["error"] <= fields["max_error"] == 0.02
    tried = {row["variant"]: row for row in fields["rows"]}
    assert tried[fields["variant"]]["result"] in ("chosen", "original")
    assert all(row["error"] > 0.02 for row in tried.values() if row["result"] == "beyond")
    assert {"onnxslim", "static default", "static uint8", "dynamic default"} <= tried.keys()
    assert "static uint8" in page.read_text()
    assert sorted(tmp_path.iterdir()) == sorted([source, folder, target, page])


def test_a_layer_that_quantizes_badly_stays_in_float(save, charge):
    g = Graph()
    x = g.input("x", [1, 64])
    for _ in range(2):
        x = g.Tanh(g.MatMul(x, g.weight(64, 64)))
    # One huge feature, which the next layer ignores, takes the whole range of its input.
    weights = g.random.standard_normal((64, 64), np.float32)
    weights[0] = 0
    x = g.MatMul(g.Add(x, np.float32([300] + [0] * 63)), weights)
    source, samples = save(g.model(x)), rows(12, (1, 64))
    charge(_dynamic_is_fastest)
    target, fields, tried = _auto(source, samples, max_error=0.1)
    assert tried["dynamic products"]["result"] == "beyond"
    assert fields["variant"].endswith(", 1 in float")
    products = [node.op_type for node in onnx.load(target).graph.node if "MatMul" in node.op_type]
    assert products == ["MatMulInteger", "MatMulInteger", "MatMul"]
    assert _error(source, target, samples) == pytest.approx(fields["error"], rel=1e-3)
    assert fields["error"] <= 0.1


def test_a_variant_that_fails_on_an_unseen_sample_is_not_written(save, charge):
    g = Graph()
    weights = g.random.standard_normal((16, 16), np.float32)
    weights[0] = 0
    source, samples = save(g.model(g.MatMul(g.input("x", [1, 16]), weights))), rows(9)
    order = list(range(9))
    _Reservoir().random.shuffle(order)
    samples[order[-1]][0, 0] = 1e4
    charge(_dynamic_is_fastest)
    target, fields, tried = _auto(source, samples, max_error=0.2)
    assert tried["dynamic default"]["result"] == "beyond"
    assert tried["dynamic default"]["note"].startswith("on unseen samples")
    assert (fields["variant"], fields["seen_samples"]) == ("original", 6)
    assert onnx.load(target) == onnx.load(source)


def test_a_detector_keeps_its_detections_whatever_error_is_allowed(save, charge):
    source, samples = save(detector(-4)), rows(9, (1, 8, 16, 16))
    charge(lambda counts, _: 1 / (1 + counts["QuantizeLinear"]))
    target, fields, tried = _auto(source, samples, max_error=100)
    assert tried["static default"]["seconds"] < fields["seconds"] < fields["seconds_before"]
    assert (tried["static default"]["result"], tried["static default"]["answers_kept"]) == (
        "beyond",
        0,
    )
    before, after = (np.array(_outputs(x, samples))[:, 0, 4:] > 0.25 for x in (source, target))
    assert 2 * (before & after).sum() > 0.9 * (before.sum() + after.sum()) > 0


def test_samples_without_a_detection_confirm_no_quantized_detector(save, charge):
    charge(lambda counts, _: 1 / (1 + counts["QuantizeLinear"]))
    _, fields, tried = _auto(save(detector(-20)), rows(6, (1, 8, 16, 16)), max_error=100)
    assert (fields["variant"], tried["static uint8"]["result"]) == ("original", "unconfirmed")


def test_sizes_are_fixed_only_on_request_and_nothing_is_quantized_without_data(save, charge):
    source = save(network())
    charge(lambda counts, declared: 2 if "batch" in declared else 1)
    target, fields, tried = _auto(source, None)
    assert onnx.load(target).graph.input == onnx.load(source).graph.input
    assert list(tried) == ["original"]
    assert "--inputs" in remark_of(fields, "not_quantized")
    target, fields, _ = _auto(source, rows(2, (3, 16)), dims={"batch": 3})
    assert onnxruntime.InferenceSession(target).get_inputs()[0].shape == [3, 16]
    assert "float32[3,16]" in remark_of(fields, "sizes_fixed")
    assert _error(source, target, rows(2, (3, 16))) < 1e-6


_CLIPS_AT_SIX = """
import onnx
def simplify(model):
    [node] = [each for each in model.graph.node if each.op_type == "Relu"]
    node.op_type = "Clip"
    for name, value in (("low", 0), ("high", 6)):
        node.input.append(name)
        model.graph.initializer.append(onnx.helper.make_tensor(name, 1, [], [value]))
    return model, True
"""


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("import os\nos.kill(os.getpid(), 9)", "failed"),
        ("def simplify(model):\n    raise KeyError(1)", "failed"),
        (_CLIPS_AT_SIX, "unconfirmed"),
    ],
    ids=["crashes", "raises", "is wrong beyond the data"],
)
def test_a_bad_tool_is_a_row(save, tmp_path, monkeypatch, charge, code, result):
    (tmp_path / "onnxsim.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    charge(lambda counts, _: 1 + counts["Relu"], [recipes.Recipe("onnxsim", "onnxsim")])
    target, fields, tried = _auto(source := save(network()), rows(2))
    assert (tried["onnxsim"]["result"], fields["variant"]) == (result, "original")
    assert tried["onnxsim"]["note"]
    assert onnx.load(target) == onnx.load(source)


def test_noise_is_no_gain_and_does_not_hide_one():
    random = np.random.default_rng(0)

    def times(seconds):
        interrupted = random.random(18) < 0.15
        return timing.Times(list(seconds * random.normal(1, 0.03, 18) + interrupted))

    assert not any(times(1).is_faster_than(times(1)) for _ in range(100))
    assert sum(times(0.5).seems_faster_than(times(1)) for _ in range(100)) == 100


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o model.onnx", "would overwrite an input"),
        ("-o d/000.npz", "would overwrite an input"),
        ("-o a.onnx -o b.onnx", "one model"),
        ("-o nowhere/r.html", "cannot write"),
        ("--atol 1", "--atol does not apply"),
        ("--bound matched=90%", "fits none of its outputs"),
        ("-i broken.npz", "broken.npz"),
    ],
)
def test_refusals(tmp_path, flags, cause):
    onnx.save(network(), tmp_path / "model.onnx")
    folder_of(tmp_path / "d", rows(3))
    (tmp_path / "broken.npz").write_text("no archive")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    line = "optimize", "auto", "model.onnx", "-i", "d", *flags.split()
    assert cause in refusal(*line, program=INSTALLED, cwd=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
