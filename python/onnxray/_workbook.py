"""A report as an Excel workbook."""

from pathlib import Path
from typing import Any

import xlsxwriter

from ._export.files import replacing
from ._native import Error

# Excel refuses larger numbers, and the largest double stands for an unbounded error.
_LARGEST = 1e307


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return ", ".join(value)
    return min(value, _LARGEST) if isinstance(value, float) else value


def save_workbook(report: dict[str, Any], path: Path) -> None:
    # Names from a model stay text.
    settings = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
    try:
        with replacing(path) as temporary, xlsxwriter.Workbook(temporary, settings) as book:
            for title in ("rows", "findings", "outputs"):
                sheet, rows = book.add_worksheet(title), report[title]
                sheet.freeze_panes(1, 0)
                sheet.write_row(
                    0, 0, list(rows[0]) if rows else [], book.add_format({"bold": True})
                )
                for number, row in enumerate(rows, 1):
                    sheet.write_row(number, 0, list(map(_cell, row.values())))
                sheet.autofit()
    except (OSError, xlsxwriter.exceptions.FileCreateError) as error:
        raise Error(f"{path}: cannot write: {error}") from error
