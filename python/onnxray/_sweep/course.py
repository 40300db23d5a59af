"""A sweep from start to end: the jobs that its log lacks, and then what they all came to."""

import contextlib
import dataclasses
import sys
from typing import Any

from .._extras import import_with_extra, require
from .._text import counted, printable
from . import local, log, progress, rows
from .jobs import Job
from .plan import Plan
from .process import Limits

_VERDICTS = ("ok", "fault", "unchecked")
_BREAKDOWNS = ("ERR_crash", "ERR_timeout", "ERR_memory")
_SHOWN_JOBS, _LONGEST_LINE = 15, 158


@dataclasses.dataclass
class Result:
    output: str
    ended: list[tuple[Job, rows.Row]]
    resumed: int

    def count(self, verdict: str) -> int:
        return sum(row["verdict"] == verdict for _, row in self.ended)

    def broken(self) -> int:
        return sum(any(row.get(key) for key in _BREAKDOWNS) for _, row in self.ended)

    @property
    def status(self) -> int:
        """A crash among sound models is a fault of the sweep's subject, not of the sweep."""
        if self.count("fault") or (self.broken() and self.count("ok")):
            return 1
        return 2 if self.count("unchecked") else 0

    def headline(self) -> str:
        jobs = counted(len(self.ended), "job")
        faults, unchecked = self.count("fault"), self.count("unchecked")
        if faults:
            rest = f", and {unchecked:,} could not be checked" * bool(unchecked)
            return f"{faults:,} of {jobs} found a fault{rest}"
        if self.status == 1:
            return f"{self.broken():,} of {jobs} crashed or passed a limit"
        if unchecked:
            return f"{unchecked:,} of {jobs} could not be checked"
        return f"{jobs} found no fault"

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": 1,
            "verdict": _VERDICTS[self.status],
            "summary": self.headline(),
            "resumed": self.resumed,
            "rows": [
                {
                    "model_name": job.keys["model_name"],
                    "CMD": job.keys["CMD"],
                    "verdict": row["verdict"],
                    "reason": rows.reason(row) or None,
                }
                for job, row in self.ended
            ],
        }

    def text(self, everything: bool) -> str:
        wrong = [(job, row) for job, row in self.ended if row["verdict"] != "ok"]
        wrong.sort(key=lambda each: each[1]["verdict"])
        listed = [
            printable(f"  {row['verdict']:9}  {job.label}: {rows.reason(row)}")
            for job, row in wrong[: None if everything else _SHOWN_JOBS]
        ]
        if not everything:
            listed = [x[:_LONGEST_LINE] + "..." * (len(x) > _LONGEST_LINE) for x in listed]
        if hidden := len(wrong) - len(listed):
            listed.append(f"  and {hidden:,} more, which -v lists")
        last = f"The rows are in {self.output}."
        if self.resumed == len(self.ended):
            last = (
                f"Nothing ran: {self.output} had every row. Remove it or name another to run again."
            )
        lines = [f"{_VERDICTS[self.status].upper()}: {self.headline()}", "", *listed]
        return "\n".join([*lines, *[""] * bool(listed), last])


def _run(plan: Plan, jobs: list[Job], total: int, record: log.Log) -> None:
    limits, labels = Limits(plan.timeout, plan.memory), {job.id: job.label for job in jobs}
    if plan.scheduler:
        cluster = import_with_extra("_sweep.cluster", "sweep --scheduler")
        finished = cluster.finished(plan.scheduler, jobs, limits, plan.jobs)
    else:
        require("validate", *["torch", "transformers"] * (plan.command == "validate"))
        finished = local.finished(jobs, limits, plan.jobs)
    with progress.shown(total - len(jobs), total) as show, contextlib.closing(finished):
        for row in finished:
            record.add(row)
            show(labels[row["job"]], row)


def sweep(plan: Plan, jobs: list[Job], output: str) -> Result:
    with log.opened(output) as record:
        wanted = [job for job in jobs if job.id not in record.rows]
        if (resumed := len(jobs) - len(wanted)) and wanted:
            done = f"{resumed:,} of {counted(len(jobs), 'job')}"
            print(f"resuming the sweep of {record.date}: {output} has {done}", file=sys.stderr)
        try:
            if wanted:
                _run(plan, wanted, len(jobs), record)
        except KeyboardInterrupt:
            done = f"{sum(job.id in record.rows for job in jobs):,} of {counted(len(jobs), 'job')}"
            print(f"stopped after {done}; the same command resumes", file=sys.stderr)
            raise
        return Result(output, [(job, record.rows[job.id]) for job in jobs], resumed)
