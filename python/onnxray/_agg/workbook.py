"""XlsxWriter makes the workbook's headers, formats and charts. The rows are put in afterwards."""

import dataclasses
import functools
import io
import itertools
import pathlib
import re
import shutil
import zipfile
from collections.abc import Iterator
from typing import Any

import xlsxwriter

from .._text import counted, printable
from . import cells
from .database import Database
from .overview import TRENDS
from .table import Column, Table

EXCEL_ROWS = 1_048_575
SERIES_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C564B"),
    *("#7F7F7F", "#6A3D9A", "#B2DF8A", "#F0E442"),
)
_HEADER = {"bold": True, "text_wrap": True, "valign": "top", "bottom": 1, "bg_color": "#E8EDF3"}
# The indent keeps a heading clear of its filter's button.
_NUMBERS = {"align": "right", "indent": 2}
_GOOD, _BAD = {"font_color": "#00682F"}, {"font_color": "#9C0006", "bg_color": "#FFC7CE"}
_HIGHLIGHTS = {
    "discrepancies_abs": (("{0} > 0.1", _BAD), ("{0} <= 0.01", _GOOD)),
    "speedup": (("{0} < 0.9", _BAD), ("{0} > 1.1", _GOOD)),
}
_NARROWEST, _WIDEST, _WIDEST_TEXT = 10, 26, 60
_WIDTHS = {"date": 17, "number": 15}
_USUAL_LENGTHS = {"METRICS": 30, "name": 34, "message": 70, "values": 70, "regression": 13}


@dataclasses.dataclass
class _Sheet:
    title: str
    table: Table
    rows: int
    xml: pathlib.Path


def _sheets(database: Database, table: Table) -> Iterator[_Sheet]:
    """Writes a table's rows as XML, on several sheets if they exceed Excel's limit."""
    rows = cells.xml_rows(database, table)
    for part in itertools.count(1):
        title = f"{table.title} ({part})" if part > 1 else table.title
        sheet = _Sheet(title, table, 0, database.scratch / f"{title}.xml")
        with sheet.xml.open("w", encoding="utf-8", newline="") as file:
            for sheet.rows, row in enumerate(itertools.islice(rows, EXCEL_ROWS), 1):
                file.write(f'<row r="{sheet.rows + 1}">{row}</row>')
        if sheet.rows or part == 1:
            yield sheet
        if sheet.rows < EXCEL_ROWS:
            break
    parts = part if sheet.rows else part - 1
    if parts > 1:
        total = counted((part - 1) * EXCEL_ROWS + sheet.rows, "row")
        database.notes.append(
            f"{table.title} has {total}, more than Excel's {EXCEL_ROWS:,}, and takes {parts} tabs"
        )


def _width(column: Column, lengths: dict[str, int]) -> int:
    heading = max(len(line) for head in column.heads for line in head)
    content = _WIDTHS.get(column.kind) or min(lengths.get(column.measure, 0), _WIDEST_TEXT)
    return max(_NARROWEST, min(heading, _WIDEST) + 5, content + 2)


