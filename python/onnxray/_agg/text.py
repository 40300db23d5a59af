"""Text on its way from a file, and to a terminal or a CSV cell."""

import codecs

from .._native import Error

LOG_FORMAT = 1


def decoded(label: str, content: bytes) -> str:
    """With \\n ending each line."""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if wide else ("utf-8-sig", "cp1252"):
        try:
            if "\0" not in (text := content.decode(encoding)):
                return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
        except UnicodeDecodeError:
            continue
    raise Error(f"{label}: not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark")


def printable(value: object) -> str:
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else f"\\x{ord(c):02x}" for c in text)


def guarded(text: str) -> str:
    """For a CSV cell that no spreadsheet is to take for a formula."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + printable(text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
