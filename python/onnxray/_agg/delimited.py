"""Reads CSV logs with DuckDB, and reports a bad row by its log and line.

Logs that share a header are staged as one file, which DuckDB reads far quicker than many. Each
staged line starts with two more cells: the number of its log, and its own number in that log.
"""

import dataclasses
import pathlib
import re
from collections.abc import Collection, Iterable, Iterator

import duckdb

from .._native import Error
from .columns import normalized
from .database import Database, literal, name

# A traceback fits, and a quotation mark that is never closed does not swallow a large file.
LONGEST_LINE = 2_000_000
_TITLE_LINES = 50
# A row may end in a few empty cells that the header does not have.
_SPARE = [f"_spare{number}" for number in range(4)]
_DIALECT = f"""header = false, hive_partitioning = false, quote = '"', escape = '"', comment = '',
    max_line_size = {LONGEST_LINE}, buffer_size = {2 * LONGEST_LINE}"""
_REJECTED = {
    "TOO MANY COLUMNS": " has more cells than the header",
    "UNQUOTED VALUE": ": a quotation mark is out of place",
    "LINE SIZE OVER MAXIMUM": " is longer than 2 MB, or a quotation mark in it is never closed",
}


@dataclasses.dataclass(frozen=True)
class Header:
    line: str
    delimiter: str
    cells: tuple[str, ...]


@dataclasses.dataclass
class CsvLog:
    """``body`` is the text below the header. ``header_line`` counts from 1."""

    header: Header
    header_line: int
    body: str


class Sniffer:
    """Asks DuckDB for the delimiter and cells of a header, once for all the logs that share it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._seen: dict[str, Header | None] = {}

    def _sniff(self, line: str) -> Header | None:
        path = self._database.scratch / "header"
        path.write_text(f"{line}\n", encoding="utf-8", newline="")
        arguments = f"{literal(path)}, all_varchar = true, {_DIALECT}"
        try:
            [(delimiter,)] = self._database.run(f"SELECT Delimiter FROM sniff_csv({arguments})")
            cells = self._database.first(f"FROM read_csv({arguments})")
        except duckdb.InvalidInputException:
            # A title need not be valid CSV.
            return None
        return Header(line, delimiter, tuple(cell or "" for cell in cells))

    def header(self, line: str) -> Header | None:
        if line not in self._seen:
            self._seen[line] = self._sniff(line)
        return self._seen[line]


def split(sniffer: Sniffer, label: str, text: str, time: str) -> CsvLog:
    """Finds the header: of the first lines that name the time column, the one with most cells."""
    lines = text.split("\n", _TITLE_LINES)
    mention = re.compile(r"[\s_]+".join(map(re.escape, normalized(time).split("_"))) + r"(?!\w)")
    candidates = {}
    for number, line in enumerate(lines[:_TITLE_LINES], 1):
        header = sniffer.header(line) if mention.search(line.lower()) else None
        if header and normalized(time) in map(normalized, header.cells):
            candidates[number] = header
    if not candidates:
        raise Error(f"{label}: no header with a column {time}; --time names another")
    number = max(candidates, key=lambda each: sum(map(bool, candidates[each].cells)))
    return CsvLog(candidates[number], number, "\n".join(lines[number:]))


def _without_padding(line: str, header: Header) -> str:
    """Drops the empty cells at the end of a row that the header does not have."""
    filled = line.rstrip(header.delimiter)
    missing = len(header.cells) - 1 - filled.count(header.delimiter)
    return line[: len(filled) + max(missing, 0)]


def staged_lines(log: CsvLog, log_number: int) -> Iterator[str]:
    """Numbers the lines. Leaves out the repeated header and byte-order mark of joined files."""
    delimiter, header = log.header.delimiter, log.header.line.replace('"', "")
    padding = delimiter * (len(_SPARE) + 1)
    # DuckDB allows one space before an opening quotation mark, and an aligned table has more.
    body = re.sub(f'{re.escape(delimiter)}  +"(?!")', f'{delimiter}"', log.body)
    for number, line in enumerate(body.split("\n"), log.header_line + 1):
        line = line.removeprefix("\ufeff")
        if line.endswith(padding) and '"' not in line:
            line = _without_padding(line, log.header)
        if line.replace('"', "") != header:
            yield f"{log_number}{delimiter}{number}{delimiter}{line}\n"
    # DuckDB silently drops the rest of a file after a quotation mark that is never closed. The
    # marks in this empty row make that an error.
    yield f'{log_number}{delimiter}"0"\n'


def rows(path: pathlib.Path, delimiter: str, columns: list[str]) -> str:
    """A query for a staged file's cells, as text. ``_last`` is NULL in a row that is too short."""
    cells = [name(each) for each in columns]
    types = "".join(f", {each}: 'VARCHAR'" for each in (*cells, *_SPARE))
    # No text holds the `nullstr`, so NULL means a missing cell and not an empty one. With
    # `null_padding`, only the serial reader takes cells of several lines.
    return f"""SELECT *, {cells[-1]} AS _last FROM read_csv(
        {literal(path)}, columns = {{_log: 'INTEGER', _line: 'INTEGER' {types}}},
        delim = {literal(delimiter)}, auto_detect = false, null_padding = true,
        nullstr = chr(0), parallel = false, store_rejects = true, {_DIALECT})"""


