"""One line on a terminal that says what a long job is doing, and for how long."""

import sys
import threading
import time
from typing import Self

from .._os.console import is_terminal

_CLEAR = "\r\033[K"


def _a_library_shows_a_bar() -> bool:
    """The hub does while it downloads, on the same line."""
    bar = getattr(sys.modules.get("tqdm.std"), "tqdm", None)
    return bool(getattr(bar, "_instances", None))


class Meter:
    """A step of under a second shows nothing while it runs."""

    def __init__(self, words: str) -> None:
        # An export swaps sys.stderr for something that holds back what it is given.
        self._stream = sys.stderr
        self._words, self._start, self._drawn = words, time.monotonic(), False
        self._lock, self._over = threading.Lock(), threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def _write(self, text: str, stays: bool) -> None:
        with self._lock:
            print(_CLEAR * self._drawn + text, end="", file=self._stream, flush=True)
            self._drawn = not stays

    def _tick(self) -> None:
        while is_terminal(self._stream) and not self._over.wait(1):
            if not _a_library_shows_a_bar():
                seconds = time.monotonic() - self._start
                self._write(f"{self._words}, {seconds:.0f} s\r", stays=False)

    def step(self, words: str, seconds: float | None = None) -> None:
        """Told of a step as it starts. One that also tells its ``seconds`` leaves a line."""
        if seconds is not None:
            self._write(f"{words}: {seconds:.1f} s\n", stays=True)
        self._words, self._start = words if seconds is None else "working", time.monotonic()

    def __enter__(self) -> Self:
        self._ticker.start()
        return self

    def __exit__(self, *failure: object) -> None:
        self._over.set()
        self._ticker.join()
        self._write("", stays=True)
