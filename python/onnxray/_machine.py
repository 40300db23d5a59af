"""Telling a machine that is short of memory, disk or threads from a model that fails."""

from . import _native
from ._native import ResourceError
from ._text import first_line


def raise_if_short(error: BaseException) -> None:
    """Raises ResourceError if the machine caused ``error``. Call it before blaming a model."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ResourceError):
            raise ResourceError(*cause.args) from error
        words = f"{type(cause).__name__}: {cause}".replace("\0", " ")
        if _native.tells_of_shortage(words.encode(errors="replace")):
            reason = first_line(cause)
            raise ResourceError(f"out of memory, disk or threads: {reason}") from error
        cause = cause.__cause__
