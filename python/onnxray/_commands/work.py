"""What surrounds a command's work in other libraries: their noise, a meter, and Ctrl-C."""

import contextlib
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator

from .._os.console import is_terminal
from .._os.signals import STOP_SIGNALS
from .meter import Meter


@contextlib.contextmanager
def libraries_hushed(verbose: int) -> Iterator[None]:
    """They print and warn a great deal, and standard output is for results."""
    before = logging.root.manager.disable
    if not verbose and not is_terminal(sys.stderr):
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    with contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings():
        if not verbose:
            warnings.showwarning = lambda *args, **kwargs: None
            logging.disable(logging.CRITICAL)
        try:
            yield
        finally:
            logging.disable(before)


@contextlib.contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """The work removes its temporary files, and then the signal takes its course.

    A library may swallow the interruption or turn it into an error of its own, which must not pass
    for a verdict on the model. A second signal does not wait.
    """
    caught: list[int] = []

    def catch(number: int, frame: object) -> None:
        caught.append(number)
        signal.signal(number, signal.SIG_DFL)
        raise KeyboardInterrupt

    heeded = [each for each in STOP_SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
    before = {each: signal.signal(each, catch) for each in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


@contextlib.contextmanager
def working(words: str, verbose: int) -> Iterator[Meter]:
    with _unwinding_on_signals(), Meter(words) as meter, libraries_hushed(verbose):
        yield meter
