"""One variant of the model, and what has been measured of it."""

from __future__ import annotations

import dataclasses
import enum
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..._inspect import info
from ..._report import Report
from .recipes import Recipe

# The metric that counts the answers of each kind of output.
_ANSWERS = {"boxes": "matched", "probabilities": "flips"}
_ANSWERS |= dict.fromkeys(("scores", "logits", "labels"), "top1")


class Result(enum.StrEnum):
    CHOSEN = "chosen"
    ORIGINAL = "original"
    NO_FASTER = "no faster"
    BEYOND = "beyond"
    UNCONFIRMED = "unconfirmed"
    UNCHANGED = "unchanged"
    FAILED = "failed"
    MISSING = "missing"


def operators_of(path: Path) -> dict[str, int]:
    """How often each occurs. One outside ONNX's own domain is ``DOMAIN.NAME``."""
    counts = {each["operator"]: each["count"] for each in info(path).to_dict()["operators"]}
    return {name: count for name, count in counts.items() if name != "Constant"}


@dataclasses.dataclass(eq=False)
class Variant:
    """``ratio`` is its latency over the original's, and ``hope`` the least that this may be.

    ``follows`` is the variant that lost too much, and in whose place this one is tried.
    """

    name: str
    recipe: Recipe
    path: Path
    base: Variant | None = None
    follows: Variant | None = None
    result: Result = Result.NO_FASTER
    note: str | None = None
    ratio: float = math.inf
    hope: float = math.inf
    is_timed: bool = False
    operators: dict[str, int] = dataclasses.field(default_factory=dict)
    scores: dict[str, Any] = dataclasses.field(default_factory=dict)
    proof: Report | None = None

    def reject(self, result: Result, note: str | None = None) -> None:
        self.result, self.note = result, note and note.partition("\n")[0]

    def reject_at_first_look(self) -> None:
        """For one that will get no closer look. A few samples are too few to judge its answers."""
        if (
            self.result == Result.NO_FASTER
            and self.scores
            and self.error > (self.bound or math.inf)
        ):
            self.reject(Result.BEYOND, self.scores["summary"])

    def lineage(self) -> Iterator[Variant]:
        """Itself, its base, and so on back to the original."""
        yield self
        if self.base:
            yield from self.base.lineage()

    def attempts(self) -> Iterator[Variant]:
        """Itself, and the harsher ones that it follows."""
        yield self
        if self.follows:
            yield from self.follows.attempts()

    @property
    def needs_list(self) -> bool:
        """Whether it leaves in float what `precision` finds in the one that it follows."""
        return bool(self.follows and not self.follows.recipe.gentler)

    @property
    def fixes_sizes(self) -> bool:
        return any(each.recipe.tool == "fix_sizes" for each in self.lineage())

    @property
    def error(self) -> float:
        return float(self.scores.get("loss", {}).get("error", math.inf))

    @property
    def bound(self) -> float | None:
        """The error that it may have, or None if only its answers count."""
        bound: float | None = self.scores["loss"]["max_error"]
        return bound

    @property
    def answers(self) -> tuple[float, str] | None:
        """The least share of an output's answers that it keeps, and the metric for that."""
        shares = [
            (1 - output[metric] if metric == "flips" else output[metric], metric)
            for output in self.scores.get("outputs", ())
            if (metric := _ANSWERS.get(output["kind"])) and output[metric] is not None
        ]
        return min(shares, default=None)
