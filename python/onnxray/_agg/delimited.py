"""Finds the table in a text file, however it was saved."""

import csv
import dataclasses
import io
import re

from .._native import Error
from .._text import decoded
from .columns import folded

_DELIMITERS = ",;\t|"
_TITLE_LINES = 50
# A traceback fits, and a quotation mark that is never closed does not swallow a large file.
LONGEST_LINE = 2_000_000


@dataclasses.dataclass
class Delimited:
    """``body`` is what follows the header, which is on line ``header_line``, counted from 1."""

    header: list[str]
    delimiter: str
    header_line: int
    body: str


def split(label: str, content: bytes, time: str) -> Delimited | None:
    """None for a file with nothing in it. The header is the fullest line with the time column."""
    text = decoded(label, content)
    if not text or text.isspace():
        return None
    csv.field_size_limit(LONGEST_LINE)
    lines, found, wanted = text.split("\n", _TITLE_LINES), [], folded(time)
    for number, line in enumerate(lines[:_TITLE_LINES]):
        if len(line) < LONGEST_LINE and wanted.partition("_")[0] in line.lower():
            for delimiter in _DELIMITERS:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                if wanted in map(folded, cells):
                    found.append((-len(list(filter(None, cells))), number, delimiter, cells))
    if not found:
        raise Error(f"{label}: no header with a column {time}; --time names another")
    _, number, delimiter, header = min(found)
    return Delimited(header, delimiter, number + 1, "\n".join(lines[number + 1 :]))


def is_plain(table: Delimited) -> bool:
    """False for what DuckDB would take without complaint, and wrongly."""
    again = re.compile(f'\n\ufeff?"?{re.escape(table.header[0])}"?{re.escape(table.delimiter)}')
    padded = '"' in table.body and f'{table.delimiter} "' in table.body
    return not (padded or again.search(table.body))


def tidy(label: str, table: Delimited, notes: list[str]) -> None:
    """Makes every row as wide as the header, and takes out empty rows and repeats of the header."""
    reader = csv.reader(
        io.StringIO(table.body.replace("\n\ufeff", "\n")),
        delimiter=table.delimiter,
        skipinitialspace=True,
        strict=True,
    )
    output, width, short, line = io.StringIO(), len(table.header), [], table.header_line + 1
    writer = csv.writer(output, delimiter=table.delimiter, lineterminator="\n")
    try:
        for cells in reader:
            if any(map(str.strip, cells[width:])):
                raise Error(f"{label}: line {line} has {len(cells)} cells, and the header {width}")
            if any(map(str.strip, cells)) and cells != table.header:
                short += [line] * (len(cells) < width)
                writer.writerow((cells + [""] * width)[:width])
            last, line = line, table.header_line + reader.line_num + 1
    except csv.Error as error:
        raise Error(f"{label}: line {line}: a quotation mark is out of place ({error})") from error
    if short and short[-1] == last and not table.body.endswith("\n"):
        raise Error(f"{label}: line {last} is cut short; complete or remove it")
    if short:
        more = f" and {len(short) - 1} more" * (len(short) > 1)
        notes.append(f"{label}: the missing last cells of line {short[0]}{more} were read as empty")
    table.body = output.getvalue()


def numbered(table: Delimited, number: int) -> str:
    """The body, with the number as one more cell in each row."""
    ending = f"{table.delimiter}{number}\n"
    parts = table.body.strip("\n").split('"')
    parts[::2] = [outside.replace("\n", ending) for outside in parts[::2]]
    return '"'.join(parts) + ending if any(parts) else ""
