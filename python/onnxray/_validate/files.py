"""The ONNX files that an export ships as: cut into parts, fused, and quantized."""

import contextlib
import dataclasses
import itertools
import pathlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import onnx_ir as ir

from .._fusion import FUSIONS
from .._parts import encoder_decoder, multimodal, names
from .._parts.cutting import CutError
from .exporters import Exported
from .tasks import Layout

_SMALLEST_EXTERNAL = 4096


@dataclasses.dataclass
class Files:
    """The part that gives the outputs comes last. ``fused`` counts the places of each fusion."""

    paths: list[pathlib.Path]
    models: list[Any]
    fused: dict[str, int] = dataclasses.field(default_factory=dict)

    @property
    def folder(self) -> pathlib.Path:
        return self.paths[0].parent

    @property
    def megabytes(self) -> float:
        return sum(each.stat().st_size for each in self.folder.iterdir()) / 1e6

    def unmap_weights(self) -> None:
        """Windows cannot move a file while onnx_ir has it mapped."""
        graphs = (graph for model in self.models for graph in model.graphs())
        for value in (value for graph in graphs for value in graph.initializers.values()):
            if isinstance(value.const_value, ir.ExternalTensor):
                with contextlib.suppress(BufferError):
                    value.const_value.release()


def save(model: Any, path: pathlib.Path) -> None:
    """The weights go to a file of their own: protobuf's Python library would copy them thrice."""
    ir.save(model, path, external_data=f"{path.name}.data", size_threshold_bytes=_SMALLEST_EXTERNAL)


def media_inputs(layout: Layout) -> dict[str, list[str]]:
    return {medium: [spec.name for spec in specs] for medium, specs in layout.media.items()}


def _split(model: Any, layout: Layout) -> dict[str, Any]:
    inputs = [spec.name for spec in layout.specs]
    if "decoder_input_ids" in inputs:
        return encoder_decoder.split(model, [x for x in inputs if not x.startswith("decoder_")])
    return multimodal.split(model, media_inputs(layout))


class Builder:
    """Writes each variant of an export in a folder of its own, beside the whole file's."""

    def __init__(self, exported: Exported, layout: Layout) -> None:
        assert exported.file
        self._file = exported.file
        self._model = exported.model or ir.load(exported.file)
        self._numbers = itertools.count()
        self._parts: Mapping[str, Any] = {names.WHOLE: self._model}
        # Why a model that should have parts is one file.
        self.why_whole = ""
        if layout.has_parts:
            try:
                self._parts = _split(self._model, layout)
            except CutError as error:
                self.why_whole = str(error)

    @property
    def is_split(self) -> bool:
        return names.WHOLE not in self._parts

    def unread_inputs(self) -> list[str]:
        graph = self._model.graph
        return [x.name for x in graph.inputs if not x.uses() and x not in graph.outputs]

    def keep_whole(self, why: str) -> None:
        self._parts, self.why_whole = {names.WHOLE: self._model}, why

    def whole(self) -> Files:
        """The exporter's own file."""
        if not self._file.exists():
            save(self._model, self._file)
        return Files([self._file], [self._model])

    def build(
        self, fusions: Iterable[str] = (), finish: Callable[[Any], Any] | None = None
    ) -> Files:
        """``finish`` changes each part last. Returns the whole file if nothing differs from it."""
        parts, fused = {name: part.clone() for name, part in self._parts.items()}, {}
        for name in fusions:
            if count := sum(FUSIONS[name](part) for part in parts.values()):
                fused[name] = count
        if finish:
            parts = {name: finish(part) for name, part in parts.items()}
        if not (fused or finish or self.is_split):
            return self.whole()
        if names.MERGED_DECODER in parts:
            parts[names.MERGED_DECODER] = encoder_decoder.with_branches(parts[names.MERGED_DECODER])
        folder = self._file.parent.with_name(f"variant{next(self._numbers)}")
        folder.mkdir()
        for name, part in parts.items():
            save(part, folder / name)
        return Files([folder / name for name in parts], list(parts.values()), fused)
