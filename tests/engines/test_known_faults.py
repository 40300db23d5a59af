"""The faults in the manual, on the real engines."""

import re

import numpy as np
import onnx
import pytest

import onnxray
import oracle
import other_engines
import zoo
from command import ROOT

SECTIONS = (ROOT / "docs/engine-faults.md").read_text().split("\n## ")[1:]
ROWS = {
    f"{runtime}-{kind}-{seed}": (runtime, nodes.split(", "), reason, kind, int(seed))
    for section in SECTIONS
    for runtime in [section.split()[0].lower()]
    for nodes, reason, kind, seed in re.findall(
        r"^\| ([\w, ]+) \| (?!In its default).* \| `(\w+)` \| (\w+) (\d+) \|$",
        section,
        re.MULTILINE,
    )
}
QUICK = ("openvino-operators-14", "opencv-graphs-123", "tract-graphs-110")


@pytest.mark.parametrize(
    "row", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in ROWS]
)
def test_each_is_found_and_confirmed_without_onnxray(row, tmp_path):
    runtime, op_types, reason, kind, seed = ROWS[row]
    model, inputs = other_engines.RANDOM_MODELS[kind](seed)
    report = onnxray.check(model, inputs, runtime=runtime, probes=0, threads=1, repro=tmp_path)
    fault = next(each for each in report.faults if each.reason == reason)
    assert {x.op_type for x in onnx.load(f"{fault.repro}/model.onnx").graph.node} == set(op_types)
    assert other_engines.is_confirmed(fault.repro)


def test_a_fusion_is_blamed_exactly_inside_a_network():
    host, case = zoo.resnet(), other_engines.column_bias()
    sums = [node.output[0] for node in host.graph.node if node.op_type == "Add"]
    feeds = {"x": np.random.default_rng(0).standard_normal((2, 6, 6), "f")}
    model, inputs = other_engines.spliced(host, oracle.inputs_for(host), case, feeds, sums[1])
    [fault] = onnxray.check(model, inputs, runtime="opencv").faults
    assert sorted(fault.tensors) == sorted(f"case.{x.output[0]}" for x in case.graph.node)


@pytest.mark.parametrize("runtime", other_engines.NAMES)
def test_sound_models_have_no_fault(runtime):
    for model in (zoo.encoder(), zoo.resnet()):
        assert onnxray.check(model, runtime=runtime, probes=4)
