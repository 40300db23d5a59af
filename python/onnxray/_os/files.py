"""Flushing a file to the disk, replacing it, and telling when it last changed."""

import contextlib
import ctypes
import os
import pathlib
import sys
import time
from typing import IO

if sys.platform == "darwin":
    import fcntl
if sys.platform == "win32":
    from . import win32

# Windows cannot replace a file that is open, as it is for a moment in a virus scanner or a reader.
_BUSY_SECONDS, _RETRY_SECONDS = 5 if sys.platform == "win32" else 0, 0.02


def flush_to_disk(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())
    if sys.platform == "darwin":
        # There fsync leaves the data in the drive's cache. Not every file system can do more.
        with contextlib.suppress(OSError):
            fcntl.fcntl(file, fcntl.F_FULLFSYNC)


def replace(source: pathlib.Path, target: pathlib.Path) -> None:
    deadline = time.monotonic() + _BUSY_SECONDS
    while time.monotonic() < deadline and not target.is_dir():
        with contextlib.suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(_RETRY_SECONDS)
    source.replace(target)


if sys.platform == "win32":
    _READ_ATTRIBUTES, _SHARE_ALL, _OPEN_EXISTING, _OPEN_REPARSE_POINT = 0x80, 0x7, 3, 0x200000
    _BASIC_INFO = 0
    # Windows counts in ticks of 100 ns since 1601.
    _TICKS_BEFORE_1970 = 116_444_736 * 10**9

    class _Times(ctypes.Structure):
        """FILE_BASIC_INFO."""

        _fields_ = (
            *((name, ctypes.c_int64) for name in ("created", "read", "written", "changed")),
            ("attributes", ctypes.c_uint32),
        )

    def change_time_ns(path: str, follow_symlinks: bool = True) -> int:
        """Python's ``st_ctime`` is the time of creation there. FAT has only that of writing."""
        flags, times = 0 if follow_symlinks else _OPEN_REPARSE_POINT, _Times()
        opening = path, _READ_ATTRIBUTES, _SHARE_ALL, None, _OPEN_EXISTING, flags, None
        with win32.closing(win32.create_file(*opening)) as file:
            win32.query_file(file, _BASIC_INFO, ctypes.byref(times), ctypes.sizeof(times))
        return int((times.changed or times.written) - _TICKS_BEFORE_1970) * 100

else:

    def change_time_ns(path: str, follow_symlinks: bool = True) -> int:
        return os.stat(path, follow_symlinks=follow_symlinks).st_ctime_ns
