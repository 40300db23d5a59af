"""Runs a command and its children within limits, and leaves none of them behind."""

import contextlib
import dataclasses
import os
import pathlib
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator

from .. import _native

# A shell script that kills the job's process group and removes its scratch folder. It waits for the
# end of its input, which comes when the sweep closes the pipe or dies, even of SIGKILL.
_GUARD = 'read -r group; read -r _; [ -n "$group" ] && kill -9 "-$group"; rm -rf "$0"'
_FIRST_POLL_SECONDS, _POLL_SECONDS = 0.005, 0.1
# The rest is for the system, the sweep and the other jobs.
_USUAL_SHARE_OF_MEMORY = 0.8
_MOST_OUTPUT, _MOST_ERRORS = 64 << 20, 8192


class StoppedError(Exception):
    """The sweep no longer wants the result."""


@dataclasses.dataclass(frozen=True)
class Limits:
    seconds: float
    memory: float | None


@dataclasses.dataclass
class Outcome:
    """``status`` is negative for a signal. ``exceeded`` has the limit that ended it, if any."""

    status: int
    exceeded: dict[str, str]
    seconds: float
    output: bytes
    errors: str


def _memory(group: int) -> int:
    """Returns the bytes that a process group uses, with shared memory counted once.

    Mapped files do not count, since the system can drop them.
    """
    private, shared = 0, 0
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.getpgid(int(entry)) == group:
                status = pathlib.Path("/proc", entry, "status").read_bytes()
                sizes = dict(re.findall(rb"(RssAnon|RssShmem|VmRSS):\s*(\d+)", status))
                private += int(sizes.get(b"RssAnon", sizes.get(b"VmRSS", 0)))
                shared = max(shared, int(sizes.get(b"RssShmem", 0)))
    return (private + shared) * 1024


def _watch(job: int, limits: Limits, stopped: Callable[[], bool]) -> dict[str, str]:
    """Waits until the job ends or passes a limit, and returns the limit that it passed.

    The job is not reaped, so its process id cannot be reused before the guard kills the group.
    """
    machine, _ = _native.machine_limits()
    memory = limits.memory or _USUAL_SHARE_OF_MEMORY * machine
    start, pause = time.monotonic(), _FIRST_POLL_SECONDS
    while not os.waitid(os.P_PID, job, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if stopped():
            raise StoppedError
        if time.monotonic() - start > limits.seconds:
            return {"timeout": f"it did not end within {limits.seconds:g} s"}
        if _memory(job) > memory:
            taken = f"it took more than {memory / 2**20:,.0f} MB"
            return (
                {"memory": taken} if limits.memory else {"machine": f"{taken}, nearly all there is"}
            )
        time.sleep(pause := min(pause * 1.5, _POLL_SECONDS))
    return {}


@contextlib.contextmanager
def _guarded() -> Iterator[tuple[pathlib.Path, Callable[[int], object]]]:
    """Starts the guard. Yields a scratch folder, and a function that names the group to kill."""
    folder = tempfile.mkdtemp(prefix="onnxray-job")
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        ["/bin/sh", "-c", _GUARD, folder],
        stdin=subprocess.PIPE,
        stdout=quiet,
        stderr=quiet,
        start_new_session=True,
    ) as guard:
        assert guard.stdin
        pipe = guard.stdin.fileno()
        yield pathlib.Path(folder), lambda group: os.write(pipe, b"%d\n" % group)


def run(
    line: list[str], folder: str | None, limits: Limits, stopped: Callable[[], bool]
) -> Outcome:
    start, job = time.perf_counter(), None
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            with _guarded() as (scratch, kill_at_exit):
                job = subprocess.Popen(
                    line,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    cwd=folder,
                    env=os.environ | {"TMPDIR": str(scratch)},
                    start_new_session=True,
                )
                kill_at_exit(job.pid)
                # If the machine still runs out of memory, the kernel should kill the job first.
                with contextlib.suppress(OSError):
                    pathlib.Path(f"/proc/{job.pid}/oom_score_adj").write_text("1000")
                exceeded = _watch(job.pid, limits, stopped)
                seconds = time.perf_counter() - start
        finally:
            status = job.wait() if job else 0
        output.seek(0)
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - _MOST_ERRORS))
        last = errors.read().decode(errors="replace")
        return Outcome(status, exceeded, seconds, output.read(_MOST_OUTPUT), last)
