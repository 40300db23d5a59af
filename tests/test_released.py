"""What earlier releases stored still opens whole. released/N has the samples of format N."""

import csv
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from command import ROOT, call, faults_of, report
from onnxray._commands import agg, sweep

SAMPLES, SHARED = ROOT / "tests/released/1", ROOT.parent / "shared/released"
MODELS = ["gemm_beta_batchnorm.onnx", "gemm_beta_batchnorm.ref.onnx"]
RESUME = ["check", *MODELS, "-o", "sweep.csv", "--json"]


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "samples"))


def _rows(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _contents(folder):
    files = (each for each in folder.rglob("*") if each.is_file() and each.name != "README.md")
    return {each.relative_to(folder): each.read_bytes() for each in files}


@pytest.mark.skipif(not SHARED.exists(), reason="there is no ../shared/released")
def test_the_copy_has_every_shared_sample():
    shared, copied = _contents(SHARED), _contents(SAMPLES)
    assert shared
    assert [name for name, content in shared.items() if copied.get(name) != content] == []


def test_a_lightened_model_gets_its_weights_back():
    assert call("unlighten", "light.onnx", "-o", "full.onnx").returncode == 0
    full = onnx.load("full.onnx")
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in full.graph.initializer}
    statistics = json.loads(Path("light.onnx.stats").read_text())
    assert statistics
    for name, stored in statistics.items():
        assert list(weights[name].shape) == stored["shape"]
        assert np.float32(stored["min"]) <= weights[name].min()
        assert weights[name].max() <= np.float32(stored["max"])
    assert list(full.graph.node) == list(onnx.load("light.onnx").graph.node)
    onnxruntime.InferenceSession("full.onnx")


def test_a_reproducers_command_shows_its_fault():
    stored = json.loads(Path("reproducer/repro.json").read_text())
    program, *arguments = shlex.split(stored["command"])
    [fault] = faults_of(report(*arguments, cwd="reproducer"))
    assert (program, fault["nodes"]) == ("onnxray", [stored["node"]])


def test_a_report_has_every_field_of_the_stored_one():
    """No command reads a report, so what must last is what a user's script finds in one."""
    stored = json.loads(Path("report.json").read_text())
    models = "reference.onnx", "candidate.onnx"
    call("sbs", *models, "-i", "inputs.npz", "-o", "../now.json", cwd="reproducer")
    now = json.loads(Path("now.json").read_text())

    def assert_has_fields(old, new):
        if isinstance(old, dict):
            assert old.keys() <= new.keys()
            for key in old:
                assert_has_fields(old[key], new[key])
        elif isinstance(old, list):
            assert isinstance(new, list)
            for pair in zip(old[:1], new[:1], strict=False):
                assert_has_fields(*pair)
        elif old is not None and new is not None:
            assert isinstance(old, str) == isinstance(new, str)

    assert_has_fields(stored, now)
    assert (now["format"], now["verdict"]) == (stored["format"], stored["verdict"])
    [old], [new] = faults_of(stored), faults_of(now)
    same = ("kind", "nodes", "op_type", "tensors")
    assert [new[key] for key in same] == [old[key] for key in same]
    assert new["error"] == pytest.approx(old["error"], rel=1e-4)


def test_agg_reads_every_row_of_the_log():
    assert agg.main(["report.xlsx", "sweep.csv"]) == 0
    rows = _rows("report.xlsx.raw-short.csv")
    assert [(row["model_name"], row["verdict"]) for row in rows] == [(x, "ok") for x in MODELS]


def test_a_sweep_resumes_the_log_without_its_models(capsys):
    assert sweep.main(RESUME) == 0
    output, said = capsys.readouterr()
    assert json.loads(output)["resumed"] == 2
    assert "unverified" in said
    assert Path("sweep.csv").read_bytes() == (SAMPLES / "sweep.csv").read_bytes()


def test_a_sweep_does_not_trust_the_log_about_a_model_that_is_there(capsys):
    before = _rows("sweep.csv")
    text = '<ir_version: 9, opset_import: ["": 18]> g (float[2] x) => (float[2] y) { y = Relu(z) }'
    onnx.save(onnx.parser.parse_model(text), MODELS[0])
    assert sweep.main(RESUME) == 1
    assert json.loads(capsys.readouterr().out)["resumed"] == 1
    replaced, kept = _rows("sweep.csv")
    assert (replaced["job"], replaced["verdict"]) == (before[0]["job"], "fault")
    assert before[1].items() <= kept.items()
    assert agg.main(["report.xlsx", "sweep.csv"]) == 0
    assert [row["verdict"] for row in _rows("report.xlsx.raw-short.csv")] == ["fault", "ok"]
