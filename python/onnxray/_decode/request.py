"""What the parent asks for: the model's tensors, the user's flags, and the configs to follow."""

import json
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from .._native import Error
from .._text import decoded, first_line
from .answers import Array, RefusalError, UnreadableError


@dataclass(frozen=True)
class Slot:
    """An input of the model, or an output."""

    name: str
    type: str
    # None stands for a free size, and for an unknown rank.
    dims: tuple[int | None, ...] | None

    @property
    def is_float(self) -> bool:
        return "float" in self.type

    @property
    def is_integer(self) -> bool:
        return "int" in self.type

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type in which to send values. The parent narrows to those that NumPy lacks."""
        if self.type == "string":
            return np.dtype(object)
        if self.type in np.sctypeDict:
            return np.dtype(self.type)
        return np.dtype(np.int64 if self.is_integer else np.float64)

    def cast(self, values: Any) -> Array:
        return np.asarray(values, self.dtype)

    def single(self, value: Any) -> Array:
        """One value, at this tensor's rank."""
        return self.cast(value).reshape((1,) * (1 if self.dims is None else len(self.dims)))


def read_text(path: Path) -> str:
    try:
        return decoded("", path.read_bytes())
    except Error as error:
        raise UnreadableError(str(error).removeprefix(": ")) from None


def read_config(path: Path | None) -> dict[str, Any]:
    try:
        config = json.loads(read_text(path)) if path else {}
    except (OSError, ValueError, UnreadableError) as error:
        raise RefusalError(f"{path} cannot be read: {first_line(error)}") from None
    if not isinstance(config, dict):
        raise RefusalError(f"{path} is not a JSON object")
    return config


def _slot(tensor: dict[str, Any]) -> Slot:
    dims = tensor["dims"]
    if dims is not None:
        dims = tuple(size if isinstance(size, int) and size > 0 else None for size in dims)
    return Slot(tensor["name"], tensor["type"], dims)


class Request:
    def __init__(self, message: dict[str, Any], models: list[Path]) -> None:
        self.for_outputs: bool = message["role"] == "outputs"
        self.noun = "output" if self.for_outputs else "input"
        self.name: str | None = message["name"]
        self.options: dict[str, str] = message["options"]
        # A classical model's, and the single integers that go with every sample.
        self.classes = list(map(str, message["classes"]))
        self.integers: dict[str, int] = message["integers"]
        # Whether the model joins pictures of several scales, so that its strides must fit.
        self.has_skips: bool = message.get("has_skips", False)
        self.slots = {each["name"]: _slot(each) for each in message["tensors"]}
        # Those that no other file supplies.
        self.open = [self.slots[each["name"]] for each in message["tensors"] if not each["given"]]
        # Those that a file's main content may go to.
        self.choices = self.open
        if self.name:
            self.choices = [self.slots.get(self.name, Slot(self.name, "float32", None))]
        folders = [model.absolute().parent for model in models]
        self._folders = folders + [folder.parent for folder in folders]
        self._noted: set[str] = set()
        self.unsent_notes: list[str] = []

    def note(self, line: str) -> None:
        """Adds a note to the next sample, unless an earlier one had it."""
        if line not in self._noted:
            self._noted.add(line)
            self.unsent_notes.append(line)

    def find(self, name: str, flag: str = "") -> Path | None:
        """The file that the flag names, or else the one beside or above a model."""
        if flag not in self.options:
            return next((at / name for at in self._folders if (at / name).is_file()), None)
        path = Path(self.options[flag])
        path = path / name if path.is_dir() else path
        if not path.is_file():
            raise RefusalError(f"--{flag}: there is no file {path}")
        return path

    def numbers(self, flag: str, count: int = 1) -> list[Fraction] | None:
        """A flag's one number, or its `count` numbers."""
        if (text := self.options.get(flag)) is None:
            return None
        try:
            numbers = [Fraction(part) for part in text.split(",")]
        except (ValueError, ZeroDivisionError):
            numbers = []
        if len(numbers) not in (1, count):
            several = f", or {count} with commas between them" if count > 1 else ""
            raise RefusalError(f"--{flag} takes one number{several}, not '{text}'")
        if flag != "mean" and not all(numbers):
            raise RefusalError(f"--{flag} cannot be 0")
        return numbers
