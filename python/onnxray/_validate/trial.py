"""One export of a model, and everything that is checked of it."""

import contextlib
import dataclasses
import math
import pathlib
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .._export import leaves
from .._export.failures import explain
from .._machine import raise_if_short
from .._native import Error
from .._report import Finding
from .._text import first_line
from . import blame, interface, optimizers, runtimes, summary
from .comparison import Comparer, Row
from .exporters import EXPORTERS, Exported, Job, UsageError
from .outcome import Outcome, finding
from .request import Request
from .sets import InputSet, dynamic_axes
from .subject import Subject

# Told of each step as it starts, with None, and with its seconds when it has ended.
Progress = Callable[[str, float | None], None]


@contextlib.contextmanager
def timed(outcome: Outcome, progress: Progress, key: str, words: str) -> Iterator[None]:
    progress(words, None)
    start = time.perf_counter()
    yield
    outcome.summary[f"time_{key}"] = seconds = round(time.perf_counter() - start, 3)
    progress(words, seconds)


def _latency(call: Callable[[], Any], request: Request, key: str) -> dict[str, float]:
    times = []
    for _ in range(request.warmup + request.repeat):
        start = time.perf_counter()
        call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    times = times[request.warmup :]
    spread = {f"{key}_t_std": round(statistics.stdev(times), 6)} if times[1:] else {}
    return {key: round(statistics.median(times), 6), **spread}


