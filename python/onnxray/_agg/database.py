"""The DuckDB database of one run, and the quoting that keeps a log's text out of its SQL."""

import concurrent.futures
import contextlib
import dataclasses
import pathlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import duckdb

from .._files import scratch_folder
from .._native import Error
from .._os.signals import result_of

_Result = TypeVar("_Result")
# DuckDB plans a query on one core, so two overlap well. More would cost too much memory.
_QUERIES_AT_ONCE = 2


def name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def names(texts: Iterable[str]) -> str:
    return ", ".join(map(name, texts))


# Binding a parameter instead makes DuckDB import pandas, which takes longer than all the rest.
def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def literals(texts: Iterable[object]) -> str:
    return ", ".join(map(literal, texts))


def same(one: str, other: str, keys: Iterable[str]) -> str:
    """Returns `` AND ...`` clauses that join on these keys. An empty key equals an empty key."""
    return "".join(f" AND {one}.{x} IS NOT DISTINCT FROM {other}.{x}" for x in map(name, keys))


def cause(error: duckdb.Error) -> str:
    return str(error).partition("\n")[0].split(" Error: ", 1)[-1]


@dataclasses.dataclass
class Database:
    """``notes`` has what the user must be told about how the logs were read and shown."""

    connection: duckdb.DuckDBPyConnection
    scratch: pathlib.Path
    notes: list[str] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        self.run("SET enable_progress_bar = false")

    def run(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def first(self, query: str) -> tuple[Any, ...]:
        """Returns the first row, or an empty tuple if there is none."""
        return next(iter(self.run(f"{query} LIMIT 1")), ())

    def records(self, query: str) -> list[dict[str, Any]]:
        rows = self.run(query)
        columns = [each[0] for each in self.connection.description]
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def stream(self, query: str) -> Iterator[str]:
        """The query's one column, without holding all of it."""
        self.connection.execute(query)
        while rows := self.connection.fetchmany(2048):
            yield from (row[0] for row in rows)

    def in_parallel(self, tasks: Sequence[Callable[["Database"], _Result]]) -> list[_Result]:
        """Runs functions in parallel, each on its own connection. Results and notes keep order."""
        others = [Database(self.connection.cursor(), self.scratch) for _ in tasks]
        with concurrent.futures.ThreadPoolExecutor(_QUERIES_AT_ONCE) as pool:
            try:
                futures = [pool.submit(*pair) for pair in zip(tasks, others, strict=True)]
                return [result_of(each) for each in futures]
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
                for other in others:
                    other.connection.interrupt()
                    self.notes += other.notes


@contextlib.contextmanager
def opened() -> Iterator[Database]:
    with scratch_folder() as folder:
        settings: dict[str, Any] = {
            "temp_directory": str(folder),
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(config=settings) as connection:
            try:
                yield Database(connection, folder)
            except duckdb.Error as error:
                raise Error(f"cannot aggregate the logs: {cause(error)}") from error
            except OSError as error:
                if isinstance(error, BrokenPipeError):
                    raise
                raise Error(f"{folder}: cannot write: {error.strerror}; TMPDIR moves it") from error
            except RuntimeError as error:
                if isinstance(error.__cause__, KeyboardInterrupt):
                    raise KeyboardInterrupt from None
                raise
