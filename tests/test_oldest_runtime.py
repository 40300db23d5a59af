"""The oldest ONNX Runtime that is supported."""

import re
import subprocess

import pytest

import zoo
from command import ROOT, call, refusal

[OLDEST] = re.findall(r'"onnxruntime>=1\.(\d+)"', (ROOT / "pyproject.toml").read_text())

ONE_RELEASE_OLDER = """
static const void *api(unsigned version) { return version < OLDEST ? "" : 0; }
static const char *release(void) { return "1.0.0"; }
static const void *base[] = {api, release};
const void *OrtGetApiBase(void) { return base; }
"""


@pytest.mark.parametrize("command", ["run", "sbs", "check", "profile", "precision"])
def test_each_command_that_runs_a_model(oldest_runtime, save, command):
    path = save(zoo.decoder(layers=1), save_as_external_data=True, size_threshold=0)
    models = [path] * (2 if command == "sbs" else 1)
    # In float16, a probe would find that the decoder's positions are rounded past 2,048.
    flags = ["--probes", 0] * (command == "precision")
    result = call(command, *models, "--ort-lib", oldest_runtime, "--threads", 1, *flags)
    assert result.returncode == 0, result.stdout + result.stderr
    assert command != "check" or f"ONNX Runtime 1.{OLDEST}." in result.stdout


def test_an_older_library_is_refused(tmp_path, save):
    library = tmp_path / "libonnxruntime.so"
    line = ["cc", "-shared", "-fPIC", f"-DOLDEST={OLDEST}", "-o", library, "-x", "c", "-"]
    subprocess.run(line, input=ONE_RELEASE_OLDER, text=True, check=True)
    assert f"install 1.{OLDEST} or later" in refusal(
        "run", save(zoo.resnet()), "--ort-lib", library
    )
