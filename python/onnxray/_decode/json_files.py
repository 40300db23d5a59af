"""JSON and JSON Lines: tensors by name, flat records, or sentences."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._tensors import onnx_type
from . import cells, polygraphy_files, text
from .answers import Answers, Array, Problem, Sample, UnreadableError, listed, sample
from .columns import TEXT_NAMES, key
from .request import Request, Slot, read_text
from .tables import Row, Table, read_table

# A value's place, and the value or the Problem with it.
Item = tuple[str, Any]
_HALF_A_PAIR = "a string holds half of a surrogate pair"


def _object(pairs: list[tuple[str, Any]]) -> Any:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise UnreadableError(f"an object has the key '{name}' twice")
    return polygraphy_files.unwrapped(found) if polygraphy_files.MARKER in found else found


def _is_flat(value: dict[str, Any]) -> bool:
    return {list, dict, np.ndarray}.isdisjoint(map(type, value.values()))


def _cell(value: Any) -> str:
    return "" if value is None else str(value)


def _without_maps(value: Any) -> Any:
    """A ZipMap's probabilities as lists, in the order of their classes."""
    if isinstance(value, dict):
        are_numbers = all(name.removeprefix("-").isdecimal() for name in value)
        return [value[name] for name in sorted(value, key=int if are_numbers else str)]
    return [_without_maps(each) for each in value] if isinstance(value, list) else value


