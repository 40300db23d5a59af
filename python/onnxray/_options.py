"""The library's option tables, as the keywords of Python's functions."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from . import _native

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The Python type of each kind of value.
_TYPES = {
    "text": "str",
    "path": "str | PathLike[str]",
    "regex": "str",
    "pair": "Mapping[str, str | float] | str",
    "dimension": "Mapping[str, int | Sequence[int]]",
    "switch": "bool",
    "count": "int",
    "limit": "int",
    "level": "int",
    "number": "float",
    "numbers": "float | str | Sequence[float]",
    "share": "float | str",
    "seconds": "float | str",
    "size": "int | str",
}


@dataclasses.dataclass(frozen=True)
class Option:
    """A row of an option table. include/onnxray_commands.h explains the fields."""

    name: str
    letter: str
    kind: str
    placeholder: str | None
    help: str
    choices: list[str]
    endings: list[str]
    default: str | None
    keyword: str
    repeatable: bool
    read_by_job: bool

    @property
    def takes_mapping(self) -> bool:
        return self.kind in ("pair", "dimension")

    @property
    def annotation(self) -> str:
        if self.choices:
            one = "Literal[" + ", ".join(f'"{choice}"' for choice in self.choices) + "]"
        else:
            one = _TYPES[self.kind]
        if self.repeatable and not self.takes_mapping:
            return f"{one} | Sequence[{one}] | None"
        return f"{one} | None"


def _option(row: dict[str, Any]) -> Option:
    row["choices"] = (row["choices"] or "").split()
    row["endings"] = (row["endings"] or "").split()
    row["keyword"] = row["keyword"] or row["name"].replace("-", "_")
    return Option(**row)


@functools.cache
def options_of(command: str) -> Mapping[str, Option]:
    """Every row of a command, by the name of its flag."""
    return {row["name"]: _option(row) for row in _native.options(command)}


@functools.cache
def keywords_of(command: str) -> Mapping[str, Option]:
    """The rows that a command's job reads, by their keyword. Data has parameters of its own."""
    return {
        each.keyword: each
        for each in options_of(command).values()
        if each.read_by_job and each.name not in ("inputs", "expected")
    }


def pairs(given: Mapping[str, Any] | Iterable[str] | None) -> list[str]:
    """The values of an option that takes ``KEY=VALUE``, from any form of its keyword."""
    if isinstance(given, Mapping):
        return [f"{name}={value}" for name, value in given.items()]
    return [given] if isinstance(given, str) else list(given or ())


def _values(option: Option, given: Any) -> Iterable[Any]:
    if isinstance(given, Mapping) and option.takes_mapping:
        return pairs(given)
    if option.kind == "numbers" and isinstance(given, Iterable) and not isinstance(given, str):
        return [",".join(map(str, given))]
    collections = Iterable if option.repeatable else (list, tuple, set)
    if isinstance(given, collections) and not isinstance(given, (str, bytes)):
        return list(given)
    return [given]


def _spelling(value: Any) -> bytes:
    if isinstance(value, bool):
        return b"true" if value else b"false"
    return os.fsencode(value if isinstance(value, os.PathLike) else str(value))


def settings(command: str, keywords: Mapping[str, Any]) -> _native.Settings:
    """Turns a job's keywords into the library's options. None leaves an option out."""
    known = keywords_of(command)
    if unknown := keywords.keys() - known.keys():
        raise TypeError(f"unexpected argument {min(unknown)!r}; the options are {', '.join(known)}")
    return [
        (known[keyword].name, _spelling(value))
        for keyword, given in keywords.items()
        for value in _values(known[keyword], given)
        if value is not None
    ]


def _parameter(option: Option) -> inspect.Parameter:
    default: Any = option.default
    if default is not None and option.kind == "switch":
        default = default == "true"
    elif default is not None and option.kind in ("count", "limit"):
        default = int(default)
    return inspect.Parameter(
        option.keyword,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=option.annotation,
    )


def shows_options(command: str) -> Callable[[_Function], _Function]:
    """Lists a command's keywords in a function's signature and docstring, for ``**options``."""

    def describe(function: _Function) -> _Function:
        signature = inspect.signature(function)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        options = keywords_of(command).values()
        added = [_parameter(each) for each in options if each.keyword not in signature.parameters]
        function.__dict__["__signature__"] = signature.replace(parameters=own + added)
        lines = [f"    {each.keyword}: {each.help}" for each in options]
        heading = f"Options, as in ``onnxray {command} --help``:"
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", heading, *lines])
        return function

    return describe
