"""The lines of a model that are running, in Python and in TorchScript."""

import os
import re
import traceback
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

import torch

_TORCH = os.path.dirname(torch.__file__) + os.sep
_LAYERS = os.path.dirname(torch.nn.__file__) + os.sep
_ONNXRAY = os.path.dirname(os.path.dirname(__file__)) + os.sep
# The folder of the code that a TorchScript file holds.
_ARCHIVED = "code/__torch__"
# Scripting writes a place in the first way, and tracing in the second.
_PLACE = re.compile(r'^ *File "(.+)", line (\d+)|^(.+)\((\d+)\): ', re.MULTILINE)


class Line(NamedTuple):
    file: str
    number: int

    @property
    def is_in_torch(self) -> bool:
        return self.file.startswith(_TORCH)


def _nodes(block: Any) -> Iterator[Any]:
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from _nodes(inner)


def _places(text: str) -> list[Line]:
    return [Line(each[1] or each[3], int(each[2] or each[4])) for each in _PLACE.finditer(text)]


def _is_of_model(line: Line) -> bool:
    """Whether it is in the model's own code, or in a layer of ``torch.nn``."""
    if not line.number or line.file == torch.nn.modules.module.__file__:
        return False
    others = (_TORCH, _ONNXRAY, _ARCHIVED, "<")
    return line.file.startswith(_LAYERS) or not line.file.startswith(others)


class SourceLines:
    """Looks no further out than a call of ``boundary``."""

    def __init__(self, model: Any, boundary: CodeType) -> None:
        self._boundary = boundary
        # A loaded module runs the code in its file, which remembers the lines that it came from.
        self._originals: dict[Line, list[Line]] = {}
        for module in model.modules():
            if isinstance(getattr(module, "forward", None), torch.ScriptMethod):
                for node in _nodes(module.graph):
                    original, _, archived = node.sourceRange().partition("Serialized")
                    self._originals |= dict.fromkeys(_places(archived), _places(original))

    def running(self) -> list[Line]:
        """The innermost is first."""
        profiler = torch._C._profiler
        (frames,) = profiler.symbolize_tracebacks([profiler.gather_traceback(False, True, False)])
        scripted = (Line(frame["filename"], frame["line"]) for frame in frames)
        lines = [line for each in scripted for line in self._originals.get(each, [each])]
        for frame, number in traceback.walk_stack(None):
            if frame.f_code is self._boundary:
                break
            lines.append(Line(frame.f_code.co_filename, number))
        return list(filter(_is_of_model, lines))
