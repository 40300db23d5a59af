"""What a long command shows on a terminal, and what a signal leaves behind."""

import os
import pty
import signal
import subprocess
import sys
import time

import pytest

from command import INSTALLED
from onnxray._commands.work import working


def read_until(terminal, text):
    seen = b""
    while text not in seen:
        seen += os.read(terminal, 4096)
    return seen


def test_an_interruption_that_a_library_swallows_still_ends_the_command():
    def work():
        with working("waiting", 0):
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt as error:
                raise ImportError("a verdict that would be false") from error

    with pytest.raises(KeyboardInterrupt):
        work()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_the_meter_ticks_through_an_export_and_is_then_cleared(monkeypatch):
    terminal, screen = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with open(screen, "w") as stream, open(terminal, "rb"), monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        with working("loading", 0) as meter:
            meter.step("exporting")
            patch.setattr(sys, "stderr", None)
            read_until(terminal, b"exporting, ")
        assert read_until(terminal, b"\033[K").endswith(b"\r\033[K")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
@pytest.mark.slow
def test_a_signal_during_the_export_leaves_no_file(own_code, tmp_path, number):
    marker, out = tmp_path / "exporting", tmp_path / "out"
    wait = f"open({str(marker)!r}, 'w').close() or __import__('time').sleep(300)"
    flags = own_code(f"torch.compiler.is_exporting() and ({wait})")
    line = [INSTALLED, "validate", *flags, "-o", out, "-o", out / "report.json"]
    environment = os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, env=environment) as process:
        while not marker.exists() and process.poll() is None:
            time.sleep(0.1)
        assert list(out.iterdir())
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode in (-number, 128 + number)
    assert not list(out.iterdir())
