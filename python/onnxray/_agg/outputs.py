"""The workbook and the CSV files beside it, which appear whole or not at all."""

import csv
import pathlib

from .._files import replacing, spare
from .._native import Error
from .._text import csv_cell
from . import cells, workbook
from .database import Database
from .table import Table


def csv_path(output: str, title: str) -> str:
    return f"{output}.{title}.csv"


def _save_csv(database: Database, table: Table, path: pathlib.Path) -> None:
    headings = (csv_cell(" | ".join(filter(None, head))) for head in table.heads())
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(headings)
        file.writelines(f"{row}\n" for row in cells.csv_rows(database, table))


def save(
    database: Database,
    output: str,
    tabs: list[Table],
    csv_views: list[Table],
    lengths: dict[str, int],
    row_counts: str,
    logs: list[str],
) -> list[str]:
    written = [output, *(csv_path(output, table.title) for table in csv_views)]
    spare(logs, written)
    cells.prepare(database)
    try:
        with replacing(pathlib.Path(output)) as path:
            workbook.save(database, tabs, lengths, row_counts, path)
            for table in csv_views:
                _save_csv(database, table, path.with_name(csv_path(path.name, table.title)))
    except OSError as error:
        raise Error(f"{output}: cannot write: {error.strerror}") from error
    return written
