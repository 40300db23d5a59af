"""Decodes text files, and formats values for a terminal, a CSV cell or JSON."""

import io
import math
import re
import sys
from typing import Any

from ._native import Error

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# Ranges for a regular expression, here or in DuckDB: the control characters and those that reorder
# a line, as in the C library, and the two that XML cannot hold.
UNPRINTABLE = "\\x00-\\x1f\\x7f-\\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff"
# A surrogate stands for a byte of a file's name that is not UTF-8.
_ESCAPED = re.compile(f"[{UNPRINTABLE}\ud800-\udfff]")


def decoded(label: str, content: bytes) -> str:
    """Returns a file's text, with \\n ending each line."""
    # Imported here, since most commands read no text file.
    import charset_normalizer

    # An empty sample turns off the guessing by letter frequencies, which takes some valid UTF-8 for
    # Windows-1252. A byte-order mark then decides, or else the first encoding that fits.
    match = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in str(match):
        raise Error(f"{label}: not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark")
    return io.IncrementalNewlineDecoder(None, translate=True).decode(str(match), final=True)


def _escape(found: re.Match[str]) -> str:
    point = ord(found[0])
    return f"\\x{point:02x}" if point < 0x100 else f"\\u{point:04x}"


def printable(value: object) -> str:
    """One line that cannot steer a terminal."""
    return _ESCAPED.sub(_escape, str(value))


def csv_cell(value: object) -> str:
    """Empty for None. Text is printable, and no spreadsheet takes it for a formula."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    looks_like_formula = value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{printable(value)}" if looks_like_formula else printable(value)


def for_json(value: Any) -> Any:
    """As the native commands write numbers: None for NaN, and the largest for an infinity."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else math.copysign(sys.float_info.max, value)
    return value


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
