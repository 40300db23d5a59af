"""Showing the result of ``max_diff``, and matching a run's tensors with recorded ones."""

import json
from collections.abc import Hashable, Mapping
from typing import Any

from .._compare import max_diff
from .._tensors import is_tensor, onnx_type


def string_diff(
    diff: Mapping[str, Any], js: bool = False, ratio: bool = False, **kwargs: Any
) -> str:
    """A result of :func:`max_diff` in one line, such as ``abs=0.5, rel=0.1, n=6/#2>0.1``.

    With ``js`` it is a JSON object, which also has ``kwargs``, and with ``ratio`` the ``mean`` and
    the share of elements beyond each threshold.
    """
    counts = diff.get("rep", {})
    if js:
        fields = {key: value for key, value in diff.items() if key != "rep"} | counts
        if ratio and diff["n"]:
            fields |= {f"%{limit}": count / diff["n"] for limit, count in counts.items()}
            fields["mean"] = diff["sum"] / diff["n"]
        return json.dumps(fields | kwargs)
    keys = ["abs", "rel", *(["n"] if diff["abs"] else []), *(["dnan"] if diff.get("dnan") else [])]
    text = ", ".join(f"{key}={diff[key]}" for key in keys if key in diff)
    beyond = "-".join(f"#{count}{limit}" for limit, count in counts.items() if count)
    return f"{text}/{beyond}" if beyond else text


class ReportResultComparison:
    """Compares each result of ``run(report_cmp=)`` with the ``tensors`` of its type and shape."""

    def __init__(self, tensors: Mapping[Any, Any]) -> None:
        if wrong := [name for name, tensor in tensors.items() if not is_tensor(tensor)]:
            kind = type(tensors[wrong[0]]).__name__
            raise TypeError(f"ReportResultComparison takes tensors, but {wrong[0]!r} is {kind}")
        self.tensors = dict(tensors)
        self.clear()

    def key(self, tensor: Any) -> tuple[int, tuple[int, ...]]:
        """The ONNX element type and the shape."""
        return onnx_type(tensor.dtype), tuple(tensor.shape)

    def clear(self) -> None:
        """Forgets the comparisons so far."""
        # The max_diff of each ((run_index, run_name), ref_name).
        self.value: dict[tuple[tuple[int, str], Hashable], dict[str, Any]] = {}
        self._indices: dict[str, int] = {}

    @property
    def data(self) -> list[dict[str, Any]]:
        """A row for each comparison: ``run_index``, ``run_name``, ``ref_name`` and the measures."""
        return [
            {"run_index": index, "run_name": name, "ref_name": reference, **difference}
            for ((index, name), reference), difference in self.value.items()
        ]

    def report(self, outputs: Mapping[str, Any]) -> list[tuple[int, str, Hashable, dict[str, Any]]]:
        """Compares these results, and returns the comparisons that it added."""
        added = []
        for name, result in outputs.items():
            index = self._indices.setdefault(name, len(self._indices))
            for reference, tensor in self.tensors.items() if is_tensor(result) else ():
                if self.key(tensor) == self.key(result):
                    difference = self.value[(index, name), reference] = max_diff(result, tensor)
                    added.append((index, name, reference, difference))
        return added
