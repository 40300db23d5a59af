"""`onnxray profile`. Figures are checked on recordings, where they do not depend on the machine."""

import json

import numpy as np
import pytest
from onnx import TensorProto

import onnxray
import slow_models
import zoo
from builder import Graph
from command import call, refusal, report
from precision_oracle import generated_inputs
from slow_models import PATTERNS

QUICK = ("--threads", 1, "--repeat", 3, "--warmup", 1)


def _profile(*models, **options):
    return onnxray.profile(*models, threads=1, repeat=3, warmup=1, **options).to_dict()


def _recording(path, *runs):
    """A run lists (name, operator, microseconds) and perhaps a provider."""
    events, now = [], 0
    for kernels in runs:
        start = now
        for name, op_type, duration, *provider in kernels:
            args = {
                "op_name": op_type,
                "provider": f"{''.join(provider) or 'CPU'}ExecutionProvider",
            }
            event = {"cat": "Node", "name": f"{name}_kernel_time", "args": args}
            events.append(event | {"ts": now, "dur": duration, "tid": 7})
            now += duration + 1
        events.append({"cat": "Session", "name": "model_run", "ts": start, "dur": now - start})
    path.write_text(json.dumps(events))
    return path


def test_every_node_is_found_again_after_fusion_and_a_change_of_layout(save, tmp_path):
    model, trace = zoo.resnet(width=16), tmp_path / "trace.json"
    for node in model.graph.node:
        node.name = ""
    fields = report("profile", save(model), *QUICK, "--trace", trace)
    rows = [row for row in fields["rows"] if row["origin"] != "inserted"]
    assert sorted(name for row in rows for name in row["tensors"]) == sorted(
        node.output[0] for node in model.graph.node
    )
    convolutions = [row["tensors"] for row in rows if "Conv" in row["kernel"]]
    for names in convolutions:
        assert names[0].startswith("conv")
        assert sum(name.startswith("batchnormalization") for name in names) == 1
    assert len(convolutions) == 7
    seconds = [row["seconds"] for row in fields["rows"]]
    assert seconds == sorted(seconds, reverse=True)
    assert fields["seconds_p10"] <= fields["seconds"] <= fields["seconds_p90"]
    assert min(fields["machine_flops"], fields["machine_bandwidth"]) > 0
    slices = [each for each in json.loads(trace.read_text())["traceEvents"] if each["ph"] == "X"]
    assert {row["nodes"][0] for row in fields["rows"]} == {each["name"] for each in slices}
    assert sum(each["dur"] for each in slices) == pytest.approx(fields["kernel_seconds"] * 1e6)


def test_flops_bytes_and_peak_memory(save):
    g = Graph()
    image = g.Conv(g.input("x", [2, 16, 10, 10]), g.weight(32, 16, 3, 3))
    product = g.MatMul(g.Reshape(image, [64, 64]), g.weight(64, 512))
    model = g.model(g.ReduceSum(g.Mul(g.Sin(product), g.Cos(product))))
    fields = report("profile", save(model), *QUICK)
    rows = {row["tensors"][0]: row for row in fields["rows"] if row["origin"] != "inserted"}
    assert rows[image]["flops"] == 2 * (2 * 32 * 8 * 8) * (16 * 3 * 3)
    assert rows[product]["flops"] == 2 * 64 * 64 * 512
    assert rows[product]["bytes"] == 4 * (64 * 64 + 64 * 512 + 64 * 512)
    assert fields["peak_activation_bytes"] == 3 * 4 * 64 * 512


def test_a_recording_of_the_runtime_is_accounted_for_in_full(save):
    model = zoo.scanning()
    slow = slow_models.plant(model, "MatMul in a Loop", 0)
    path = save(model)
    recording, totals = slow_models.record(path, generated_inputs(model, 0), 2)
    named, alone = report("profile", path, recording), report("profile", recording)
    for fields in (named, alone):
        assert sum(row["seconds"] for row in fields["rows"]) == pytest.approx(totals[1], rel=0.01)
    assert [row["calls"] for row in named["rows"] if slow in row["tensors"]] == [24]


@pytest.mark.parametrize("kind", PATTERNS)
def test_advice_needs_its_pattern(kind):
    g = Graph()
    fields = _profile(g.model(PATTERNS[kind](g, g.input("x", [96, 96]))))
    assert [each["kind"] for each in fields["findings"]] == [kind] * bool(kind)
    for finding, advice in zip(fields["findings"], fields["advice"], strict=True):
        rows = [row for row in fields["rows"] if set(row["nodes"]) & set(finding["nodes"])]
        assert advice["seconds"] == pytest.approx(sum(row["seconds"] for row in rows))


def test_casts_that_the_runtime_adds_are_apart():
    g, half = Graph(), TensorProto.FLOAT16
    fields = _profile(g.model((y := g.Erf(g.input("x", [256, 256], half)), half)))
    assert [(each["name"], each["kernels"]) for each in fields["inserted"]] == [("Cast", 2)]
    assert [row["tensors"] for row in fields["rows"] if row["origin"] == "file"] == [[y]]


