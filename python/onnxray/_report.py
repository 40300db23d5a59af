"""The library's reports, as Python objects."""

from __future__ import annotations

import dataclasses
import html
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from . import _native
from ._model import FilePath, Model


@dataclasses.dataclass(frozen=True, kw_only=True)
class Finding:
    """One cause of a difference. The fields are those of ``--json``."""

    severity: Literal["fault", "note"]
    kind: str
    reason: str
    tensors: list[str]
    nodes: list[str]
    op_type: str | None
    optimizers: list[str]
    torch_op: str | None
    module: str | None
    source: str | None
    message: str
    error: float | None
    effect: float | None
    repro: str | None


class Report:
    """What a job found; ``print(report)`` shows it as the command does."""

    def __init__(self, handle: _native.ReportHandle) -> None:
        self._handle = handle
        fields = json.loads(self._render(as_json=True, everything=False))
        self.verdict: Literal["ok", "fault", "unchecked"] = fields["verdict"]
        self.findings = [Finding(**finding) for finding in fields["findings"]]
        self.unchecked_reasons: list[str] = fields["unchecked_reasons"]
        self.coverage: dict[str, int] = fields.get("coverage", {})
        self.stages: dict[str, Literal["passed", "failed", "not checked"]] = {
            stage["stage"]: stage["status"] for stage in fields.get("stages", ())
        }

    def _render(self, *, as_json: bool, everything: bool, colour: bool = False) -> str:
        return b"".join(_native.render(self._handle, as_json, everything, colour)).decode()

    def to_dict(self) -> dict[str, Any]:
        """The object that ``--json --all`` prints."""
        return dict(json.loads(self._render(as_json=True, everything=True)))

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The full table, with the CSV's column names."""
        return list(self.to_dict()["rows"])

    def save(self, path: FilePath) -> None:
        """Writes the full report as .html, .xlsx, .json or .txt, or its main table as .csv."""
        _native.save_report(self._handle, os.fsencode(path))

    def _repr_html_(self) -> str:
        """The page in a frame, which keeps its style and its script apart from the notebook's."""
        return (
            f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(page(None, self))}" '
            'style="width: 100%; height: 640px; border: 0; resize: vertical"></iframe>'
        )

    def __bool__(self) -> bool:
        """True only for the verdict ``ok``, so that ``assert onnxray.sbs(...)`` can fail."""
        return self.verdict == "ok"

    def __str__(self) -> str:
        return self._render(as_json=False, everything=False).rstrip("\n")

    __repr__ = __str__


def do_job(
    name: str,
    settings: _native.Settings,
    model: Model | None,
    other: Model | None = None,
    *,
    input_sets: Sequence[_native.InputSet] = (),
    path: FilePath | None = None,
) -> Report:
    """Calls the library's job of that name. Without a set of inputs, it makes its own."""
    first, second = (each._handle if each else None for each in (model, other))
    file = None if path is None else os.fsencode(path)
    return Report(_native.job(name, settings, list(input_sets), first, second, file))


def page(fields: Mapping[str, Any] | None, located: Report | None = None) -> str:
    """The HTML of ``fields``, as ``--json`` prints them, with the drawings of a report."""
    text = None if fields is None else json.dumps(fields, allow_nan=False, default=str)
    return b"".join(_native.page(None if located is None else located._handle, text)).decode()


class RunError(_native.Error):
    """A node failed to run; ``report`` names it and shows its inputs."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
