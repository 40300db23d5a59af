"""Which variants to make, and which of them wins.

All first choices are made and timed. The rest goes by speed: only the fastest is scored on more
samples, or made again more gently, so nothing is spent on a variant that cannot win.
"""

from __future__ import annotations

import dataclasses
import re
import shutil
from collections.abc import Iterable

from ... import _native
from ..._options import pairs
from ..._report import Report
from . import recipes
from .recipes import Recipe
from .samples import FEWEST_TO_QUANTIZE
from .timing import LEAST_GAIN, Times
from .trials import Trials
from .variant import Result, Variant

# Each has a session during the final.
_MOST_FINALISTS = 3
# `precision` runs the model once for each layer. Its list is guessed to cost this much speed.
_MOST_LISTS, _COST_OF_A_LIST = 3, 1.1
# One that only just misses the bound is likely to be repaired, and gets a further try.
_NEAR_MISS, _MOST_LISTS_WHEN_NEAR = 1.25, 5
_QUANTIZED = re.compile("Quantize|QLinear|Integer|NBits")


@dataclasses.dataclass(frozen=True)
class Outcome:
    """``report`` is on the unseen samples. ``threads`` has the seconds with fewer of them."""

    winner: Variant
    report: Report
    seconds_before: float
    why_not_quantized: str | None
    threads: dict[int, float]
    best_threads: int | None


