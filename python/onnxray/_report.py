"""The library's reports, as Python objects."""

from __future__ import annotations

import dataclasses
import html
import json
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._model import FilePath, Model

if TYPE_CHECKING:
    from ._data import Data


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
        self.summary: str = fields["summary"]
        self.findings = [Finding(**finding) for finding in fields["findings"]]
        self.unchecked_reasons: list[str] = fields["unchecked_reasons"]
        self.coverage: dict[str, int] = fields.get("coverage", {})
        self.outputs: list[dict[str, Any]] = fields.get("outputs", [])
        self.samples: dict[str, Any] = fields.get("samples", {})
        self.stages: dict[str, Literal["passed", "failed", "not checked"]] = {
            stage["stage"]: stage["status"] for stage in fields.get("stages", ())
        }

    @property
    def status(self) -> int:
        """The command's exit status for this verdict."""
        return ("ok", "fault", "unchecked").index(self.verdict)

    @property
    def faults(self) -> list[Finding]:
        """The findings that are no notes."""
        return [each for each in self.findings if each.severity == "fault"]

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
        """Writes .html, .xlsx, .json or .txt in full, .csv of the main table, or JUnit .xml."""
        _native.save_report(self._handle, os.fsencode(path))

    def _repr_html_(self) -> str:
        """The page in a frame, which keeps its style and its script apart from the notebook's."""
        return (
            f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(page(self))}" '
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
    data: Data | None = None,
    expected: Data | None = None,
    path: FilePath | None = None,
    taker: _native.SampleTaker | None = None,
    skipped: Iterable[int] = (),
) -> Report:
    """Calls the library's job of that name. Without data, it makes its own inputs."""
    first, second = (each._handle if each else None for each in (model, other))
    file = None if path is None else os.fsencode(path)
    roles = {"inputs": data, "expected": expected}
    sources = [(role, source) for role, each in roles.items() if each for source in each.sources]
    samples, recorded = (each.reader if each else None for each in roles.values())
    tensors = data.tensors if data else None
    given = tensors, samples, recorded, first, second, file, taker, list(skipped)
    return Report(_native.job(name, [*settings, *sources], *given))


def page(report: Report) -> str:
    """The HTML that ``save`` writes."""
    return b"".join(_native.page(report._handle)).decode()


class RunError(_native.Error):
    """A node failed to run; ``report`` names it and shows its inputs."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
