"""Keeps onnxscript's optimizer from taking a tiny number for 0, or one near 1 for 1."""

import copy
from typing import Any


def matched_exactly(original: Any) -> Any:
    def match(matcher: Any, pattern: Any, value: Any) -> Any:
        if pattern.value in (0, 1):
            pattern = copy.copy(pattern)
            pattern._rel_tol = pattern._abs_tol = 0
        return original(matcher, pattern, value)

    return match
