"""Turns the rows of a table, from CSV or from JSON records, into samples."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._tensors import onnx_type, to_native
from . import cells
from .answers import Answers, Array, Problem, Sample, UnreadableError, listed, sample
from .columns import Columns, row_shape
from .request import Request, Slot
from .text import caption
from .tokens import encoder_for

# A row's place and its cells.
Row = tuple[str, list[str]]
# So many cells are converted at once, and so many show what a column holds.
_BLOCK_CELLS, _HEAD_CELLS = 40_000, 4_000


@dataclass(frozen=True)
class Table:
    names: list[str] | None
    width: int
    # Each call starts again from the first row.
    rows: Callable[[], Iterator[Row | Problem]]
    # False if no cell can have a decimal comma.
    has_commas: bool
    # The decimal mark if the numbers have no commas and prove none.
    usual_mark: str | None = "."
    # True if the format says which cells are text, so that NA and spaces are kept.
    is_typed: bool = False

    def valid_rows(self) -> Iterator[Row]:
        return (row for row in self.rows() if not isinstance(row, Problem))


def _blocks(rows: Iterable[Any], width: int) -> Iterator[list[Any]]:
    remaining = iter(rows)
    while block := list(itertools.islice(remaining, _BLOCK_CELLS // width + 1)):
        yield block


def _decimal_mark(table: Table, columns: list[int]) -> str | None:
    """The mark that the numbers prove; None if that leaves it open."""
    if not table.has_commas and table.usual_mark:
        return table.usual_mark
    proven: set[str | None] = set()
    has_commas = False
    for block in _blocks(table.valid_rows(), table.width):
        found = [row[at] for _, row in block for at in columns]
        text = "".join(found)
        has_commas |= "," in text
        if "." in text and "," in text:
            proven.update(map(cells.proven_mark, found))
        for mark in {".", ","} - proven:
            if mark in text and mark in map(cells.proven_mark, found):
                proven.add(mark)
    proven.discard(None)
    return proven.pop() if len(proven) == 1 else None if has_commas else table.usual_mark


def _decimals(table: Table, columns: list[int], mark: str | None) -> dict[str, int]:
    most: float = 0
    for block in _blocks(table.valid_rows(), table.width):
        found = [row[at] for _, row in block for at in columns]
        if table.has_commas:
            found = [cells.plain(cell, mark or ",") for cell in found if cells.is_number(cell)]
        most = max(most, cells.most_decimals(found))
    return {"decimals": int(most)} if 0 < most < math.inf else {}


class _Converter:
    def __init__(self, table: Table, columns: Columns, bound: dict[Slot, list[int]]) -> None:
        self.table, self.columns, self.bound = table, columns, bound
        self.request = columns.request
        numeric = [at for slot in bound if slot.type != "string" for at in bound[slot]]
        self.mark = _decimal_mark(table, numeric)
        self.details: dict[str, int] = {}
        if self.request.for_outputs:
            floats = [at for slot in bound if slot.is_float for at in bound[slot]]
            self.details = _decimals(table, floats, self.mark)

    def _values(self, found: Sequence[str], slot: Slot) -> tuple[Array, dict[int, str]]:
        if slot.type == "string":
            if not self.table.is_typed:
                found = ["" if cells.is_missing(cell) else cell.strip() for cell in found]
            return np.array(found, object), {}
        if self.table.is_typed:
            values, errors = cells.json_numbers(found, slot)
        else:
            values, errors = cells.numbers(found, self.mark, slot)
        if slot.is_float and np.isnan(values).any():
            self.request.note("missing numbers in the table are NaN")
        return values if self.request.for_outputs else slot.cast(values), errors

    def arrays(self, rows: list[Row]) -> tuple[dict[Slot, Array], dict[int, str]]:
        """Each tensor's rows, and what is wrong with each row that cannot be read."""
        arrays, problems = {}, dict[int, str]()
        for slot, indices in self.bound.items():
            values, errors = self._values([row[at] for _, row in rows for at in indices], slot)
            arrays[slot] = values.reshape(len(rows), len(indices))
            if self.columns.is_positive_class(slot, indices):
                self.request.note(f"{slot.name}: the one column is the second class's")
                arrays[slot] = np.hstack([1 - arrays[slot], arrays[slot]])
            for index, error in errors.items():
                row, column = divmod(index, len(indices))
                problems.setdefault(row, f"{self.columns.label(indices[column])}: {error}")
        return arrays, problems

    def _samples(self, rows: list[Row]) -> Answers:
        arrays, problems = self.arrays(rows)
        layout = tuple(
            (slot.name, onnx_type(array.dtype), row_shape(slot, array.shape[1]) or ())
            for slot, array in arrays.items()
        )
        data = zip(*map(_bytes_of_rows, arrays.values()), strict=True)
        for index, ((place, _), tensors) in enumerate(zip(rows, data, strict=True)):
            if index in problems:
                yield Problem(problems[index], place)
            else:
                yield Sample(layout, tensors, {"place": place, **self.details})

    def row_by_row(self) -> Answers:
        for block in _blocks(self.table.rows(), self.table.width):
            samples = self._samples([row for row in block if not isinstance(row, Problem)])
            for row in block:
                yield row if isinstance(row, Problem) else next(samples)

    def whole(self, shape: tuple[int, ...]) -> Sample | Problem:
        parts = []
        [slot] = self.bound
        for block in _blocks(self.table.rows(), self.table.width):
            if broken := next((row for row in block if isinstance(row, Problem)), None):
                return broken
            arrays, problems = self.arrays(block)
            if problems:
                return Problem(problems[min(problems)], block[min(problems)][0])
            parts.append(arrays[slot])
        self.request.note(f"{slot.name}: each table is one sample")
        return sample({slot.name: np.concatenate(parts).reshape(shape)})


