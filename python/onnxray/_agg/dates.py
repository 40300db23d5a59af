"""Reads the time column in its many spellings, and refuses to guess between day and month."""

import collections
import contextlib
import csv
import datetime
import re

from .._native import Error
from .database import Database, literal, name

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+")
_CLOCK = re.compile(
    r"(?:t|,? +|_)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? *([ap]m)? *"
    r"(?:z|utc|gmt)?(?:([+-]\d\d):?(\d\d)?)?$"
)
# Numbers that stand for a time: where they begin and end, their origin, and their unit in seconds.
_COUNTS = (
    (3e4, 8e4, datetime.datetime(1899, 12, 30), 86400.0),
    (1e9, 5e9, datetime.datetime(1970, 1, 1), 1.0),
    (1e12, 5e12, datetime.datetime(1970, 1, 1), 0.001),
)
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?)?"


def _clock(text: str) -> tuple[str, datetime.timedelta]:
    """The text without its time of day, and that time, in UTC if it has an offset."""
    if not (found := _CLOCK.search(text)):
        return text, datetime.timedelta()
    hour, minute, second, half, hours_east, minutes_east = found.groups("")
    hours = int(hour) % 12 if half else int(hour)
    if half == "pm":
        hours += 12
    east = int(hours_east or 0) * 60 + int(hours_east[:1] + (minutes_east or "0"))
    seconds = float(second.replace(",", ".") or 0)
    clock = datetime.timedelta(hours=hours, minutes=int(minute) - east, seconds=seconds)
    return (text[: found.start()] if hours < 24 and int(minute) < 60 else ""), clock


def _fields(text: str) -> dict[str, tuple[str, str, str]]:
    """The year, month and day, for each order in which they might have been meant."""
    parts = re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    if len(parts) != 3:
        return {}
    first, second, third = parts
    if len(first) == 4 and first.isdigit():
        return {"": (first, second, third)}
    if first.isalpha():
        return {"": (third, first, second)}
    if second.isalpha() or "." in text:
        return {"": (third, second, first)}
    return {"dmy": (third, second, first), "mdy": (third, first, second)}


def _day(year: str, month: str, day: str) -> datetime.datetime:
    named = [at for at, each in enumerate(_MONTHS, 1) if len(month) > 2 and each.startswith(month)]
    years = {2: 2000 + int(year), 4: int(year)}.get(len(year), 0)
    return datetime.datetime(years, named[0] if named else int(month), int(day))


def readings(text: str) -> dict[str, datetime.datetime]:
    """Returns the possible dates, keyed by "dmy" or "mdy", or by "" if the order is certain."""
    text, found = " ".join(text.split()), {}
    with contextlib.suppress(ValueError, OverflowError):
        number = float(text.replace(",", "."))
        for least, most, origin, unit in _COUNTS:
            if least <= number < most:
                return {"": origin + datetime.timedelta(seconds=round(number * unit))}
    with contextlib.suppress(ValueError, OverflowError):
        moment = datetime.datetime.fromisoformat(text)
        return {"": moment.replace(tzinfo=None) - (moment.utcoffset() or datetime.timedelta())}
    rest, clock = _clock(_WEEKDAY.sub("", text.lower()))
    for order, fields in _fields(rest).items():
        with contextlib.suppress(ValueError, OverflowError):
            found[order] = _day(*fields) + clock
    return found


def _parse_log_dates(
    label: str, texts: list[str], order: str | None
) -> dict[str, datetime.datetime]:
    """Parses a log's dates. An unambiguous one decides the order of day and month for all."""
    options = {text: readings(text) for text in texts}
    shown = {next(iter(each)) for each in options.values() if len(each) == 1} - {""}
    order = shown.pop() if len(shown) == 1 else order
    for text, each in options.items():
        if not each:
            raise Error(f"{label}: {text[:60]!r} is not a date")
        if len(set(each.values())) > 1 and not order:
            raise Error(
                f"{label}: {text!r} may be {each['dmy']:%-d %B} or {each['mdy']:%-d %B}; "
                "say which with --date-order dmy or --date-order mdy"
            )
    return {text: each.get(order or "") or min(each.values()) for text, each in options.items()}


def tabulate(database: Database, labels: list[str], time: str, order: str | None) -> None:
    """Makes the table ``dates``: the ``_moment`` for each ``_log`` and ``_text``."""
    database.run(
        f"""CREATE TABLE dates AS SELECT *,
              if(regexp_full_match(_text, '{_ISO}'), try_cast(_text AS TIMESTAMP), NULL) AS _moment
            FROM (SELECT DISTINCT _log, {name(time)} AS _text FROM cells) WHERE trim(_text) <> ''"""
    )
    others = collections.defaultdict(list)
    for log, text in database.run(
        "SELECT _log, _text FROM dates WHERE _moment IS NULL ORDER BY ALL"
    ):
        others[log].append(text)
    if not others:
        return
    path = database.scratch / "dates"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        for log, texts in others.items():
            writer.writerows(
                (log, *each) for each in _parse_log_dates(labels[log], texts, order).items()
            )
    database.run(
        f"DELETE FROM dates WHERE _moment IS NULL; COPY dates FROM {literal(path)}"
        " (AUTO_DETECT false, HEADER false)"
    )


def span(flag: str, text: str) -> tuple[datetime.datetime, datetime.datetime]:
    """The first and last moments of a date that the user typed, with or without a time."""
    found = set(readings(text).values())
    if len(found) != 1:
        raise Error(f"{flag} takes a date as 2026-04-03 or 2026-04-03T21:00:00, not {text!r}")
    length = datetime.timedelta(seconds=1) if ":" in text else datetime.timedelta(days=1)
    return min(found), min(found) + length - datetime.timedelta.resolution
