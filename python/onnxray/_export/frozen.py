"""Finding the line at which export freezes a dimension that was asked to be dynamic."""

import contextlib
import dataclasses
import os
import re
import traceback
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from .._native import Error

_NOT_THE_MODEL = tuple(os.path.dirname(path) + os.sep for path in (torch.__file__, __file__))
_EXPORTER = os.path.join(_NOT_THE_MODEL[0], "export", "")
_DIMENSION = re.compile(r"(.*)\.size\(\)\[(\d+)\]")


class FrozenDimensionError(Error, ValueError, AssertionError):
    """A dimension that was asked to be dynamic can take one size only.

    torch reports that as a ValueError, and onnx-diagnostic as an AssertionError.
    """


@dataclasses.dataclass(frozen=True)
class Freeze:
    tensor: str
    axis: int
    size: int
    frame: traceback.FrameSummary | None
    by_example: bool = False

    def __str__(self) -> str:
        text = (
            f"dimension {self.axis} of {self.tensor} was asked to be dynamic, "
            f"but froze at {self.size}"
        )
        if self.by_example:
            return f"{text} because the example has that size: give it a size of 2 or more"
        if self.frame is None:
            return text
        line = self.frame.line or ""
        text += f"\n  {self.frame.filename}:{self.frame.lineno}, in {self.frame.name}\n    {line}"
        if re.search(r"\blen\(", line):
            text += "\n  len(x) is a plain number: write x.shape[0]"
        return text


def model_frame() -> traceback.FrameSummary | None:
    """The innermost frame of the model's own code."""
    traced: list[traceback.FrameSummary] = torch._guards.TracingContext.extract_stack()
    for frame in reversed(traced):
        if not frame.filename.startswith(_NOT_THE_MODEL):
            return frame
    stack = traceback.extract_stack()
    start = next((i for i, frame in enumerate(stack) if frame.filename.startswith(_EXPORTER)), 0)
    inside = [f for f in stack[start:] if not f.filename.startswith(("<", contextlib.__file__))]
    own = [frame for frame in inside if not frame.filename.startswith(_NOT_THE_MODEL)]
    # A model made of torch.nn layers alone has no line of its own.
    layers = [frame for frame in inside if frame.name == "forward"]
    return next(reversed(own or layers), None)


def _dimension(source: Any) -> tuple[str, int] | None:
    name = source.name() if callable(source.name) else source.name
    if not (match := _DIMENSION.fullmatch(name)) or match[1].endswith("._base"):
        return None
    tensor = re.sub(r"^L\['(\w+)'\]", r"\1", match[1])
    return re.sub(r"\['([\w.]+)'\]", r".\1", tensor), int(match[2])


def _making_export_inputs() -> bool:
    """Whether export is making its inputs' symbols. torch.compile and torch.cond make others."""
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(None)]
    exporting = any(file.startswith(_EXPORTER) for file in files)
    return exporting and not any("_higher_order_ops" in file for file in files)


@contextlib.contextmanager
def watching(notify: Callable[[Freeze], None]) -> Iterator[None]:
    """Calls ``notify`` for each dimension of an input at the moment that it freezes."""
    update_range, create_symbol = ShapeEnv._update_var_to_range, ShapeEnv.create_symbol
    asked: dict[tuple[Any, Any], tuple[str, int]] = {}

    def create(shapes: Any, size: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
        symbol = create_symbol(shapes, size, source, *args, **kwargs)
        given = dict(zip(("dynamic_dim", "constraint_dim"), args, strict=False)) | kwargs
        dynamic = given.get("dynamic_dim") is DimDynamic.DYNAMIC or given.get("constraint_dim")
        if dynamic and (dimension := _dimension(source)) and _making_export_inputs():
            if symbol.is_Integer:
                notify(Freeze(*dimension, int(symbol), None, by_example=True))
            asked[id(shapes), symbol] = dimension
        return symbol

    def narrow(shapes: Any, symbol: Any, *args: Any, **kwargs: Any) -> None:
        update_range(shapes, symbol, *args, **kwargs)
        sizes = shapes.var_to_range[symbol]
        if sizes.is_singleton() and (dimension := asked.pop((id(shapes), symbol), None)):
            notify(Freeze(*dimension, int(sizes.lower), model_frame()))

    with mock.patch.multiple(ShapeEnv, _update_var_to_range=narrow, create_symbol=create):
        yield


@contextlib.contextmanager
def stop_if_static(level: int = 1) -> Iterator[None]:
    """Makes export raise FrozenDimensionError where a dynamic dimension freezes; 0 turns it off."""
    if not level:
        yield
        return
    raised: list[FrozenDimensionError] = []

    def stop(freeze: Freeze) -> None:
        raised.append(FrozenDimensionError(str(freeze)))
        raise raised[-1]

    try:
        with watching(stop):
            yield
    except Exception:
        # The exporters wrap what the model raises in pages of their own.
        if raised:
            raise raised[0].with_traceback(None) from None
        raise
    # torch.onnx.export catches the error and goes on to trace in another way.
    for error in raised:
        catcher = error.__traceback__
        if catcher and catcher.tb_frame.f_code.co_filename.startswith(_NOT_THE_MODEL[0]):
            raise error.with_traceback(None)
