"""The ``onnxray`` program in the package's folder."""

import ctypes
import os
import pathlib
import signal
import sys
from typing import NoReturn

from .. import _native


def native_command() -> str:
    name = "onnxray.exe" if sys.platform == "win32" else "onnxray"
    return str(pathlib.Path(_native.__file__).with_name(name))


def become_native_command(arguments: list[str]) -> NoReturn:
    """The program takes this process's streams and signals, and gives it its exit status."""
    line = [native_command(), *arguments]
    if sys.platform == "win32":
        from .windows_group import job_object, start_in

        # Windows has no exec. The console sends Ctrl-C to both processes, and the program decides.
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda number, frame: None)
        with job_object(with_children=False) as job:
            status = start_in(job, line, close_fds=False).wait()
        sys.exit(ctypes.c_int32(status).value)
    else:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(line[0], line)
