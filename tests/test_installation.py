"""Which ONNX Runtime runs, and what works without its Python package."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxray
import zoo
from command import COMMAND, ROOT, report
from onnxray._commands import sweep, validate
from onnxray._extras import MissingExtraError, require

PACKAGE = Path(onnxray._native.__file__).parent
# Predicts the sum of all tokens so far, modulo 7, so it needs its cache.
DECODER = """<ir_version: 9, opset_import: ["": 18]>
g (int64[batch, length] input_ids, int64[batch, past, 1] past_sum)
  => (float[batch, length, 7] logits, int64[batch, total, 1] present_sum)
  <int64[1] last = {2}, int64[1] second = {1}, int64 seven = {7}, float[2] hot = {0, 1}> {
  column = Unsqueeze(input_ids, last)
  present_sum = Concat<axis = 1>(past_sum, column)
  total = ReduceSum<keepdims = 0>(present_sum, second)
  next = Mod(total, seven)
  logits = OneHot(next, seven, hot)
}"""


@pytest.fixture
def _no_onnxruntime(monkeypatch):
    monkeypatch.delenv("ONNXRAY_ORT_LIB", raising=False)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)


def test_no_requirement_names_onnxruntime():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    assert [each for group in groups for each in group if "onnxruntime" in each] == []


@pytest.mark.parametrize("folder", ["bin", "lib/python3*/site-packages/onnxray"])
def test_the_users_runtime_comes_before_the_private_copy(tmp_path, save, older_runtime, folder):
    venv.create(tmp_path / "venv", symlinks=True)
    [packages] = tmp_path.glob("venv/lib/python3*/site-packages")
    (packages / "onnxray").mkdir()
    (packages / "onnxray/bundled_onnxruntime").symlink_to(PACKAGE / "bundled_onnxruntime")
    [place] = (tmp_path / "venv").glob(folder)
    worker = Path(COMMAND).with_name("onnxray-worker")
    shutil.copy(worker, place)
    command, model = shutil.copy(COMMAND, place), save(zoo.resnet())

    def version():
        fields = report("run", model, program=command, env={"ONNXRAY_ORT_LIB": ""})
        return re.search(r"\d+\.\d+", fields["runtime"])[0]

    private = version()
    assert list(PACKAGE.glob(f"bundled_onnxruntime/libonnxruntime.so.{private}.*"))
    (packages / "elsewhere.pth").write_text(str(older_runtime.parent))
    assert version() == "1.26" != private
    (packages / "elsewhere.pth").unlink()
    (packages / "onnxruntime/capi").mkdir(parents=True)
    assert version() == private
    (packages / "onnxruntime/capi/libonnxruntime.so.1.19.2").touch()
    assert version() == private


@pytest.mark.parametrize(
    ("release", "used"), [("1.9.0", False), ("1.19.2", False), ("1.20.0", True)]
)
@pytest.mark.parametrize(
    "name", ["libonnxruntime.so.{}", "libonnxruntime.{}.dylib", "onnxruntime.dll"]
)
def test_python_passes_over_a_runtime_that_is_too_old(tmp_path, name, release, used):
    (tmp_path / "onnxruntime/capi").mkdir(parents=True)
    (tmp_path / "onnxruntime/__init__.py").write_text(f'__version__ = "{release}"')
    (library := tmp_path / "onnxruntime/capi" / name.format(release)).touch()
    script = "from onnxray._jobs import _installed_runtime; print(_installed_runtime())"
    settings = os.environ | {"PYTHONPATH": str(tmp_path), "ONNXRAY_ORT_LIB": ""}
    found = subprocess.check_output([sys.executable, "-c", script], env=settings, text=True)
    assert found.strip() == str(library if used else None)


def test_onnx_generate_decodes_alike_without_the_package(request, save):
    model = onnx.parser.parse_model(DECODER)
    model.graph.input[1].type.tensor_type.shape.dim[1].dim_param = "Max(0, past)"
    path, prompts = save(model), np.array([[1, 2], [3, 3]])
    expected = [[1, 2, 3, 6, 5], [3, 3, 6, 5, 3]]
    tokens, session, _ = onnxray.onnx_generate(path, prompts, None, None, 3, True)
    assert (tokens.tolist(), type(session)) == (expected, onnxruntime.InferenceSession)
    request.getfixturevalue("_no_onnxruntime")
    assert onnxray.onnx_generate(path, prompts, None, None, 3).tolist() == expected


@pytest.mark.usefixtures("_no_onnxruntime")
def test_validate_says_how_to_install_the_package_before_any_work(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    advice = "needs onnxruntime; run `pip install onnxruntime`"
    with pytest.raises(MissingExtraError, match=advice):
        validate.main(["-m", str(tmp_path), "--opt", "slim"])
    with pytest.raises(MissingExtraError, match=advice):
        sweep.main(["validate", str(tmp_path), "-o", str(tmp_path / "log.csv"), "--", "--opt=slim"])
    assert not (tmp_path / "log.csv").exists()


def test_no_advice_would_overwrite_the_users_runtime(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime_genai", None)
    with pytest.raises(MissingExtraError, match="pip install --no-deps onnxruntime-genai"):
        require("modelbuilder", "onnxruntime_genai")