@dataclasses.dataclass
class Trial:
    request: Request
    subject: Subject
    sets: list[InputSet]
    folder: pathlib.Path
    outcome: Outcome
    progress: Progress
    exported: Exported | None = None
    failure: Exception | None = None

    def _step(self, key: str, words: str) -> contextlib.AbstractContextManager[None]:
        return timed(self.outcome, self.progress, key, words)

    def _export(self) -> Exported | None:
        request, caller, example = self.request, self.subject.caller, self.sets[0]
        axes = dynamic_axes(caller, self.sets)
        self.folder.mkdir()
        file = self.folder / "model.onnx"
        job = Job(request, caller.reference, example.calls.fed, example.expected, axes, file)
        key = "export_export" if str(request.exporter).startswith("export-") else "export_onnx"
        with self._step(key, f"exporting with {request.exporter}"):
            try:
                exported = EXPORTERS[str(request.exporter)](job)
                if exported.file:
                    optimizers.optimize(exported.file, request.optimization)
                return exported
            except (UsageError, OSError):
                raise
            except Exception as error:
                raise_if_short(error)
                self.failure = error
        text = str(self.failure) if isinstance(self.failure, Error) else explain(self.failure)
        lines = [line.strip() for line in text.splitlines() if "traceback" not in line]
        self.outcome.summary["ERR_export"] = lines[0].removeprefix("export failed: ")
        places = [line.split()[1].rstrip(",") for line in lines if line.startswith("at ")]
        source = pathlib.Path(places[0]).name if places else None
        self.outcome.findings.append(finding("fault", "export", "\n".join(lines), source=source))
        return None

    def _rows(self, comparer: Comparer) -> list[Row]:
        chosen = self.sets if self.request.recipe.increment else self.sets[:1]
        rows = [comparer.check(each) for each in chosen]
        if self.subject.caller.layout.cached and self.request.recipe.increment:
            rows.append(comparer.generate(self.sets[0].sizes))
        return rows

    def _locate(self, comparer: Comparer, wrong: list[Row]) -> list[Finding]:
        """For the first of them that rounding does not explain. The others are in doubt."""
        with self._step("locate", "locating the difference"):
            for row in wrong:
                if (located := blame.locate(comparer, row.inputs, self.request)) is not None:
                    return located
                row.verdict = "unchecked"
                row.reason += ", but no node by more than rounding, which the model amplifies"
        return []

    def _explain(self, comparer: Comparer, rows: list[Row]) -> None:
        wrong = []
        for row in (row for row in rows if row.verdict == "fault"):
            if row.inputs.name in self.request.tolerated_sets:
                message = f"{row.inputs.name} is wrong, as --quiet-input-sets allows: {row.reason}"
                self.outcome.findings.append(finding("note", "value", message))
            elif not interface.is_excluded(comparer.exported, row.inputs):
                wrong.append(row)
        located = self._locate(comparer, wrong) if wrong else []
        if self.outcome.located is None:
            self.outcome.located = comparer.located
        if not (wrong := [row for row in wrong if row.verdict == "fault"]):
            return
        first = wrong[0]
        sets = f"on {first.inputs.name}" + f" and {len(wrong) - 1} more" * (len(wrong) > 1)
        if not any(each.severity == "fault" for each in located):
            self.outcome.findings.append(finding("fault", "value", f"{sets}, {first.reason}"))
        # A node that fails to run has said so itself.
        effect = f"{sets}, {first.reason}" if first.measures else sets
        for each in located:
            message = f"{each.message}\n{effect}" if each.severity == "fault" else each.message
            self.outcome.findings.append(dataclasses.replace(each, message=message))

    def _record(self, rows: list[Row], prefix: str, label: str = "") -> None:
        self.outcome.summary |= summary.of_rows(prefix, rows)
        self.outcome.rows += [
            {
                "name": label + row.inputs.name,
                "sizes": row.inputs.label,
                "verdict": row.verdict,
                "abs": row.measures.get("abs"),
                "reason": row.reason,
            }
            for row in rows
        ]
        self.outcome.in_doubt |= any(row.verdict == "unchecked" and row.applies for row in rows)
        counted = [row for row in rows if row.inputs.name not in self.request.tolerated_sets]
        for row in (row for row in counted if row.verdict == "fault" and not row.measures):
            self.outcome.summary.setdefault("ERR_run", f"{row.inputs.name}: {row.reason}")
        for measure in ("abs", "rel") if any(row.measures for row in counted) else ():
            values = [
                row.measures.get(measure, math.inf) for row in counted if row.verdict != "unchecked"
            ]
            key = f"discrepancies_{measure}"
            self.outcome.summary[key] = max([*values, self.outcome.summary.get(key, 0)])

    def _measure(self, comparer: Comparer, rows: list[Row]) -> None:
        if not (inputs := next((row.inputs for row in rows if row.verdict == "ok"), None)):
            return
        given, model = leaves.leaves(inputs.calls.fed), self.subject.model
        feeds = {name: given[path] for name, path in comparer.exported.inputs.items()}
        count = self.request.warmup + self.request.repeat
        # A decoder changes its cache, and copying that is no part of its time.
        calls = [leaves.cloned(inputs.calls.native) for _ in range(count)]
        with torch.no_grad():
            eager = _latency(lambda: model(**calls.pop()), self.request, "time_latency_eager")
        own = _latency(lambda: comparer.runner(feeds), self.request, "time_latency")
        self.outcome.summary |= eager | own

    def _compare(self, exported: Exported) -> None:
        request, caller = self.request, self.subject.caller
        if exported.file:
            runner, prefix = runtimes.of_file(exported.file, request), "disc_onnx_ort_run"
        else:
            runner, prefix = runtimes.of_program(exported.program, exported), "disc_exported"
        comparer = Comparer(caller, exported, runner)
        with self._step("run", "comparing with PyTorch"):
            rows = self._rows(comparer)
            self._measure(comparer, rows)
        self._explain(comparer, rows)
        self._record(rows, prefix)

    def _fuse(self, exported: Exported, file: pathlib.Path, kind: str) -> None:
        with self._step(f"ortfusion_{kind}", f"fusing as {kind}"):
            try:
                fused = optimizers.fuse(file, kind, self.subject.caller.settings)
            except Exception as error:
                raise_if_short(error)
                self.outcome.summary[f"ERR_ortfusion_{kind}"] = cause = first_line(error)
                message = f"ONNX Runtime's fusions for {kind} fail: {cause}"
                self.outcome.findings.append(finding("fault", "fusion", message))
                return
            self.outcome.summary[f"onnx_n_nodes_{kind}"] = summary.of_file(fused)[0]["onnx_n_nodes"]
            if not self.request.run:
                return
            runner = runtimes.of_file(fused, self.request)
            comparer = Comparer(
                self.subject.caller, dataclasses.replace(exported, file=fused), runner
            )
            rows = self._rows(comparer)
        self._explain(comparer, rows)
        self._record(rows, f"disc_onnx_ort_{kind}_run", f"{kind}: ")

    def run(self) -> None:
        if (exported := self._export()) is None:
            return
        self.exported, request, outcome = exported, self.request, self.outcome
        if exported.patches:
            outcome.summary["export_patches"] = " ".join(exported.patches)
        outcome.findings += interface.frozen(exported)
        if exported.frozen and request.stop_if_static:
            return
        if exported.file:
            keys, unread = summary.of_file(exported.file)
            outcome.summary |= keys
            unread = [name for name in unread if name in exported.inputs]
            outcome.findings += interface.unused(
                self.subject.caller, exported, self.sets[0], unread
            )
        if request.run:
            self._compare(exported)
        for kind in optimizers.fusion_kinds(request.fusions) if exported.file else ():
            self._fuse(exported, self.folder / "model.onnx", kind)
