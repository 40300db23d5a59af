"""A line for each job that ends, and on a terminal a bar that keeps moving."""

import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator

from .._os.console import is_terminal
from .._text import printable
from .rows import Row, reason

_BAR = 24


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


class _Progress:
    def __init__(self, done: int, total: int) -> None:
        self.before, self.done, self.total, self.wrong = done, done, total, 0
        self.start, self.lock = time.monotonic(), threading.Lock()
        self.live = is_terminal(sys.stderr)

    def _bar(self) -> str:
        spent, ended = time.monotonic() - self.start, self.done - self.before
        bar = "#" * (_BAR * self.done // self.total)
        line = f"[{bar:.<{_BAR}}] {self.done}/{self.total}, {self.wrong} not ok, {clock(spent)}"
        line += f", about {clock(spent / ended * (self.total - self.done))} left" if ended else ""
        return line[: shutil.get_terminal_size().columns - 1]

    def draw(self, above: str = "", bar: bool = True) -> None:
        with self.lock:
            text = above
            if self.live:
                text = f"\r\033[K{above}{self._bar() if bar else ''}"
            print(text, end="", file=sys.stderr, flush=True)

    def ended(self, label: str, row: Row) -> None:
        self.done += 1
        self.wrong += row["verdict"] != "ok"
        place = f"{self.done:{len(str(self.total))}}/{self.total}"
        words = ": ".join(filter(None, [label, reason(row)[:100]]))
        self.draw(
            f"{place} {row['verdict']:9} {row.get('time_job', 0):6.1f} s  {printable(words)}\n"
        )


@contextlib.contextmanager
def reporting(done: int, total: int) -> Iterator[Callable[[str, Row], None]]:
    progress, over = _Progress(done, total), threading.Event()

    def tick() -> None:
        while progress.live and not over.wait(1):
            progress.draw()

    (ticker := threading.Thread(target=tick)).start()
    try:
        yield progress.ended
    finally:
        over.set()
        ticker.join()
        progress.draw(bar=False)
