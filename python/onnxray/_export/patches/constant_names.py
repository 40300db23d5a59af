"""onnxscript's rewriter names a new constant after the tensor that it applies to.

Two rewrites on one tensor then make two constants of one name, and the file loses the first.
"""

import itertools
from typing import Any


def numbered(original: Any) -> Any:
    numbers = itertools.count()

    def compute_constants(rule: Any, *args: Any, **kwargs: Any) -> Any:
        number = next(numbers)
        return [(value, f"{name}_{number}") for value, name in original(rule, *args, **kwargs)]

    return compute_constants
