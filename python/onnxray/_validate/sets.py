"""The input sets that PyTorch accepts, with its results, and the axes that vary among them."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from .._export import leaves
from .._export.checking import Case
from .._export.leaves import Axes, Path
from .._machine import raise_if_short
from .._text import first_line
from . import plans
from .calls import Caller, Pair
from .dimensions import VARYING
from .given import GivenCaller
from .plans import Sizes
from .tasks import FreeAxis

_PADDED_KINDS = ("mask", "pixel_mask")
# The names that optimum's files have, where they differ from ours.
_FILE_NAMES = {
    "batch": "batch_size",
    "sequence": "sequence_length",
    "past": "past_sequence_length",
    "total": "total_sequence_length",
    "source": "encoder_sequence_length",
}


@dataclasses.dataclass
class InputSet:
    """Either ``calls`` and ``expected`` are there, or PyTorch's ``refusal``."""

    name: str
    sizes: Sizes
    label: str = ""
    calls: Pair = dataclasses.field(default_factory=lambda: Pair({}, {}))
    expected: Any = None
    refusal: str | None = None
    # Its values were changed, and only a fault with a cause counts on it.
    is_probe: bool = False

    @property
    def case(self) -> Case:
        return Case(self.calls.native, self.expected, self.calls.fed)


def _axis_names(caller: Caller) -> list[str]:
    specs = caller.layout.specs
    return list(dict.fromkeys(a for spec in specs for a in spec.axes if isinstance(a, str)))


def _is_open(caller: Caller, axis: str | int) -> bool:
    """Whether the config says nothing of this axis."""
    return isinstance(axis, str if isinstance(caller, GivenCaller) else FreeAxis)


def describe(caller: Caller, sizes: Sizes, calls: Pair) -> str:
    """Describes the actual sizes of the inputs that this layout has."""
    tensors = {leaves.label(path): each for path, each in leaves.tensors(calls.native).items()}
    found = {
        axis: size
        for spec in caller.layout.specs
        if (tensor := tensors.get(spec.name)) is not None
        for axis, size in zip(spec.axes, tensor.shape, strict=True)
    }
    if any(str(axis).startswith("batch_") for axis in found):
        found.setdefault("batch", sizes.batch)
    if caller.layout.cached:
        found = {"batch": found.pop("batch", sizes.batch), "past": sizes.past} | found
    shown = (
        "batch",
        "past",
        "sequence",
        "source",
        "texts",
        "queries",
        "images",
        "recordings",
        "audio_frames",
        "objects",
        "points",
        *VARYING,
    )
    words = [
        f"{axis} {size}" for axis, size in found.items() if axis in shown or _is_open(caller, axis)
    ]
    if sizes.padding and any(spec.kind in _PADDED_KINDS for spec in caller.layout.inputs):
        tokens = "sequence" in found and "source" not in found
        words.append(f"{sizes.padding} padding" if tokens else "padding")
    return ", ".join(words)


def accepted(caller: Caller, sizes: Sizes) -> tuple[Pair, Any]:
    """The calls and PyTorch's result. Raises whatever the model does when it refuses them."""
    calls = caller.make(sizes)
    expected = caller.reference.select(caller.run(calls.native))
    if not leaves.tensors(expected):
        raise ValueError("the model returns no tensor")
    return calls, expected


def make_set(caller: Caller, name: str, sizes: Sizes) -> InputSet:
    try:
        calls, expected = accepted(caller, sizes)
    except Exception as error:
        raise_if_short(error)
        # A model may raise any exception for an input that it does not take.
        return InputSet(name, sizes, refusal=f"{type(error).__name__}: {first_line(error)}")
    return InputSet(name, sizes, describe(caller, sizes, calls), calls, expected)


def _given_sets(caller: GivenCaller, one_size: bool) -> list[InputSet]:
    """The user's calls, and those of other sizes that PyTorch accepts."""
    sets = [make_set(caller, name, sizes) for name, sizes in caller.own_sizes().items()]
    for name, sizes in caller.other_sizes(one_size):
        made = make_set(caller, name, sizes)
        if not made.refusal and all(made.label != each.label for each in sets):
            sets.append(made)
    return sets


def make_sets(caller: Caller, one_size: bool = False) -> list[InputSet]:
    """The example comes first. It avoids the config's size, where many models take a shortcut."""
    if isinstance(caller, GivenCaller):
        return _given_sets(caller, one_size)
    start = plans.example(caller.layout, caller.recipe.input_options)
    variants = [0]
    one_size = one_size or bool({"image_height", "image_width"} & set(caller.recipe.input_options))
    if not one_size and any(n in VARYING or _is_open(caller, n) for n in _axis_names(caller)):
        others = [dataclasses.replace(start, variant=variant) for variant in (1, 2)]
        variants += [each.variant for each in others if not make_set(caller, "", each).refusal]
        # Some models take only square images, or only whole windows.
        doubled = dataclasses.replace(start, variant=plans.DOUBLED)
        if variants == [0] and "height" in _axis_names(caller):
            variants += [] if make_set(caller, "", doubled).refusal else [plans.DOUBLED]
    start = dataclasses.replace(start, variant=variants.pop())
    plan = plans.plan(caller.layout, start, variants, caller.settings, caller.recipe)
    if not {"sequence", "source"} & set(_axis_names(caller)):
        shortest = 1 if "points" in _axis_names(caller) else 2
        plan = {name: each for name, each in plan.items() if shortest <= each.sequence <= 10}
    sets: dict[Any, InputSet] = {}
    for name, sizes in plan.items():
        made = make_set(caller, name, sizes)
        # A label leaves some axes out.
        shapes = () if made.refusal else (x.shape for x in leaves.tensors(made.calls.fed).values())
        sets.setdefault((made.label or name, *shapes), made)
    return list(sets.values())


def dynamic_axes(caller: Caller, sets: Iterable[InputSet]) -> dict[Path, Axes]:
    """An axis is dynamic if PyTorch accepted two sizes of it."""
    specs = {spec.name: spec for spec in caller.layout.specs}
    samples = [leaves.tensors(each.calls.fed) for each in sets if not each.refusal]
    axes = {}
    for path in samples[0]:
        spec = specs.get(leaves.label(path))
        varying = leaves.varying_axes([each[path] for each in samples if path in each], path)
        names = {a: str(spec.axes[a]) if spec else "past" if a else "batch" for a in varying}
        axes[path] = {axis: _FILE_NAMES.get(name, name) for axis, name in names.items()}
    return {path: found for path, found in axes.items() if found}
