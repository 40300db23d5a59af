"""What a reader makes of a file: samples, problems, or a refusal."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from .._tensors import to_native

Array = NDArray[Any]
# The name, the ONNX type and the dims of each tensor.
Layout = tuple[tuple[str, int, tuple[int, ...]], ...]


class UnreadableError(Exception):
    """This file or row cannot be read, but the next may be."""


class RefusalError(Exception):
    """Nothing more can be read."""


@dataclass(slots=True)
class Problem:
    message: str
    place: str = ""


@dataclass(slots=True)
class Sample:
    layout: Layout
    data: Iterable[bytes]
    # The optional members of the message, such as "place".
    details: dict[str, Any]


Answers = Iterator[Sample | Problem]


def sample(arrays: Mapping[str, Array], **details: Any) -> Sample:
    tensors = {name: to_native(array)[:3] for name, array in arrays.items()}
    layout = tuple((name, number, tuple(dims)) for name, (number, dims, _) in tensors.items())
    return Sample(layout, [bytes(data) for _, _, data in tensors.values()], details)


def shortened(text: str, length: int = 80) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def listed(names: Iterable[str]) -> str:
    """A few of the names, for a message."""
    short = [shortened(name, 40) for name in names]
    return ", ".join(short if len(short) <= 8 else [*short[:6], "...", short[-1]])
