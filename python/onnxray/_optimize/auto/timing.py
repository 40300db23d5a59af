"""Comparing latencies on a machine that does other work too.

The models take turns, so that a busy moment slows them alike. Interruptions only add time, so each
turn counts with its quickest run, and a model with the lower quartile of its turns.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from ... import _native
from ..._model import Model
from ..._native import Error
from .samples import Feeds, native_feeds

# A gain must be this large, and luck must be this unlikely to win as many turns.
LEAST_GAIN, _CHANCE = 1.03, 0.01
_TURN_SECONDS, _MOST_RUNS, _LONG_RUN_SECONDS = 0.01, 50, 0.1
# The quick timing ends when the quickest turns of each model are this close, or it is hopeless.
_FEWEST_TURNS, _MOST_TURNS, _STEADY, _HOPELESS = 5, 20, 1.02, 1.5
# The machine is quiet if the original is this close to its best so far.
_QUIET, _DOUBT_WHEN_BUSY = 1.05, 1.25
# Two sessions of one model can differ by some percent, so the final makes several of each.
_FINAL_TURNS, _FEWEST_SESSIONS, _MOST_SESSIONS = 6, 3, 8


@dataclasses.dataclass(frozen=True)
class Entrant:
    model: Model
    settings: _native.Settings


@dataclasses.dataclass
class Times:
    """The seconds of each turn."""

    turns: list[float] = dataclasses.field(default_factory=list)

    @property
    def seconds(self) -> float:
        return sorted(self.turns)[len(self.turns) // 4]

    @property
    def is_steady(self) -> bool:
        return len(self.turns) >= _FEWEST_TURNS and self.seconds < _STEADY * min(self.turns)

    def seems_faster_than(self, other: Times) -> bool:
        return self.seconds * LEAST_GAIN < other.seconds

    def is_faster_than(self, other: Times) -> bool:
        """Whether it also passes a sign test."""
        count = len(self.turns)
        wins = sum(own < theirs for own, theirs in zip(self.turns, other.turns, strict=True))
        chance = sum(math.comb(count, more) for more in range(wins, count + 1)) / (1 << count)
        return self.seems_faster_than(other) and chance < _CHANCE


class _Session:
    def __init__(self, entrant: Entrant, samples: Sequence[Feeds], runs: int) -> None:
        self._evaluator = _native.evaluator(entrant.model._handle, entrant.settings, ())
        self._samples = list(map(native_feeds, samples))
        self._outputs = tuple(entrant.model.outputs)
        _native.deploy(self._evaluator, 0, runs, False)
        self.turn()

    def turn(self) -> float:
        total = 0.0
        for feeds in self._samples:
            _native.evaluate(self._evaluator, feeds, self._outputs)
            if not (seconds := _native.last_run(self._evaluator)[0]):
                engine = _native.engine_of(self._evaluator)
                raise Error(f"{engine} times nothing in this model, so no variant can be faster")
            total += min(seconds)
        return total / len(self._samples)


class Stopwatch:
    def __init__(self, original: Entrant, samples: Sequence[Feeds]) -> None:
        self._samples = samples
        self._doubts: list[bool] = []
        self.seconds = _Session(original, samples, 1).turn()
        runs = min(max(round(_TURN_SECONDS / self.seconds), 2), _MOST_RUNS)
        self._runs = 1 if self.seconds > _LONG_RUN_SECONDS else runs
        self._original = _Session(original, samples, self._runs)

    @property
    def was_busy(self) -> bool:
        return 3 * sum(self._doubts) > len(self._doubts)

    def quick_ratio(self, entrant: Entrant) -> tuple[float, float]:
        """Its latency over the original's from a few turns, and the least that this may be."""
        session, own, original = _Session(entrant, self._samples, self._runs), Times(), Times()
        is_quiet = False
        for turn in range(_MOST_TURNS):
            own.turns.append(session.turn())
            original.turns.append(self._original.turn())
            self.seconds = min(self.seconds, original.seconds)
            is_quiet = original.seconds < _QUIET * self.seconds
            is_quiet &= own.is_steady and original.is_steady
            if is_quiet or (turn >= 2 and own.seconds > _HOPELESS * max(original.turns)):
                break
        self._doubts.append(not is_quiet and turn == _MOST_TURNS - 1)
        ratio = min(own.turns) / min(original.turns)
        return ratio, ratio / (_STEADY if is_quiet else _DOUBT_WHEN_BUSY)

    def final(self, entrants: Sequence[Entrant]) -> list[Times]:
        """Times them anew. It goes on while a gain over the first is in doubt."""
        times = [Times() for _ in entrants]
        for made in range(1, _MOST_SESSIONS + 1):
            pairs = [
                (_Session(entrant, self._samples, self._runs), own)
                for entrant, own in zip(entrants, times, strict=True)
            ]
            for turn in range(_FINAL_TURNS):
                for session, own in reversed(pairs) if turn % 2 else pairs:
                    own.turns.append(session.turn())
            del pairs, session
            first = times[0]
            if made >= _FEWEST_SESSIONS and all(
                each.is_faster_than(first) == each.seems_faster_than(first) for each in times
            ):
                break
        return times
