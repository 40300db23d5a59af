"""ONNX's element types and tensors, to and from those of NumPy and torch."""

from typing import Any

from .. import _native
from .._extras import import_with_extra, require
from .._tensors import numpy_type, to_numpy

_NAMES = _native.dtype_names()
# The library calls these by their widths.
_ONNX_SPELLING = {"float32": "float", "float64": "double"}


def onnx_dtype_name(itype: int, exc: bool = True) -> str:
    """The name of an element type in ``onnx.TensorProto``, such as ``FLOAT`` for 1.

    A number that is no type raises ValueError, unless ``exc`` is false.
    """
    if 0 < itype < len(_NAMES):
        return _ONNX_SPELLING.get(_NAMES[itype], _NAMES[itype]).upper()
    if exc:
        raise ValueError(f"ONNX has no element type {itype}")
    return "UNEXPECTED" if itype else "UNDEFINED"


def onnx_dtype_to_np_dtype(itype: int) -> Any:
    """The NumPy scalar type of an ONNX element type."""
    return object if onnx_dtype_name(itype) == "STRING" else numpy_type(itype).type


def onnx_dtype_to_torch_dtype(itype: int) -> Any:
    """The torch type of an ONNX element type."""
    name = onnx_dtype_name(itype)
    types = import_with_extra("_evaluators.torch_table", "onnx_dtype_to_torch_dtype").TYPES
    if itype not in types:
        raise ValueError(f"torch has no element type like {name}")
    return types[itype]


def from_array_extended(tensor: Any, name: str | None = None) -> Any:
    """An ``onnx.TensorProto`` of a NumPy array or a torch tensor, bfloat16 and float8 included."""
    require("from_array_extended", "onnx")
    import onnx

    return onnx.numpy_helper.from_array(to_numpy(tensor), name)


def to_array_extended(proto: Any) -> Any:
    """The NumPy array of an ``onnx.TensorProto``."""
    require("to_array_extended", "onnx")
    import onnx

    return onnx.numpy_helper.to_array(proto)
