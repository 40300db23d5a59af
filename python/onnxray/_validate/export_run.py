"""One export of a model, and everything that is checked of it."""

import contextlib
import dataclasses
import math
import pathlib
import statistics
import time
from collections.abc import Callable, Iterator

import torch

from .._export import leaves
from .._export.failures import diagnose
from .._export.locating import UNTESTED_DECISION
from .._export.runners import FileRunner, ProgramRunner, Runner
from .._machine import raise_if_short
from .._report_builder import fault, note
from .._text import first_line
from . import blame, interface, optimizers, runtimes, summary
from .comparison import Comparer, Row
from .exporters import EXPORTERS, Exported, Job, UsageError
from .model_under_test import ModelUnderTest
from .outcome import Outcome
from .probing import Prober
from .request import Request
from .sets import InputSet, dynamic_axes

# It gets a step's description: with None at the start, and with the seconds at the end.
Progress = Callable[[str, float | None], None]


@contextlib.contextmanager
def timed(outcome: Outcome, progress: Progress, key: str, words: str) -> Iterator[None]:
    progress(words, None)
    start = time.perf_counter()
    yield
    seconds, earlier = time.perf_counter() - start, outcome.summary.get(f"time_{key}", 0)
    outcome.summary[f"time_{key}"] = round(earlier + seconds, 3)
    progress(words, seconds)


def _latency(key: str, seconds: list[float]) -> dict[str, float]:
    spread = {f"{key}_t_std": round(statistics.stdev(seconds), 6)} if len(seconds) > 1 else {}
    return {key: round(statistics.median(seconds), 6), **spread}


