"""What all commands share: help, suggestions, completions, progress, and ending early."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import onnx.parser
import pytest

import onnxray
import zoo
from command import COMMAND, INSTALLED, RUNTIME, call, refusal, wait_for

COMMANDS = re.findall(r"^  ([a-z]+)  ", call("--help").stdout, re.MULTILINE)

ENDLESS = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[2] x) => (float[2] y) <bool yes = {1}> {
      [forever] y = Loop("", yes, x) <body = b (int64 i, bool go, float[2] v)
          => (bool on, float[2] w) { on = Identity(go)  w = Neg(v) }>
    }""")


def test_every_command_is_listed_and_has_an_example():
    assert {"sbs", "extract", "validate"} <= set(COMMANDS)
    for command in COMMANDS:
        text = call(command, "--help", program=INSTALLED).stdout
        assert "Exit status: 0 " in text
        assert f"example:\n  onnxray {command} " in text


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("sbz", "sbs"),
        ("comapre", "compare"),
        ("valid", "validate"),
        ("run m.onnx --tensro=x", "--tensor"),
        ("run m.onnx --ort_lib x", "--ort-lib"),
        ("run m.onnx --input x", "--inputs"),
        ("validate -m x --traned", "--trained"),
        ("frobnicate", None),
        ("validate --frobnicate", None),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(line, meant):
    ending = f"did you mean {meant}?" if meant else "--help`"
    assert refusal(*line.split(), program=INSTALLED).endswith(ending)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("lighten m.onnx -o r.html", "writes a model, not a report"),
        ("optimize slim m.onnx -o r.JSON", "writes a model, not a report"),
        ("run m.onnx -o a.npz -o b.npz", "takes --output only once"),
    ],
)
def test_an_output_that_would_not_be_what_was_meant_is_refused(line, cause):
    assert cause in refusal(*line.split(), program=INSTALLED)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("un", ["unlighten"]), ("run --te", ["--tensor"]), ("validate --trai", ["--trained"])],
)
def test_bash_completes_commands_and_flags(typed, offered):
    script = f"""eval "$(onnxray completion bash)"
        COMP_WORDS=(onnxray {typed}); COMP_CWORD={len(typed.split())}
        _onnxray; echo "${{COMPREPLY[@]}}" """
    environment = os.environ | {"PATH": f"{INSTALLED.parent}:{os.environ['PATH']}"}
    words = subprocess.check_output(["bash", "-c", script], env=environment, text=True)
    assert words.split() == offered


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("command", ["run", "check", "profile"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.not_on("windows", reason="Wine's processes are no children; see test_platforms.py")
def test_an_interrupted_job_leaves_no_process_and_no_file(tmp_path, save, command, ending):
    (scratch := tmp_path / "scratch").mkdir()
    output = scratch / ("out.npz" if command == "run" else "out.json")
    process = subprocess.Popen(
        [COMMAND, command, save(ENDLESS), "-o", output],
        env=os.environ | {"ONNXRAY_ORT_LIB": str(RUNTIME), "TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
    )
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    [worker] = wait_for(lambda: children.read_text().split())
    time.sleep(0.3)
    process.send_signal(ending)
    assert (process.communicate(timeout=60)[1], process.returncode) == (b"", -ending)
    wait_for(lambda: not is_running(worker))
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    "line",
    ["run", "run --runtime ref", "check", "profile", "precision --to float16", "sbs {}"],
)
def test_a_loop_that_never_ends_is_named(save, line):
    command, *rest = line.format(path := save(ENDLESS)).split()
    said = refusal(command, path, *rest, "--timeout", "0.005m", timeout=60)
    assert f"{path}: a run with the Loop 'forever' has not ended after 0.3 s" in said


def test_python_takes_a_timeout_too():
    with pytest.raises(onnxray.Error, match="'forever' has not ended"):
        onnxray.run(ENDLESS, timeout=0.2)


@pytest.mark.not_on("windows", reason="Wine's console does not act on escape codes")
def test_a_terminal_sees_progress_and_then_a_clean_line(save):
    line = [COMMAND, "run", save(ENDLESS), "--timeout", "1.5", "--runtime", "ref"]
    screen, terminal = os.openpty()
    subprocess.run(line, stderr=terminal, env=os.environ | {"TERM": "xterm"}, timeout=60)
    before, *ticks, last = os.read(screen, 4096).decode().split("\r\x1b[K")
    os.close(screen)
    os.close(terminal)
    assert not before
    assert ticks[0].endswith(", 1 s")
    assert last.startswith("onnxray: ")


def test_a_killed_write_leaves_no_part(tmp_path, save):
    light, folder = save(zoo.resnet()), tmp_path / "out"
    weight = {"mean": 0, "std": 1, "min": -3, "max": 3, "shape": [10**9], "itype": 1}
    Path(f"{light}.stats").write_text(json.dumps({"huge": weight}))
    folder.mkdir()
    process = subprocess.Popen([COMMAND, "unlighten", light, "-o", folder / "model.onnx"])
    files = Path(f"/proc/{process.pid}/fd")
    wait_for(lambda: any(str(folder) in os.path.realpath(each) for each in files.iterdir()))
    process.kill()
    process.wait()
    assert not list(folder.iterdir())


@pytest.mark.parametrize("line", ["print raw {}", "validate"])
def test_a_closed_pipe_ends_in_silence(save, line):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = line.format(save(zoo.resnet())).split()
    result = subprocess.run([INSTALLED, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert result.stderr == b""
    assert result.returncode in (2, -signal.SIGPIPE)
