"""Making a variant and measuring it, each by one of the library's jobs."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import pickle
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..._data import Data
from ..._inspect import info
from ..._jobs import run_settings, sbs
from ..._model import Model, load
from ..._native import Error, ResourceError
from ..._options import keywords_of
from ..._report import Report, do_job
from ..._tuning import precision
from .recipes import Recipe
from .samples import Feeds, as_data, draw_samples, position_of
from .timing import Entrant, Stopwatch
from .tool_process import ToolProcess
from .variant import Result, Variant, operators_of

# Is told of a step as it starts, and again with its seconds when it has ended.
Progress = Callable[[str, float | None], None]

# A first look at a variant takes this many samples, and `precision` that many of the worst.
_FEW, _WORST = 4, 2
# The list must hold on other samples too, so it aims below the bound, and well below the error.
_OF_THE_BOUND, _OF_THE_ERROR = 0.8, 0.6


class Trials:
    """``options`` are keywords of :func:`sbs`. All files go into ``folder``."""

    def __init__(
        self,
        model: Model,
        source: Path,
        data: Data,
        options: Mapping[str, Any],
        folder: Path,
        progress: Progress | None,
    ) -> None:
        self.options = {**options, "runtime": options.get("runtime") or "onnxruntime"}
        self._model, self._folder, self._progress = model, folder, progress
        self._numbers = itertools.count()
        self._settings = run_settings("sbs", self.options | {"dims": None})
        self.original = Variant("original", Recipe("", ""), source, result=Result.ORIGINAL)
        self.original.operators, self.original.ratio = operators_of(source), 1
        self.original.is_timed = True
        self.variants = [self.original]

        self.samples = draw_samples(model, data, self.options)
        # This refuses a --bound that fits no output, and shows a model that is random.
        self.original.scores = self._compare(model, self.samples.seen[:_FEW]).to_dict()
        self.stopwatch = Stopwatch(self.entrant(self.original), self.samples.for_timing)
        calibration = folder / "calibration.pickle"
        calibration.write_bytes(pickle.dumps(self.samples.for_calibration))
        self._tools = ToolProcess(folder, calibration, info(model).to_dict()["bytes"])

    def close(self) -> None:
        self._tools.close()

    @property
    def is_on_onnxruntime(self) -> bool:
        return bool(self.options["runtime"] == "onnxruntime")

    @property
    def is_on_cpu(self) -> bool:
        return (self.options.get("provider") or "cpu").lower().startswith("cpu")

    @contextlib.contextmanager
    def step(self, words: str) -> Iterator[None]:
        tell, start = self._progress or (lambda *told: None), time.monotonic()
        tell(words, None)
        yield
        tell(words, time.monotonic() - start)

    @contextlib.contextmanager
    def _blaming(self, variant: Variant) -> Iterator[None]:
        """An error of a job becomes the variant's result."""
        try:
            yield
        except ResourceError:
            raise
        except Error as error:
            variant.reject(Result.FAILED, str(error).removeprefix(f"{variant.path}: "))

    def entrant(self, variant: Variant, threads: int | None = None) -> Entrant:
        options = {**self.options, "threads": threads or self.options.get("threads")}
        model = self._model if variant is self.original else load(variant.path)
        return Entrant(model, run_settings("sbs", options))

    def plan(self, name: str, recipe: Recipe, base: Variant) -> Variant:
        return Variant(name, recipe, self._folder / str(next(self._numbers)) / "model.onnx", base)

    def _compare(self, other: Model, samples: list[Feeds]) -> Report:
        return do_job("variant", self._settings, self._model, other, data=as_data(samples))

    def make(self, variant: Variant) -> None:
        """Runs its tool, times the result and takes a first look at its error."""
        base = variant.base
        assert base
        self.variants.append(variant)
        variant.path.parent.mkdir()
        with self.step(variant.name), self._blaming(variant):
            if variant.needs_list and not self._exclude(variant):
                return
            outcome, cause = self._tools.run(variant.recipe, base.path, variant.path)
            if outcome != "made":
                variant.reject(Result(outcome), cause)
                return
            variant.operators = operators_of(variant.path)
            if variant.operators == base.operators and variant.recipe.tool != "fix_sizes":
                variant.reject(Result.UNCHANGED)
                return
            variant.ratio, variant.hope = self.stopwatch.quick_ratio(self.entrant(variant))
            variant.is_timed = True
            few = self.samples.seen[:_FEW]
            variant.scores = self._compare(load(variant.path), few).to_dict()

    def _options_for(self, job: str) -> dict[str, Any]:
        """For the jobs that look at nodes, which only ONNX Runtime shows as they are."""
        left_out = {"bounds", "dims", "runtime"}
        if not self.is_on_onnxruntime:
            left_out.add("runtime_options")
        wanted = keywords_of(job).keys() - left_out
        return {name: value for name, value in self.options.items() if name in wanted}

    def _exclude(self, variant: Variant) -> bool:
        """Gives the variant the recipe of its best forerunner, with the list of `precision`."""
        assert variant.base
        assert variant.follows
        attempts = list(variant.follows.attempts())
        best = min(
            (each for each in attempts if "excluded" not in each.recipe.settings),
            key=lambda each: each.error,
        )
        latest = variant.follows if "excluded" in variant.follows.recipe.settings else best
        worst = latest.scores["worst_samples"][:_WORST]
        aim = min(_OF_THE_BOUND * (latest.bound or 1), _OF_THE_ERROR * worst[0]["error"])
        options = self._options_for("precision")
        options.update(max_error=aim, probes=0)
        samples = as_data(self.samples.seen[position_of(each["sample"])] for each in worst)
        found = precision(variant.base.path, latest.path, inputs=samples, **options).to_dict()
        if not (more := found.get("nodes_to_exclude")):
            variant.reject(Result.UNCHANGED, "`precision` finds no layer to leave in float")
            return False
        excluded = [*latest.recipe.settings.get("excluded", ()), *more]
        settings = {**latest.recipe.settings, "excluded": excluded}
        variant.recipe = dataclasses.replace(latest.recipe, settings=settings, gentler=None)
        variant.name = f"{best.name}, {len(excluded)} in float"
        return True

    def _accept(self, variant: Variant, report: Report, where: str) -> bool:
        if report.verdict != "ok":
            result = Result.BEYOND if report.verdict == "fault" else Result.UNCONFIRMED
            variant.reject(result, where + report.summary)
        return bool(report)

    def holds_on_seen(self, variant: Variant) -> bool:
        with self._blaming(variant):
            report = self._compare(load(variant.path), self.samples.seen)
            variant.scores = report.to_dict()
            return self._accept(variant, report, "")
        return False

    def confirm(self, variant: Variant) -> Report | None:
        """The report on the samples that nothing has seen, if it holds on them."""
        samples = self.samples
        if not samples.unseen:
            return samples.report
        with self.step(f"confirming {variant.name}"), self._blaming(variant):
            models = self._model, load(variant.path)
            report = do_job(
                "variant", samples.settings, *models, data=samples.data, skipped=samples.numbers
            )
            variant.scores["outputs"] += report.outputs
            unseen_error = report.to_dict().get("loss", {}).get("error", 0)
            variant.scores["loss"]["error"] = max(variant.error, unseen_error)
            variant.scores["samples"]["count"] = samples.count
            return report if self._accept(variant, report, "on unseen samples, ") else None
        return None

    def is_equivalent(self, variant: Variant) -> bool:
        """Whether `sbs` finds no fault in a rewrite, also on inputs unlike the user's."""
        if variant is self.original or variant.recipe.tool == "fix_sizes":
            return True
        if variant.proof is None:
            reference = next(
                each
                for each in variant.lineage()
                if each is self.original or each.recipe.tool == "fix_sizes"
            )
            with self.step(f"comparing the nodes of {variant.name}"), self._blaming(variant):
                options = self._options_for("sbs")
                variant.proof = sbs(reference.path, variant.path, self.samples.seen[0], **options)
        if variant.proof is not None and not variant.proof:
            variant.reject(Result.UNCONFIRMED, f"sbs: {variant.proof.summary}")
        return bool(variant.proof)
