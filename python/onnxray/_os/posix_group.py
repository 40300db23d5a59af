"""A group of processes on Linux and macOS: a session, and a shell that kills it at the end."""

import contextlib
import ctypes
import os
import pathlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

assert sys.platform != "win32"

# A shell script that kills the process group and removes its scratch folder. It waits for the end
# of its input, which comes when this process closes the pipe or dies, even of SIGKILL.
# The group's id stays reserved while it has a member. After that, the system would have to go
# through all other ids before the guard could hit a stranger.
_GUARD = 'read -r group; read -r _; [ -n "$group" ] && kill -9 "-$group"; rm -rf "$0"'

if sys.platform == "darwin":
    _MOST_MEMBERS, _RUSAGE_INFO_V0 = 4096, 0
    _libproc = ctypes.CDLL("/usr/lib/libproc.dylib")

    class _Usage(ctypes.Structure):
        """struct rusage_info_v0."""

        _fields_ = (
            ("uuid", ctypes.c_uint8 * 16),
            ("counters", ctypes.c_uint64 * 7),
            ("footprint", ctypes.c_uint64),
            ("times", ctypes.c_uint64 * 2),
        )

    def _sizes(group: int) -> Iterator[tuple[int, int]]:
        """The footprint leaves out mapped files, but does not tell what is shared."""
        members = (ctypes.c_int * _MOST_MEMBERS)()
        _libproc.proc_listpgrppids(group, members, ctypes.sizeof(members))
        for member in filter(None, members):
            used = _Usage()
            if not _libproc.proc_pid_rusage(member, _RUSAGE_INFO_V0, ctypes.byref(used)):
                yield used.footprint, 0

else:

    def _sizes(group: int) -> Iterator[tuple[int, int]]:
        for entry in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if os.getpgid(int(entry)) == group:
                    status = pathlib.Path("/proc", entry, "status").read_bytes()
                    sizes = dict(re.findall(rb"(RssAnon|RssShmem|VmRSS):\s*(\d+)", status))
                    private = sizes.get(b"RssAnon", sizes.get(b"VmRSS", 0))
                    yield int(private) * 1024, int(sizes.get(b"RssShmem", 0)) * 1024


class Group:
    def __init__(self, guard: int, scratch: pathlib.Path) -> None:
        self._guard, self.scratch, self._id = guard, scratch, 0

    def start(self, line: list[str], **options: Any) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(line, start_new_session=True, **options)
        self._id = process.pid
        os.write(self._guard, b"%d\n" % self._id)
        # If the machine runs out of memory, Linux should kill the group first.
        with contextlib.suppress(OSError):
            pathlib.Path(f"/proc/{self._id}/oom_score_adj").write_bytes(b"1000")
        return process

    def sizes(self) -> Iterator[tuple[int, int]]:
        """Yields the private and the shared bytes of each process."""
        return _sizes(self._id)


@contextlib.contextmanager
def new_group(scratch_parent: os.PathLike[str] | None) -> Iterator[Group]:
    folder = tempfile.mkdtemp(prefix="onnxray-job", dir=scratch_parent)
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        ["/bin/sh", "-c", _GUARD, folder],
        stdin=subprocess.PIPE,
        stdout=quiet,
        stderr=quiet,
        start_new_session=True,
    ) as guard:
        assert guard.stdin
        yield Group(guard.stdin.fileno(), pathlib.Path(folder))
