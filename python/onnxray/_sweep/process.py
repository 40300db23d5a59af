"""Runs a command and its children within limits, and leaves none of them behind."""

import dataclasses
import os
import subprocess
import tempfile
import time
from collections.abc import Callable

from .. import _native
from .._os import process_group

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
    """``status`` is its ``returncode``. ``exceeded`` has the limit that ended it, if any."""

    status: int
    exceeded: dict[str, str]
    seconds: float
    output: bytes
    errors: str


def _watch(
    job: process_group.Running, limits: Limits, stopped: Callable[[], bool]
) -> dict[str, str]:
    """Waits until the job ends or passes a limit, and returns the limit that it passed."""
    machine, _ = _native.machine_limits()
    memory = limits.memory or _USUAL_SHARE_OF_MEMORY * machine
    start, pause = time.monotonic(), _FIRST_POLL_SECONDS
    while job.process.poll() is None:
        if stopped():
            raise StoppedError
        if time.monotonic() - start > limits.seconds:
            return {"timeout": f"it did not end within {limits.seconds:g} s"}
        if job.memory() > memory:
            taken = f"it took more than {memory / 2**20:,.0f} MB"
            return (
                {"memory": taken} if limits.memory else {"machine": f"{taken}, nearly all there is"}
            )
        time.sleep(pause := min(pause * 1.5, _POLL_SECONDS))
    return {}


def run(
    line: list[str], folder: str | None, limits: Limits, stopped: Callable[[], bool]
) -> Outcome:
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        with process_group.started(
            line, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, cwd=folder
        ) as job:
            exceeded = _watch(job, limits, stopped)
            seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - _MOST_ERRORS))
        last = errors.read().decode(errors="replace")
        return Outcome(job.process.returncode, exceeded, seconds, output.read(_MOST_OUTPUT), last)
