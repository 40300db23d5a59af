"""Nested values in one line, in the notation that users of onnx-diagnostic know."""

import enum
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._compatibility import accepts_legacy_arguments
from ._containers import cache_fields, named_fields
from ._tensors import is_tensor, is_torch_tensor, onnx_type, to_numpy


def _has_data(tensor: Any) -> bool:
    if is_torch_tensor(tensor):
        return not tensor.is_meta and not hasattr(tensor, "fake_mode")
    return bool(tensor.dtype.kind not in "USOTc")


def _range(tensor: Any) -> str:
    array = to_numpy(tensor)
    if not array.size:
        return "[empty]"
    if array.dtype.kind == "V":
        array = array.astype(np.float32)
    if not array.ndim:
        return f"={array.item()}"
    numbers = array[array == array]
    nans = f"N{array.size - numbers.size}nans" if numbers.size < array.size else ""
    if not numbers.size:
        return f"[{nans}]"
    with np.errstate(invalid="ignore"):
        mean = numbers.mean(dtype=np.float64)
    return f"[{numbers.min()},{numbers.max()}:A{mean}{nans}]"


@dataclass(frozen=True)
class _Style:
    with_shape: bool
    with_min_max: bool
    with_device: bool
    limit: int

    def tensor(self, tensor: Any) -> str:
        letter = "A"
        if is_torch_tensor(tensor):
            place = "C" if tensor.device.type == "cpu" else "G"
            letter = (place if self.with_device else "") + "T"
        shape = "s" + "x".join(map(str, tensor.shape)) if self.with_shape else f"r{tensor.ndim}"
        values = _range(tensor) if self.with_min_max and _has_data(tensor) else ""
        return f"{letter}{onnx_type(tensor.dtype)}{shape}{values}"

    def items(self, items: Any) -> str:
        if len(items) >= self.limit and items:
            return self.value(next(iter(items))) + ",..."
        return ",".join(map(self.value, items))

    def fields(self, value: Any, fields: Any) -> str:
        name = type(value).__name__
        if cache_fields(value) is not None:
            return f"{name}({', '.join(f'{k}={self.value(v)}' for k, v in fields.items())})"
        members = ",".join(f"{key}:{self.value(item)}" for key, item in fields.items())
        plain = name == "dict" and not (fields and all(isinstance(key, str) for key in fields))
        return f"{{{members}}}" if plain else f"{name}({members})"

    def value(self, value: Any) -> str:
        name = type(value).__name__
        if value is None:
            return "None"
        if is_tensor(value):
            return self.tensor(value)
        if isinstance(value, (bool, int, float)):
            return f"{name}={value}" if self.with_min_max else name
        if isinstance(value, tuple):
            return f"({self.items(value)}{',' if len(value) == 1 else ''})"
        if isinstance(value, list):
            return f"#{len(value)}[{self.items(value)}]"
        if isinstance(value, (set, frozenset)):
            return f"{{{self.items(value)}}}"
        if name == "dtype":
            return f"dtype({value})"
        if name == "_DimHint" and isinstance(value.type, enum.Enum):
            return value.type.name
        if hasattr(value, "__name__") and name.endswith("Dim"):
            return f"Dim({value.__name__})"
        fields = named_fields(value)
        return name if fields is None else self.fields(value, fields)


@accepts_legacy_arguments
def string_type(
    obj: Any,
    with_shape: bool = False,
    with_min_max: bool = False,
    with_device: bool = False,
    *,
    limit: int = 20,
) -> str:
    """Describes nested tensors in one line, such as ``dict(x:T1s2x3,mask:A7s2)``.

    ``T`` is a torch tensor and ``A`` a NumPy array, followed by the ONNX element type, then ``r``
    and the rank or ``s`` and the shape. Of a list of ``limit`` items or more, the first is shown.
    """
    return _Style(with_shape, with_min_max, with_device, limit).value(obj)
