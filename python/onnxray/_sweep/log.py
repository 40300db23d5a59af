"""The sweep's CSV file. A row is on the disk before the next one is taken."""

import contextlib
import csv
import datetime
import io
import os
import pathlib
from collections.abc import Iterable, Iterator

from .._agg.columns import LOG_FORMAT
from .._files import replacing
from .._native import Error
from .._os import lock
from .._os.files import flush_to_disk
from .._text import csv_cell
from .rows import Row

_FIRST = ["DATE", "suite", "model_name", "verdict", "finding", "log_format", "job"]


def _lines(rows: Iterable[Iterable[str]]) -> bytes:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


class Log:
    """``rows`` are by job, as text. Each has the date on which the sweep first started."""

    def __init__(self, path: pathlib.Path, files: contextlib.ExitStack) -> None:
        self._path = path.resolve()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # The lock has a file of its own, since Windows cannot replace the log while it is open.
        files.enter_context(lock.holding(self._path.with_name(f".{self._path.name}.lock")))
        self._file = self._path.open("a+b")
        files.callback(self._close)
        self._header: list[str] = []
        self.rows: dict[str, dict[str, str]] = {}
        self._read(path)
        dates = (row["DATE"] for row in self.rows.values())
        self.date = next(dates, datetime.datetime.now().isoformat(timespec="seconds"))

    def _read(self, path: pathlib.Path) -> None:
        self._file.seek(0)
        if not (start := self._file.read(len(expected := ",".join(_FIRST).encode()))):
            return
        content = start + self._file.read() if start == expected else b""
        # The header is written whole, so without a \n the file was saved by another program.
        if b"\n" not in content:
            raise Error(f"{path}: not a log as sweep writes it, so it stays; name another with -o")
        # A last line without its end was being written when the machine stopped.
        content = content[: content.rfind(b"\n") + 1]
        lines = content.decode(errors="replace").split("\n")[:-1]
        for number, line in enumerate(lines, 1):
            cells = next(csv.reader([line]))
            self._header = self._header or cells
            if cells and len(cells) != len(self._header):
                raise Error(f"{path}: line {number} does not fit the header; correct or remove it")
            if cells and number > 1:
                row = dict(zip(self._header, cells, strict=True))
                if row["log_format"] != str(LOG_FORMAT):
                    raise Error(f"{path}: its log_format is {row['log_format']}, not {LOG_FORMAT}")
                self.rows[row["job"]] = row
        self._file.truncate(len(content))

    def _cells(self, row: dict[str, str]) -> list[str]:
        return [row.get(column, "") for column in self._header]

    def _rewrite(self) -> None:
        self._file.close()
        with replacing(self._path) as temporary, temporary.open("wb") as file:
            file.write(_lines([self._header, *map(self._cells, self.rows.values())]))
            flush_to_disk(file)
        self._file = self._path.open("a+b")

    def add(self, row: Row) -> None:
        row = row | {"DATE": self.date, "log_format": LOG_FORMAT}
        cells = {csv_cell(key): cell for key, value in row.items() if (cell := csv_cell(value))}
        replaces = cells["job"] in self.rows
        self.rows[cells["job"]] = cells
        if replaces or cells.keys() - self._header:
            self._header = [*_FIRST, *sorted({*self._header, *cells}.difference(_FIRST))]
            self._rewrite()
        else:
            self._file.write(_lines([self._cells(cells)]))
            flush_to_disk(self._file)

    def revise(self, removed: list[str], updates: dict[str, dict[str, str]]) -> None:
        """Removes the rows of these jobs, and sets cells of others in columns that the log has."""
        for job in removed:
            del self.rows[job]
        for job, cells in updates.items():
            self.rows[job] |= cells
        if removed or updates:
            self._rewrite()

    def _close(self) -> None:
        """Removes a log that is still empty."""
        self._file.close()
        with contextlib.suppress(FileNotFoundError):
            if not self._path.stat().st_size:
                self._path.unlink()


@contextlib.contextmanager
def opened(path: str) -> Iterator[Log]:
    if os.path.exists(path) and not os.path.isfile(path):
        raise Error(f"{path}: cannot write: not a file")
    try:
        with contextlib.ExitStack() as files:
            yield Log(pathlib.Path(path), files)
    except BlockingIOError as error:
        raise Error(f"{path}: another sweep is writing it") from error
    except csv.Error as error:
        raise Error(f"{path}: cannot read: {error}") from error
    except OSError as error:
        raise Error(f"{path}: cannot write: {error.strerror}") from error
