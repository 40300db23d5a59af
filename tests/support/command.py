"""Running the native command as a user does."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import onnxruntime

SUPPORT = Path(__file__).parent
ROOT = SUPPORT.parents[1]
INSTALLED = Path(sys.executable).with_name("onnxray")
RUNTIME = Path(onnxruntime.__file__).parent

# `make test` points this at the build with sanitizers.
COMMAND = os.environ.get("ONNXRAY_TEST_COMMAND", INSTALLED)
COMMAND_RUNTIME = RUNTIME

# `make test-windows` and `make test-arm64` run another platform's command, with its runtime.
PLATFORM = os.environ.get("ONNXRAY_TEST_PLATFORM")
if PLATFORM == "windows":
    COMMAND = SUPPORT / "onnxray_in_wine.sh"
    COMMAND_RUNTIME = ROOT / "build/ort-windows/onnxruntime"
elif PLATFORM == "arm64":
    COMMAND = ROOT / "build/arm64/onnxray"
    COMMAND_RUNTIME = ROOT / "build/older-arm64/onnxruntime"
# The other platform's libraries, which its command gets in the place of this machine's.
FOREIGN = {
    str(RUNTIME): COMMAND_RUNTIME,
    str(ROOT / "build/older/onnxruntime"): ROOT / f"build/older-{PLATFORM}/onnxruntime",
}


def call(*arguments, program=COMMAND, **settings):
    runtime = COMMAND_RUNTIME if program == COMMAND else RUNTIME
    environment = {"ONNXRAY_ORT_LIB": str(runtime), "ASAN_OPTIONS": "exitcode=99"} | dict(
        os.environ
    )
    environment |= {"UBSAN_OPTIONS": "exitcode=99"} | settings.pop("env", {})
    if PLATFORM and program == COMMAND:
        arguments = [FOREIGN.get(str(each), each) for each in arguments]
        settings.setdefault("timeout", 900 if PLATFORM == "arm64" else 120)
    line = [str(each) for each in (program, *arguments)]
    result = subprocess.run(line, capture_output=True, text=True, env=environment, **settings)
    assert result.returncode in (0, 1, 2), f"status {result.returncode}: {result.stderr}"
    return result


def report(*arguments, **settings):
    """The JSON object, which must be strictly valid and agree with the exit status."""

    def refuse(word):
        raise ValueError(f"{word} is not JSON")

    result = call(*arguments, "--json", **settings)
    assert result.stdout, result.stderr
    fields = json.loads(result.stdout, parse_constant=refuse)
    assert ("ok", "fault", "unchecked")[result.returncode] == fields["verdict"]
    return fields


def refusal(*arguments, **settings):
    """The one line with which the command refuses."""
    result = call(*arguments, **settings)
    assert result.returncode == 2, result.stdout
    [line] = result.stderr.splitlines()
    return line


def faults_of(fields):
    return [finding for finding in fields["findings"] if finding["severity"] == "fault"]


def remark_of(fields, reason):
    """The text of the one remark with this code."""
    remarks = zip(fields["remark_reasons"], fields["remarks"], strict=True)
    [text] = [text for code, text in remarks if code == reason]
    return text


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found
