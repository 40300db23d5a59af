"""NumPy arrays and torch tensors to and from the library's form, without copies."""

from __future__ import annotations

import math
import struct
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native

if TYPE_CHECKING:
    from numpy.typing import NDArray

_NAMES = _native.dtype_names()
_NUMBERS = {name: number for number, name in enumerate(_NAMES)}
_STRING = _NUMBERS["string"]

# ONNX packs these, while ml_dtypes gives each element a byte.
_PACKED_BITS = {
    **dict.fromkeys(("int2", "uint2"), 2),
    **dict.fromkeys(("int4", "uint4", "float4e2m1"), 4),
    **dict.fromkeys(("float6e2m3", "float6e3m2"), 6),
}
_ML_DTYPES_NAMES = {
    "float4e2m1": "float4_e2m1fn",
    "float6e2m3": "float6_e2m3fn",
    "float6e3m2": "float6_e3m2fn",
    "float8e8m0": "float8_e8m0fnu",
}
_ONNX_NAMES = {theirs: ours for ours, theirs in _ML_DTYPES_NAMES.items()}


def is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_tensor(value: object) -> bool:
    return isinstance(value, (np.ndarray, np.generic)) or is_torch_tensor(value)


def onnx_type(dtype: Any) -> int:
    """The ONNX number of a NumPy or torch type; 0 if ONNX has none."""
    if getattr(dtype, "kind", None) in ("U", "S", "O", "T"):
        return _STRING
    name = getattr(dtype, "name", None) or str(dtype).removeprefix("torch.")
    return _NUMBERS.get(_ONNX_NAMES.get(name, name.replace("_", "")), 0)


def numpy_type(number: int) -> np.dtype[Any]:
    name = _NAMES[number]
    name = _ML_DTYPES_NAMES.get(name, name.replace("float8e", "float8_e"))
    if hasattr(np, name) or name == "bool":
        return np.dtype(name)
    # Only now, since importing it takes most of a second.
    import ml_dtypes

    scalar: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(scalar)


def _from_dlpack(value: Any) -> NDArray[Any]:
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError) as error:
        raise TypeError(
            f"NumPy cannot view this {type(value).__name__} ({error}); give a NumPy array"
        ) from error


def to_numpy(value: Any) -> NDArray[Any]:
    if not is_torch_tensor(value):
        # NumPy's own protocol comes first, since it also carries bfloat16 and copies from a GPU.
        only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        return _from_dlpack(value) if only_dlpack else np.asarray(value)
    number = onnx_type(value.dtype)
    if not number:
        raise TypeError(f"ONNX has no element type like {value.dtype}")
    plain = value.detach().cpu().resolve_conj().resolve_neg().contiguous().view(-1)
    # NumPy cannot take bfloat16 or float8 from torch, so the bytes cross untyped.
    flat = plain.as_strided(plain.shape, (1,)).view(sys.modules["torch"].uint8).numpy()
    return np.asarray(flat.view(numpy_type(number)).reshape(tuple(value.shape)))


def _map_to_native(value: Mapping[Any, Any]) -> _native.Tensor:
    if all(isinstance(key, (str, bytes)) for key in value):
        keys = np.array(list(value), object)
    elif all(isinstance(key, (int, np.integer)) for key in value):
        keys = np.array(list(value), np.int64)
    else:
        raise TypeError("the keys of a map must be all strings or all integers")
    values = list(value.values())
    has_text = any(isinstance(each, (str, bytes)) for each in values)
    return (*to_native(np.array(values, object if has_text else None))[:3], to_native(keys))


def to_native(value: Any) -> _native.Tensor:
    if isinstance(value, Mapping):
        return _map_to_native(value)
    array = to_numpy(value)
    number = onnx_type(array.dtype)
    if number == _STRING:
        if not all(isinstance(item, (str, bytes)) for item in array.flat):
            raise TypeError(f"{type(value).__name__} is neither numbers nor strings")
        items = [item.encode() if isinstance(item, str) else item for item in array.flat]
        return number, array.shape, b"".join(struct.pack("<I", len(b)) + b for b in items)
    if not number:
        raise TypeError(f"ONNX has no element type like {array.dtype}")
    data = np.ascontiguousarray(array, numpy_type(number)).reshape(-1).view(np.uint8)
    if bits := _PACKED_BITS.get(_NAMES[number]):
        spread = np.unpackbits(data[:, None], axis=1, count=bits, bitorder="little")
        data = np.packbits(spread.reshape(-1), bitorder="little")
    return number, array.shape, data


def _read_strings(data: bytes) -> list[str]:
    strings, offset = [], 0
    while offset < len(data):
        (size,) = struct.unpack_from("<I", data, offset)
        offset += 4 + size
        strings.append(data[offset - size : offset].decode(errors="replace"))
    return strings


def from_native(result: _native.Result) -> Any:
    """A read-only array, a dictionary for a map, or a list of either for a sequence."""
    if isinstance(result, list):
        return [from_native(item) for item in result]
    if len(result) == 4:
        keys, values = from_native(result[3]).tolist(), from_native(result[:3])
        maps = [dict(zip(keys, row, strict=True)) for row in np.atleast_2d(values).tolist()]
        return maps if values.ndim == 2 else maps[0]
    number, shape, memory = result
    if number == _STRING:
        return np.array(_read_strings(bytes(memory)), object).reshape(shape)
    data = np.frombuffer(memory, np.uint8)
    if bits := _PACKED_BITS.get(_NAMES[number]):
        spread = np.unpackbits(data, count=bits * math.prod(shape), bitorder="little")
        data = np.packbits(spread.reshape(-1, bits), axis=1, bitorder="little").reshape(-1)
    return data.view(numpy_type(number)).reshape(shape)
