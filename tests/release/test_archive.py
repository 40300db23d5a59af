"""The archive of the native command, on a machine without Python."""

import os
import shutil
import subprocess
from pathlib import Path

import onnx.parser
import pytest


@pytest.mark.skipif("ONNXRAY_TEST_ARCHIVES" not in os.environ, reason="`make dist` runs this")
def test_it_needs_nothing_else(tmp_path):
    folder = Path(os.environ["ONNXRAY_TEST_ARCHIVES"])
    [archive] = [*folder.glob("onnxray-*-*.tar.gz"), *folder.glob("onnxray-*-*.zip")]
    shutil.unpack_archive(archive, tmp_path)
    [unpacked] = tmp_path.iterdir()
    for name in ("Relu", "Abs"):
        text = f"""<ir_version: 10, opset_import: ["": 18]>
            g (float[9] x) => (float[9] y) {{ y = {name}(x) }}"""
        onnx.save(onnx.parser.parse_model(text), tmp_path / f"{name}.onnx")

    def status(*words):
        bare = os.environ | {"PATH": "", "ONNXRAY_ORT_LIB": ""}
        return subprocess.run([unpacked / "onnxray", *words], cwd=tmp_path, env=bare).returncode

    assert status("check", "Relu.onnx") == 0
    assert status("sbs", "Relu.onnx", "Abs.onnx") == 1
    assert (unpacked / "licences/pcre2.txt").stat().st_size
