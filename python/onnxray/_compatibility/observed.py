"""``InputObserver.info``: the calls that were seen, as onnx-diagnostic shows them."""

import dataclasses
from typing import Any

from .._describe import string_type


@dataclasses.dataclass(repr=False)
class InputCandidate:
    """``aligned_flat_list`` has the tensors of the fullest call, with None where this has none."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    flat_list: list[Any]
    aligned_flat_list: list[Any]

    def __repr__(self) -> str:
        counts = f"{len(self.args)} args, {len(self.kwargs)} kwargs, {len(self.flat_list)} tensors"
        return f"InputCandidate({counts})"

    def str_obs(self) -> str:
        args, kwargs = (string_type(each, with_shape=True) for each in (self.args, self.kwargs))
        return f"InputCandidate(args={args}, kwargs={kwargs})"


@dataclasses.dataclass
class InputObserverInfo:
    """Each list has one item for each call. ``latencies`` are in seconds."""

    inputs: list[InputCandidate]
    flat_outputs: list[list[Any]]
    latencies: list[float]

    def __len__(self) -> int:
        return len(self.inputs)
