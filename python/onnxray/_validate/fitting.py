"""Finding the layout of inputs that a model accepts."""

import dataclasses
import functools
from typing import Any

from .._machine import raise_if_short
from .._text import first_line
from . import plans, weights
from .calls import Caller
from .request import Recipe, unknown
from .sets import accepted
from .settings import Settings
from .tasks import TASKS


@dataclasses.dataclass
class Fit:
    """``refusals`` has the model's error for each layout that was tried before the caller's."""

    caller: Caller | None
    refusals: list[tuple[Caller, Exception]]

    @property
    def errors(self) -> list[Exception]:
        return [error for _, error in self.refusals]

    @property
    def lacks_images(self) -> bool:
        wanted = any(caller.layout.images for caller, _ in self.refusals)
        return wanted and self.caller is not None and "pixel_values" in self.caller.left_out()

    @property
    def shortfall(self) -> int:
        """0 for a caller that has all that the model offers. Lower is better."""
        if self.caller is None:
            return 4
        return 2 * self.lacks_images + bool(self.caller.cache_refusal)


def _use_cache(config: Any, wanted: bool) -> None:
    if hasattr(config, "use_cache"):
        config.use_cache = wanted
    for name in getattr(config, "sub_configs", ()):
        _use_cache(getattr(config, name, None), wanted)


def _refusal(caller: Caller) -> Exception | None:
    _use_cache(caller.model.config, caller.layout.cached)
    sizes = plans.example(caller.layout, caller.recipe.input_options)
    attempt = functools.partial(accepted, caller, sizes)
    try:
        if not caller.recipe.trained:
            weights.calibrate(caller.model, attempt)
        attempt()
    except Exception as error:
        raise_if_short(error)
        # A model may raise any exception for an input that it does not take.
        return error
    return None


def fit(model: Any, settings: Settings, task: str, recipe: Recipe) -> Fit:
    """Takes the first of the task's layouts that the model accepts."""
    refusals: list[tuple[Caller, Exception]] = []
    for layout in TASKS[task].layouts:
        if not (caller := Caller(model, settings, layout, recipe)).fits():
            continue
        if error := _refusal(caller):
            refusals.append((caller, error))
            continue
        names = [spec.name for spec in layout.inputs]
        if wrong := [name for name in recipe.drop if name not in names]:
            raise unknown("input to drop", wrong[0], names)
        cached = [e for each, e in refusals if each.layout.cached and not each.layout.images]
        if cached and not layout.cached:
            caller.cache_refusal = f"{type(cached[0]).__name__}: {first_line(cached[0])}"
        return Fit(caller, refusals)
    return Fit(None, refusals)