class Search:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._waiting: list[Variant] = []
        self._lists = 0
        self._seconds_before: float | None = None

    def _try(self, recipe: Recipe, base: Variant, name: str | None = None) -> Variant | None:
        operators = {each.rpartition(".")[2] for each in base.operators}
        if any(each and operators.isdisjoint(each) for each in (recipe.needs, recipe.also_needs)):
            return None
        variant = self._trials.plan(name or recipe.name, recipe, base)
        self._make(variant)
        return variant

    def _make(self, variant: Variant) -> None:
        self._trials.make(variant)
        if variant.result == Result.NO_FASTER and variant.hope * LEAST_GAIN < 1:
            self._waiting.append(variant)
            return
        variant.reject_at_first_look()
        if variant.recipe.is_lossy:
            # This only saves room, and Windows keeps a file that is still mapped.
            shutil.rmtree(variant.path.parent, ignore_errors=True)

    def _first_sound(self, variants: Iterable[Variant | None]) -> Variant | None:
        usable = (Result.NO_FASTER, Result.UNCHANGED)
        for each in variants:
            if each and each.result in usable and self._trials.is_equivalent(each):
                return each
        return None

    def _fix_sizes(self) -> Variant | None:
        """The simplified model with the sizes of --dim, if that makes it faster."""
        given = [each.rpartition("=") for each in pairs(self._trials.options.get("dims"))]
        sizes = {name: list(map(int, re.findall(r"\d+", text))) for name, _, text in given}
        recipe = Recipe("fixed sizes", "fix_sizes", {"sizes": sizes})
        fixed = self._try(recipe, self._trials.original) if sizes else None
        if not fixed or fixed.result != Result.NO_FASTER:
            return None
        slim = self._try(recipes.SLIM, fixed, f"fixed sizes + {recipes.SLIM.name}")
        best = slim if slim and slim.is_timed else fixed
        free = min(each.ratio for each in self._trials.variants if not each.fixes_sizes)
        if best.ratio * LEAST_GAIN < free and self._trials.holds_on_seen(best):
            return best
        self._waiting = [each for each in self._waiting if not each.fixes_sizes]
        return None

    def _why_not_quantized(self) -> str | None:
        samples = self._trials.samples
        if any(map(_QUANTIZED.search, self._trials.original.operators)):
            return "the model is quantized already, so no quantizer was tried"
        if samples.are_generated or samples.count < FEWEST_TO_QUANTIZE:
            return f"no quantizer was tried; give at least {FEWEST_TO_QUANTIZE} samples as --inputs"
        return None

    def _make_first_choices(self) -> None:
        trials, original = self._trials, self._trials.original
        simplified = [self._try(recipe, original) for recipe in recipes.SIMPLIFIERS]
        fixed = self._fix_sizes()
        fused = [self._try(each, original) for each in recipes.FUSIONS if trials.is_on_onnxruntime]
        if self._why_not_quantized():
            return
        base = None
        for each in (fixed, *simplified, original):
            if each and each.result in (Result.NO_FASTER, Result.ORIGINAL) and not base:
                name = f"{each.name} + {recipes.PREPARATION.name}" if each.base else None
                base = self._first_sound([self._try(recipes.PREPARATION, each, name)])
        base = base or original
        chosen = [*recipes.STATIC, recipes.DYNAMIC_DEFAULT, *recipes.OF_MATRICES]
        if not (trials.is_on_onnxruntime and trials.is_on_cpu):
            chosen += recipes.FOR_OTHER_ENGINES
        for recipe in chosen:
            self._try(recipe, base)
        with_attention = (
            each
            for each in fused
            if each and each.hope < LEAST_GAIN and any("Attention" in x for x in each.operators)
        )
        if other := self._first_sound(with_attention):
            for recipe in recipes.OF_MATRICES:
                self._try(recipe, other, f"{other.name} + {recipe.name}")

    def _plan_gentler(self, variant: Variant) -> None:
        recipe, base = variant.recipe, variant.base
        if variant.result != Result.BEYOND or not base or not recipe.can_exclude:
            return
        if recipe.gentler:
            name = variant.name.removesuffix(recipe.name) + recipe.gentler.name
            planned = self._trials.plan(name, recipe.gentler, base)
            planned.hope = variant.hope
        else:
            planned = self._trials.plan(f"{variant.name}, more in float", recipe, base)
            planned.hope = variant.ratio * _COST_OF_A_LIST
        planned.follows = variant
        self._waiting.append(planned)

    def _affords_list(self, variant: Variant) -> bool:
        failed = variant.follows
        is_near = failed and failed.bound and failed.error < _NEAR_MISS * failed.bound
        affords = self._lists < (_MOST_LISTS_WHEN_NEAR if is_near else _MOST_LISTS)
        self._lists += affords
        return affords

    def _challengers(self, to_beat: float) -> list[Variant]:
        """Takes those that may be as fast, and that hold on the seen samples, from the waiting."""
        found: list[Variant] = []
        while self._waiting and len(found) < _MOST_FINALISTS:
            variant = min(self._waiting, key=lambda each: each.hope)
            # Making a variant is worth it only for a gain, while timing one also settles a tie.
            if variant.hope > (to_beat * LEAST_GAIN if variant.is_timed else to_beat / LEAST_GAIN):
                break
            self._waiting.remove(variant)
            if not variant.is_timed:
                if not variant.needs_list or self._affords_list(variant):
                    self._make(variant)
            elif variant.result == Result.NO_FASTER and self._trials.holds_on_seen(variant):
                found.append(variant)
                to_beat = min(to_beat, variant.ratio)
            else:
                self._plan_gentler(variant)
        return found

    def _real_gains(self, finalists: list[Variant]) -> list[Variant]:
        """Those that beat the original, the best first. Of equally fast ones, it loses least."""
        trials = self._trials
        with trials.step("timing the fastest again"):
            entrants = [trials.entrant(each) for each in (trials.original, *finalists)]
            original, *others = trials.stopwatch.final(entrants)
        self._seconds_before = original.seconds
        gains: dict[Variant, Times] = {}
        for variant, times in zip(finalists, others, strict=True):
            variant.ratio = times.seconds / original.seconds
            if times.is_faster_than(original):
                gains[variant] = times

        def rank(variant: Variant) -> tuple[bool, float]:
            is_beaten = any(each.seems_faster_than(gains[variant]) for each in gains.values())
            return is_beaten, variant.ratio if is_beaten else variant.error

        return sorted(gains, key=rank)

    def _choose(self) -> tuple[Variant, Report]:
        trials = self._trials
        gains: list[Variant] = []
        while True:
            while challengers := self._challengers(gains[0].ratio if gains else 1):
                gains[:1] = self._real_gains([*gains[:1], *challengers])
                gains[1:] = sorted(gains[1:], key=lambda each: each.ratio)
            if not gains:
                return trials.original, trials.samples.report
            best = gains.pop(0)
            is_sound = best.recipe.is_lossy or trials.is_equivalent(best)
            if is_sound and (report := trials.confirm(best)) is not None:
                best.result = Result.CHOSEN
                return best, report
            self._plan_gentler(best)

    def _time_threads(self, winner: Variant) -> tuple[dict[int, float], int | None]:
        """The winner's ratio with fewer threads than the default, and a number that is faster."""
        trials, cores = self._trials, _native.machine_limits()[1]
        counts = sorted({1, cores // 4, cores // 2} - {0, cores})
        if int(trials.options.get("threads") or 0) or not trials.is_on_cpu or not counts:
            return {}, None
        with trials.step("timing fewer threads"):
            entrants = [trials.entrant(winner, count) for count in (None, *counts)]
            usual, *others = trials.stopwatch.final(entrants)
        times = dict(zip(counts, others, strict=True))
        ratios = {count: winner.ratio * times[count].seconds / usual.seconds for count in counts}
        best = min(counts, key=ratios.__getitem__)
        return ratios, best if times[best].is_faster_than(usual) else None

    def run(self) -> Outcome:
        self._make_first_choices()
        winner, report = self._choose()
        for each in self._waiting:
            each.reject_at_first_look()
        before = self._seconds_before or self._trials.stopwatch.seconds
        ratios, best = self._time_threads(winner)
        threads = {count: ratio * before for count, ratio in ratios.items()}
        return Outcome(winner, report, before, self._why_not_quantized(), threads, best)