@dataclasses.dataclass
class ExportRun:
    request: Request
    under_test: ModelUnderTest
    sets: list[InputSet]
    folder: pathlib.Path
    outcome: Outcome
    progress: Progress
    exported: Exported | None = None
    failure: Exception | None = None

    def _step(self, key: str, words: str) -> contextlib.AbstractContextManager[None]:
        return timed(self.outcome, self.progress, key, words)

    def _export(self) -> Exported | None:
        request, caller, example = self.request, self.under_test.caller, self.sets[0]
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
        diagnosis = diagnose(self.failure)
        self.outcome.summary["ERR_export"] = diagnosis.cause
        message = "\n".join(line.strip() for line in diagnosis.text.splitlines())
        self.outcome.findings.append(fault("export_fails", message, source=diagnosis.source))
        return None

    def _is_tolerated(self, row: Row) -> bool:
        return row.inputs.name in self.request.tolerated_sets

    def _compare_sets(self, comparer: Comparer) -> list[Row]:
        """Checks each input set, and reports the cause of the first fault."""
        exported, all_sets = comparer.exported, self.request.recipe.increment
        caller, confirmed, rows = self.under_test.caller, list[blame.Blame](), list[Row]()
        prober = Prober(caller, self.sets, dynamic_axes(caller, self.sets), exported.guards())

        def settle(row: Row) -> Row:
            # A frozen dimension has a finding of its own, and one confirmed fault is enough.
            is_frozen = row.verdict == "fault" and interface.is_excluded(exported, row.inputs)
            if row.verdict != "fault" or is_frozen or confirmed:
                return row
            right = [each.inputs for each in rows if each.verdict == "ok"]
            with self._step("locate", "locating the difference"):
                found = blame.settle(
                    comparer, row, self.request, prober.to_blame(row.inputs, right)
                )
            if row.inputs.is_probe and not any(x.severity == "fault" for x in found.findings):
                return dataclasses.replace(row, verdict="unchecked")
            if found.row.verdict == "fault" and not self._is_tolerated(row):
                confirmed.append(found)
            return found.row

        for each in self.sets if all_sets else self.sets[:1]:
            rows.append(settle(comparer.check(each)))
        if caller.layout.cached and all_sets:
            rows.append(comparer.generate(self.sets[0].sizes, settle))
        tolerated = [x.inputs for x in rows if x.verdict == "fault" and self._is_tolerated(x)]
        for each in (
            prober.sets(tolerated) if all_sets and not (confirmed or exported.frozen) else ()
        ):
            row = settle(comparer.check(each))
            if row.verdict != "unchecked" or (row.code and not each.is_probe):
                rows.append(row)
            if confirmed:
                break
        for guard in prober.untested:
            message = f"{UNTESTED_DECISION}\n{guard.line}"
            self.outcome.findings.append(note("guard_untested", message, source=guard.source))
            self.outcome.unchecked.append("guard_untested")
        wrong = []
        for row in (row for row in rows if row.verdict == "fault"):
            if self._is_tolerated(row):
                message = f"{row.inputs.name} is wrong, as --quiet-input-sets allows: {row.reason}"
                self.outcome.findings.append(note("tolerated_set", message))
            elif not interface.is_excluded(exported, row.inputs):
                wrong.append(row)
        if wrong:
            self._report_fault(wrong, confirmed[0])
        return rows

    def _report_fault(self, wrong: list[Row], found: blame.Blame) -> None:
        first, findings = wrong[0], self.outcome.findings
        more = f" and {len(wrong) - 1} more" if len(wrong) > 1 else ""
        sets = f"on {first.inputs.name}{more}"
        if self.outcome.located is None:
            self.outcome.located = found.located
        if not any(each.severity == "fault" for each in found.findings):
            findings.append(fault("output_differs", f"{sets}, {first.reason}"))
        # The finding of a node that fails to run already has the runtime's message.
        effect = f"{sets}, {first.reason}" if first.measures else sets
        for each in found.findings:
            message = f"{each.message}\n{effect}" if each.severity == "fault" else each.message
            findings.append(dataclasses.replace(each, message=message))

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
        self.outcome.unchecked += [x.code for x in rows if x.verdict == "unchecked" and x.code]
        counted = [row for row in rows if not self._is_tolerated(row)]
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
        request, model = self.request, self.under_test.model
        # A decoder changes its cache, so each call needs a copy, which is made before the timing.
        calls = [leaves.cloned(inputs.calls.native) for _ in range(request.warmup + request.repeat)]
        with torch.no_grad():
            eager = runtimes.time_calls(lambda: model(**calls.pop()), request)
        own = runtimes.time_runs(comparer.runner, comparer.checker.feeds(inputs.case), request)
        self.outcome.summary |= _latency("time_latency_eager", eager)
        self.outcome.summary |= _latency("time_latency", own)

    def _compare(self, exported: Exported) -> None:
        request, caller = self.request, self.under_test.caller
        runner: Runner
        if exported.file:
            runner, prefix = runtimes.of_file(exported.file, request), "disc_onnx_ort_run"
        else:
            runner, prefix = ProgramRunner(exported.program, exported.outputs), "disc_exported"
        comparer = Comparer(caller, exported, runner)
        with self._step("run", "comparing with PyTorch"):
            rows = self._compare_sets(comparer)
            self._measure(comparer, rows)
        self._record(rows, prefix)
        if isinstance(runner, FileRunner) and runner.version:
            self.outcome.summary["version_onnxruntime"] = runner.version

    def _fuse(self, exported: Exported, file: pathlib.Path, kind: str) -> None:
        with self._step(f"ortfusion_{kind}", f"fusing as {kind}"):
            try:
                fused = optimizers.fuse(file, kind, self.under_test.caller.settings)
            except Exception as error:
                raise_if_short(error)
                self.outcome.summary[f"ERR_ortfusion_{kind}"] = cause = first_line(error)
                message = f"ONNX Runtime's fusions for {kind} fail: {cause}"
                self.outcome.findings.append(fault("fusion_fails", message))
                return
            self.outcome.summary[f"onnx_n_nodes_{kind}"] = summary.of_file(fused)[0]["onnx_n_nodes"]
            if not self.request.run:
                return
            runner = runtimes.of_file(fused, self.request)
            comparer = Comparer(
                self.under_test.caller, dataclasses.replace(exported, file=fused), runner
            )
            rows = self._compare_sets(comparer)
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
                self.under_test.caller, exported, self.sets[0], unread
            )
        if request.run:
            self._compare(exported)
        for kind in optimizers.fusion_kinds(request.fusions) if exported.file else ():
            self._fuse(exported, self.folder / "model.onnx", kind)
