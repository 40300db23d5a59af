"""The objects in the JSON files that Polygraphy saves."""

import base64
import io
from typing import Any

import numpy as np

from .._text import first_line
from .answers import UnreadableError

MARKER = "polygraphy_class"


def unwrapped(saved: dict[str, Any]) -> Any:
    """An array, the outputs of an iteration by name, or the iterations of the first runner."""
    match saved[MARKER], saved:
        case "ndarray", {"array": str(text)}:
            try:
                content = io.BytesIO(base64.b64decode(text, validate=True))
                return np.lib.format.read_array(content, allow_pickle=False)
            except (ValueError, MemoryError) as error:
                raise UnreadableError(f"an array cannot be read: {first_line(error)}") from None
        case ("LazyArray" | "LazyNumpyArray", {"values": value}):
            return value
        case "IterationResult", {"outputs": dict(outputs)}:
            return outputs
        case "RunResults", {"lst": [[_, list(iterations)], *_]}:
            return iterations
        case "Tensor", _:
            raise UnreadableError("it holds pickled torch tensors; save NumPy arrays instead")
    raise UnreadableError(f"Polygraphy's {saved[MARKER]} holds no inputs or outputs")
