"""The standard streams."""

import contextlib
import ctypes
import errno
import io
import os
import sys
from typing import Any, TextIO

if sys.platform == "win32":
    import msvcrt

    from . import win32

    _C_LIBRARY = "ucrtbase"
    _VIRTUAL_TERMINAL_PROCESSING = 0x4

    class _Redirected(io.FileIO):
        def write(self, data: Any) -> int:
            try:
                return super().write(data)
            except OSError as error:
                # This is how the C runtime reports a pipe whose reader has gone.
                if error.errno == errno.EINVAL:
                    raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from None
                raise

    def _as_on_posix(stream: TextIO, line_buffering: bool) -> TextIO:
        """A file or a pipe would get the system's code page and \\r\\n. A console takes Unicode."""
        if not isinstance(stream, io.TextIOWrapper) or stream.isatty():
            return stream
        file = io.BufferedWriter(_Redirected(stream.fileno(), "w", closefd=False))
        return io.TextIOWrapper(file, "utf-8", "backslashreplace", "\n", line_buffering)

    def _enable_escape_sequences(stream: TextIO) -> bool:
        """This fails on NUL, which passes for a terminal."""
        with contextlib.suppress(OSError):
            console, mode = msvcrt.get_osfhandle(stream.fileno()), ctypes.c_uint32()
            win32.get_console_mode(console, ctypes.byref(mode))
            win32.set_console_mode(console, mode.value | _VIRTUAL_TERMINAL_PROCESSING)
            return True
        return False

else:
    _C_LIBRARY = None

    def _as_on_posix(stream: TextIO, line_buffering: bool) -> TextIO:
        return stream

    def _enable_escape_sequences(stream: TextIO) -> bool:
        return True


def prepare_streams() -> None:
    """Makes standard output and standard error take any text."""
    sys.stdout = _as_on_posix(sys.stdout, line_buffering=False)
    sys.stderr = _as_on_posix(sys.stderr, line_buffering=True)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def is_terminal(stream: TextIO) -> bool:
    """Whether the stream takes escape sequences."""
    return stream.isatty() and os.environ.get("TERM") != "dumb" and _enable_escape_sequences(stream)


def flush_c_streams() -> None:
    """Writes out what libraries have printed from C or C++."""
    ctypes.CDLL(_C_LIBRARY).fflush(None)
