"""Comparing an export with PyTorch on each input set, and along a greedy generation."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from .._export import leaves
from .._export.checking import Checker
from .._machine import raise_if_short
from .._program.graph import to_torch
from .._report import Report
from .._text import first_line
from . import plans
from .calls import Caller, Pair, cache_of
from .exporters import Exported
from .runtimes import Runner
from .sets import InputSet, describe

GENERATION = "generation"
_MEASURES = ("abs", "rel", "sum", "n", "dnan")


@dataclasses.dataclass
class Row:
    """``verdict`` is ok, fault or unchecked, and ``reason`` says why unless it is ok.

    A set that PyTorch or the exporter is known not to take is unchecked, but not one that
    ``applies``.
    """

    inputs: InputSet
    verdict: str
    reason: str = ""
    measures: dict[str, float] = dataclasses.field(default_factory=dict)
    applies: bool = True


@dataclasses.dataclass
class Comparer:
    caller: Caller
    exported: Exported
    runner: Runner
    located: Report | None = None

    def __post_init__(self) -> None:
        self._results: Mapping[str, Any] = {}
        self._checker = Checker(
            self._run, self.caller.reference, self.exported.inputs, self.exported.outputs
        )

    def _run(self, feeds: dict[str, Any]) -> Mapping[str, Any]:
        self._results = self.runner(feeds)
        return self._results

    def check(self, inputs: InputSet, changes: Mapping[str, Any] | None = None) -> Row:
        """``changes`` take the place of some of the file's inputs."""
        if inputs.refusal:
            return Row(inputs, "unchecked", f"PyTorch refuses it: {inputs.refusal}", applies=False)
        if excuse := self.exported.excuse(inputs.sizes):
            return Row(inputs, "unchecked", excuse, applies=False)
        given = leaves.leaves(inputs.calls.fed)
        feeds = {name: given[path] for name, path in self.exported.inputs.items()}
        row = self._checker.check_feeds(
            inputs.calls.native, inputs.expected, feeds | dict(changes or {})
        )
        measures = {name: row[name] for name in _MEASURES if name in row}
        return Row(inputs, row["verdict"], row.get("error", ""), measures)

    def _next_cache(self) -> dict[str, Any]:
        """The file's own cache, as its next inputs."""
        made = {path[1:]: self._results[name] for name, path in self.exported.outputs.items()}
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
        for step in range(plans.GENERATED):
            calls: Pair = caller.pair(
                whole, start, end, cache, images=not step and bool(sizes.images)
            )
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
            # A model raises whatever a wrong input happens to cause.
            yield InputSet(GENERATION, sizes, refusal=first_line(error))

    def generate(self, start: plans.Sizes) -> Row:
        """The file goes on from its own cache, so its errors add up as they would in use.

        Both sides are given PyTorch's tokens: the logits must agree at every step, which is more
        than that the likeliest token does, and a near tie cannot part them.
        """
        sizes = plans.generation_start(start, self.caller.settings)
        if self.exported.excuse(sizes):
            sizes = dataclasses.replace(sizes, padding=None)
        rows: list[Row] = []
        for inputs in self._steps_or_refusal(sizes):
            rows.append(self.check(inputs, self._next_cache() if rows else None))
            if rows[-1].verdict != "ok":
                reason = f"at step {len(rows)}, {rows[-1].reason}"
                return dataclasses.replace(rows[-1], reason=reason)
        return max(rows, key=lambda row: row.measures["abs"])
