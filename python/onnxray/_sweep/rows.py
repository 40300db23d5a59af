"""Runs one job, here or on a Dask worker, and makes a row of however it ends."""

import json
import math
import os
import sys
from collections.abc import Callable
from typing import Any

from .._extras import require
from .._native import Error, version
from .._os import exit_status
from .._os.native_command import native_command
from . import fingerprint, process
from .jobs import Job, with_own_inputs

Row = dict[str, Any]
# `run` or `review`: takes a job, the sweep's folder, the limits, and whether to stop.
Task = Callable[[Job, str, process.Limits, Callable[[], bool]], Row]
_LONGEST_MESSAGE = 500


def failure(job: Job, step: str, message: str) -> Row:
    return job.keys | {"verdict": "unchecked", f"ERR_{step}": message[:_LONGEST_MESSAGE]}


def _report(output: bytes) -> dict[str, Any] | None:
    """Returns the JSON report that ends the output, or None. Other text may come before it."""
    try:
        found = json.loads(output[output.rfind(b"\n{") + 1 :])
    except ValueError:
        return None
    return found if isinstance(found, dict) and "verdict" in found else None


def _from_report(job: Job, report: dict[str, Any]) -> Row:
    # JSON has no infinity, so the largest number stood in for it.
    row = {
        key: math.inf if value == sys.float_info.max else value
        for key, value in report.get("keys", {}).items()
    }
    row |= job.keys | {"machine": row.get("machine", job.keys["machine"])}
    row["verdict"] = report["verdict"]
    if report["verdict"] != "ok":
        faults = [each for each in report["findings"] if each["severity"] == "fault"]
        first = faults[0] if faults else {"message": report.get("summary", ""), "nodes": []}
        words = "; ".join(first["message"].splitlines()[:2])
        row["finding"] = ": ".join([*first["nodes"][:1], words])[:_LONGEST_MESSAGE]
    return row


def _from_outcome(job: Job, outcome: process.Outcome) -> Row:
    for limit, message in outcome.exceeded.items():
        return failure(job, limit, message)
    if (report := _report(outcome.output)) and outcome.status in (0, 1, 2):
        return _from_report(job, report)
    lines = outcome.errors.strip().splitlines()
    if outcome.status == 2 and (refusals := [x for x in lines if x.startswith("onnxray: ")]):
        return failure(job, job.arguments[0], refusals[-1].removeprefix("onnxray: "))
    if exit_status.suggests_lack_of_memory(outcome.status):
        return failure(job, "machine", "it was killed, probably for lack of memory")
    cause = exit_status.cause_of_death(outcome.status)
    how = f"it died of {cause}" if cause else f"it ended with status {outcome.status}"
    return failure(job, "crash", ", after printing: ".join([how, *lines[-1:]]))


def _on_this_machine(job: Job, folder: str) -> tuple[Job, str]:
    """Returns the job and the folder to run it in: the sweep's, if this machine has it."""
    folder = folder if os.path.isdir(folder) else os.getcwd()
    return with_own_inputs(job, folder), folder


def review(job: Job, folder: str, limits: process.Limits, stopped: Callable[[], bool]) -> Row:
    """Returns the ``state`` of this job's logged row, and its files' current fingerprint."""
    files = fingerprint.Snapshot(*_on_this_machine(job, folder), limits.seconds)
    state, now = files.compare(job.earlier, stopped)
    return {"job": job.id, "state": state, fingerprint.COLUMN: now}


def run(job: Job, folder: str, limits: process.Limits, stopped: Callable[[], bool]) -> Row:
    require(job.arguments[0], *job.packages)
    planned, (job, folder) = job, _on_this_machine(job, folder)
    before = fingerprint.Snapshot(job, folder, limits.seconds)
    files = before.fingerprint(stopped)
    line = [native_command(), *job.arguments, "--json"]
    if job.arguments[0] == "validate":
        line = [sys.executable, "-P", "-m", "onnxray", *line[1:], "--quiet"]
    try:
        outcome = process.run(line, folder, limits, stopped)
    except OSError as error:
        raise Error(f"cannot start {job.label}: {error}") from error
    row = _from_outcome(job, outcome)
    after = fingerprint.Snapshot(*_on_this_machine(planned, folder), limits.seconds)
    if changed := before.first_change(after):
        message = f"{changed} changed while the job ran; the same command runs it again"
        row, files = failure(job, "changed", message), fingerprint.UNKNOWN
    own = {"time_job": round(outcome.seconds, 3), "version_onnxray": version}
    return row | own | {fingerprint.COLUMN: files}


def reason(row: Row) -> str:
    """Returns why the row's verdict is not ok."""
    errors = (value for key, value in row.items() if key.startswith("ERR_") and value)
    return str(next(errors, row.get("finding") or "")).removeprefix(f"{row['model_name']}: ")
