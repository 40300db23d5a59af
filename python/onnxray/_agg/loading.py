"""Puts every log's cells, as text, into the one table ``cells``."""

import collections
import dataclasses
import pathlib
from collections.abc import Iterable

import duckdb

from .._native import Error
from . import columns, delimited
from .database import Database, cause, counted, literal, literals, name

# With the formulas, these still fit on a sheet.
MOST_COLUMNS = 10_000


@dataclasses.dataclass(frozen=True)
class _Shape:
    """Logs of one shape are read together. Parquet has no delimiter."""

    header: tuple[str, ...]
    delimiter: str | None


@dataclasses.dataclass
class _Log:
    label: str
    path: pathlib.Path
    header_line: int = 0


def _parquet_header(database: Database, log: _Log) -> list[str]:
    try:
        return [row[0] for row in database.run(f"DESCRIBE FROM read_parquet({literal(log.path)})")]
    except duckdb.Error as error:
        raise _unreadable(log, error) from error


def _unreadable(log: _Log, error: duckdb.Error) -> Error:
    return Error(f"{log.label}: cannot read: {cause(error).replace(str(log.path), log.label)}")


def _stage(database: Database, log: _Log, content: bytes, time: str) -> _Shape | None:
    if content.startswith(b"PAR1"):
        log.path.write_bytes(content)
        header = _parquet_header(database, log)
        if columns.folded(time) not in map(columns.folded, header):
            raise Error(f"{log.label}: no column {time}; --time names another")
        return _Shape(tuple(header), None)
    if not (table := delimited.split(log.label, content, time)):
        database.notes.append(f"{log.label} is empty")
        return None
    log.header_line = table.header_line
    if log.header_line > 1:
        skipped = counted(log.header_line - 1, "line")
        database.notes.append(f"{log.label}: skipped {skipped} above the header")
    plain = delimited.is_plain(table)
    body = table.body if plain else delimited.tidied(log.label, table, database.notes)
    log.path.write_bytes(body.encode())
    return _Shape(tuple(table.header), table.delimiter)


def _names(label: str, shape: _Shape, known: dict[str, str]) -> list[str]:
    found = [
        columns.spelled(each) or f"column_{place}" for place, each in enumerate(shape.header, 1)
    ]
    found = [known.setdefault(each.lower(), each) for each in found]
    if len(known) > MOST_COLUMNS:
        raise Error(f"{label}: the logs have more than {MOST_COLUMNS:,} columns")
    for each, count in collections.Counter(found).items():
        if count > 1:
            raise Error(f"{label}: {count} columns are named {each}")
    return found


def _insert(database: Database, shape: _Shape, header: list[str], logs: list[_Log]) -> None:
    given = f"[{literals(log.path for log in logs)}], filename = '_path', hive_partitioning = false"
    if shape.delimiter:
        types = ", ".join(f"'{place}': 'VARCHAR'" for place in range(len(header)))
        source = (
            f"read_csv({given}, columns = {{{types}}}, delim = {literal(shape.delimiter)},"
            " header = false, auto_detect = false, quote = '\"', escape = '\"',"
            f" max_line_size = {delimited.LONGEST_LINE}, buffer_size = {4 * delimited.LONGEST_LINE})"
        )
    else:
        source = f"read_parquet({given}, union_by_name = true)"
    cells = ", ".join(f"#{place}::VARCHAR AS {name(each)}" for place, each in enumerate(header, 1))
    number = f"substr(_path, {len(str(database.scratch)) + 2})::INTEGER"
    database.run(f"INSERT INTO cells BY NAME SELECT {number} AS _log, {cells} FROM {source}")


def _insert_with_care(database: Database, shape: _Shape, header: list[str], log: _Log) -> None:
    """Python's reader takes ragged rows, and knows the line of what it cannot take."""
    if shape.delimiter:
        body = log.path.read_bytes().decode()
        table = delimited.Delimited(list(shape.header), shape.delimiter, log.header_line, body)
        log.path.write_bytes(delimited.tidied(log.label, table, database.notes).encode())
    try:
        _insert(database, shape, header, [log])
    except duckdb.Error as error:
        raise _unreadable(log, error) from error


def load(
    database: Database, sources: Iterable[tuple[str, bytes]], time: str
) -> tuple[list[str], list[str]]:
    """The logs' names, which the column ``_log`` indexes, and the columns."""
    labels: list[str] = []
    groups: dict[_Shape, list[_Log]] = {}
    for label, content in sources:
        log = _Log(label.encode(errors="replace").decode(), database.scratch / str(len(labels)))
        labels.append(log.label)
        if shape := _stage(database, log, content, time):
            groups.setdefault(shape, []).append(log)
    known = {time.lower(): time}
    headers = {shape: _names(logs[0].label, shape, known) for shape, logs in groups.items()}
    declared = ", ".join(f"{name(each)} VARCHAR" for each in known.values())
    database.run(f"CREATE TABLE cells (_log INTEGER, {declared})")
    for shape, logs in groups.items():
        try:
            _insert(database, shape, headers[shape], logs)
        except duckdb.Error:
            for log in logs:
                _insert_with_care(database, shape, headers[shape], log)
        for log in logs:
            log.path.unlink()
    return labels, list(known.values())
