"""Puts every log's cells into the one table ``cells``."""

import collections
import dataclasses
import pathlib
from collections.abc import Callable, Collection, Iterable

import duckdb

from .._native import Error
from .._text import counted, decoded
from . import columns, delimited
from .database import Database, cause, literal, name

# With the formulas, these still fit on a sheet.
MOST_COLUMNS = 10_000
# DuckDB is quickest with few statements, and holds a buffer for each file in one.
_BATCHES_AT_ONCE = 32


@dataclasses.dataclass
class _Batch:
    """CSV logs with one header, which are read from one staged file."""

    path: pathlib.Path
    delimiter: str
    columns: list[str]
    logs: dict[int, delimited.CsvLog] = dataclasses.field(default_factory=dict)

    def stage(self) -> None:
        with self.path.open("w", encoding="utf-8", newline="") as file:
            for number, log in self.logs.items():
                file.writelines(delimited.staged_lines(log, number))


@dataclasses.dataclass
class _Parquet:
    path: pathlib.Path
    log: int
    columns: list[str]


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
    if columns.normalized(time) not in map(columns.normalized, header):
        raise Error(f"{label}: no column {time}; --time names another")
    return header


def _names(label: str, header: Iterable[str], known: dict[str, str]) -> list[str]:
    found = [columns.canonical(each) or f"column_{place}" for place, each in enumerate(header, 1)]
    found = [known.setdefault(each.lower(), each) for each in found]
    if len(known) > MOST_COLUMNS:
        raise Error(f"{label}: the logs have more than {MOST_COLUMNS:,} columns")
    for each, count in collections.Counter(found).items():
        if count > 1:
            raise Error(f"{label}: {count} columns are named {each}")
    return found


def _insert_csv(database: Database, batches: list[_Batch], numeric: Collection[str]) -> None:
    rows = " UNION ALL BY NAME ".join(
        delimited.rows(batch.path, batch.delimiter, batch.columns) for batch in batches
    )
    found = dict.fromkeys(each for batch in batches for each in batch.columns)
    values = delimited.values(found, numeric)
    database.run(f"INSERT INTO cells BY NAME SELECT {values} FROM ({rows})")


def _insert_parquet(
    database: Database, label: str, file: _Parquet, numeric: Collection[str]
) -> None:
    cells = ", ".join(
        f"#{place}::{_type(each, numeric)} AS {name(each)}"
        for place, each in enumerate(file.columns, 1)
    )
    rows = f"SELECT {file.log} AS _log, {cells} FROM {_parquet(file.path)}"
    try:
        database.run(f"INSERT INTO cells BY NAME {rows}")
    except duckdb.ConversionException:
        raise
    except duckdb.Error as error:
        raise _unreadable(label, file.path, error) from error


@dataclasses.dataclass
class _Inputs:
    """The logs that are ready to be inserted. ``known`` has each column by its lower-case name."""

    database: Database
    time: str
    known: dict[str, str]
    labels: list[str] = dataclasses.field(default_factory=list)
    batches: dict[delimited.Header, _Batch] = dataclasses.field(default_factory=dict)
    parquets: list[_Parquet] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        self._sniffer = delimited.Sniffer(self.database)

    def add(self, label: str, content: bytes) -> None:
        number = len(self.labels)
        self.labels.append(label)
        path = self.database.scratch / str(number)
        if content.startswith(b"PAR1"):
            path.write_bytes(content)
            header = _parquet_header(self.database, label, path, self.time)
            self.parquets.append(_Parquet(path, number, _names(label, header, self.known)))
            return
        text = decoded(label, content)
        if not text or text.isspace():
            self.database.notes.append(f"{label} is empty")
            return
        log = delimited.split(self._sniffer, label, text, self.time)
        if log.header_line > 1:
            skipped = counted(log.header_line - 1, "line")
            self.database.notes.append(f"{label}: skipped {skipped} above the header")
        if log.header not in self.batches:
            found = _names(label, log.header.cells, self.known)
            self.batches[log.header] = _Batch(path, log.header.delimiter, found)
        self.batches[log.header].logs[number] = log

    def fill(self, numeric: Collection[str]) -> None:
        """Raises ConversionException if a column in ``numeric`` holds more than plain numbers."""
        declared = ", ".join(f"{name(each)} {_type(each, numeric)}" for each in self.known.values())
        self.database.run(
            "CREATE OR REPLACE TABLE cells"
            f" (_log INTEGER NOT NULL, _line INTEGER, _short BOOLEAN, _extra TINYINT, {declared})"
        )
        batches = list(self.batches.values())
        for start in range(0, len(batches), _BATCHES_AT_ONCE):
            _insert_csv(self.database, batches[start : start + _BATCHES_AT_ONCE], numeric)
        for file in self.parquets:
            _insert_parquet(self.database, self.labels[file.log], file, numeric)


def load(
    database: Database,
    sources: Iterable[tuple[str, bytes]],
    time: str,
    is_measure: Callable[[str], bool],
) -> tuple[list[str], list[str], list[str]]:
    """Returns the logs' names, which ``_log`` indexes, all columns, and those read as numbers."""
    inputs = _Inputs(database, time, {time.lower(): time})
    for label, content in sources:
        inputs.add(label.encode(errors="replace").decode(), content)
    batches, found = list(inputs.batches.values()), list(inputs.known.values())
    for batch in batches:
        batch.stage()
    # Storing measures as numbers at once saves a quarter of the time. With another delimiter than
    # the comma that is unsafe, since 1.250 may mean 1250.
    numeric = []
    if all(batch.delimiter == "," for batch in batches):
        numeric = list(filter(is_measure, found))
    try:
        inputs.fill(numeric)
    except duckdb.ConversionException:
        numeric = []
        inputs.fill(numeric)
    if batches:
        logs = {number: log for batch in batches for number, log in batch.logs.items()}
        delimited.check(database, inputs.labels, time, logs)
    for batch in batches:
        batch.path.unlink()
    for file in inputs.parquets:
        file.path.unlink()
    return inputs.labels, found, numeric
