"""What to sweep, from flags, a TOML file and lists of models."""

import dataclasses
import glob
import math
import os
import re
import tomllib
from collections.abc import Callable
from typing import Any

from .._native import Error
from .._os import command_lines
from .._text import decoded
from .._validate.request import unknown

COMMANDS = ("validate", "check")
# Some 200,000 models. Anything larger is another kind of file.
_LARGEST_FILE = 16 << 20
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
_BYTES = {"": 1} | {
    letter + suffix: 1024**power
    for power, letter in enumerate("kmgt", 1)
    for suffix in ("", "b", "ib")
}


@dataclasses.dataclass(frozen=True)
class Plan:
    """``models`` has each model's name in the log, and what the command is given for it."""

    command: str
    models: dict[str, str]
    output: str | None = None
    vary: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    flags: list[str] = dataclasses.field(default_factory=list)
    suite: str | None = None
    timeout: float = 1800
    memory: float | None = None
    jobs: int | None = None
    scheduler: str | None = None


def _amount(value: Any, units: dict[str, int]) -> float:
    found = re.fullmatch(r"([\d.e+]+) *([a-z]*)", str(value).strip().lower())
    if not found or found[2] not in units or not 0 < float(found[1]) < math.inf:
        raise ValueError(value)
    return float(found[1]) * units[found[2]]


def duration(value: Any) -> float:
    return _amount(value, _SECONDS)


def size(value: Any) -> float:
    # Less than a megabyte is a number whose unit was forgotten.
    if (amount := _amount(value, _BYTES)) < 1 << 20:
        raise ValueError(value)
    return amount


def count(value: Any) -> int:
    if (number := int(str(value))) < 1:
        raise ValueError(value)
    return number


def _word(value: Any) -> str:
    if not isinstance(value, str | int | float) or "\0" in str(value):
        raise ValueError(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _words(value: Any) -> list[str]:
    if value == []:
        raise ValueError(value)
    return list(map(_word, value if isinstance(value, list) else [value]))


def _flags(value: Any) -> list[str]:
    if isinstance(value, str):
        return command_lines.split(_word(value))
    return _words(value) if value else []


def _axes(value: Any) -> dict[str, list[str]]:
    if not isinstance(value, dict):
        raise ValueError(value)
    return {flag: _words(values) for flag, values in value.items()}


# Each setting of a TOML file: its reader, and what that takes.
_SETTINGS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "command": (_word, " or ".join(COMMANDS)),
    "models": (_words, "a list of models"),
    "models_from": (_word, "a file's name"),
    "output": (_word, "a file's name"),
    "vary": (_axes, "a list of values for each flag"),
    "flags": (_flags, "flags, in a string or a list"),
    "suite": (_word, "a name"),
    "timeout": (duration, 'seconds, or a time such as "20m"'),
    "memory": (size, 'a size such as "8G"'),
    "jobs": (count, "a number above 0"),
    "scheduler": (_word, "an address"),
}


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            content = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise Error(f"{path}: cannot read: {error.strerror}") from error
    if len(content) > _LARGEST_FILE:
        raise Error(f"{path}: larger than {_LARGEST_FILE >> 20} MB")
    return decoded(path, content)


def with_slashes(path: str) -> str:
    """A model that a pattern or a folder gives has the same name in the log on every system."""
    return path.replace(os.sep, "/")


def located(names: list[str], folder: str = "") -> dict[str, str]:
    """Maps each name to a path under ``folder``, or else to a hub id. Expands patterns."""
    models = {}
    for name in filter(None, map(str.strip, names)):
        spelled = os.path.expanduser(name).replace("\\", "/")
        if os.path.exists(path := os.path.join(folder, spelled)):
            models[name] = path
        elif not re.search(r"[*?[]", name):
            models[name] = path if name.endswith(".onnx") else name
        elif found := sorted(glob.glob(spelled, root_dir=folder or None, recursive=True)):
            models |= {with_slashes(each): os.path.join(folder, each) for each in found}
        else:
            raise Error(f"{path}: no file matches")
    return models


def listed(path: str) -> dict[str, str]:
    """Reads a file with a model on each line, perhaps quoted. A comment starts with #."""
    lines = (
        re.sub(r"(^|\s)#.*", "", line).strip().rstrip(",;") for line in _text(path).split("\n")
    )
    if not (models := located([line.strip("\"'") for line in lines], os.path.dirname(path))):
        raise Error(f"{path}: no model in it")
    return models


def from_toml(path: str) -> dict[str, Any]:
    """Reads the fields of a Plan. Paths are relative to the file's folder."""
    try:
        given = tomllib.loads(_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Error(f"{path}: not TOML: {error}") from error
    fields, folder = {}, os.path.dirname(path)
    for key, value in given.items():
        if (setting := key.lower().replace("-", "_")) not in _SETTINGS:
            raise Error(f"{path}: {unknown('setting', key, _SETTINGS)}")
        read, expected = _SETTINGS[setting]
        try:
            fields[setting] = read(value)
        except ValueError:
            raise Error(f"{path}: {key} takes {expected}, not {value!r:.60}") from None
    if fields.get("command") not in COMMANDS:
        raise Error(f'{path}: it needs command = "validate" or command = "check"')
    fields["models"] = located(fields.get("models", []), folder)
    if "models_from" in fields:
        fields["models"] |= listed(os.path.join(folder, fields.pop("models_from")))
    if "output" in fields:
        fields["output"] = os.path.join(folder, os.path.expanduser(fields["output"]))
    return fields