class Reader:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.decimals: float = 0
        parse_float = self._float if request.for_outputs else None
        self.decoder = json.JSONDecoder(object_pairs_hook=_object, parse_float=parse_float)

    def _float(self, spelling: str) -> float:
        self.decimals = max(self.decimals, cells.most_decimals([spelling]))
        return float(spelling)

    def _parsed(self, content: str, line: int | None = None) -> Any:
        place = f":{line}" if line else ""
        try:
            return self.decoder.decode(content)
        except json.JSONDecodeError as error:
            cause = f"not valid JSON at column {error.colno}: {error.msg}"
            if error.msg == "Extra data" and not line:
                cause += "; a file with one value on each line must end in .jsonl"
            return Problem(cause, place or f":{error.lineno}")
        except RecursionError:
            return Problem("it is nested too deeply", place)
        except (UnreadableError, ValueError) as error:
            return Problem(str(error), place)

    def _items(self, path: Path) -> list[Item]:
        content = read_text(path)
        # Polygraphy's arrays are exact, and its only written floats are timings.
        self.decimals = math.inf if polygraphy_files.MARKER in content else 0
        if path.name.lower().endswith(".jsonl"):
            lines = enumerate(content.split("\n"), 1)
            return [(f":{at}", self._parsed(line, at)) for at, line in lines if line.strip()]
        value = self._parsed(content)
        # An envelope, such as {"instances": [{...}, ...]}.
        while isinstance(value, dict) and len(value) == 1 and not self._slot(name := min(value)):
            inner = value[name]
            if not isinstance(inner[0] if inner and isinstance(inner, list) else inner, dict):
                break
            value = inner
        if isinstance(value, list) and (
            any(isinstance(each, dict) for each in value)
            or (all(isinstance(each, str) for each in value) and self._takes_sentences())
        ):
            return [(f":{at}", each) for at, each in enumerate(value, 1)]
        return [("", value)]

    def _takes_sentences(self) -> bool:
        """False if a list of strings is one tensor: of strings, or of numbers in quotes."""
        types = [slot.type for slot in self.request.choices]
        return "string" not in types and any("int" in each for each in types)

    def _slot(self, name: str) -> Slot | None:
        slots = self.request.slots
        alike = [slot for slot in slots.values() if key(slot.name) == key(name)]
        return slots.get(name) or (alike[0] if len(alike) == 1 else None)

    def read(self, path: Path) -> Answers:
        items = self._items(path)
        details = {"decimals": int(self.decimals)} if 0 < self.decimals < math.inf else {}
        objects = [value for _, value in items if isinstance(value, dict)]
        are_records = any(objects) and all(map(_is_flat, objects))
        for answer in self._records(items) if are_records else self._tensors(items):
            if isinstance(answer, Sample):
                answer.details.pop("decimals", None)
                answer.details |= details
                if not answer.details.get("place"):
                    answer.details.pop("place", None)
            yield answer

    def _records(self, items: list[Item]) -> Answers:
        names = list({name: 0 for _, value in items if isinstance(value, dict) for name in value})

        if any(0 < len(value) < len(names) for _, value in items if isinstance(value, dict)):
            self.request.note("a key that a record lacks counts as null")

        def rows() -> Iterator[Row | Problem]:
            for place, value in items:
                if isinstance(value, dict) and value:
                    yield place, [_cell(value.get(name)) for name in names]
                elif isinstance(value, Problem):
                    yield value
                elif value != {}:
                    yield Problem("it is not an object, as the other records are", place)

        table = Table(names, len(names), rows, has_commas=False, is_typed=True)
        try:
            yield from read_table(table, self.request)
        except UnicodeEncodeError:
            raise UnreadableError(_HALF_A_PAIR) from None

    def _tensors(self, items: list[Item]) -> Answers:
        for place, value in items:
            try:
                if isinstance(value, Problem):
                    yield value
                elif sentences := self._sentences(value):
                    reader = text.Reader(self.request)
                    for number, sentence in enumerate(sentences, 1):
                        yield reader.answer(sentence, place + f":{number}" * (len(sentences) > 1))
                else:
                    yield sample(self._arrays(value), place=place)
            except UnreadableError as error:
                yield Problem(str(error), place)
            except UnicodeEncodeError:
                yield Problem(_HALF_A_PAIR, place)

    def _sentences(self, value: Any) -> list[str]:
        """The texts in a value, if it holds those and no tensor."""
        others = []
        if isinstance(value, dict) and not any(map(self._slot, value)):
            names = [name for name in value if key(name) in TEXT_NAMES] or list(value)[:1]
            if not names or (len(value) > 1 and key(names[0]) not in TEXT_NAMES):
                return []
            others = [name for name in value if name != names[0]]
            value = value[names[0]]
        elif not isinstance(value, str):
            return []
        found = value if isinstance(value, list) else [value]
        if not all(isinstance(each, str) for each in found):
            return []
        if others:
            self.request.note(f"left out of the records: {listed(others)}")
        return found

    def _arrays(self, value: Any) -> dict[str, Array]:
        request = self.request
        if not isinstance(value, np.ndarray) and value in (None, [], {}):
            raise UnreadableError("it holds no values")
        if not isinstance(value, dict):
            slot = request.choices[0] if len(request.choices) == 1 else None
            return {request.name or "": self._array("the list", value, slot)}
        arrays = {}
        for name, each in value.items():
            slot = self._slot(name)
            if (target := slot.name if slot else name) in arrays:
                raise UnreadableError(f"two keys could be {target}")
            arrays[target] = self._array(name, each, slot)
        return arrays

    def _array(self, label: str, value: Any, slot: Slot | None) -> Array:
        if isinstance(value, np.ndarray):
            if not onnx_type(value.dtype):
                raise UnreadableError(f"{label}: ONNX has no element type like {value.dtype}")
            return value
        if slot and slot.type == "map":
            raise UnreadableError(f"{label} takes a map, which no table or JSON file can give")
        items = np.array(_without_maps(value) if self.request.for_outputs else value, object)
        types = set(map(type, items.flat))
        if list in types:
            raise UnreadableError(f"{label}: its lists differ in length")
        if not types <= {bool, int, float, str, type(None)}:
            raise UnreadableError(f"{label}: an object is no tensor; use lists")
        if slot and not items.ndim and slot.dims:
            items = items.reshape((1,) * len(slot.dims))
        if slot.type == "string" if slot else str in types:
            if not types <= {str, type(None)}:
                raise UnreadableError(f"{label}: it has numbers where strings belong")
            return np.array([each or "" for each in items.flat], object).reshape(items.shape)
        if not slot:
            kind = "bool" if types == {bool} else "int64" if types == {int} else "float64"
            slot = Slot(label, kind, None)
        if slot.is_float and types <= {int, float}:
            try:
                values = items.astype(np.float64)
            except OverflowError:
                raise UnreadableError(f"{label}: a number is too large") from None
        else:
            spelled = [_cell(each) for each in items.flat]
            values, errors = cells.json_numbers(spelled, slot)
            if errors:
                raise UnreadableError(f"{label}: {errors[min(errors)]}")
        values = values.reshape(items.shape)
        return values if self.request.for_outputs else slot.cast(values)
