"""Telling a machine that is short of memory, disk or threads from a model that fails."""

from . import _native
from ._native import ResourceError
from ._text import first_line

_LONGEST_SIGN = 300


def _sign_of_shortage(error: BaseException) -> str | None:
    """The line of its message that tells of one."""
    for line in f"{type(error).__name__}: {error}".replace("\0", " ").splitlines():
        if _native.tells_of_shortage(line.encode(errors="replace")):
            return line.strip(": ")[:_LONGEST_SIGN]
    # An extension module that gets no memory as it loads is left half imported.
    if type(error) in (ImportError, SystemError) and _native.address_space_is_limited():
        return f"{type(error).__name__}: {first_line(error)}"
    return None


def raise_if_short(error: BaseException) -> None:
    """Raises ResourceError if the machine caused ``error``. Call it before blaming a model."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ResourceError):
            raise ResourceError(*cause.args) from error
        if sign := _sign_of_shortage(cause):
            limits = _native.describe_limits()
            raise ResourceError(f"short of memory, disk or threads ({sign}); {limits}") from error
        cause = cause.__cause__
