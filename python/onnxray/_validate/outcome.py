"""What validation found, as text, JSON or a CSV row."""

import csv
import dataclasses
import io
from typing import Any

from .._report import Finding, Report
from .._text import csv_cell, for_json, printable

_VERDICTS = ("ok", "fault", "unchecked")
_SHOWN_FINDINGS = 8
_LONGEST_REASON = 110


def finding(severity: str, kind: str, message: str, **fields: Any) -> Finding:
    blank: dict[str, Any] = dict.fromkeys(field.name for field in dataclasses.fields(Finding))
    blank |= {"tensors": [], "nodes": [], "optimizers": []}
    blank |= {"severity": severity, "kind": kind, "reason": kind, "message": message}
    return Finding(**blank | fields)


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
            "findings": [{key: for_json(each[key]) for key in each} for each in findings],
            "coverage": {
                "compared": len(self.rows) - self.count("unchecked"),
                "total": len(self.rows),
            },
            "rows": [{key: for_json(row[key]) for key in row} for row in self.rows],
            "keys": {key: for_json(value) for key, value in self.keys().items()},
        }

    def to_csv(self) -> str:
        output, keys = io.StringIO(), self.keys()
        csv.writer(output).writerows([map(csv_cell, keys), map(csv_cell, keys.values())])
        return output.getvalue()

    def _table(self, everything: bool) -> list[str]:
        rows = [("input set", "sizes", "max abs", "")]
        for row in self.rows:
            error = "" if row["abs"] is None else f"{row['abs']:.1e}"
            word = {"ok": "ok", "fault": "WRONG: ", "unchecked": "unchecked: "}[row["verdict"]]
            cut = not everything and len(row["reason"]) > _LONGEST_REASON
            reason = f"{row['reason'][:_LONGEST_REASON]}..." if cut else row["reason"]
            rows.append((row["name"], row["sizes"], error, word + reason))
        first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
        return [f"  {a:{first}}  {b:{second}}  {c:>7}  {d}".rstrip() for a, b, c, d in rows]

    def __str__(self) -> str:
        return self.text(everything=False)

    def text(self, everything: bool, with_keys: bool = True) -> str:
        lines = [
            f"{self.verdict.upper()}: {self.headline()}",
            *(f"  {line}" for line in self.about),
        ]
        shown = self.ordered()[: None if everything else _SHOWN_FINDINGS]
        for number, each in enumerate(shown, 1):
            lines += ["", *_lines(number, each)]
        if hidden := len(self.findings) - len(shown):
            lines += ["", f"    and {hidden} more, which --all lists"]
        if self.rows:
            lines += ["", *self._table(everything)]
        if with_keys:
            lines += ["", *(f":{key},{value};" for key, value in self.keys().items())]
        return "\n".join(map(printable, lines))
