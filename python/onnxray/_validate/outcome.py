"""What validation found, as text or JSON."""

import dataclasses
import math
import sys
from typing import Any

from .._report import Finding


def _printable(value: object) -> str:
    return "".join(c if c.isprintable() else " " for c in str(value))


@dataclasses.dataclass
class Outcome:
    model_id: str
    planned: int = 0
    rows: list[str] = dataclasses.field(default_factory=list)
    findings: list[Finding] = dataclasses.field(default_factory=list)
    summary: dict[str, Any] = dataclasses.field(default_factory=dict)

    def add_fault(
        self, kind: str, message: str, tensors: list[str] | None = None, error: float | None = None
    ) -> None:
        error = None if error is None else min(error, sys.float_info.max)
        absent: dict[str, Any] = dict.fromkeys(
            ("op_type", "torch_op", "module", "source", "effect", "repro")
        )
        self.findings.append(
            Finding(
                severity="fault",
                kind=kind,
                tensors=tensors or [],
                nodes=[],
                optimizers=[],
                message=message,
                error=error,
                **absent,
            )
        )

    @property
    def verdict(self) -> str:
        return "fault" if self.findings else "ok" if self.rows else "unchecked"

    def _headline(self) -> str:
        if self.findings:
            return f"the export of {self.model_id} is not right"
        if self.rows:
            return (
                f"the export of {self.model_id} agrees with PyTorch on {len(self.rows)} input sets"
            )
        return f"{self.model_id} was exported, and not compared with PyTorch"

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": 1,
            "verdict": self.verdict,
            "summary": self._headline(),
            "findings": [dataclasses.asdict(finding) for finding in self.findings],
            "coverage": {"compared": len(self.rows), "total": self.planned},
            "keys": {
                key: sys.float_info.max if value == math.inf else value
                for key, value in sorted(self.summary.items())
            },
        }

    def __str__(self) -> str:
        lines = [f"{self.verdict.upper()}: {self._headline()}"]
        for number, finding in enumerate(self.findings, 1):
            first, *rest = finding.message.splitlines()
            lines += ["", f"{number:2}. {first}", *(f"    {line}" for line in rest)]
        if self.rows:
            lines += ["", "  input set    batch  past  new    error  max_abs", *self.rows]
        lines += ["", *(f":{key},{value};" for key, value in sorted(self.summary.items()))]
        return "\n".join(map(_printable, lines))
