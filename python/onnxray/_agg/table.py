"""A table to be shown: a query, and what its columns are called and hold."""

import dataclasses
import datetime
from collections.abc import Iterable, Sequence
from typing import Any

from .database import name


@dataclasses.dataclass
class Column:
    """``heads`` has a heading, in lines, for each cell. A ``spread`` column is a list of cells.

    ``kind`` is "text", "date" or "number". ``measure`` decides the number format and the width.
    """

    value: str
    kind: str
    measure: str
    heads: list[tuple[str, ...]]
    spread: bool = False


@dataclasses.dataclass
class Table:
    """The first ``frozen`` columns say what a row is about. ``empty`` is shown for no rows."""

    title: str
    query: str
    columns: list[Column]
    frozen: int = 0
    empty: str = "no rows"

    def heads(self) -> list[tuple[str, ...]]:
        return [head for column in self.columns for head in column.heads]


def plain(columns: Iterable[str], kinds: dict[str, str] | str) -> list[Column]:
    return [
        Column(name(each), kinds if isinstance(kinds, str) else kinds[each], each, [(each,)])
        for each in columns
    ]


def format_time(moment: datetime.datetime) -> str:
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def labels(keys: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[str]:
    """Returns a label for each row of key values. A key is named only if its value is unclear."""

    def word(key: str, value: str, terse: bool) -> str:
        obscure = value in ("True", "False") or not value[0].isalpha()
        return value if terse and not obscure else f"{key}={value}"

    rows = [tuple(row) for row in rows]
    for terse in (True, False):
        found = [
            " ".join(word(key, x, terse) for key, x in zip(keys, row, strict=True) if x)
            for row in rows
        ]
        if len(set(found)) == len(set(rows)):
            break
    return found
