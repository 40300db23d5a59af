"""One export of a model, and everything that is checked of it."""

import contextlib
import dataclasses
import math
import pathlib
import statistics
import time
from collections.abc import Callable, Iterator, Sequence

import torch

from .._export import leaves
from .._export.failures import diagnose
from .._export.runners import ProgramRunner
from .._fusion import for_opset
from .._machine import raise_if_short
from .._native import Error
from .._parts.names import WHOLE
from .._report_builder import fault, note
from .._text import first_line
from . import agreement, interface, optimizers, runtimes, summary
from .choosing import Chooser
from .comparison import Comparer, Row
from .exporters import EXPORTERS, Exported, Job, UsageError
from .files import Builder, Files
from .model_under_test import ModelUnderTest
from .outcome import Outcome
from .proving import Prover
from .quantizing import count_quantized, quantized
from .real_data import Data
from .request import Request
from .sets import InputSet, dynamic_axes

# It gets a step's description: with None at the start, and with the seconds at the end.
Progress = Callable[[str, float | None], None]


def _add_time(outcome: Outcome, key: str, seconds: float) -> None:
    outcome.summary[f"time_{key}"] = round(outcome.summary.get(f"time_{key}", 0) + seconds, 3)


@contextlib.contextmanager
def timed(outcome: Outcome, progress: Progress, key: str, words: str) -> Iterator[None]:
    progress(words, None)
    start = time.perf_counter()
    yield
    _add_time(outcome, key, seconds := time.perf_counter() - start)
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
    # What a quantized export is measured on.
    data: Data | None = None
    exported: Exported | None = None
    files: Files | None = None
    failure: Exception | None = None

    def _step(self, key: str, words: str) -> contextlib.AbstractContextManager[None]:
        return timed(self.outcome, self.progress, key, words)

    def _export(self) -> Exported | None:
        request, caller, example = self.request, self.under_test.caller, self.sets[0]
        axes = dynamic_axes(caller, self.sets)
        file = self.folder / "whole" / WHOLE
        file.parent.mkdir(parents=True)
        job = Job(request, caller.reference, example.calls.fed, example.expected, axes, file)
        key = "export_export" if str(request.exporter).startswith("export-") else "export_onnx"
        with self._step(key, f"exporting with {request.exporter}"):
            try:
                exported = EXPORTERS[str(request.exporter)](job)
                return optimizers.optimized_export(exported, request)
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
        request, model = self.request, self.under_test.model
        # A decoder changes its cache, so each call needs a copy, which is made before the timing.
        calls = [leaves.cloned(inputs.calls.native) for _ in range(request.warmup + request.repeat)]
        with torch.no_grad():
            eager = runtimes.time_calls(lambda: model(**calls.pop()), request)
        feeds = comparer.checker.feeds(inputs.case)
        own = runtimes.time_runs(comparer.runner, feeds, request)
        self.outcome.findings += runtimes.lower_precision(comparer.runner, feeds)
        self.outcome.summary |= _latency("time_latency_eager", eager)
        self.outcome.summary |= _latency("time_latency", own)

    def _prover(self) -> Prover:
        def locating(name: str) -> contextlib.AbstractContextManager[None]:
            return self._step(
                "locate", f"comparing every node on {name}, to tell rounding from a fault"
            )

        return Prover(self.request, self.under_test.caller, self.sets, self.outcome, locating)

    def _comparer(self, exported: Exported, paths: list[pathlib.Path]) -> Comparer:
        caller = self.under_test.caller
        runner = runtimes.of_files(paths, self.request, caller)
        return Comparer(caller, dataclasses.replace(exported, file=paths[-1]), runner)

    def _compare_program(self, exported: Exported) -> None:
        runner = ProgramRunner(exported.program, exported.outputs)
        comparer = Comparer(self.under_test.caller, exported, runner)
        with self._step("run", "comparing with PyTorch"):
            rows = self._prover().with_causes(comparer)
            self._measure(comparer, rows)
        self._record(rows, "disc_exported")

    def _compare_files(self, exported: Exported, builder: Builder) -> Files:
        def build(fusions: Sequence[str]) -> Files:
            start = time.perf_counter()
            files = builder.build(fusions)
            _add_time(self.outcome, "write_files", time.perf_counter() - start)
            return files

        opset = self.request.exporter_options.get("opset_version", self.request.opset)
        chooser = Chooser(
            builder, self._prover(), lambda files: self._comparer(exported, files.paths), build
        )
        with self._step("run", "comparing with PyTorch"):
            choice = chooser.choose(for_opset(opset) if self.request.fuses else [])
            self._measure(choice.comparer, choice.rows)
        self._record(choice.rows, "disc_onnx_ort_run")
        if version := runtimes.version_of(choice.comparer.runner):
            self.outcome.summary["version_onnxruntime"] = version
        self.outcome.remarks |= runtimes.placement_of(choice.comparer.runner)
        if "provider_unused" in self.outcome.remarks:
            self.outcome.unchecked.append("provider_unused")
        for name, why in choice.left_out.items():
            message = f"the fusion of {name} is left out: {why}"
            self.outcome.findings.append(note("fusion_left_out", message))
        return choice.files

    def _quantize(self, exported: Exported, builder: Builder, files: Files, data: Data) -> Files:
        kind = str(self.request.quantization)
        with self._step("quantize", f"quantizing to {kind}"):
            before = files.megabytes
            files = builder.build(files.fused, lambda part: quantized(part, self.request))
        if not (count := sum(map(count_quantized, files.models))):
            raise Error(f"{self.request.recipe.model_id}: it has no matrix product to quantize")
        self.outcome.remarks["weights_quantized"] = (
            f"{count} matrix products have {kind} weights, and the files take "
            f"{files.megabytes:.0f} MB instead of {before:.0f}; the input sets ran before that"
        )
        with self._step("agreement", "comparing next tokens"):
            comparer = self._comparer(exported, files.paths)
            agreement.report(comparer, self.sets, data, kind, self.outcome)
        return files

    def _fuse_as(self, kind: str, exported: Exported, files: Files) -> None:
        """What --ortfusiontype asks for."""
        with self._step(f"ortfusion_{kind}", f"fusing as {kind}"):
            try:
                settings = self.under_test.caller.settings
                fused = [optimizers.fuse(path, kind, settings) for path in files.paths]
            except Exception as error:
                raise_if_short(error)
                self.outcome.summary[f"ERR_ortfusion_{kind}"] = cause = first_line(error)
                message = f"ONNX Runtime's fusions for {kind} fail: {cause}"
                self.outcome.findings.append(fault("fusion_fails", message))
                return
            self.outcome.summary[f"onnx_n_nodes_{kind}"] = summary.of_files(fused)["onnx_n_nodes"]
            if not self.request.run:
                return
            rows = self._prover().with_causes(self._comparer(exported, fused))
        self._record(rows, f"disc_onnx_ort_{kind}_run", f"{kind}: ")

    def _make_files(self, exported: Exported) -> Files:
        request, caller, outcome = self.request, self.under_test.caller, self.outcome
        builder = Builder(exported, caller.layout)
        unread = [name for name in builder.unread_inputs() if name in exported.inputs]
        outcome.findings += interface.unused(caller, exported, self.sets[0], unread)
        files = self._compare_files(exported, builder) if request.run else builder.build()
        if builder.why_whole:
            message = f"the model is one file, which encodes at every step: {builder.why_whole}"
            outcome.findings.append(note("not_split", message))
        if self.data and outcome.verdict != "fault":
            files = self._quantize(exported, builder, files, self.data)
        outcome.summary |= summary.of_files(files.paths)
        if files.fused:
            counts = ", ".join(f"{name} ({count})" for name, count in files.fused.items())
            outcome.remarks["fusions_kept"] = f"fused for ONNX Runtime: {counts}"
            outcome.summary["export_fusions"] = ",".join(files.fused)
        for kind in optimizers.fusion_kinds(request.fusions):
            self._fuse_as(kind, exported, files)
        return files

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
            self.files = self._make_files(exported)
        elif request.run:
            self._compare_program(exported)
