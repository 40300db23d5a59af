"""What the Python package needs of the operating system. These tests run on all three."""

import ast
import concurrent.futures
import contextlib
import os
import pathlib
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time

import psutil
import pytest

import onnxray
from onnxray._os import command_lines, exit_status, files, lock, process_group, signals

ON_WINDOWS = sys.platform == "win32"
MEGABYTE = 1 << 20
# Leaves a temporary file open and a child running, and prints the child's id and the file.
LITTERS = """
import subprocess, sys, tempfile, time
_, path = tempfile.mkstemp()
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
print(child.pid, path, flush=True)
"""


def _python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


def _until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def _is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("then", ["sys.exit(3)", "time.sleep(120)"])
def test_a_group_takes_its_children_and_files_with_it(tmp_path, then):
    with process_group.started(_python(LITTERS + then), tmp_path, stdout=subprocess.PIPE) as job:
        child, path = job.process.stdout.readline().decode().strip().split(maxsplit=1)
        assert pathlib.Path(path).is_relative_to(tmp_path)
        if "exit" in then:
            assert job.process.wait() == 3
        assert _is_alive(child)
    job.process.stdout.close()
    assert job.process.returncode
    assert os.listdir(tmp_path) == []
    _until(lambda: not _is_alive(child))


def test_a_group_ends_when_its_owner_is_killed(tmp_path):
    owner = """
import pathlib, subprocess, sys, time
from onnxray._os import process_group
line = [sys.executable, "-c", sys.argv[2]]
with process_group.started(line, pathlib.Path(sys.argv[1]), stdout=subprocess.PIPE) as job:
    print(job.process.pid, int(job.process.stdout.readline().split()[0]), flush=True)
    time.sleep(120)
"""
    line = _python(owner, tmp_path, LITTERS + "time.sleep(120)")
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        members = process.stdout.readline().split()
        assert list(map(_is_alive, members)) == [True, True]
        process.kill()
    _until(lambda: not any(map(_is_alive, members)))
    _until(lambda: not os.listdir(tmp_path))


def test_a_groups_memory_has_its_childrens_and_no_mapped_file(tmp_path):
    (weights := tmp_path / "weights").write_bytes(bytes(200 * MEGABYTE))
    child = f"""
import mmap, sys, time
file = open(sys.argv[1], "rb")
mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
mapped.find(b"x")
held = b"x" * {100 * MEGABYTE}
print(flush=True)
time.sleep(120)
"""
    parent = "import subprocess, sys; subprocess.run([sys.executable, '-c', *sys.argv[1:]])"
    with process_group.started(_python(parent, child, weights), stdout=subprocess.PIPE) as job:
        job.process.stdout.readline()
        assert 100 < job.memory() / MEGABYTE < 200
    job.process.stdout.close()


def test_a_crash_is_told_from_an_exit():
    crash = "os._exit(-0x3FFFFFFB)" if ON_WINDOWS else "os.kill(os.getpid(), 11)"
    crashed, exited = (subprocess.call(_python(f"import os; {x}")) for x in (crash, "exit(255)"))
    expected = "exception 0xC0000005 (Access violation)" if ON_WINDOWS else "signal 11 (Segm"
    assert exit_status.cause_of_death(crashed).startswith(expected)
    assert exit_status.cause_of_death(exited) is None