def _bytes_of_rows(array: Array) -> list[bytes]:
    if array.dtype == object:
        return [bytes(to_native(row)[2]) for row in array]
    data, size = array.tobytes(), array[0].nbytes
    return [data[start : start + size] for start in range(0, len(data), size)]


def _as_one_sample(
    table: Table, columns: Columns
) -> tuple[dict[Slot, list[int]], tuple[int, ...]] | None:
    """The columns and the shape, if the whole table is one tensor."""
    request = columns.request
    if request.for_outputs or len(request.choices) != 1 or request.choices[0].type == "map":
        return None
    [slot] = request.choices
    dims = (None, None) if slot.dims is None else slot.dims
    if not dims or not (request.name or all(dims[-2:])):
        return None
    found = columns.by_name().get(slot) or columns.features(slot, dims[-1])
    if len(found) != (dims[-1] or len(found)):
        found = found if len(found) == 1 else columns.features(slot, 1)
    height = sum(1 for _ in table.rows())
    for sides in [(height, len(found)), *([(height,)] if len(found) == 1 else [])]:
        shape = (1,) * (len(dims) - len(sides)) + sides
        fits = len(shape) == len(dims) and all(
            size in (None, side) for size, side in zip(dims, shape, strict=True)
        )
        if found and fits and height > 1:
            return {slot: found}, shape
    return None


def _tokenized(table: Table, columns: Columns) -> Answers | None:
    """The samples, if the table holds text for a model that takes tokens."""
    request, one = columns.request, columns.text_column()
    texts = columns.pair_of_texts() or ([] if one is None else [one])
    if not texts or any(slot.type == "string" for slot in request.choices):
        return None
    named = {slot: found for slot, found in columns.by_name().items() if texts[0] not in found}
    if all(slot in named for slot in request.choices if slot.is_integer):
        return None
    if not (encoder := encoder_for(request)) or (ids := encoder.slots["ids"]) in named:
        return None
    named = {slot: found for slot, found in named.items() if slot not in encoder.slots.values()}
    columns.describe({ids: texts, **named})

    def answers() -> Answers:
        converter = _Converter(table, columns, named)
        for row in table.rows():
            if isinstance(row, Problem):
                yield row
                continue
            place, parts = row[0], [row[1][at] for at in texts]
            parts = parts if table.is_typed else [part.strip() for part in parts]
            try:
                others, problems = converter.arrays([row])
                empty = [at for at, part in zip(texts, parts, strict=True) if not part]
                if problems or empty:
                    raise UnreadableError(problems.get(0) or f"{columns.label(empty[0])} is empty")
                arrays = encoder.encode(*parts)
                for slot, values in others.items():
                    arrays[slot.name] = values.reshape(row_shape(slot, values.size) or ())
                yield sample(arrays, place=place, caption=caption(" | ".join(parts)))
            except UnreadableError as error:
                yield Problem(str(error), place)

    return answers()


def read_table(table: Table, request: Request) -> Answers:
    head = itertools.islice(table.valid_rows(), max(_HEAD_CELLS // table.width, 20))
    if not (first_rows := [row for _, row in head]):
        yield from (row for row in table.rows() if isinstance(row, Problem))
        return
    columns = Columns(request, table.names, first_rows)
    if answers := _tokenized(table, columns):
        yield from answers
    elif whole := _as_one_sample(table, columns):
        columns.describe(whole[0])
        yield _Converter(table, columns, whole[0]).whole(whole[1])
    else:
        bound = columns.bind()
        columns.describe(bound)
        if lacking := [slot.name for slot in request.choices if slot not in bound]:
            request.note(f"the table has no column for {listed(lacking)}")
        yield from _Converter(table, columns, bound).row_by_row()
