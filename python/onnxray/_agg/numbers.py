"""Finds the columns of numbers, and whether each log's decimal mark is a comma or a point."""

from collections.abc import Collection

from .._native import Error
from .database import Database, literals, name, names

NOTHING = ("", "-", "#n/a", "n/a", "na", "nan", "null")
_BARE = r"regexp_replace(lower({}), '[\s\x{{a0}}\x{{202f}}''\x{{2019}}]', '', 'g')"
_SHAPE = r"[-+]?(\d*|[1-9]\d?\d?([{group}]\d\d\d)+)([{mark}]\d*)?(e[-+]?\d+)?"


def _reading(text: str, mark: str, group: str) -> str:
    shape = _SHAPE.format(mark=mark, group=group)
    plain = f"replace(replace({text}, '{group}', ''), '{mark}', '.')"
    return f"try_cast(if(regexp_full_match({text}, '{shape}|[-+]?inf(inity)?'), {plain}, '') AS DOUBLE)"


def _readings(cell: str) -> tuple[str, str]:
    """With a decimal point, and with a decimal comma. NULL where that makes no number."""
    text = _BARE.format(f"replace({cell}, '\u2212', '-')")
    return _reading(text, ".", ","), _reading(text, ",", ".")


def _comma_logs(database: Database, labels: list[str], mark: str | None) -> list[int]:
    """1,234 is settled by the log's other numbers, or else by the user."""
    found = []
    for log, points, commas, column, text in database.run(
        """SELECT _log, bool_or(comma IS NULL), bool_or(point IS NULL),
                  arg_max(_column, _text LIKE '%,%') FILTER (point <> comma),
                  arg_max(_text, _text LIKE '%,%') FILTER (point <> comma)
           FROM readings GROUP BY _log ORDER BY _log"""
    ):
        open_question = text and points == commas and (commas or "," in text)
        if open_question and not mark:
            raise Error(
                f"{labels[log]}: {column} has {text!r}, whose mark may be decimal or for "
                "thousands; say which with --decimal comma or --decimal point"
            )
        found += [log] * (mark == "comma" if open_question else commas)
    return found


def expressions(
    database: Database,
    labels: list[str],
    columns: list[str],
    needed: Collection[str],
    mark: str | None,
) -> dict[str, str]:
    """How to read each of the columns that holds numbers. Those ``needed`` must."""
    plain = {each: f"nullif(try_cast({name(each)} AS DOUBLE), 'nan')" for each in columns}
    if not columns:
        return plain
    odd = database.first(
        "SELECT count(COLUMNS(*)) > count(try_cast(COLUMNS(*) AS DOUBLE))"
        f" FROM (SELECT {names(columns)} FROM cells)"
    )
    if not (doubtful := [each for each, is_odd in zip(columns, odd, strict=True) if is_odd]):
        return plain

    def define(chosen: list[str]) -> None:
        point, comma = _readings("_text")
        database.run(
            f"""CREATE OR REPLACE VIEW readings AS SELECT *, {point} AS point, {comma} AS comma
                FROM (SELECT _log, {names(chosen)} FROM cells)
                UNPIVOT (_text FOR _column IN ({names(chosen)}))
                WHERE lower(trim(_text)) NOT IN ({literals(NOTHING)}, 'none')"""
        )

    define(doubtful)
    for column, log, text in database.run(
        "SELECT _column, min(_log), arg_min(_text, _log) FROM readings"
        " WHERE point IS NULL AND comma IS NULL GROUP BY ALL ORDER BY ALL"
    ):
        if column.lower() in needed:
            raise Error(f"{labels[log]}: {column} has {text[:60]!r}, which is not a number")
        del plain[column]
    if not plain.keys() & doubtful:
        return plain
    define(list(plain))
    with_commas = f"_log IN (-1, {literals(_comma_logs(database, labels, mark))})"

    def careful(column: str) -> str:
        point, comma = _readings(name(column))
        return f"coalesce(if({with_commas}, {comma}, {point}), {point}, {comma})"

    return {each: careful(each) for each in plain}