def test_a_lock_has_one_holder_and_ends_with_it(tmp_path):
    holder = """
import pathlib, sys, time
from onnxray._os import lock
with lock.holding(pathlib.Path(sys.argv[1])):
    print(flush=True)
    time.sleep(120)
"""

    def is_free():
        with contextlib.suppress(BlockingIOError), lock.holding(tmp_path / "lock"):
            return True
        return False

    with subprocess.Popen(_python(holder, tmp_path / "lock"), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        refusals = [is_free(), is_free()]
        process.kill()
    assert refusals == [False, False]
    _until(is_free)
    assert os.listdir(tmp_path) == []


def test_the_change_time_shows_a_write_whose_time_was_set_back(tmp_path):
    (path := tmp_path / "file").write_bytes(b"a")
    before, facts = files.change_time_ns(str(path)), path.stat()
    assert before / 1e9 == pytest.approx(time.time(), abs=30)
    time.sleep(0.05)
    path.write_bytes(b"b")
    os.utime(path, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    assert files.change_time_ns(str(path)) > before


def test_a_file_is_replaced_though_it_is_open_for_a_moment(tmp_path):
    (old := tmp_path / "old").write_bytes(b"old")
    (new := tmp_path / "new").write_bytes(b"new")
    threading.Timer(0.2, old.open("rb").close).start()
    files.replace(new, old)
    assert old.read_bytes() == b"new"


def test_a_command_line_reads_back_as_its_words():
    words = ["a b", "", 'say "x"', "x<3&y", "C:\\my models\\", 'a\\"b', "it's", "#1"]
    line = command_lines.join(_python("import sys; print(sys.argv[1:])", *words))
    # cmd.exe takes no quote inside quotes, so the program's own parser is what counts there.
    printed = subprocess.check_output(line if ON_WINDOWS else shlex.split(line), text=True)
    assert ast.literal_eval(printed) == words


def test_a_backslash_among_flags_is_an_escape_only_on_posix():
    path = "data\\x.npz" if ON_WINDOWS else "datax.npz"
    assert command_lines.split("-i data\\x.npz --bound 'a #b'") == ["-i", path, "--bound", "a #b"]


PRINTS = "import sys; from onnxray._os import console; console.prepare_streams()\n"


def test_a_pipe_gets_utf8_and_plain_line_ends():
    code = PRINTS + r"print('\u6a21\udcff'); print('\u6a21\udcff', file=sys.stderr)"
    ended = subprocess.run(_python(code), capture_output=True)
    assert (ended.stdout, ended.stderr) == ("\u6a21\\udcff\n".encode(),) * 2


def test_a_pipe_without_a_reader_is_broken():
    code = PRINTS + "sys.stdin.read(); print('x', flush=True)"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(_python(code), **pipes) as process:
        process.stdout.close()
        process.stdin.close()
        assert b"BrokenPipeError" in process.stderr.read()


def test_waiting_for_a_thread_ends_in_time_or_at_ctrl_c():
    with pytest.raises(TimeoutError):
        signals.result_of(concurrent.futures.Future(), 0.01)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        signals.result_of(concurrent.futures.Future(), 20)
    assert time.monotonic() - start < 10


@pytest.mark.skipif(ON_WINDOWS, reason="the parent's job object ends the child")
def test_a_child_that_hangs_ends_with_its_channel():
    child = """
import os, sys, time
from onnxray._os import signals
signals.exit_with_parent(channel := int(sys.argv[1]))
time.sleep(0.3)
os.write(channel, os.read(channel, 9))
time.sleep(120)
"""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        process = subprocess.Popen(_python(child, theirs.fileno()), pass_fds=[theirs.fileno()])
        ours.settimeout(30)
        ours.send(b"request")
        assert ours.recv(9) == b"request"
        assert process.poll() is None
    assert process.wait(30) == 0


def _opens_text(call):
    """Whether it is ``open``, or a method of a Path, with a mode that can be seen to be text."""
    if isinstance(call.func, ast.Name):
        name, modes = call.func.id, call.args[1:2]
    else:
        name, modes = f".{getattr(call.func, 'attr', '')}", call.args[:1]
    is_text = all(
        isinstance(x, ast.Constant) and "b" not in x.value for x in modes if "open" in name
    )
    return name in ("open", ".open", ".read_text", ".write_text") and is_text


def test_text_files_are_opened_with_an_encoding():
    """Windows would use its code page. ruff's rule for this misses most methods of a Path."""
    lacking = [
        f"{path.name}:{node.lineno}"
        for path in pathlib.Path(onnxray.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and _opens_text(node)
        if "encoding" not in [each.arg for each in node.keywords]
    ]
    assert lacking == []
