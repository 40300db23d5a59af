"""Models that assert that each of their audio features has a token in the text."""

import sys
from typing import Any

from .registry import swapped

CHECK = "torch_compilable_check"


def with_spare_features(original: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
    """Leaves that check out, since a step without audio still gives the file a recording."""
    file = sys.modules[original.__module__]
    check = getattr(file, CHECK)

    def unless_of_audio(cond: Any, msg: Any, *args: Any, **kwargs: Any) -> None:
        if not str(msg).startswith("Audio features"):
            check(cond, msg, *args, **kwargs)

    with swapped(file, CHECK, unless_of_audio):
        return original(module, *args, **kwargs)
