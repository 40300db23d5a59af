"""What validation found, as text, JSON or a CSV row."""

import csv
import dataclasses
import io
import math
import sys
from typing import Any

from .._report import Finding, Report

_VERDICTS = ("ok", "fault", "unchecked")
_SHOWN_FINDINGS = 8
_LONGEST_REASON = 110
# What a spreadsheet would take for the start of a formula.
_FORMULA = ("=", "+", "-", "@")


def finding(severity: str, kind: str, message: str, **fields: Any) -> Finding:
    blank: dict[str, Any] = dict.fromkeys(field.name for field in dataclasses.fields(Finding))
    blank |= {"tensors": [], "nodes": [], "optimizers": []}
    blank |= {"severity": severity, "kind": kind, "message": message}
    return Finding(**blank | fields)


def _printable(value: object) -> str:
    return "".join(c if c.isprintable() else " " for c in str(value))


def _finite(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else math.copysign(sys.float_info.max, value)
    return value


def _lines(number: int, each: Finding) -> list[str]:
    first, *rest = each.message.splitlines()
    lines = [f"{number:2}. {'note: ' * (each.severity == 'note')}{first}", *rest]
    if each.nodes:
        more = f" and {len(each.nodes) - 1} more" * (len(each.nodes) > 1)
        lines.append(f"node {each.nodes[0]} ({each.op_type}){more}")
    place = [
        each.torch_op,
        each.module and f"in {each.module}",
        each.source and f"at {each.source}",
    ]
    lines += [" ".join(filter(None, place))] * (any(place) and each.kind != "export")
    return [lines[0], *(f"    {line}" for line in lines[1:])]


@dataclasses.dataclass
class Outcome:
    """``rows`` has each input set's ``name``, ``sizes``, ``verdict``, ``abs`` and ``reason``."""

    model_id: str
    about: list[str] = dataclasses.field(default_factory=list)
    rows: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    findings: list[Finding] = dataclasses.field(default_factory=list)
    summary: dict[str, Any] = dataclasses.field(default_factory=dict)
    qualifier: str = ""
    in_doubt: bool = False
    # The locator's report, from which the page takes its drawings.
    located: Report | None = None

    def count(self, verdict: str) -> int:
        return sum(row["verdict"] == verdict for row in self.rows)

    @property
    def verdict(self) -> str:
        if any(each.severity == "fault" for each in self.findings):
            return "fault"
        failed = self.in_doubt or any(key.startswith("ERR_") for key in self.summary)
        return "ok" if self.count("ok") and not failed else "unchecked"

    @property
    def status(self) -> int:
        return _VERDICTS.index(self.verdict)

    def headline(self) -> str:
        sets, right, wrong = len(self.rows), self.count("ok"), self.count("fault")
        if "ERR_export" in self.summary:
            return f"{self.model_id} does not export"
        if self.verdict == "fault":
            on = f" on {wrong} of {sets} input sets" * bool(wrong)
            return f"the export of {self.model_id} is wrong{on}"
        if self.verdict == "ok":
            share = f"{right} of {sets}" if right < sets else f"all {sets}"
            on = f"{share} input sets" if sets > 1 else "one input set"
            return f"the export of {self.model_id} agrees with PyTorch on {on}{self.qualifier}"
        if self.rows:
            lost = self.count("unchecked")
            return (
                f"the export of {self.model_id} could not be judged on {lost} of {sets} input sets"
            )
        return f"{self.model_id} was not compared with PyTorch"

    def ordered(self) -> list[Finding]:
        return sorted(self.findings, key=lambda each: each.severity != "fault")

    def keys(self) -> dict[str, Any]:
        return dict(sorted((self.summary | {"verdict": self.verdict}).items()))

    def to_dict(self) -> dict[str, Any]:
        findings = map(dataclasses.asdict, self.ordered())
        return {
            "format": 1,
            "verdict": self.verdict,
            "summary": self.headline(),
            "findings": [{key: _finite(each[key]) for key in each} for each in findings],
            "coverage": {
                "compared": len(self.rows) - self.count("unchecked"),
                "total": len(self.rows),
            },
            "rows": [{key: _finite(row[key]) for key in row} for row in self.rows],
            "keys": {key: _finite(value) for key, value in self.keys().items()},
        }

    def to_csv(self) -> str:
        def cell(value: Any) -> Any:
            text = _printable(value) if isinstance(value, str) else None
            return value if text is None else "'" * text.lstrip().startswith(_FORMULA) + text

        output, keys = io.StringIO(), self.keys()
        csv.writer(output).writerows([map(cell, keys), map(cell, keys.values())])
        return output.getvalue()

    def _table(self) -> list[str]:
        rows = [("input set", "sizes", "max abs", "")]
        for row in self.rows:
            error = "" if row["abs"] is None else f"{row['abs']:.1e}"
            word = {"ok": "ok", "fault": "WRONG: ", "unchecked": "unchecked: "}[row["verdict"]]
            reason = row["reason"][:_LONGEST_REASON] + "..." * (
                len(row["reason"]) > _LONGEST_REASON
            )
            rows.append((row["name"], row["sizes"], error, word + reason))
        first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
        return [f"  {a:{first}}  {b:{second}}  {c:>7}  {d}".rstrip() for a, b, c, d in rows]

    def __str__(self) -> str:
        return self.text(with_summary=True)

    def text(self, with_summary: bool) -> str:
        lines = [
            f"{self.verdict.upper()}: {self.headline()}",
            *(f"  {line}" for line in self.about),
        ]
        for number, each in enumerate(self.ordered()[:_SHOWN_FINDINGS], 1):
            lines += ["", *_lines(number, each)]
        if hidden := self.findings[_SHOWN_FINDINGS:]:
            lines += ["", f"    and {len(hidden)} more findings, which --json lists"]
        if self.rows:
            lines += ["", *self._table()]
        if with_summary:
            lines += ["", *(f":{key},{value};" for key, value in self.keys().items())]
        return "\n".join(map(_printable, lines))
