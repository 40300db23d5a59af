"""What a user does first with an installed wheel. It runs on every platform of a release."""

import json
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from PIL import Image

import onnxray

COMMAND = Path(sysconfig.get_path("scripts"), "onnxray")


@pytest.fixture
def models(tmp_path):
    """A model, and a copy that is wrong at `a`."""
    folder = tmp_path / "模型 a"
    folder.mkdir()
    for name in ("Relu", "Abs"):
        text = f"""<ir_version: 10, opset_import: ["": 18]>
            g (float[1, 3, 8, 8] image) => (float[1, 3, 8, 8] y)
            {{ s = Sin(image)  c = Sub(s, image)  a = {name}(c)  y = Add(a, image) }}"""
        (folder / f"{name}.onnx").write_bytes(onnx.parser.parse_model(text).SerializeToString())
    return folder / "Relu.onnx", folder / "Abs.onnx"


def run(*words):
    result = subprocess.run([COMMAND, *words, "--json"], capture_output=True)
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)


def test_the_command_finds_a_fault(models):
    assert run("check", models[0])[0] == 0
    status, fields = run("sbs", *models)
    assert (status, fields["findings"][0]["tensors"]) == (1, ["a"])


def test_the_binding_finds_it(models):
    assert onnxray.check(models[0])
    assert onnxray.sbs(*models).verdict == "fault"


def test_pictures_are_decoded(models, tmp_path):
    folder = tmp_path / "фото"
    folder.mkdir()
    for shade in (10, 200):
        Image.fromarray(np.full((8, 8, 3), shade, np.uint8)).save(folder / f"{shade}.png")
    status, fields = run("sbs", models[0], models[0], "-i", folder)
    assert (status, fields["samples"]["count"]) == (0, 2)


def test_an_adapter_runs(models, tmp_path):
    adapter = tmp_path / "adapter.py"
    adapter.write_text(
        "from onnx.reference import ReferenceEvaluator\n"
        "def load(path, options):\n"
        "    evaluator = ReferenceEvaluator(str(path))\n"
        "    return lambda inputs: evaluator.run(None, inputs)\n"
    )
    assert run("check", models[0], "--runtime", adapter)[0] == 0


def test_a_command_is_handed_over_to_python():
    result = subprocess.run([COMMAND, "sweep", "no such plan.toml"], capture_output=True)
    assert result.returncode == 2
    assert b"no such plan.toml" in result.stderr
