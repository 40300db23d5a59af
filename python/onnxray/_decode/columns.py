"""Decides which columns of a table go to which of the model's tensors."""

import math
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass

from .._text import counted
from .answers import RefusalError, UnreadableError, listed
from .cells import is_number, is_text, plain
from .request import Request, Slot

TEXT_NAMES = ["text", "sentence", "prompt", "question", "query", "review", "content", "input"]
_UNNAMED = re.compile(r"(unnamed_\d+)?")
_ID = re.compile(r"(\w+_)?(id|idx|index)|row|row_?(id|number|num|no)")
_TARGET = re.compile(r"(\w+_)?(target|label|class)|labels|targets|y|y_true|outcome|species")
_SURELY_TARGET = re.compile(r"targets?|labels?|y_true")
_SECOND_TEXT = re.compile(r"passage|document|context|answer|hypothesis|(text|sentence)_?(2|b|pair)")


def key(name: str) -> str:
    """A name without its case, and with underscores for spaces and punctuation."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def numeric_columns(rows: Sequence[Sequence[str]], width: int) -> list[int]:
    """Those with no more text than numbers."""
    columns = [[row[index] for row in rows if index < len(row)] for index in range(width)]
    return [
        index
        for index, cells in enumerate(columns)
        if not (texts := sum(map(is_text, cells))) or texts <= sum(map(is_number, cells))
    ]


def row_width(slot: Slot) -> int | None:
    """How many values one row gives this tensor, if that is fixed."""
    if slot.dims is None:
        return None
    sizes = slot.dims[1:] if len(slot.dims) > 1 else slot.dims
    return math.prod(size or 0 for size in sizes) or None


def row_shape(slot: Slot, count: int) -> tuple[int, ...] | None:
    """The shape of a row of `count` values; None if they do not fit."""
    if slot.dims is None:
        return 1, count
    if len(slot.dims) <= 1:
        return (count,)[: len(slot.dims)] if count in (1, row_width(slot) or count) else None
    shape = [1, *(size or 1 for size in slot.dims[1:])]
    if free := [axis for axis, size in enumerate(slot.dims) if axis and not size]:
        shape[free[-1]] = count // math.prod(shape)
    return tuple(shape) if math.prod(shape) == count else None


@dataclass
class Columns:
    request: Request
    names: list[str] | None
    # The first rows, all of one width.
    head: list[list[str]]

    def __post_init__(self) -> None:
        width = len(self.head[0])
        self.keys = [key(name) for name in self.names or [""] * width]
        self.numeric = set(numeric_columns(self.head, width))
        filled = [any(row[index].strip() for row in self.head) for index in range(width)]
        self.shown = [at for at in range(width) if filled[at] or self.keys[at]]
        if not self.shown:
            raise UnreadableError("its rows hold no values")
        if self.names:
            self.used = self.shown.copy()
            # The index that pandas and R write has no name.
            if _UNNAMED.fullmatch(self.keys[self.used[0]]) and len(self.used) > 1:
                del self.used[0]
        else:
            self.used = list(range(self.shown[0], self.shown[-1] + 1))

    def label(self, index: int) -> str:
        return (self.names[index] if self.names else "") or f"column {index + 1}"

    def labels(self, indices: Sequence[int]) -> str:
        return listed(map(self.label, indices))

    def _is_plain(self, index: int) -> bool:
        return not (_ID.fullmatch(self.keys[index]) or _TARGET.fullmatch(self.keys[index]))

    def _are_scores(self, indices: list[int]) -> bool:
        """False if the first of these columns holds the labels."""
        if not all(is_number(row[at]) for row in self.head for at in indices):
            return False
        rows = [
            [float(plain(row[at], "." if "." in row[at] else ",")) for at in indices]
            for row in self.head
        ]
        sum_to_one = all(abs(sum(row) - 1) < 0.01 for row in rows) and any(row[0] for row in rows)
        return sum_to_one or not all(row[0].is_integer() for row in rows)

    def _only(self, found: list[int], name: str) -> list[int]:
        if len(found) > 1:
            raise RefusalError(f"several columns could be {name}: {self.labels(found)}")
        return found

    def _holds_scores(self, slot: Slot) -> bool:
        """Whether it is a classifier's one output of floats."""
        floats = [each for each in self.request.slots.values() if each.is_float]
        return bool(self.request.classes) and floats == [slot]

    def _of_classes(self) -> list[int]:
        """The columns in the order of the model's classes, if each is named after one."""
        found = [
            [at for at in self.used if f"_{self.keys[at]}".endswith(f"_{key(name)}")]
            for name in self.request.classes
        ]
        columns = [each[0] for each in found if len(each) == 1]
        # pandas counts columns that have no names, labels and all.
        is_count = sum(self.keys[at].isdecimal() for at in self.used) > len(found)
        return columns if len(set(columns)) == len(found) and not is_count else []

    def is_positive_class(self, slot: Slot, found: list[int]) -> bool:
        """Whether one column stands for two classes, as ``predict_proba(X)[:, 1]`` does."""
        classes = self.request.classes
        if len(found) != 1 or len(classes) != 2 or not self._holds_scores(slot):
            return False
        is_first = (
            f"_{self.keys[found[0]]}".endswith(f"_{key(classes[0])}") and self.keys[found[0]] != "0"
        )
        return not is_first and row_width(slot) != 1

    def _named(self, slot: Slot) -> list[int]:
        """The column with the tensor's name, or those with that name and a number."""
        name = key(slot.name)
        if not self.names or not name:
            return []
        if self._holds_scores(slot) and (by_class := self._of_classes()):
            return by_class
        exact = [at for at, each in enumerate(self.names) if each == slot.name]
        # skl2onnx puts output_ before the names of a classifier's outputs.
        spellings = {name, name.removeprefix("output_")} if self.request.for_outputs else {name}
        bare = exact or [at for at in self.used if self.keys[at] in spellings]
        others = {key(other) for other in self.request.slots}
        numbered: dict[int, list[int]] = {}
        for at in self.used:
            stem, _, number = self.keys[at].rpartition("_")
            if stem in spellings and number.isdecimal() and self.keys[at] not in others:
                numbered.setdefault(int(number), []).append(at)
        if bare and (not numbered or row_width(slot) == 1):
            return self._only(bare, slot.name) if row_shape(slot, 1) is not None else []
        # pandas calls repeated columns x, x.1, x.2.
        if bare:
            numbered.setdefault(0, bare)
        return [self._only(numbered[at], f"{slot.name}[{at}]")[0] for at in sorted(numbered)]

    def features(self, slot: Slot, count: int | None, taken: Container[int] = ()) -> list[int]:
        """The columns for a tensor that takes `count`, less ids and targets if that helps."""
        found = [at for at in self.used if at not in taken]
        if slot.type != "string":
            found = [at for at in found if at in self.numeric]
        elif len(found) != count:
            found = [at for at in found if at not in self.numeric] or found
        if len(found) > 1 and not self.request.for_outputs:
            found = [at for at in found if not _SURELY_TARGET.fullmatch(self.keys[at])]
        # An id or a target must not fill in for a feature whose cells are not numbers.
        has_text = any(self._is_plain(at) for at in {*self.used} - {*found} if at not in taken)
        for pattern in (_ID, _TARGET):
            # Beside an x, a y is a coordinate.
            kept = [
                at
                for at in found
                if not pattern.fullmatch(self.keys[at])
                or (self.keys[at] == "y" and "x" in self.keys)
            ]
            if len(found) > (count or 0) or (has_text and not self.request.for_outputs):
                found = kept or found
        return found

    def text_column(self) -> int | None:
        named = [self.keys.index(name) for name in TEXT_NAMES if name in self.keys]
        texts = [at for at in self.used if at not in self.numeric and self._is_plain(at)]
        return next(iter(named or (texts if len(texts) == 1 else [])), None)

    def pair_of_texts(self) -> list[int]:
        """The two columns of a pair of sentences, or none."""
        texts = [at for at in self.used if at not in self.numeric and self._is_plain(at)]
        if len(texts) != 2 or not self.names:
            return texts if len(texts) == 2 else []
        second = [at for at in texts if _SECOND_TEXT.fullmatch(self.keys[at])]
        return sorted(texts, key=second.__contains__) if len(second) == 1 else []

    def by_name(self) -> dict[Slot, list[int]]:
        bound = {slot: found for slot in self.request.choices if (found := self._named(slot))}
        owners: dict[int, Slot] = {}
        for slot, found in bound.items():
            if (other := owners.setdefault(found[0], slot)) != slot:
                raise RefusalError(f"{self.label(found[0])} could be {other.name} or {slot.name}")
        return bound

    def bind(self) -> dict[Slot, list[int]]:
        """The columns of each tensor, for reading row by row."""
        request = self.request
        if maps := [slot.name for slot in request.choices if slot.type == "map"]:
            raise RefusalError(f"{maps[0]} takes a map, which no table or JSON file can give")
        bound = self.by_name()
        rest = [slot for slot in request.choices if slot not in bound]
        if not bound:
            bound = self._by_order(rest)
        elif len(rest) == 1:
            taken = {at for found in bound.values() for at in found}
            width = row_width(rest[0])
            found = self.features(rest[0], width, taken)
            # One stray column is no evidence that it is the missing one.
            if len(found) > 1 and len(found) == (width or request.for_outputs * len(found)):
                bound[rest[0]] = found
        for slot, found in bound.items():
            if row_shape(slot, len(found)) is None and not self.is_positive_class(slot, found):
                raise self._mismatch(slot, found)
        return bound

    def _by_order(self, slots: list[Slot]) -> dict[Slot, list[int]]:
        request = self.request
        takes_tokens = not request.for_outputs and slots and all(slot.is_integer for slot in slots)
        hint = "; call a column 'text' to have it tokenized" if takes_tokens else ""
        if len(slots) == 1:
            slot, width = slots[0], row_width(slots[0])
            text = self.text_column()
            if slot.type == "string" and (width or 1) == 1 and text is not None:
                return {slot: [text]}
            if found := self.features(slot, width):
                return {slot: found}
            raise UnreadableError(f"it has no column of numbers for {slot.name}{hint}")
        if slots and (request.for_outputs or not self.names):
            used = [at for at in self.used if not _ID.fullmatch(self.keys[at])]
            floats = [slot for slot in slots if slot.is_float]
            # Scores without their labels.
            if request.for_outputs and len(floats) == 1 and used and self._are_scores(used):
                slots = slots if slots[0].is_float else floats
                if self.is_positive_class(floats[0], used):
                    return {floats[0]: used}
            widths = [
                1 if slot.dims == (None,) and len(slots) > 1 else row_width(slot) for slot in slots
            ]
            if widths.count(None) == 1:
                widths[widths.index(None)] = max(len(used) - sum(filter(None, widths)), 0)
            if all(widths) and sum(filter(None, widths)) == len(used):
                remaining = iter(used)
                return {
                    slot: [next(remaining) for _ in range(width or 0)]
                    for slot, width in zip(slots, widths, strict=True)
                }
            if request.for_outputs and len(used) == widths[0] == 1:
                return {slots[0]: used}
        wide = [slot for slot in slots if (row_width(slot) or 0) > 1]
        fitting = [
            slot for slot in wide if len(self.features(slot, row_width(slot))) == row_width(slot)
        ]
        if len(fitting) == 1:
            return {fitting[0]: self.features(fitting[0], row_width(fitting[0]))}
        raise UnreadableError(
            f"its columns ({self.labels(self.used)}) match no {request.noun} of the model "
            f"({listed(slot.name for slot in slots)}){hint}"
        )

    def _mismatch(self, slot: Slot, found: list[int]) -> Exception:
        message = (
            f"{slot.name} takes {counted(row_width(slot) or 0, 'value')} in a row"
            if row_width(slot)
            else f"no shape of {slot.name} fits a row"
        )
        message += f", but the table has {counted(len(found), 'column')} for it"
        message += f" ({self.labels(found)})" if self.names else ""
        if others := sorted({*range(len(self.keys))} - {*found}):
            message += f", besides text, ids, targets or empty ones ({self.labels(others)})"
        if len(found) > (row_width(slot) or math.inf):
            message += f"; remove the others, or name its own {slot.name}_0, {slot.name}_1, ..."
        # An input with more axes is likely an image, and the table a list of labels.
        return UnreadableError(message) if len(slot.dims or ()) > 2 else RefusalError(message)

    def describe(self, bound: dict[Slot, list[int]]) -> None:
        """Notes every choice that was not simply a column's name."""
        request = self.request
        for slot, found in bound.items():
            if [self.keys[at] for at in found] != [key(slot.name)]:
                request.note(f"{slot.name}: taken from {self.labels(found)}")
        taken = {at for found in bound.values() for at in found}
        if others := [at for at in self.shown if at not in taken]:
            request.note(f"left out of the table: {self.labels(others)}")
