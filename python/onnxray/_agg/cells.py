"""Has DuckDB spell a table's rows, as a sheet's XML or as CSV.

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
_MACROS = f"""
CREATE MACRO printable(x) AS if(regexp_matches(x, '{_CONTROL}'), array_to_string(
  [if(regexp_matches(c, '{_CONTROL}'),
      printf(if(unicode(c) < 256, '\\x%02x', '\\u%04x'), unicode(c)), c)
   FOR c IN regexp_extract_all(x, '(?s).')], ''), x);
CREATE MACRO fitted(x) AS if(length(x) > {_LONGEST_CELL}, left(x, {_LONGEST_CELL}) || '...', x);
CREATE MACRO xml_text(x) AS '<c t="inlineStr"><is><t>' || x || '</t></is></c>';
CREATE MACRO xml_escaped(x) AS regexp_replace(
  replace(replace(replace(fitted(x), '&', '&amp;'), '<', '&lt;'), '>', '&gt;'),
  '_(x[[:xdigit:]]{{4}}_)', '_x005F_\\1', 'g');
CREATE MACRO xml_number(x, style) AS CASE WHEN x IS NULL THEN '<c/>'
  WHEN isfinite(x) THEN concat('<c s="', style, '"><v>', x, '</v></c>')
  ELSE xml_text(x::VARCHAR) END;
CREATE MACRO csv_text(x) AS
  '"' || replace(regexp_replace(x, '^\\s*[-=+@]', '''\\0'), '"', '""') || '"'
"""


def prepare(database: Database) -> None:
    database.run(_MACROS)


def serial(moment: str) -> str:
    """Excel counts days from the end of 1899."""
    return f"(epoch({moment}) / 86400 + 25569)"


def _xml(column: Column, cell: str) -> str:
    if column.kind == "text":
        return f"coalesce(xml_text(xml_escaped({cell})), '<c/>')"
    if column.kind == "date":
        style = f"if({cell} = {cell}::DATE, {_STYLE['day']}, {_STYLE['moment']})"
        return f"xml_number({serial(cell)}, {style})"
    for each, pattern in _STYLE_OF_MEASURE.items():
        if pattern.match(column.measure):
            return f"xml_number({cell}, {_STYLE[each]})"
    style = (
        f"CASE WHEN {cell} = trunc({cell}) AND abs({cell}) < 1e15 THEN {_STYLE['whole']}"
        f" WHEN abs({cell}) BETWEEN 0.01 AND 1e15 THEN {_STYLE['fraction']}"
        f" ELSE {_STYLE['tiny']} END"
    )
    return f"xml_number({cell}, {style})"


def _csv(column: Column, cell: str) -> str:
    if column.kind == "text":
        return f"coalesce(csv_text({cell}), '')"
    needless = ".0" if column.kind == "number" else " 00:00:00"
    return f"coalesce(regexp_replace({cell}::VARCHAR, '{re.escape(needless)}$', ''), '')"


def _rows(
    database: Database, table: Table, spell: Callable[[Column, str], str], between: str
) -> Iterator[str]:
    inner, outer = [], []
    for place, column in enumerate(table.columns):
        safe = "printable(_x)" if column.kind == "text" else "_x"
        if column.spread:
            inner.append(f"[{safe} FOR _x IN {column.value}] AS _{place}")
            outer.append(
                f"array_to_string([{spell(column, '_x')} FOR _x IN _{place}], '{between}')"
            )
        else:
            inner.append(f"{safe.replace('_x', column.value)} AS _{place}")
            outer.append(spell(column, f"_{place}"))
    cells = f"SELECT {', '.join(inner)} FROM ({table.query})"
    return database.stream(f"SELECT concat_ws('{between}', {', '.join(outer)}) FROM ({cells})")


def xml_rows(database: Database, table: Table) -> Iterator[str]:
    """Text is an inline string, which no spreadsheet takes for a formula."""
    return _rows(database, table, _xml, "")


def csv_rows(database: Database, table: Table) -> Iterator[str]:
    return _rows(database, table, _csv, ",")
