from collections.abc import Callable
from typing import Any, NewType, TypeAlias

ModelHandle = NewType("ModelHandle", object)
ReportHandle = NewType("ReportHandle", object)

# The ONNX element type, the shape, and an object with the buffer protocol.
Tensor: TypeAlias = tuple[int, tuple[int, ...], Any]
Result: TypeAlias = tuple[int, list[int], Any] | list[Result]
Settings: TypeAlias = list[tuple[str, bytes]]
# Tensors by name, or with no name the path of a file of them.
InputSet: TypeAlias = list[tuple[str, Tensor | bytes]]

version: str

class Error(Exception): ...

def load(path: bytes, /) -> ModelHandle: ...
def parse(data: bytes, /) -> ModelHandle: ...
def attach(
    model: ModelHandle,
    label: bytes,
    weights: list[tuple[str, Tensor]],
    compute: Callable[
        [list[str], list[tuple[str, Result]], list[str]], list[tuple[str, Tensor]] | str
    ],
    /,
) -> None: ...
def save_model(model: ModelHandle, path: bytes, /) -> None: ...
def print_model(model: ModelHandle, format: str, options: Settings, /) -> list[bytes]: ...
def interface(model: ModelHandle, outputs: bool, /) -> list[str]: ...
def job(
    name: str,
    options: Settings,
    input_sets: list[InputSet],
    model: ModelHandle | None,
    other: ModelHandle | None,
    path: bytes | None,
    /,
) -> ReportHandle: ...
def compare_profiles(
    options: Settings, before: ReportHandle, after: ReportHandle, /
) -> ReportHandle: ...
def evaluator(
    model: ModelHandle,
    options: Settings,
    kernels: tuple[tuple[str, str, Callable[[bytes, list[Result | None]], list[Any]]], ...],
    /,
) -> object: ...
def evaluate(
    evaluator: object, feeds: list[tuple[str, Any]], names: tuple[str, ...] | None, /
) -> dict[str, Result]: ...
def render(report: ReportHandle, json: bool, everything: bool, colour: bool, /) -> list[bytes]: ...
def page(report: ReportHandle | None, fields: str | None, /) -> list[bytes]: ...
def save_report(report: ReportHandle, path: bytes, /) -> None: ...
def results(report: ReportHandle, /) -> list[tuple[str, Result]]: ...
def max_diff(expected: Tensor, got: Tensor, /) -> tuple[float, float, float, int, int]: ...
def dtype_names() -> list[str]: ...
