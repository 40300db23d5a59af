"""Comparing an export with PyTorch on each input set, and along a greedy generation."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from .._export.checking import Checker
from .._export.runners import Runner
from .._machine import raise_if_short
from .._program.graph import to_torch
from .._text import first_line
from . import plans
from .calls import Caller, Pair, cache_of
from .exporters import Exported
from .sets import InputSet, describe

GENERATION = "generation"
_MEASURES = ("abs", "rel", "sum", "n", "dnan")


@dataclasses.dataclass
class Row:
    """The result on one input set. ``verdict`` is ok, fault or unchecked."""

    inputs: InputSet
    verdict: str
    # Why it is not ok, in words and as a reason code. A set that PyTorch or the exporter is known
    # not to take has no code, and does not count against the verdict.
    reason: str = ""
    code: str = ""
    # Empty if the file did not run.
    measures: dict[str, float] = dataclasses.field(default_factory=dict)
    # The inputs that the file was given in the place of the set's: its own cache.
    changes: Mapping[str, Any] | None = None
    # Whether it is right only because every node agrees.
    amplifies: bool = False


class _Recorder:
    """A runner that keeps its latest results."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.results: Mapping[str, Any] = {}

    def __call__(self, feeds: dict[str, Any]) -> Mapping[str, Any]:
        self.results = self._runner(feeds)
        return self.results


class Comparer:
    def __init__(self, caller: Caller, exported: Exported, runner: Runner) -> None:
        self.caller, self.exported, self.runner = caller, exported, runner
        self._recorder = _Recorder(runner)
        self.checker = Checker(
            self._recorder,
            caller.reference,
            exported.inputs,
            exported.outputs,
            amplified=exported.amplified,
        )

    def check(
        self, inputs: InputSet, changes: Mapping[str, Any] | None = None, nodes_agree: bool = False
    ) -> Row:
        """The last two arguments are those of :meth:`Checker.check`."""
        if inputs.refusal:
            return Row(inputs, "unchecked", f"PyTorch refuses it: {inputs.refusal}")
        if limitation := self.exported.size_limitation(inputs.sizes):
            return Row(inputs, "unchecked", limitation)
        row = self.checker.check(inputs.case, changes, nodes_agree)
        # An error starts with the file's path, which is in a scratch folder.
        folder = f"{self.exported.file.parent}{os.sep}" if self.exported.file else ""
        reason = row.get("error", "").removeprefix(f"{self.exported.file}: ").removeprefix(folder)
        measures = {name: row[name] for name in _MEASURES if name in row}
        code = row.get("reason", "")
        return Row(inputs, row["verdict"], reason, code, measures, changes, nodes_agree)

    def _next_cache(self) -> dict[str, Any]:
        """The file's own cache, as its next inputs."""
        results = self._recorder.results
        made = {path[1:]: results[name] for name, path in self.exported.outputs.items()}
        return {
            name: value if torch.is_tensor(value := made[path[1:]]) else to_torch(value.copy())
            for name, path in self.exported.inputs.items()
            if path[0] == self.caller.cache_argument
        }

    def _steps(self, sizes: plans.Sizes) -> Iterator[InputSet]:
        """PyTorch's greedy generation, one call at a time."""
        caller, start = self.caller, 0
        whole, end = caller.whole(sizes, more=plans.GENERATED)
        tokens = next(whole[spec.name] for spec in caller.layout.inputs if spec.kind == "tokens")
        cache, label = caller.prefill(whole, 0), ""
        for _ in range(plans.GENERATED):
            calls: Pair = caller.pair(whole, start, end, cache)
            result = caller.run(calls.native)
            label = label or describe(caller, sizes, calls).replace(" past 0,", "")
            expected = caller.reference.select(result)
            yield InputSet(GENERATION, sizes, f"{label}, {plans.GENERATED} steps", calls, expected)
            tokens[:, end] = caller.likeliest(result["logits"][:, -1])
            start, end, cache = end, end + 1, cache_of(result)

    def _steps_or_refusal(self, sizes: plans.Sizes) -> Iterator[InputSet]:
        try:
            yield from self._steps(sizes)
        except Exception as error:
            raise_if_short(error)
            # A model may raise any exception for an input that it does not take.
            yield InputSet(GENERATION, sizes, refusal=first_line(error))

    def generate(self, start: plans.Sizes, settle: Callable[[Row], Row] = lambda row: row) -> Row:
        """Feeds the file its own cache at each step, so that its errors add up as they do in use.

        Both sides get PyTorch's tokens, so a near tie cannot make them diverge, and the logits are
        compared at every step. ``settle`` gives a step's row its final verdict.
        """
        sizes = plans.generation_start(start, self.caller.settings)
        if self.exported.size_limitation(sizes):
            sizes = dataclasses.replace(sizes, padding=None)
        rows: list[Row] = []
        for inputs in self._steps_or_refusal(sizes):
            rows.append(settle(self.check(inputs, self._next_cache() if rows else None)))
            if rows[-1].verdict != "ok":
                reason = f"at step {len(rows)}, {rows[-1].reason}"
                return dataclasses.replace(rows[-1], reason=reason)
        worst = max(rows, key=lambda row: row.measures["abs"])
        return dataclasses.replace(worst, amplifies=any(row.amplifies for row in rows))