def values(columns: Iterable[str], numeric: Collection[str]) -> str:
    """What to select from `rows`: each cell, NULL if empty, and the facts that `check` needs.

    ``_extra`` counts the cells beyond the header's, if any of those is filled.
    """
    spare = ", ".join(_SPARE)
    fits = f"{_SPARE[0]} IS NULL OR trim(concat({spare})) = ''"
    selected = [
        "_log, _line, _last IS NULL AS _short",
        f"if({fits}, 0, list_count([{spare}])) AS _extra",
    ]
    for column in columns:
        cell = name(column)
        value = f"nullif({cell}, '')"
        if column not in numeric:
            # Staging also numbered the later lines of a cell that has several.
            unnumbered = rf"regexp_replace({cell}, '\n\d+.\d+.', chr(10), 'g')"
            value = f"if(contains({cell}, chr(10)), {unnumbered}, {value})"
        selected.append(f"{value} AS {cell}")
    return ", ".join(selected)


def check(database: Database, labels: list[str], time: str, logs: dict[int, CsvLog]) -> None:
    """Refuses a row that DuckDB rejected, that is too wide or that is cut short."""
    if rejected := database.first("SELECT csv_line, error_type FROM reject_errors ORDER BY line"):
        staged_line, kind = rejected
        log, line = map(int, re.findall(r"\d+", staged_line)[:2])
        raise Error(f"{labels[log]}: line {line}{_REJECTED.get(kind, ' is not valid CSV')}")
    if wide := database.first("SELECT _log, _line, _extra FROM cells WHERE _extra ORDER BY ALL"):
        log, line, extra = wide
        width = len(logs[log].header.cells)
        raise Error(f"{labels[log]}: line {line} has {width + extra} cells, and the header {width}")
    for log, count, first, last_line, last_is_short in database.run(
        f"""SELECT _log, count_if(_short) AS _count, min(_line) FILTER (_short),
                  max(_line), arg_max(_short, _line)
           FROM cells WHERE trim({name(time)}) <> ''
           GROUP BY _log HAVING _count > 0 ORDER BY _log"""
    ):
        if last_is_short and not logs[log].body.endswith("\n"):
            raise Error(f"{labels[log]}: line {last_line} is cut short; complete or remove it")
        more = f" and {count - 1} more" if count > 1 else ""
        database.notes.append(
            f"{labels[log]}: the missing last cells of line {first}{more} were read as empty"
        )
