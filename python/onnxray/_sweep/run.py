"""Runs the jobs that a sweep's log lacks, then summarizes all of its jobs."""

import contextlib
import dataclasses
import sys
from collections.abc import Generator
from typing import Any

from .._extras import import_with_extra, require
from .._text import counted, printable
from . import local, log, progress, rows
from .fingerprint import COLUMN, State
from .jobs import Job
from .plan import Plan
from .process import Limits

_VERDICTS = ("ok", "fault", "unchecked")
_CRASH_COLUMNS = ("ERR_crash", "ERR_timeout", "ERR_memory")
_SHOWN_JOBS, _LONGEST_LINE, _NAMED_JOBS = 15, 158, 5


@dataclasses.dataclass
class Result:
    output: str
    ended: list[tuple[Job, rows.Row]]
    resumed: int

    def count(self, verdict: str) -> int:
        return sum(row["verdict"] == verdict for _, row in self.ended)

    def crashed(self) -> int:
        return sum(any(row.get(key) for key in _CRASH_COLUMNS) for _, row in self.ended)

    @property
    def status(self) -> int:
        """The exit status. A crash counts as a fault only if another job was ok."""
        if self.count("fault") or (self.crashed() and self.count("ok")):
            return 1
        return 2 if self.count("unchecked") else 0

    def headline(self) -> str:
        jobs = counted(len(self.ended), "job")
        faults, unchecked = self.count("fault"), self.count("unchecked")
        if faults:
            rest = f", and {unchecked:,} could not be checked" * bool(unchecked)
            return f"{faults:,} of {jobs} found a fault{rest}"
        if self.status == 1:
            return f"{self.crashed():,} of {jobs} crashed or passed a limit"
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
                    "CMD": row.get("CMD") or job.keys["CMD"],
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


def _run_tasks(plan: Plan, task: rows.Task, jobs: list[Job]) -> Generator[rows.Row, None, None]:
    limits = Limits(plan.timeout, plan.memory)
    if plan.scheduler:
        cluster = import_with_extra("_sweep.cluster", "sweep --scheduler")
        yield from cluster.run_tasks(plan.scheduler, task, jobs, limits, plan.jobs)
    else:
        yield from local.run_tasks(task, jobs, limits, plan.jobs)


def _review(plan: Plan, jobs: list[Job], record: log.Log) -> dict[str, State]:
    """Returns the state of each logged job, and removes the rows whose files have changed."""
    earlier = {x.id: record.rows[x.id].get(COLUMN, "") for x in jobs if x.id in record.rows}
    if not earlier:
        return {}
    logged = [dataclasses.replace(x, earlier=earlier[x.id]) for x in jobs if x.id in earlier]
    states, updates = {}, {}
    with contextlib.closing(_run_tasks(plan, rows.review, logged)) as reviews:
        for review in reviews:
            # It has no state if Dask's workers died of it.
            states[job := review["job"]] = review.get("state", State.UNRECORDED)
            if states[job] is State.CURRENT and review[COLUMN] != earlier[job]:
                updates[job] = {COLUMN: review[COLUMN]}
    record.revise([job for job, state in states.items() if state is State.CHANGED], updates)
    return states


def _list_jobs(what: str, jobs: list[Job]) -> None:
    if jobs:
        more = f" and {len(jobs) - _NAMED_JOBS:,} more" if len(jobs) > _NAMED_JOBS else ""
        names = ", ".join(job.label for job in jobs[:_NAMED_JOBS])
        print(printable(f"{what}: {names}{more}"), file=sys.stderr)


def _run(plan: Plan, jobs: list[Job], total: int, record: log.Log) -> None:
    if not plan.scheduler:
        require(plan.command, *dict.fromkeys(each for job in jobs for each in job.packages))
    waiting = {job.id: job.label for job in jobs}
    try:
        with (
            progress.reporting(total - len(jobs), total) as show,
            contextlib.closing(_run_tasks(plan, rows.run, jobs)) as finished,
        ):
            for row in finished:
                record.add(row)
                show(waiting.pop(row["job"]), row)
    except KeyboardInterrupt:
        done = f"{total - len(waiting):,} of {counted(total, 'job')}"
        print(f"stopped after {done}; the same command resumes", file=sys.stderr)
        raise


def sweep(plan: Plan, jobs: list[Job], output: str) -> Result:
    with log.opened(output) as record:
        states = _review(plan, jobs, record)
        by_state = {state: [x for x in jobs if states.get(x.id) is state] for state in State}
        kept = {job.id for job in (*by_state[State.CURRENT], *by_state[State.MODEL_GONE])}
        wanted = [job for job in jobs if job.id not in kept]
        if kept and wanted:
            done = f"{len(kept):,} of {counted(len(jobs), 'job')}"
            print(f"resuming the sweep of {record.date}: {output} has {done}", file=sys.stderr)
        _list_jobs("running again, since their files have changed", by_state[State.CHANGED])
        _list_jobs(
            "running again, since the log does not record their files", by_state[State.UNRECORDED]
        )
        if wanted:
            _run(plan, wanted, len(jobs), record)
        ended = {job.id: (job, record.rows[job.id]) for job in jobs}
        for job in by_state[State.MODEL_GONE]:
            # The row stays in the log, since the disk may only be unmounted.
            if record.rows[job.id].get(COLUMN):
                message = f"the model is gone; {output} keeps its earlier row"
                ended[job.id] = job, rows.failure(job, plan.command, message)
        if plan.command == "check":
            unverified = [
                x for x in by_state[State.MODEL_GONE] if not record.rows[x.id].get(COLUMN)
            ]
            _list_jobs("reusing rows unverified, since their models are not here", unverified)
        return Result(output, list(ended.values()), len(kept))
