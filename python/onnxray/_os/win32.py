"""The functions of Windows that Python does not wrap, with their types."""

import contextlib
import ctypes
import sys
from collections.abc import Iterator
from typing import Any

assert sys.platform == "win32"

from ctypes.wintypes import BOOL, DWORD, HANDLE, INT, LONG, LPCWSTR, LPVOID, UINT  # noqa: E402

_INVALID_HANDLE = HANDLE(-1).value


def _checked(result: int | None, function: object, arguments: object) -> int:
    if not result or result == _INVALID_HANDLE:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def _kernel32(name: str, result: Any, *arguments: Any) -> Any:
    """Returns the function, which raises OSError if it fails."""
    function: Any = ctypes.WinDLL("kernel32", use_last_error=True)[name]
    function.restype, function.argtypes, function.errcheck = result, arguments, _checked
    return function


close_handle = _kernel32("CloseHandle", BOOL, HANDLE)
create_file = _kernel32("CreateFileW", HANDLE, LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE)
query_file = _kernel32("GetFileInformationByHandleEx", BOOL, HANDLE, INT, LPVOID, DWORD)
get_console_mode = _kernel32("GetConsoleMode", BOOL, HANDLE, LPVOID)
set_console_mode = _kernel32("SetConsoleMode", BOOL, HANDLE, DWORD)
open_process = _kernel32("OpenProcess", HANDLE, DWORD, BOOL, DWORD)
query_memory = _kernel32("K32GetProcessMemoryInfo", BOOL, HANDLE, LPVOID, DWORD)
create_job = _kernel32("CreateJobObjectW", HANDLE, LPVOID, LPCWSTR)
set_job = _kernel32("SetInformationJobObject", BOOL, HANDLE, INT, LPVOID, DWORD)
query_job = _kernel32("QueryInformationJobObject", BOOL, HANDLE, INT, LPVOID, DWORD, LPVOID)
assign_to_job = _kernel32("AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
terminate_job = _kernel32("TerminateJobObject", BOOL, HANDLE, UINT)
# Returns 0, or an NTSTATUS.
resume_process = ctypes.WINFUNCTYPE(LONG, HANDLE)(("NtResumeProcess", ctypes.WinDLL("ntdll")))


@contextlib.contextmanager
def closing(handle: int) -> Iterator[int]:
    try:
        yield handle
    finally:
        close_handle(handle)
