"""What the ``returncode`` of a process says about its end."""

import signal
import sys

if sys.platform == "win32":
    # An exception that nothing handles becomes the status. Errors have both top bits set.
    _FIRST_ERROR = 0xC0000000
    _NO_MEMORY = (0xC0000017, 0xC000012D)
    _EXCEPTIONS = {
        0xC0000005: "Access violation",
        0xC0000006: "In-page error",
        0xC000001D: "Illegal instruction",
        0xC0000094: "Division by zero",
        0xC00000FD: "Stack overflow",
        0xC0000135: "A DLL was not found",
        0xC000013A: "Interrupted",
        0xC0000374: "Heap corruption",
        0xC0000409: "Aborted",
    }

    def cause_of_death(status: int) -> str | None:
        """Names what ended the process, or returns None if it exited."""
        if status < _FIRST_ERROR:
            return None
        name = f" ({_EXCEPTIONS[status]})" if status in _EXCEPTIONS else ""
        return f"exception 0x{status:08X}{name}"

    def suggests_lack_of_memory(status: int) -> bool:
        return status in _NO_MEMORY

else:

    def cause_of_death(status: int) -> str | None:
        """Names what ended the process, or returns None if it exited."""
        return f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else None

    def suggests_lack_of_memory(status: int) -> bool:
        return status == -signal.SIGKILL
