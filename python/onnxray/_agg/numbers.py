"""Finds the columns of numbers, and whether each log's decimal mark is a comma or a point."""

import itertools
import re
from collections.abc import Collection

from .._native import Error
from .database import Database, literals, name, names

NOTHING = ("", "-", "#n/a", "n/a", "na", "nan", "-nan", "null")
_MEASURE = re.compile("time_|disc|peak_|mem")
_BARE = r"regexp_replace(lower({}), '[\s\x{{a0}}\x{{202f}}''\x{{2019}}]', '', 'g')"
_SHAPE = r"[-+]?(\d*|[1-9]\d?\d?([{group}]\d\d\d)+)([{mark}]\d*)?(e[-+]?\d+)?"


def _reading(text: str, mark: str, group: str) -> str:
    shape = _SHAPE.format(mark=mark, group=group)
    plain = f"replace(replace({text}, '{group}', ''), '{mark}', '.')"
    fits = f"regexp_full_match({text}, '{shape}|[-+]?inf(inity)?')"
    return f"try_cast(if({fits}, {plain}, '') AS DOUBLE)"


def _readings(cell: str) -> tuple[str, str]:
    """Returns SQL that parses a cell with a decimal point, and with a comma; NULL if invalid."""
    text = _BARE.format(f"replace({cell}, '\u2212', '-')")
    return _reading(text, ".", ","), _reading(text, ",", ".")


def _comma_logs(
    database: Database,
    labels: list[str],
    done: list[str],
    needed: Collection[str],
    mark: str | None,
) -> dict[str, list[int] | None]:
    """Returns, for each column, the logs with decimal commas; None if it has lists, as 2,3.

    1,234 is settled by the other numbers of its column, or of its log, or else by the user.
    """
    found: dict[str, list[int] | None] = {}
    for log, column, points, commas, any_points, any_commas, text in database.run(
        """SELECT _log, _column, bool_or(comma IS NULL) AS p, bool_or(point IS NULL) AS c,
                  bool_or(p) OVER (PARTITION BY _log), bool_or(c) OVER (PARTITION BY _log),
                  arg_max(_text, _text LIKE '%,%') FILTER (point <> comma)
           FROM readings GROUP BY _log, _column ORDER BY _log, _column"""
    ):
        if column in done:
            continue
        if commas and any_points and not (column.lower() in needed or _MEASURE.match(column)):
            found[column] = None
        if points == commas:
            points, commas = any_points, any_commas
        if (logs := found.setdefault(column, [])) is None:
            continue
        ambiguous = text and points == commas and (commas or "," in text)
        if ambiguous and not mark:
            raise Error(
                f"{labels[log]}: {column} has {text!r}, whose mark may be decimal or for "
                "thousands; say which with --decimal comma or --decimal point"
            )
        has_decimal_commas = mark == "comma" if ambiguous else commas
        if has_decimal_commas:
            logs.append(log)
    return found


def without_nan(database: Database, columns: list[str]) -> dict[str, str]:
    """Returns SQL that turns NaN into NULL, for each of these columns that has a NaN."""
    chosen = f"(SELECT {names(['_log', *columns])} FROM cells)"
    _, *found = database.first(f"SELECT bool_or(isnan(COLUMNS(*)::DOUBLE)) FROM {chosen}")
    return {x: f"nullif({name(x)}, 'nan')" for x in itertools.compress(columns, found)}


def expressions(
    database: Database,
    labels: list[str],
    columns: list[str],
    done: list[str],
    needed: Collection[str],
    mark: str | None,
) -> dict[str, str]:
    """Returns the SQL that parses each text column that holds numbers.

    Those in ``needed`` must hold numbers. Those in ``done`` are numbers already.
    """
    plain = {each: f"nullif(try_cast({name(each)} AS DOUBLE), 'nan')" for each in columns}
    if not columns:
        return plain
    odd = database.first(
        "SELECT count(COLUMNS(*)) > count(try_cast(COLUMNS(*) AS DOUBLE))"
        f" FROM (SELECT {names(columns)} FROM cells)"
    )
    if not (unparsed := [each for each, is_odd in zip(columns, odd, strict=True) if is_odd]):
        return plain

    def define(chosen: list[str]) -> None:
        point, comma = _readings("_text")
        texts = ", ".join(f"{each}::VARCHAR AS {each}" for each in map(name, chosen))
        database.run(
            f"""CREATE OR REPLACE VIEW readings AS SELECT *, {point} AS point, {comma} AS comma
                FROM (SELECT _log, {texts} FROM cells)
                UNPIVOT (_text FOR _column IN ({names(chosen)}))
                WHERE lower(trim(_text)) NOT IN ({literals(NOTHING)}, 'none')"""
        )

    define(unparsed)
    for column, log, text in database.run(
        "SELECT _column, min(_log), arg_min(_text, _log) FROM readings"
        " WHERE point IS NULL AND comma IS NULL GROUP BY ALL ORDER BY ALL"
    ):
        if column.lower() in needed:
            raise Error(f"{labels[log]}: {column} has {text[:60]!r}, which is not a number")
        del plain[column]
    if not plain.keys() & unparsed:
        return plain
    define([*plain, *done])
    for column, logs in _comma_logs(database, labels, done, needed, mark).items():
        if logs is None:
            del plain[column]
        elif logs or column in unparsed:
            point, comma = _readings(name(column))
            usual = f"if(_log IN ({literals([-1, *logs])}), {comma}, {point})"
            plain[column] = f"coalesce({usual}, {point}, {comma})"
    return plain
