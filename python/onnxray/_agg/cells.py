"""Formats a table's rows in DuckDB, as a sheet's XML or as CSV.

Python takes some 7 microseconds to write a cell through XlsxWriter, and the views of 100,000 rows
have ten million.
"""

import re
from collections.abc import Callable, Iterator

from .._text import UNPRINTABLE
from .database import Database
from .table import Column, Table

# A cell's style is its format's place here, counted from 1.
NUMBER_FORMATS = {
    "whole": "#,##0",
    "fraction": "#,##0.000",
    "tiny": "0.00E+00",
    "ratio": "0.00",
    "seconds": "[<0.001]0.00E+00;#,##0.0000",
    "day": "yyyy-mm-dd",
    "moment": "yyyy-mm-dd hh:mm:ss",
}
_STYLE = {each: place for place, each in enumerate(NUMBER_FORMATS, 1)}
_STYLE_OF_MEASURE = {
    "tiny": re.compile(r"disc.*_(abs|rel)$"),
    "ratio": re.compile("speedup"),
    "seconds": re.compile("time_"),
    "whole": re.compile("n_model|n_node|op_onnx_"),
}
# Excel takes 32,767 units of UTF-16, and a character may be two.
_LONGEST_CELL = 16_000
_CONTROL = f"[{UNPRINTABLE}]"
_NOT_FINITE = re.compile(r'<c s="\d+"><v>(-?(?:inf|nan))</v></c>')
_MACROS = f"""
CREATE MACRO printable(x) AS if(regexp_matches(x, '{_CONTROL}'), array_to_string(
  [if(regexp_matches(c, '{_CONTROL}'),
      printf(if(unicode(c) < 256, '\\x%02x', '\\u%04x'), unicode(c)), c)
   FOR c IN regexp_extract_all(x, '(?s).')], ''), x);
CREATE MACRO fitted(x) AS if(length(x) > {_LONGEST_CELL}, left(x, {_LONGEST_CELL}) || '...', x);
CREATE MACRO xml_escaped(x) AS regexp_replace(
  replace(replace(replace(fitted(x), '&', '&amp;'), '<', '&lt;'), '>', '&gt;'),
  '_(x[[:xdigit:]]{{4}}_)', '_x005F_\\1', 'g');
CREATE MACRO csv_text(x) AS
  '"' || replace(regexp_replace(x, '^\\s*[-=+@]', '''\\0'), '"', '""') || '"'
"""


def prepare(database: Database) -> None:
    database.run(_MACROS)


def serial(moment: str) -> str:
    """Excel counts days from the end of 1899."""
    return f"(epoch({moment}) / 86400 + 25569)"


def _inline(text: str) -> str:
    return f'<c t="inlineStr"><is><t>{text}</t></is></c>'


def _xml(column: Column, cell: str) -> str:
    named = (each for each, pattern in _STYLE_OF_MEASURE.items() if pattern.match(column.measure))
    if column.kind == "date":
        style = f"' || if({cell} = {cell}::DATE, {_STYLE['day']}, {_STYLE['moment']}) || '"
        cell = serial(cell)
    elif known := next(named, None):
        style = str(_STYLE[known])
    else:
        style = (
            f"' || CASE WHEN {cell} = trunc({cell}) AND abs({cell}) < 1e15 THEN {_STYLE['whole']}"
            f" WHEN abs({cell}) BETWEEN 0.01 AND 1e15 THEN {_STYLE['fraction']}"
            f" ELSE {_STYLE['tiny']} END || '"
        )
    return f"""coalesce('<c s="{style}"><v>' || {cell} || '</v></c>', '<c/>')"""


def _csv(column: Column, cell: str) -> str:
    needless = ".0" if column.kind == "number" else " 00:00:00"
    return f"coalesce(regexp_replace({cell}::VARCHAR, '{re.escape(needless)}$', ''), '')"


def _rows(
    database: Database, table: Table, text: str, number: Callable[[Column, str], str], between: str
) -> Iterator[str]:
    """Yields each row as one string.

    ``text`` is the SQL that formats the text ``_x``. It is slow to plan, so it is applied once, to
    a list of all the text cells.
    """
    inner, texts, taken = [], ["[]::VARCHAR[]"], 0
    outer: list[str] = []
    for place, column in enumerate(table.columns):
        if column.kind == "text":
            texts.append(column.value if column.spread else f"[{column.value}]")
            first, taken = taken + 1, taken + len(column.heads)
            outer += (f"_texts[{at}]" for at in range(first, taken + 1))
            continue
        inner.append(f"{column.value} AS _{place}")
        if column.spread:
            outer.append(
                f"array_to_string([{number(column, '_x')} FOR _x IN _{place}], '{between}')"
            )
        else:
            outer.append(number(column, f"_{place}"))
    safe = f"[printable(_x) FOR _x IN list_concat({', '.join(texts)}, [])]"
    inner.append(f"[{text} FOR _x IN {safe}] AS _texts")
    cells = f"SELECT {', '.join(inner)} FROM ({table.query})"
    return database.stream(f"SELECT concat_ws('{between}', {', '.join(outer)}) FROM ({cells})")


def xml_rows(database: Database, table: Table) -> Iterator[str]:
    """Yields rows of XML. Text and infinities are inline strings, so never formulas."""
    text = f"""coalesce('{_inline("' || xml_escaped(_x) || '")}', '<c/>')"""
    for row in _rows(database, table, text, _xml, ""):
        odd = "inf</v>" in row or "nan</v>" in row
        yield _NOT_FINITE.sub(_inline(r"\1"), row) if odd else row


def csv_rows(database: Database, table: Table) -> Iterator[str]:
    return _rows(database, table, "coalesce(csv_text(_x), '')", _csv, ",")
