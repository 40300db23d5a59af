"""How a process learns that it should stop."""

import concurrent.futures
import contextlib
import math
import os
import signal
import socket
import sys
import threading
import time
from typing import TypeVar

_Result = TypeVar("_Result")

if sys.platform == "win32":
    STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
else:
    STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# On Windows, Ctrl-C does not interrupt the wait for another thread, so no wait is longer than this.
LONGEST_WAIT_SECONDS = 0.1


def result_of(future: concurrent.futures.Future[_Result], seconds: float = math.inf) -> _Result:
    """``future.result(seconds)``, but Ctrl-C interrupts it on every system."""
    deadline = time.monotonic() + seconds
    while not concurrent.futures.wait([future], LONGEST_WAIT_SECONDS).done:
        if time.monotonic() > deadline:
            raise TimeoutError
    return future.result()


def _exit_at_end_of(channel: socket.socket) -> None:
    # Peeking leaves each request to the main thread, which gets the pause to read it.
    with contextlib.suppress(OSError):
        while channel.recv(1, socket.MSG_PEEK):
            time.sleep(LONGEST_WAIT_SECONDS)
    os._exit(0)


def exit_with_parent(channel: int) -> None:
    """Ends this process once the parent's end of the channel closes, even if the main thread hangs.

    On Windows the parent's job object does that.
    """
    if sys.platform != "win32":
        watched = socket.socket(fileno=os.dup(channel))
        threading.Thread(target=_exit_at_end_of, args=[watched], daemon=True).start()
