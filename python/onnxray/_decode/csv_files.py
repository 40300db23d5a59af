"""CSV files: finds the delimiter and the header, and splits the rows."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .._text import counted
from .answers import Answers, Problem
from .cells import is_number, is_text
from .columns import TEXT_NAMES, key, numeric_columns
from .request import Request, read_text
from .tables import Row, Table, read_table

# A comma comes last, since it also occurs in the numbers of files that use the others.
_DELIMITERS = "\t;|,"
_HEAD_ROWS = 40
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


def _records(lines: list[str], delimiter: str, start: int = 0) -> Iterator[Row | Problem]:
    """The rows that are not empty, from the line with the index `start`."""
    source = (line + "\n" for line in itertools.islice(lines, start, None))
    if delimiter == " ":
        source = (line.strip().removeprefix("# ") for line in source)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        place = f":{start + reader.line_num + 1}"
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            last = start + reader.line_num
            yield Problem(f"a quote is misplaced or not closed by line {last} ({error})", place)
            continue
        # pandas writes a lone missing value as two quotes.
        if any(map(str.strip, row)) or lines[start + reader.line_num - 1].strip() == '""':
            yield place, row


def _head(lines: list[str], delimiter: str) -> list[Row]:
    records = itertools.islice(_records(lines, delimiter), _HEAD_ROWS)
    return [row for row in records if not isinstance(row, Problem)]


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row) for _, row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _delimiter(lines: list[str], path: Path) -> str:
    by_comma = {len(row) for _, row in _head(lines, ",")}
    is_regular = len(by_comma) == 1 and by_comma != {1}
    if path.suffix.lower() == ".tsv" and not is_regular and ";" not in lines[0]:
        return "\t"
    for delimiter in _DELIMITERS:
        splits = [len(row) > 1 for _, row in _head(lines, delimiter)]
        # The later rows are past any title.
        later = splits[len(splits) // 2 :]
        # In a regular file of commas, a delimiter that the header lacks is part of some text.
        if 2 * sum(later) >= len(later) > 0 and (all(splits) or not is_regular):
            return delimiter
    # numpy.savetxt writes spaces.
    last = [row for _, row in _head(lines, " ")[-1:]]
    is_spaced = last and all(map(is_number, last[0])) and not is_number(" ".join(last[0]))
    return " " if is_spaced else ","


def _is_counting(row: list[str]) -> bool:
    """True for the 0, 1, 2, ... that pandas writes above columns without names."""
    names = row if row[0] else row[1:]
    return names == [str(number) for number in range(len(names))]


class Reader:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.known = {key(name) for name in request.slots} | {
            *TEXT_NAMES,
            "id",
            "label",
            "target",
            "prediction",
        }
        csv.field_size_limit(1 << 30)

    def _header(self, head: list[Row], width: int) -> tuple[int | None, int]:
        """The index of the header if there is one, and that of the first row of data."""
        rows = [row for _, row in head]
        body = [row for row in rows if len(row) == width]
        body = body[len(body) // 2 :]
        filled = {at for row in body for at, cell in enumerate(row) if cell.strip()}
        numeric = [at for at in numeric_columns(body, width) if at in filled]
        numeric = [at for at in numeric if any(is_number(row[at]) for row in body)]
        best, header, start = (0, False), None, len(rows)
        for index, row in enumerate(rows):
            count = sum(bool(cell.strip()) for cell in row)
            above = [row[at] for at in numeric if at < len(row)]
            texts = sum(map(is_text, above))
            named = sum(key(cell) in self.known for cell in row if not is_number(cell))
            is_title = 2 * count <= len(filled) or (count <= 2 < len(filled) and is_text(row[0]))
            if (named and not any(map(is_number, above))) or 2 * texts > len(numeric) > 0:
                if (score := (count, bool(named))) > best:
                    best, header = score, index
            elif (
                not is_title or all(not is_text(cell) for cell in row) or len(row) == width == count
            ):
                start = index
                break
        if header is not None:
            return header, header + 1
        if start + 1 < len(rows) and _is_counting(first := rows[start]):
            has_fractions = any(re.search("[.,]", cell) for row in body for cell in row)
            if has_fractions or not first[0]:
                self.request.note("a first row of 0, 1, 2, ... is taken for the header")
                return start, start + 1
        self.request.note("the table has no header, so its first row is a sample")
        return None, start if start < len(rows) else 0

    def read(self, path: Path) -> Answers:
        lines = read_text(path).removesuffix("\x1a").split("\n")
        # Excel's way to name the delimiter.
        if declared := re.fullmatch(r'"?sep=(.)"?\W*', lines[0]):
            lines[0] = ""
        delimiter = declared[1] if declared else _delimiter(lines, path)
        if not (head := _head(lines, delimiter)):
            yield from (row for row in _records(lines, delimiter) if isinstance(row, Problem))
            return
        width = _usual_width(head)
        header, first = self._header(head, width)
        top = first if header is None else header
        if top:
            self.request.note("the lines above a table are left out")
        names = None if header is None else [name.strip() for name in head[header][1]]
        if names:
            names[0] = names[0].lstrip("# ") or names[0]
            width = len(names)
        start = int(head[top][0][1:]) - 1 if top or names else 0

        def rows() -> Iterator[Row | Problem]:
            for record in itertools.islice(_records(lines, delimiter, start), bool(names), None):
                yield record if isinstance(record, Problem) else _checked(record, width, names)

        has_commas = any(("," if delimiter != "," else '"') in line for line in lines)
        # Semicolons come from places where 1.234 may be a whole number.
        table = Table(names, width, rows, has_commas, None if delimiter == ";" else ".")
        yield from read_table(table, self.request)


def _checked(record: Row, width: int, names: list[str] | None) -> Row | Problem:
    place, row = record
    if len(row) != width:
        unnamed = names is not None and not "".join(names[len(row) :])
        if "".join(row[width:]).strip() or (len(row) < width and not unnamed):
            model = "the header has" if names else "most have"
            return Problem(f"the row has {counted(len(row), 'cell')}, but {model} {width}", place)
        row = (row + [""] * width)[:width]
    if names and row[0].strip() == names[0] and [cell.strip() for cell in row] == names:
        return Problem("the row repeats the header", place)
    if width > 1 and _TOTAL.fullmatch(row[0].strip()):
        return Problem("the row holds totals", place)
    return place, row