def _lay_out(book: Any, sheet: _Sheet, lengths: dict[str, int]) -> None:
    page, table, first = book.add_worksheet(sheet.title), sheet.table, 0
    lines = 1
    for column in table.columns:
        last, width = first + len(column.heads) - 1, _width(column, lengths)
        page.set_column(first, last, width)
        header = book.add_format(_HEADER | (_NUMBERS if column.kind == "number" else {}))
        for place, head in enumerate(column.heads, first):
            words = [printable(line) for line in head if line]
            page.write_string(0, place, "\n".join(words), header)
            lines = max(lines, sum(len(line) // (width - 4) + 1 for line in words))
        corner = xlsxwriter.utility.xl_rowcol_to_cell(1, first)
        for test, looks in _HIGHLIGHTS.get(column.measure, ()) if sheet.rows else ():
            rule = {"type": "formula", "criteria": f'=AND({corner} <> "", {test.format(corner)})'}
            page.conditional_format(
                1, first, sheet.rows, last, rule | {"format": book.add_format(looks)}
            )
        first = last + 1
    page.set_row(0, 15 * min(lines, 8) + 2)
    page.freeze_panes(1, table.frozen)
    if sheet.rows:
        page.autofilter(0, 0, sheet.rows, first - 1)
    else:
        page.write_string(1, 0, table.empty, book.add_format({"italic": True}))


def _plot(book: Any, database: Database, history: _Sheet) -> None:
    page, first, rows = book.add_worksheet("plots"), 1, history.rows
    page.hide_gridlines(2)
    day = cells.serial("_period")
    start, end = database.first(f"SELECT floor(min({day})), ceil(max({day})) FROM trends")
    axis = {"min": start - 1, "max": end + 1, "major_unit": (end - start) // 8 + 1}
    for place, column in enumerate(history.table.columns[1:]):
        # A line chart's axis of dates knows no time of day.
        chart = book.add_chart({"type": "scatter", "subtype": "straight_with_markers"})
        for at, (head, colour) in enumerate(zip(column.heads, SERIES_COLOURS, strict=False), first):
            marker = {
                "type": "circle",
                "size": 4,
                "fill": {"color": colour},
                "border": {"none": True},
            }
            series = {
                # XlsxWriter takes a name that looks like a cell's address for one.
                "name": re.sub("^=|!", " ", printable(head[1])) or "all",
                "categories": [history.title, 1, 0, rows, 0],
                "values": [history.title, 1, at, rows, at],
                "line": {"color": colour, "width": 1.5},
            }
            chart.add_series(series | {"marker": marker})
        first += len(column.heads)
        grid = {"major_gridlines": {"visible": True, "line": {"color": "#E3E3E3"}}}
        chart.set_title({"name": TRENDS[column.measure][0], "name_font": {"size": 12}})
        chart.set_x_axis(axis | {"num_format": "yyyy-mm-dd", "num_font": {"rotation": -30}})
        chart.set_y_axis(grid | {"min": 0, "num_format": "General"})
        chart.set_legend({"position": "bottom"})
        chart.show_blanks_as("span")
        chart.set_size({"width": 630, "height": 350})
        page.insert_chart(18 * (place // 2), 10 * (place % 2), chart)


def _skeleton(
    database: Database, sheets: list[_Sheet], lengths: dict[str, int], row_counts: str
) -> io.BytesIO:
    """The workbook without its rows. The sheets come first and in their order."""
    with xlsxwriter.Workbook(output := io.BytesIO(), {"in_memory": True}) as book:
        # No cell that XlsxWriter sees has these formats, so it must be asked to number them.
        for each in cells.NUMBER_FORMATS.values():
            side = {"align": "left"} if "yyyy" in each else _NUMBERS
            book.add_format(side | {"num_format": each})._get_xf_index()
        for sheet in sheets:
            _lay_out(book, sheet, _USUAL_LENGTHS | lengths)
        for sheet in sheets:
            if sheet.title == "history":
                _plot(book, database, sheet)
        page = book.add_worksheet("notes")
        page.set_column(0, 0, 140)
        for row, note in enumerate([row_counts, *database.notes[:EXCEL_ROWS]]):
            page.write_string(row, 0, printable(note))
    return output


def save(
    database: Database,
    tables: list[Table],
    lengths: dict[str, int],
    row_counts: str,
    path: pathlib.Path,
) -> None:
    """``lengths`` has each column's longest text, and ``row_counts`` heads the tab of notes."""

    def write_rows(table: Table, own: Database) -> list[_Sheet]:
        return list(_sheets(own, table))

    parts = database.in_parallel([functools.partial(write_rows, table) for table in tables])
    sheets = [sheet for part in parts for sheet in part]
    filled = {f"xl/worksheets/sheet{n}.xml": x for n, x in enumerate(sheets, 1) if x.rows}
    with (
        zipfile.ZipFile(_skeleton(database, sheets, lengths, row_counts)) as skeleton,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
    ):
        for member in skeleton.namelist():
            if not (sheet := filled.get(member)):
                book.writestr(member, skeleton.read(member))
                continue
            head, end, tail = skeleton.read(member).partition(b"</sheetData>")
            corner = xlsxwriter.utility.xl_rowcol_to_cell(sheet.rows, len(sheet.table.heads()) - 1)
            head = re.sub(rb'(?<=<dimension ref=")[^"]*', f"A1:{corner}".encode(), head, count=1)
            large = sheet.xml.stat().st_size > zipfile.ZIP64_LIMIT // 2
            with book.open(member, "w", force_zip64=large) as file, sheet.xml.open("rb") as rows:
                file.write(head)
                shutil.copyfileobj(rows, file)
                file.write(end + tail)
