"""What child processes send to the library, well formed or not. Field numbers are protocol.c's."""

import json
import struct

import numpy as np
from onnx import helper

RAN, REFUSED, FAILED, CRASHED, OVER_BUDGET, SHORT_OF_RESOURCES = range(6)
# As in fuzz/answers.c.
LISTENERS = ("run", "provider", "sbs", "check", "black box", "decoder")
# A larger tensor is in the shared memory.
SMALL = 4096

_PARCEL = {"dtype": 3, "offset": 4, "size": 5, "dims": 6, "data": 7, "items": 8}
_RESPONSE = {"outcome": 1, "exits": 2, "text": 3, "outputs": 4, "load": 5, "times": 6, "log": 7}
_RESPONSE |= {"profile": 8, "refused": 9, "lacks": 10, "placements": 11, "providers": 12}


def _varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number >> 7)


def _field(number, value):
    if isinstance(value, list | tuple):
        return b"".join(_field(number, each) for each in value)
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _message(numbers, fields):
    return b"".join(_field(numbers[name], value) for name, value in fields.items())


def parcel(array=None, **fields):
    """A tensor, with `fields` in the place of its own. Without one it is a sequence of `items`."""
    if array is None:
        return _message(_PARCEL, fields)
    array = np.asarray(array)
    if array.dtype.kind == "U":
        data = b"".join(struct.pack("<I", len(each)) + each.encode() for each in array.flat)
    else:
        data = array.tobytes()
    own = {"dtype": helper.np_dtype_to_tensor_dtype(array.dtype), "dims": array.shape}
    own |= {"size": len(data)} | ({"data": data} if len(data) <= SMALL else {})
    return _message(_PARCEL, own | fields)


def response(**fields):
    return _message(_RESPONSE, fields)


def results(*parcels, **fields):
    return response(outputs=parcels, load=1000, **fields)


def started(provider=None, version="1.30.0"):
    found = [_field(1, provider) + _field(6, f"{provider}ExecutionProvider")] if provider else []
    return response(text=version, providers=found)


def fields(*texts):
    """A message of a black box."""
    return b"".join(text.encode() + b"\0" for text in texts)


def sample(array, **members):
    """The decoder's messages for a sample of one tensor."""
    header = {"name": "x", "dtype": helper.np_dtype_to_tensor_dtype(array.dtype)}
    answer = {"tensors": [header | {"dims": array.shape}], **members}
    return [json.dumps(answer).encode(), array.tobytes()]


def length(size):
    return struct.pack("<Q", size)


def framed(messages):
    return b"".join(length(len(message)) + message for message in messages)


def fuzz_input(listener, messages, model=None, last_bytes=None):
    """An input of the fuzz target `protocol`."""
    parts = [_field(1, bytes([LISTENERS.index(listener)])), _field(2, messages)]
    parts.append(_field(3, last_bytes or []))
    return b"".join([*parts, _field(4, model.SerializeToString() if model else [])])
