"""Runs the query given with ``--sql``."""

import duckdb

from .._native import Error
from .database import Database, cause
from .table import Column, Table

_NUMBERS = ("INT", "DOUBLE", "FLOAT", "DECIMAL")


def _kind(declared: str) -> tuple[str, str]:
    """The kind of column, and the type that holds it."""
    if declared in ("DATE", "TIMESTAMP"):
        return "date", "TIMESTAMP"
    base = "" if declared.endswith("]") else declared.partition("(")[0].removesuffix("EGER")
    if base.endswith(_NUMBERS):
        return "number", "HUGEINT" if base.endswith("INT") else "DOUBLE"
    return "text", "VARCHAR"


def answer(database: Database, query: str) -> Table:
    database.run("CREATE VIEW recent AS SELECT COLUMNS('^[^_]') FROM shown")
    try:
        # DuckDB makes several statements of a PIVOT.
        kinds = [each.type.name for each in database.connection.extract_statements(query)]
        if kinds[-1:] not in (["SELECT"], ["MULTI"]):
            raise Error("--sql takes one SELECT, over the tables logs, recent and regressions")
        database.connection.sql(query).create("answer")
    except duckdb.Error as error:
        hints = [x for x in str(error).splitlines()[1:2] if x.startswith(("Candidate", "Did you"))]
        raise Error(" ".join(["--sql:", cause(error), *hints])) from error
    columns = []
    for place, (title, declared, *_) in enumerate(database.run("DESCRIBE answer"), 1):
        kind, cast = _kind(declared)
        columns.append(Column(f"#{place}::{cast}", kind, title, [(title,)]))
    return Table("sql", "FROM answer", columns)
