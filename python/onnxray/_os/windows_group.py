"""A group of processes on Windows: a job object, which the system kills when its handle closes."""

import contextlib
import ctypes
import os
import pathlib
import subprocess
import sys
import time
from collections.abc import Iterator
from ctypes import c_size_t, c_uint32, c_uint64
from typing import Any

from .._files import scratch_folder

assert sys.platform == "win32"

from . import win32  # noqa: E402

_PROCESS_ID_LIST, _EXTENDED_LIMITS = 3, 9
_SILENT_BREAKAWAY_OK, _KILL_ON_JOB_CLOSE = 0x1000, 0x2000
_CREATE_SUSPENDED = 0x4
_TERMINATE, _VM_READ, _SET_QUOTA, _SUSPEND_RESUME, _QUERY = 0x1, 0x10, 0x100, 0x800, 0x1000
_MOST_MEMBERS = 4096
_DYING_SECONDS, _POLL_SECONDS = 10, 0.005


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of a 64-bit process."""

    _fields_ = (("times", c_uint64 * 2), ("flags", c_uint32), ("others", c_uint64 * 15))


class _Members(ctypes.Structure):
    """JOBOBJECT_BASIC_PROCESS_ID_LIST."""

    _fields_ = (("assigned", c_uint32), ("listed", c_uint32), ("ids", c_size_t * _MOST_MEMBERS))


class _Memory(ctypes.Structure):
    """PROCESS_MEMORY_COUNTERS_EX2. Releases before 2023 leave the last two fields at 0."""

    _fields_ = (
        ("size", c_uint32),
        ("faults", c_uint32),
        ("peak_resident", c_size_t),
        ("resident", c_size_t),
        ("pools", c_size_t * 4),
        ("committed", c_size_t),
        ("peak_committed", c_size_t),
        ("private_committed", c_size_t),
        ("private_resident", c_size_t),
        ("shared_committed", c_uint64),
    )


@contextlib.contextmanager
def job_object(with_children: bool) -> Iterator[int]:
    """Without ``with_children``, the job holds only the processes that :func:`start_in` starts."""
    limits = _Limits(flags=_KILL_ON_JOB_CLOSE | (0 if with_children else _SILENT_BREAKAWAY_OK))
    with win32.closing(win32.create_job(None, None)) as job:
        win32.set_job(job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
        yield job


def start_in(job: int, line: list[str], flags: int = 0, **options: Any) -> subprocess.Popen[bytes]:
    """The process is suspended until it is in the job, so that no child of it starts outside."""
    process = subprocess.Popen(line, creationflags=flags | _CREATE_SUSPENDED, **options)
    try:
        rights = _TERMINATE | _SET_QUOTA | _SUSPEND_RESUME
        with win32.closing(win32.open_process(rights, False, process.pid)) as handle:
            win32.assign_to_job(job, handle)
            if win32.resume_process(handle):
                raise OSError(f"Windows did not resume process {process.pid}")
    except BaseException:
        with process:
            process.kill()
        raise
    return process


class Group:
    def __init__(self, job: int, scratch: pathlib.Path) -> None:
        self._job, self.scratch = job, scratch

    def start(self, line: list[str], **options: Any) -> subprocess.Popen[bytes]:
        # The console's Ctrl-C does not reach a new process group.
        return start_in(self._job, line, subprocess.CREATE_NEW_PROCESS_GROUP, **options)

    def _members(self) -> list[int]:
        found = _Members()
        win32.query_job(
            self._job, _PROCESS_ID_LIST, ctypes.byref(found), ctypes.sizeof(found), None
        )
        return list(found.ids[: found.listed])

    def sizes(self) -> Iterator[tuple[int, int]]:
        """Yields the private and the shared bytes of each process."""
        for member in self._members():
            used = _Memory(size=ctypes.sizeof(_Memory))
            with (
                contextlib.suppress(OSError),
                win32.closing(win32.open_process(_QUERY | _VM_READ, False, member)) as handle,
            ):
                win32.query_memory(handle, ctypes.byref(used), used.size)
            private = used.private_resident or min(used.committed, used.resident)
            yield private, min(used.shared_committed, used.resident - private)

    def kill(self) -> None:
        """Waits for the processes to be gone, since their open files cannot be removed before."""
        win32.terminate_job(self._job, 1)
        deadline = time.monotonic() + _DYING_SECONDS
        while self._members() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def new_group(scratch_parent: os.PathLike[str] | None) -> Iterator[Group]:
    with scratch_folder(scratch_parent) as scratch, job_object(with_children=True) as job:
        group = Group(job, scratch)
        try:
            yield group
        finally:
            group.kill()
