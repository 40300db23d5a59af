"""Running the file on a black-box engine, such as OpenVINO."""

import functools
import sys
from typing import Any

import onnx

from .. import _native
from .._evaluators.prepared import PreparedEvaluator
from .._export.locating import Location, compare_nodes
from .._jobs import sbs
from .._model import Model
from .._report import Finding, Report
from .request import Request


def require_engine(request: Request) -> None:
    """Fails before the export if the engine does not start."""
    anything = onnx.parser.parse_model('<opset_import: ["" : 18]> g (float x) => (float x) {}')
    PreparedEvaluator(anything, request.engine, 0)


class EngineRunner:
    """Runs at full precision, and times with the engine's defaults."""

    def __init__(self, model: Model, request: Request) -> None:
        self._model, self._engine = model, request.engine
        self._latest: dict[str, Any] = {}

    @functools.cached_property
    def _evaluator(self) -> PreparedEvaluator:
        return PreparedEvaluator(self._model, self._engine, 0)

    def _given(self, feeds: dict[str, Any]) -> dict[str, Any]:
        return {name: feeds[name] for name in self._model.inputs}

    def __call__(self, feeds: dict[str, Any]) -> dict[str, Any]:
        self._latest = self._given(feeds)
        results = self._evaluator.run(None, self._latest)
        return dict(zip(self._model.outputs, results, strict=True))

    def time(self, feeds: dict[str, Any], warmup: int, repeat: int) -> list[float]:
        deployed = PreparedEvaluator(self._model, self._engine, 0)
        _native.deploy(deployed._handle, warmup, repeat, False)
        deployed.run(None, self._given(feeds))
        return _native.last_run(deployed._handle)[0]

    def locate(self, feeds: dict[str, Any]) -> Location:
        return compare_nodes(lambda: self._compare(self._given(feeds)))

    def _compare(self, given: dict[str, Any]) -> Report:
        """What a default of lower precision loses stays a note, however much it is."""
        model = self._model
        return sbs(model, model, given, probes=0, max_error=sys.float_info.max, **self._engine)

    def lower_precision(self) -> list[Finding]:
        findings = self._compare(self._latest).findings
        return [each for each in findings if each.reason == "lower_precision"]
