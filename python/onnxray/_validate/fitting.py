"""Finding the layout of inputs that a model accepts."""

import dataclasses
import functools
from typing import Any, NamedTuple

from .._machine import raise_if_short
from .._text import first_line
from . import layouts, plans, signature, weights
from .calls import Caller
from .given import GivenCaller
from .plans import Sizes
from .request import Recipe, unknown
from .sets import accepted
from .settings import Settings
from .tensors import UnknownSizeError


class Refusal(NamedTuple):
    """``given`` is the number of the refused call, if the calls are the user's."""

    caller: Caller
    error: Exception
    given: int = 0


@dataclasses.dataclass
class Fit:
    """``refusals`` has the model's error for each layout that was tried before the caller's."""

    caller: Caller | None
    refusals: list[Refusal]

    @property
    def errors(self) -> list[Exception]:
        return [each.error for each in self.refusals]

    @property
    def lacks_data(self) -> bool:
        """Whether the caller leaves out an argument that a refused layout had."""
        tried = {spec.name for each in self.refusals for spec in each.caller.layout.specs}
        return self.caller is not None and not tried.isdisjoint(self.caller.left_out())

    @property
    def shortfall(self) -> int:
        """0 for a caller that has all that the model offers. Lower is better."""
        if self.caller is None:
            return 4
        return 2 * self.lacks_data + bool(self.caller.cache_refusal)


def _use_cache(config: Any, wanted: bool) -> None:
    if hasattr(config, "use_cache"):
        config.use_cache = wanted
    for name in getattr(config, "sub_configs", ()):
        _use_cache(getattr(config, name, None), wanted)


def _refusal(caller: Caller, sizes: Sizes) -> Exception | None:
    attempt = functools.partial(accepted, caller, sizes)
    try:
        if not caller.recipe.trained and not sizes.given:
            weights.calibrate(caller.model, attempt)
        attempt()
    except Exception as error:
        raise_if_short(error)
        # A model may raise any exception for an input that it does not take.
        return error
    return None


def _fit_given(caller: GivenCaller) -> Fit:
    _use_cache(caller.model.config, caller.has_cache)
    for sizes in caller.own_sizes().values():
        if error := _refusal(caller, sizes):
            return Fit(None, [Refusal(caller, error, sizes.given)])
    return Fit(caller, [])


def fit(model: Any, settings: Settings, task: str, recipe: Recipe) -> Fit:
    """Takes the user's inputs, or else the first layout that the model accepts."""
    known = [*signature.parameters(model), "position_ids"]
    if wrong := [name for name in recipe.drop if name.partition(".")[0] not in known]:
        raise unknown("input to drop", wrong[0], known)
    if recipe.inputs:
        return _fit_given(GivenCaller(model, settings, recipe))
    refusals: list[Refusal] = []
    tried = set()
    for layout in layouts.to_try(model, settings, task, recipe):
        if not (caller := Caller(model, settings, layout, recipe)).fits() or caller.layout in tried:
            continue
        tried.add(caller.layout)
        _use_cache(model.config, layout.cached)
        if error := _refusal(caller, plans.example(layout, recipe.input_options)):
            refusals += [] if isinstance(error, UnknownSizeError) else [Refusal(caller, error)]
            continue
        cached = [x.error for x in refusals if x.caller.layout.cached and not x.caller.layout.media]
        if cached and not layout.cached:
            caller.cache_refusal = f"{type(cached[0]).__name__}: {first_line(cached[0])}"
        return Fit(caller, refusals)
    return Fit(None, refusals)
