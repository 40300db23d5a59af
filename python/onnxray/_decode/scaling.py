"""The scale, mean and standard deviation of pixels and of sound samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from .answers import Array, RefusalError
from .request import Request, Slot


@dataclass(frozen=True)
class Scaling:
    scale: Fraction = Fraction(1)
    mean: Sequence[float] = (0,)
    std: Sequence[float] = (1,)

    def with_flags(self, request: Request, channels: int) -> "Scaling":
        [scale] = request.numbers("scale") or [self.scale]
        mean = [float(each) for each in request.numbers("mean", channels) or self.mean]
        std = [float(each) for each in request.numbers("std", channels) or self.std]
        return Scaling(scale, mean, std)

    def apply(self, values: Array, slot: Slot) -> Array:
        """Scales values whose last axis is the channels, rounding where transformers does."""
        precision = np.float64 if slot.type == "float64" else np.float32
        scaled = values.astype(np.float64)
        scaled *= float(self.scale.numerator)
        scaled /= float(self.scale.denominator)
        centered = scaled.astype(precision) - np.array(self.mean, precision)
        return np.asarray(centered / np.array(self.std, precision))

    def __str__(self) -> str:
        scale = float(self.scale)
        steps = ["unscaled" if scale == 1 else f"times {scale:g}"]
        if 0 < scale < 1 and math.isclose(1 / scale, round(1 / scale)):
            steps = [f"times 1/{round(1 / scale)}"]
        if any(self.mean) or set(self.std) != {1}:
            steps += [
                f"{name} {','.join(f'{each:g}' for each in numbers)}"
                for name, numbers in (("mean", self.mean), ("std", self.std))
            ]
        return ", ".join(steps)


def cast_exactly(values: Array, slot: Slot) -> Array:
    """Refuses to round or wrap values for an input of integers."""
    result = slot.cast(values)
    if slot.is_integer and not np.array_equal(result, values):
        raise RefusalError(
            f"{slot.name} is {slot.type}, which cannot hold these values from {values.min():g} to "
            f"{values.max():g}; --scale, --mean and --std change them"
        )
    return result
