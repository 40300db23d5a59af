"""Reads the cells of a table as numbers, with a decimal point or a decimal comma."""

import contextlib
import math
import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from .answers import Array, UnreadableError, shortened
from .request import Slot

MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null"}
_WORDS = {"true": "1", "false": "0", **{word: word for word in ("inf", "+inf", "-inf")}}
_WORDS |= {f"{word}inity": word for word in _WORDS if "inf" in word}


def _spelling(mark: str, separators: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{separators}' \xa0\u202f\u2019])\d{{3}}((?P=gap)\d{{3}})*"
    return re.compile(rf"[+-]?(({grouped}|\d+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?", re.ASCII)


# For each decimal mark, how a number may be written.
_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def _readings(cell: str) -> dict[str, str]:
    """For each decimal mark with which the cell is a number, that number as Python writes it."""
    text = cell.strip().lower().replace("\u2212", "-")
    if text in _WORDS:
        return dict.fromkeys(_SPELLINGS, _WORDS[text])
    return {
        mark: (text.replace(found["gap"], "") if found["gap"] else text).replace(",", ".")
        for mark, spelling in _SPELLINGS.items()
        if (found := spelling.fullmatch(text))
    }


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def is_text(cell: str) -> bool:
    return not is_missing(cell) and not is_number(cell)


def proven_mark(cell: str) -> str | None:
    """The decimal mark, if the cell is a number with that one only."""
    readings = _readings(cell) if "." in cell or "," in cell else {}
    return next(iter(readings)) if len(readings) == 1 else None


def plain(cell: str, mark: str | None) -> str:
    """The cell as Python writes numbers. `mark` settles 1,234 and 1.234; None is unknown."""
    if is_missing(cell):
        return "nan"
    readings = _readings(cell)
    if not readings:
        raise UnreadableError(f"'{shortened(cell, 40)}' is not a number")
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    if not mark:
        choices = " or ".join(readings.values())
        raise UnreadableError(f"'{cell}' may be {choices}; drop the mark or add a fourth decimal")
    return readings[mark]


def most_decimals(numbers: Sequence[str]) -> float:
    """Of plain numbers; infinite if one has an exponent."""
    text = " ".join(numbers).lower()
    if re.search(r"[\d.]e", text):
        return math.inf
    return max(map(len, re.findall(r"\.(\d*)", text)), default=0)


def _whole(cell: str, mark: str | None, slot: Slot) -> int:
    number = Decimal(plain(cell, mark))
    if number.is_nan():
        raise UnreadableError(f"the value is missing, and {slot.type} has no NaN")
    limits = np.iinfo(slot.dtype) if slot.is_integer else None
    low, high = (limits.min, limits.max) if limits else (0, 1)
    if not low <= number <= high or number != int(number):
        raise UnreadableError(f"{slot.type} cannot hold '{shortened(cell, 40)}'")
    return int(number)


def numbers(cells: Sequence[str], mark: str | None, slot: Slot) -> tuple[Array, dict[int, str]]:
    """The cells' values, and what is wrong with each cell that has none."""
    dtype = np.dtype(np.float64) if slot.is_float else slot.dtype
    text = "\0".join(cells)
    # Most cells need no more than Python's own parser, which would also take 1_000.
    is_simple = "_" not in text and (mark == "." or "." not in text)
    quick = text.replace(",", ".").split("\0") if mark == "," else cells
    if is_simple and slot.type != "bool":
        with contextlib.suppress(ValueError, OverflowError):
            return np.array(list(map(float if slot.is_float else int, quick)), dtype), {}

    def value(index: int) -> float:
        if not slot.is_float:
            return _whole(cells[index], mark, slot)
        try:
            return float(quick[index] if is_simple else plain(cells[index], mark))
        except ValueError:
            return float(plain(cells[index], mark))

    values, errors = np.zeros(len(cells), dtype), {}
    for index in range(len(cells)):
        try:
            values[index] = value(index)
        except UnreadableError as error:
            errors[index] = str(error)
    return values, errors


def json_numbers(cells: Sequence[str], slot: Slot) -> tuple[Array, dict[int, str]]:
    """As `numbers`, where a point is the only mark."""
    values, errors = numbers(cells, ".", slot)
    for index, cell in enumerate(cells):
        if "," in cell:
            errors[index] = f"'{shortened(cell, 40)}' is not a number"
    return values, errors
