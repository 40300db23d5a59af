"""What validation has found so far, and its report."""

import csv
import dataclasses
import io
from typing import Any

from .._report import Finding, Report
from .._report_builder import ReportBuilder
from .._text import csv_cell, printable

_LONGEST_REASON = 110
_RESULTS = {"ok": "ok", "fault": "WRONG: ", "unchecked": "unchecked: "}


def _table_row(row: dict[str, Any], everything: bool) -> dict[str, Any]:
    reason = row["reason"]
    if not everything and len(reason) > _LONGEST_REASON:
        reason = f"{reason[:_LONGEST_REASON]}..."
    return {
        "input set": row["name"],
        "sizes": row["sizes"],
        "max abs": None if row["abs"] is None else f"{row['abs']:.1e}",
        "result": _RESULTS[row["verdict"]] + reason,
    }


@dataclasses.dataclass
class Outcome:
    model_id: str
    # Each input set's name, sizes, verdict, abs and reason.
    rows: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    findings: list[Finding] = dataclasses.field(default_factory=list)
    # By reason code.
    remarks: dict[str, str] = dataclasses.field(default_factory=dict)
    # The reason codes of what could not be checked.
    unchecked: list[str] = dataclasses.field(default_factory=list)
    # The keys of the :key,value; lines.
    summary: dict[str, Any] = dataclasses.field(default_factory=dict)
    one_image_size: bool = False
    # The locator's report, from which the page takes its drawings.
    located: Report | None = None

    def _count(self, verdict: str) -> int:
        return sum(row["verdict"] == verdict for row in self.rows)

    def _start_report(self) -> ReportBuilder:
        """Gives the builder all that decides the verdict."""
        builder = ReportBuilder("validate")
        for each in self.findings:
            builder.add(each)
        for reason in self.unchecked:
            builder.leave_unchecked(reason)
        if not self._count("ok"):
            builder.leave_unchecked("outputs_not_compared")
        return builder

    @property
    def verdict(self) -> str:
        return self._start_report().verdict

    def _quantized(self) -> str:
        if not (kind := self.summary.get("export_quantization")):
            return ""
        share = self.summary.get("disc_next_token_agreement", 0)
        count = self.summary.get("disc_next_token_count", 0)
        return f", and with {kind} weights on {share:.1%} of {count} next tokens"

    def _headline(self, verdict: str) -> str:
        sets, right, wrong = len(self.rows), self._count("ok"), self._count("fault")
        export = f"the export of {self.model_id}"
        if "ERR_export" in self.summary:
            return f"{self.model_id} does not export"
        if self.one_image_size:
            return f"{export} agrees with PyTorch at one size of image only"
        if any(each.reason.startswith("quantized_") for each in self.findings):
            state = "not" if verdict == "fault" else "unchecked"
            return f"{export} agrees with PyTorch, but {state} once it is quantized"
        if verdict == "fault":
            where = f" on {wrong} of {sets} input sets" if wrong else ""
            runtime = self.summary.get("version_runtime", "onnxruntime")
            engine = "" if runtime == "onnxruntime" else f" with --runtime {runtime}"
            return f"{export} is wrong{engine}{where}"
        if verdict == "ok":
            share = f"{right} of {sets}" if right < sets else f"all {sets}"
            where = f"{share} input sets" if sets > 1 else "one input set"
            return f"{export} agrees with PyTorch on {where}{self._quantized()}"
        if "provider_unused" in self.unchecked:
            return f"{export} is unchecked on this device, where no node of a file ran"
        if self.rows and right == sets:
            return (
                f"{export} agrees with PyTorch on all {sets} input sets, but may not on larger ones"
            )
        if self.rows:
            unchecked = self._count("unchecked")
            return f"{export} could not be judged on {unchecked} of {sets} input sets"
        return f"{self.model_id} was not compared with PyTorch"

    def keys(self) -> dict[str, Any]:
        return dict(sorted((self.summary | {"verdict": self.verdict}).items()))

    def report(self, everything: bool = True) -> Report:
        """Without ``everything``, the table in its text has shortened reasons."""
        builder = self._start_report()
        builder.add_model(self.model_id)
        for reason, remark in self.remarks.items():
            builder.add_remark(reason, remark)
        builder.set_coverage(len(self.rows) - self._count("unchecked"), len(self.rows))
        builder.add_rows(self.rows)
        builder.add_members(self.keys(), "keys")
        table = [_table_row(row, everything) for row in self.rows]
        builder.add_text_table("Input sets:", table, shown=len(table))
        if self.located is not None:
            builder.take_drawings(self.located)
        return builder.finish(self._headline(builder.verdict))

    def to_csv(self) -> str:
        output, keys = io.StringIO(), self.keys()
        csv.writer(output).writerows([map(csv_cell, keys), map(csv_cell, keys.values())])
        return output.getvalue()

    def text(self, everything: bool, with_keys: bool = True) -> str:
        text = self.report(everything)._render(as_json=False, everything=everything).rstrip("\n")
        lines = [printable(f":{key},{value};") for key, value in self.keys().items()]
        return "\n".join([text, "", *lines]) if with_keys else text
