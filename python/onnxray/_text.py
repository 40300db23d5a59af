"""Text on its way from a file, and values on theirs to a terminal, a CSV cell or JSON."""

import codecs
import io
import math
import re
import sys
from typing import Any

from ._native import Error

# Ranges for a regular expression, here or in DuckDB: the control characters and those that reorder
# a line, as in the C library, and the two that XML cannot hold.
UNPRINTABLE = "\\x00-\\x1f\\x7f-\\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff"
# A surrogate stands for a byte of a file's name that is not UTF-8.
_ESCAPED = re.compile(f"[{UNPRINTABLE}\ud800-\udfff]")


def decoded(label: str, content: bytes) -> str:
    """With \\n ending each line."""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if wide else ("utf-8-sig", "cp1252"):
        try:
            if "\0" not in (text := content.decode(encoding)):
                return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
        except UnicodeDecodeError:
            continue
    raise Error(f"{label}: not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark")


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
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)


def for_json(value: Any) -> Any:
    """As the native commands write numbers: None for NaN, and the largest for an infinity."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else math.copysign(sys.float_info.max, value)
    return value


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
