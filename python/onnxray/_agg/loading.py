"""Puts every log's cells into the one table ``cells``."""

import collections
import dataclasses
import pathlib
from collections.abc import Callable, Collection, Iterable

import duckdb

from .._native import Error
from .._text import counted
from . import columns, delimited
from .database import Database, cause, literal, name

# With the formulas, these still fit on a sheet.
MOST_COLUMNS = 10_000
# DuckDB is quickest with few statements, and holds a buffer for each file in one.
_BATCHES_AT_ONCE = 32


@dataclasses.dataclass
class _Batch:
    """A Parquet file, or text logs with one header, which are read far quicker as one file."""

    path: pathlib.Path
    header: list[str]
    first: int
    texts: dict[int, delimited.Delimited] = dataclasses.field(default_factory=dict)

    def stage(self) -> None:
        if self.texts:
            with self.path.open("w", encoding="utf-8", newline="") as file:
                file.writelines(delimited.numbered(x, log) for log, x in self.texts.items())

    def query(self, numeric: Collection[str]) -> str:
        types = [(each, _type(each, numeric)) for each in self.header]
        if not self.texts:
            cells = "".join(f", #{n}::{kind} AS {name(x)}" for n, (x, kind) in enumerate(types, 1))
            return f"SELECT {self.first} AS _log {cells} FROM {_parquet(self.path)}"
        cells = "".join(f"{name(each)}: '{kind}', " for each, kind in types)
        return f"""FROM read_csv({literal(self.path)},
            columns = {{{cells} _log: 'INTEGER'}}, delim = '{self.texts[self.first].delimiter}',
            header = false, auto_detect = false, hive_partitioning = false, quote = '"',
            escape = '"', max_line_size = {delimited.LONGEST_LINE},
            buffer_size = {2 * delimited.LONGEST_LINE})"""


def _type(column: str, numeric: Collection[str]) -> str:
    return "DOUBLE" if column in numeric else "VARCHAR"


def _parquet(path: pathlib.Path) -> str:
    return f"read_parquet({literal(path)}, hive_partitioning = false)"


def _unreadable(label: str, path: pathlib.Path, error: duckdb.Error) -> Error:
    return Error(f"{label}: cannot read: {cause(error).replace(str(path), label)}")


def _parquet_header(database: Database, label: str, path: pathlib.Path, time: str) -> list[str]:
    try:
        header = [row[0] for row in database.run(f"DESCRIBE FROM {_parquet(path)}")]
    except duckdb.Error as error:
        raise _unreadable(label, path, error) from error
    if columns.folded(time) not in map(columns.folded, header):
        raise Error(f"{label}: no column {time}; --time names another")
    return header


def _names(label: str, header: list[str], known: dict[str, str]) -> list[str]:
    found = [columns.spelled(each) or f"column_{place}" for place, each in enumerate(header, 1)]
    found = [known.setdefault(each.lower(), each) for each in found]
    if len(known) > MOST_COLUMNS:
        raise Error(f"{label}: the logs have more than {MOST_COLUMNS:,} columns")
    for each, count in collections.Counter(found).items():
        if count > 1:
            raise Error(f"{label}: {count} columns are named {each}")
    return found


def _insert(database: Database, batches: list[_Batch], numeric: Collection[str] = ()) -> None:
    for batch in batches:
        batch.stage()
    rows = " UNION ALL BY NAME ".join(batch.query(numeric) for batch in batches)
    database.run(f"INSERT INTO cells BY NAME {rows}")


def _insert_with_care(database: Database, labels: list[str], batch: _Batch) -> None:
    """Python's reader takes ragged rows, and knows the line of what it cannot take."""
    for log, text in batch.texts.items():
        delimited.tidy(labels[log], text, database.notes)
    try:
        _insert(database, [batch])
    except duckdb.Error as error:
        raise _unreadable(labels[batch.first], batch.path, error) from error


def _fill(
    database: Database,
    labels: list[str],
    batches: list[_Batch],
    found: list[str],
    numeric: list[str],
) -> bool:
    """False if the columns in ``numeric`` hold more than plain numbers, or a row is ragged."""
    declared = ", ".join(f"{name(each)} {_type(each, numeric)}" for each in found)
    database.run(f"CREATE OR REPLACE TABLE cells (_log INTEGER NOT NULL, {declared})")
    for start in range(0, len(batches), _BATCHES_AT_ONCE):
        try:
            _insert(database, some := batches[start : start + _BATCHES_AT_ONCE], numeric)
        except duckdb.Error:
            if numeric:
                return False
            for batch in some:
                _insert_with_care(database, labels, batch)
    return True


def load(
    database: Database,
    sources: Iterable[tuple[str, bytes]],
    time: str,
    likely: Callable[[str], bool],
) -> tuple[list[str], list[str], list[str]]:
    """The logs' names, which the column ``_log`` indexes, the columns, and those not text.

    Columns that are ``likely`` to be numbers are first tried as such, which saves a quarter of
    the time. Where commas do not part the cells, 1.250 may be a thousand and more.
    """
    labels, known = [], {time.lower(): time}
    batches: dict[object, _Batch] = {}
    for log, (label, content) in enumerate(sources):
        labels.append(label := label.encode(errors="replace").decode())
        path = database.scratch / str(log)
        if content.startswith(b"PAR1"):
            path.write_bytes(content)
            header = _parquet_header(database, label, path, time)
            batches[log] = _Batch(path, _names(label, header, known), log)
        elif text := delimited.split(label, content, time):
            if skipped := text.header_line - 1:
                database.notes.append(
                    f"{label}: skipped {counted(skipped, 'line')} above the header"
                )
            if not delimited.is_plain(text):
                delimited.tidy(label, text, database.notes)
            if (shape := (text.delimiter, *text.header)) not in batches:
                batches[shape] = _Batch(path, _names(label, text.header, known), log)
            batches[shape].texts[log] = text
        else:
            database.notes.append(f"{label} is empty")
    found, ordered = list(known.values()), list(batches.values())
    commas = all(text.delimiter == "," for batch in ordered for text in batch.texts.values())
    if not _fill(database, labels, ordered, found, numeric := list(filter(likely, found)) * commas):
        _fill(database, labels, ordered, found, numeric := [])
    for batch in ordered:
        batch.path.unlink()
    return labels, found, numeric