def test_medians_warmup_modules_and_fallbacks(tmp_path):
    def kernels(first):
        return [
            ("/block.0/fc/MatMul", "MatMul", first, "CUDA"),
            ("Memcpy", "MemcpyToHost", 30, "CUDA"),
            ("/block.1/fc/Det\x1b[2J", "Det", 50),
        ]

    path = _recording(tmp_path / "run.json", *map(kernels, (9000, 100, 5000, 120)))
    fields = report("profile", path)
    assert [(row["origin"], round(row["seconds"] * 1e6)) for row in fields["rows"]] == [
        ("unknown", 120),
        ("fallback", 50),
        ("inserted", 30),
    ]
    assert (fields["runs"], fields["seconds"]) == (3, pytest.approx(203e-6))
    assert [(each["name"], each["kernels"]) for each in fields["modules"]] == [("block.*.fc", 2)]
    assert [(each["kind"], each["share"]) for each in fields["advice"]] == [
        ("fallback", pytest.approx(0.4))
    ]
    assert "\x1b" not in call("profile", path).stdout


def test_where_the_time_moved(tmp_path):
    before = _recording(
        tmp_path / "a.json", [("a", "Conv", 100), ("b", "Relu", 40), ("c", "Add", 9)]
    )
    after = _recording(
        tmp_path / "b.json", [("a", "Conv", 90), ("c", "Add", 509), ("d", "Cast", 7)]
    )
    fields = report("profile", before, after)
    assert [(row["nodes"], round(row["change"] * 1e6)) for row in fields["rows"]] == [
        (["c"], 500),
        (["b"], -40),
        (["a"], -10),
        (["d"], 7),
    ]
    assert fields["ratio"] == pytest.approx(609 / 152)


def test_a_trace_nests_kernels_in_their_modules(tmp_path):
    names = ["/net/a/Conv", "/net/a/Relu", "/net/ab/c/Add", "loose"]
    path = _recording(tmp_path / "run.json", [(name, "Op", 9) for name in names])
    assert call("profile", path, "--trace", tmp_path / "trace.json").returncode == 0
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    # Where times are equal, Perfetto nests by the order in the file.
    modules = [(e["name"], e["ts"], e["dur"]) for e in events if e.get("cat") == "module"]
    assert modules == [("net", 0, 29), ("net.a", 0, 19), ("net.ab", 20, 9), ("net.ab.c", 20, 9)]


def test_two_models_are_matched_by_their_tensors():
    def model(activation):
        g = Graph()
        y = getattr(g, activation)(g.Gemm(g.input("x", [64, 64]), g.weight(64, 64)))
        g.nodes[-1].output[0] = y = "y"
        return g.model(y)

    [row] = _profile(model("Erf"), model("Relu"))["rows"]
    assert (sorted(row["kernels_before"]), row["kernels"]) == (["Erf", "Gemm"], ["FusedGemm"])


def test_the_budget_of_events_counts_the_iterations_of_a_loop(tmp_path):
    """Seventeen runs of this loop would pass the million events at which recording stops."""
    turns, g = 32_000, Graph()
    body = Graph(outer=g)
    body.input("turn", [], TensorProto.INT64)
    going = body.input("going", [], TensorProto.BOOL)
    state = body.Sin(body.Cos(body.Tanh(body.Neg(body.input("state", [1])))))
    loop = body.graph((body.Identity(going), TensorProto.BOOL), state)
    model = g.model(g.Loop(np.int64(turns), np.True_, g.input("x", [1]), body=loop))
    found = onnxray.profile(model, repeat=15, threads=1)
    calls = {row["kernel"]: row["calls"] for row in found.rows}
    assert (calls["Sin"], calls["Loop"]) == (turns, 1)
    assert "profile_cut_short" not in found.to_dict().get("remark_reasons", [])


def test_a_model_that_fails_is_not_timed(save):
    g = Graph()
    path = save(g.model(g.Gather(g.input("x", [4]), np.int64([9]))))
    fields = report("profile", path)
    assert (fields["verdict"], fields["rows"]) == ("unchecked", [])
    assert fields["unchecked_reasons"] == ["does_not_run"]
    assert "(Gather)" in fields["summary"]


def test_a_model_that_folds_away_has_nothing_to_time(save):
    g = Graph()
    assert "nothing to time" in refusal("profile", save(g.model(g.Sin(g.weight(4)))))


def test_refusals(tmp_path):
    path = _recording(tmp_path / "run.json", [("a", "Conv", 100)])
    assert "overwrite the profile" in refusal("profile", path, "--trace", path)
    assert "none is left" in refusal("profile", path, "--warmup", 1)
    assert "--repeat takes" in refusal("profile", path, "--repeat", 0)
    whole = path.read_text()
    for text, words in [(whole[:-9], "truncated"), ("{}", "not a profile"), ("[]", "no kernel")]:
        path.write_text(text)
        assert words in (line := refusal("profile", path))
        assert str(path) in line


def test_a_damaged_recording_is_read_or_refused(save, tmp_path):
    random, model = np.random.default_rng(0), zoo.resnet(blocks=1)
    path = save(model)
    events = json.loads(slow_models.record(path, generated_inputs(model, 0), 1)[0].read_text())
    oddities = [None, -1, 1e300, "", [], {}, [{}], [{"float": [-1, "x"]}], [{"": []}], [[1]]]
    for _ in range(8):
        damaged = json.loads(json.dumps(events))
        for event in damaged:
            holder = event["args"] if event["args"] and random.random() < 0.7 else event
            holder[random.choice(sorted(holder))] = oddities[random.integers(len(oddities))]
        (tmp_path / "damaged.json").write_text(json.dumps(damaged))
        result = call(
            "profile", path, tmp_path / "damaged.json", "--json", "--trace", tmp_path / "t.json"
        )
        assert json.loads(result.stdout)["rows"] if result.returncode == 0 else result.stderr
