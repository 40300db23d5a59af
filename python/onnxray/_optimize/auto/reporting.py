"""The report of a search: what was written, and the table of all that was tried."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from ..._inspect import info
from ..._report import Report
from ..._report_builder import ReportBuilder
from ..._text import counted
from .search import Outcome
from .trials import Trials
from .variant import Result, Variant

_LONGEST_NOTE = 70
# A variant beyond the bound is worth a remark if it is this much faster, and keeps most answers.
_WORTH_TELLING, _MOST_ANSWERS = 1.15, 0.75


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%" if share >= 1e-6 else "under 0.0001%"


def _milliseconds(seconds: float) -> str:
    return f"{float(f'{1000 * seconds:.3g}'):g} ms"


def _row(name: str, seconds: float | None, outcome: Outcome, **fields: Any) -> dict[str, Any]:
    speedup = seconds and outcome.seconds_before / seconds
    row = {"variant": name, "result": None, "seconds": seconds, "speedup": speedup}
    return row | dict.fromkeys(("error", "answers_kept", "samples", "note")) | fields


def _rows(trials: Trials, outcome: Outcome) -> list[dict[str, Any]]:
    rows = [
        _row(
            each.name,
            each.ratio * outcome.seconds_before if each.is_timed else None,
            outcome,
            result=str(each.result),
            error=each.error if each.scores else None,
            answers_kept=each.answers and each.answers[0],
            samples=each.scores.get("samples", {}).get("count"),
            note=each.note,
        )
        for each in trials.variants
    ]
    for count, seconds in outcome.threads.items():
        name = f"{outcome.winner.name}, {counted(count, 'thread')}"
        result = "setting" if count == outcome.best_threads else str(Result.NO_FASTER)
        rows.append(_row(name, seconds, outcome, result=result))
    return sorted(rows, key=lambda row: row["seconds"] or math.inf)


def _shown(row: dict[str, Any]) -> dict[str, Any]:
    note = row["note"]
    return {
        "ms": row["seconds"] and 1000 * row["seconds"],
        "speedup": row["speedup"],
        "error": row["error"] if (row["error"] or 0) < 1e300 else math.inf,
        "answers": row["answers_kept"],
        "variant": row["variant"],
        "result": row["result"],
        "note": note if len(note or "") <= _LONGEST_NOTE else f"{note[: _LONGEST_NOTE - 3]}...",
    }


def _summary(trials: Trials, outcome: Outcome, target: Path) -> str:
    winner, samples, before = outcome.winner, trials.samples, outcome.seconds_before
    if winner is trials.original:
        return (
            f"no variant within the bound is faster than the model, at {_milliseconds(before)}\n"
            f"wrote {target}, a copy of the model"
        )
    lines = [
        f"{winner.name} is {1 / winner.ratio:.2f} times as fast: "
        f"{_milliseconds(winner.ratio * before)} against {_milliseconds(before)}"
    ]
    error = f"the outputs are off by {_percent(winner.error)}"
    if samples.unseen:
        lines.append(
            f"{error}; that was chosen on {counted(len(samples.seen), 'sample')}, "
            f"and confirmed on the other {samples.unseen}"
        )
    else:
        lines.append(f"{error} on one {'generated' if samples.are_generated else 'given'} input")
    sizes = ", which takes only the sizes of --dim" if winner.fixes_sizes else ""
    return "\n".join([*lines, f"wrote {target}{sizes}"])


def _faster_beyond_bound(trials: Trials, winner: Variant) -> str | None:
    faster = [
        each
        for each in trials.variants
        if each.result == Result.BEYOND
        and each.ratio * _WORTH_TELLING < winner.ratio
        and (each.answers[0] >= _MOST_ANSWERS if each.answers else each.error < 1 - _MOST_ANSWERS)
    ]
    if not faster or trials.options.get("bounds"):
        return None
    best = min(faster, key=lambda each: (-each.answers[0] if each.answers else 0, each.error))
    text = (
        f"{best.name} is {1 / best.ratio:.2f} times as fast, but is off by {_percent(best.error)}"
    )
    if not best.answers:
        return f"{text}; --max-error sets the bound"
    share, metric = best.answers
    return (
        f"{text} and keeps {math.floor(100 * share)}% of the answers\n"
        f"--bound {metric}=X judges by the answers instead of the error"
    )


def _add_remarks(builder: ReportBuilder, trials: Trials, outcome: Outcome) -> None:
    winner = outcome.winner
    if winner.fixes_sizes:
        inputs = (f"{x['name']} {x['type']}" for x in info(winner.path).to_dict()["inputs"])
        builder.add_remark("sizes_fixed", f"the inputs are now {', '.join(inputs)}")
    added = sorted(
        x for x in winner.operators.keys() - trials.original.operators.keys() if "." in x
    )
    if added:
        builder.add_remark(
            "needs_onnxruntime", f"other engines may lack its operators: {', '.join(added)}"
        )
    if count := outcome.best_threads:
        builder.add_remark(
            "fewer_threads",
            f"with {counted(count, 'thread')} it takes {_milliseconds(outcome.threads[count])}; "
            "a file cannot hold that, so set it in your session",
        )
    if remark := _faster_beyond_bound(trials, winner):
        builder.add_remark("faster_beyond_bound", remark)
    if trials.stopwatch.was_busy:
        builder.add_remark(
            "unsteady_times",
            "the times vary from run to run, so those of the variants that lost are rough",
        )
    if outcome.why_not_quantized:
        builder.add_remark("not_quantized", outcome.why_not_quantized)


def report_of(trials: Trials, outcome: Outcome, target: Path) -> Report:
    winner, rows = outcome.winner, _rows(trials, outcome)
    builder = ReportBuilder(outcome.report)
    builder.add_rows(rows)
    builder.add_text_table("All that were tried:", list(map(_shown, rows)), len(rows))
    builder.add_members(
        {
            "variant": winner.name,
            "output": str(target),
            "seconds": winner.ratio * outcome.seconds_before,
            "seconds_before": outcome.seconds_before,
            "speedup": 1 / winner.ratio,
            "error": 0.0 if winner is trials.original else winner.error,
            "max_error": winner.bound,
            "seen_samples": len(trials.samples.seen),
            "threads": outcome.best_threads,
        }
    )
    _add_remarks(builder, trials, outcome)
    return builder.finish(_summary(trials, outcome, target))
