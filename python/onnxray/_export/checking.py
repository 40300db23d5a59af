"""Judging an exported file against PyTorch on one call."""

import dataclasses
import math
import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from .._compare import max_diff
from .._describe import string_type
from .._machine import raise_if_short
from .._model import FilePath
from .._native import Error
from .._report import RunError
from .._tensors import to_numpy
from . import leaves, leftovers
from .eager import Call, Reference
from .leaves import Path

# What PyTorch and the file gave for each output, in float64.
Pairs: TypeAlias = dict[Path, tuple[Any, Any]]

# What rounding may cost, relative to an element's size plus the output's typical size. For float32
# it is some 800 units in the last place; the narrow types cannot spare more than 16.
_ROUNDING = {
    torch.float64: 1e-6,
    torch.float32: 1e-4,
    torch.float16: 16 * 2.0**-10,
    torch.bfloat16: 16 * 2.0**-7,
}
# A model that loses more than that against float64 is allowed this many times its own loss.
_NOISE_FACTOR = 8
# Beyond this loss, that allowance would let nearly any result through.
_MOST_NOISE = 0.05
# Masks are filled with the lowest number or with infinity, as each side sees fit.
_HUGE = 1e30
# Stands for infinity, so that differences stay finite.
_LARGEST = 1e300
_NO_KERNEL = ("Could not find an implementation", "NOT_IMPLEMENTED", "not a registered function")


class MismatchError(Error):
    """An exported file does not compute what the PyTorch model does."""


def _wide(value: Any) -> Any:
    array = to_numpy(value)
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    return np.asarray(np.clip(array.astype(np.float64), -_HUGE, _LARGEST))


def _relative_error(want: Any, have: Any) -> float:
    if want.shape != have.shape or (np.isnan(want) != np.isnan(have)).any():
        return math.inf
    want, have = np.nan_to_num(want), np.nan_to_num(have)
    size = np.abs(want)
    ordinary = size[(size > 0) & (size < _HUGE)]
    typical = np.median(ordinary) if ordinary.size else 1.0
    return float((np.abs(want - have) / (size + typical)).max(initial=0))


def _hidden_by_float64(want: Any, have: Any) -> bool:
    """Whether two tensors of integers differ only in bits that float64 cannot hold."""
    want, have = to_numpy(want), to_numpy(have)
    whole = want.dtype.kind in "iu" and have.dtype.kind in "iu" and want.shape == have.shape
    return whole and bool(((want != have) & (_wide(want) == _wide(have))).any())


def _difference(want: Any, have: Any) -> str:
    if want.shape != have.shape:
        return f"has shape {list(have.shape)}, and {list(want.shape)} in PyTorch"
    if (np.isnan(want) != np.isnan(have)).any():
        return "is NaN on one side only"
    return f"differs by {np.nanmax(np.abs(want - have)):.3g}"


@dataclasses.dataclass
class Checker:
    """``inputs`` and ``outputs`` say which tensor of a call each name in the file stands for.

    ``run`` maps the file's inputs to its outputs, both by name, or raises Error.
    """

    run: Callable[[dict[str, Any]], Mapping[str, Any]]
    reference: Reference
    inputs: Mapping[str, Path]
    outputs: Mapping[str, Path]
    atol: float | None = None
    rtol: float | None = None
    hist: Sequence[float] = ()

    def check(self, call: Call, outputs: Any, fed: Call | None = None) -> dict[str, Any]:
        """A row whose ``verdict`` is ok, fault or unchecked. ``fed`` is the file's ``call``."""
        given = leaves.leaves(call if fed is None else fed)
        return self.check_feeds(
            call, outputs, {name: given[at] for name, at in self.inputs.items()}
        )

    def check_feeds(self, call: Call, outputs: Any, feeds: dict[str, Any]) -> dict[str, Any]:
        row: dict[str, Any] = {"inputs": string_type(feeds, with_shape=True)}
        row["shapes"] = {name: tuple(tensor.shape) for name, tensor in feeds.items()}
        start = time.perf_counter()
        try:
            results = self.run(feeds)
        except Error as error:
            raise_if_short(error)
            reason = " ".join(str(error).split())
            verdict = "unchecked" if any(sign in reason for sign in _NO_KERNEL) else "fault"
            findings = error.report.findings if isinstance(error, RunError) else []
            if findings and findings[0].nodes:
                reason = f"at {findings[0].nodes[0]}, {' '.join(findings[0].message.split())}"
            return row | {"SUCCESS": False, "verdict": verdict, "error": reason}
        row["ort_duration"] = time.perf_counter() - start
        expected = leaves.leaves(outputs)
        names = {p: name for name, p in self.outputs.items() if expected.get(p) is not None}
        got = {path: results[name] for path, name in names.items()}
        trusted = leftovers.pads_with_zeros(self.reference.model)
        pairs = self._pairs(call, outputs, expected, got, without_padding=trusted)
        row |= max_diff(*([pair[side] for pair in pairs.values()] for side in (0, 1)))
        for limit in self.hist:
            alike = [(want, have) for want, have in pairs.values() if want.shape == have.shape]
            row[f">{limit}"] = sum(int((np.abs(a - b) > limit).sum()) for a, b in alike)
        row["outputs_torch"] = string_type([expected[path] for path in names], with_shape=True)
        row["outputs_ort"] = string_type(list(results.values()), with_shape=True)
        row["outputs_empty"] = [names[path] for path, (want, _) in pairs.items() if not want.size]
        verdict, reason = self._verdict(call, outputs, pairs, names)
        if verdict == "fault" and not trusted and "attention_mask" in self._named(call):
            unpadded = self._pairs(call, outputs, expected, got, without_padding=True)
            if self._verdict(call, outputs, unpadded, names)[0] == "ok":
                verdict = "unchecked"
                reason += ", but only where attention_mask starts with zeros, which may be padding"
        if verdict == "ok" and self.atol is None and self.rtol is None:
            for path in (path for path in got if _hidden_by_float64(expected[path], got[path])):
                verdict, reason = "fault", f"{names[path]} differs in its lowest bits"
        row |= {"SUCCESS": verdict == "ok", "verdict": verdict}
        return row | {"error": reason} if reason else row

    def _named(self, call: Call) -> Call:
        names = self.reference.argument_names(call)
        return {names[key]: call[key] for key in call}

    def _pairs(
        self,
        call: Call,
        outputs: Any,
        one: Mapping[Path, Any],
        other: Mapping[Path, Any],
        without_padding: bool,
    ) -> Pairs:
        both = [path for path in other if one.get(path) is not None and other[path] is not None]
        pairs = {path: (_wide(one[path]), _wide(other[path])) for path in both}
        alike = {path: pair for path, pair in pairs.items() if pair[0].shape == pair[1].shape}
        leftovers.blank_dropped(outputs, alike)
        if without_padding:
            leftovers.blank_padding(self._named(call), outputs, alike)
        return pairs

    def _spread(self, call: Call, outputs: Any, one: Any, other: Any) -> dict[Path, float]:
        """How far apart two of PyTorch's own results are, in each output."""
        pairs = self._pairs(call, outputs, leaves.tensors(one), leaves.tensors(other), True)
        return {path: _relative_error(*pair) for path, pair in pairs.items()}

    def _noise(self, call: Call, outputs: Any, once: Any) -> dict[Path, float]:
        """What PyTorch loses to rounding, where float64 can tell."""
        precise = self.reference.in_float64(call)
        narrow, wide = leaves.tensors(once), leaves.tensors(precise)
        # The lowest float64 of a mask is infinite in a softmax that insists on float32.
        spoilt = [
            p for p in wide if p in narrow and wide[p].isnan().sum() > narrow[p].isnan().sum()
        ]
        spread = self._spread(call, outputs, once, precise)
        return {path: error for path, error in spread.items() if path not in spoilt}

    def _rounding(self, call: Call, expected: Any) -> float:
        """That of the narrowest type in use, since a result may be widened only at the end."""
        expected = torch.as_tensor(expected)
        if not (expected.is_floating_point() or expected.is_complex()):
            return 0.0
        used = [*self.reference.model.parameters(), *leaves.tensors(call).values(), expected]
        return max(_ROUNDING.get(each.dtype, 0.0) for each in used) or _ROUNDING[torch.float32]

    def _verdict(
        self, call: Call, outputs: Any, pairs: Pairs, names: dict[Path, str]
    ) -> tuple[str, str]:
        if not pairs:
            return "unchecked", "there is no output to compare"
        if self.atol is not None or self.rtol is not None:
            for path, (want, have) in pairs.items():
                limits = self.rtol or 0, self.atol or 0
                if want.shape != have.shape or not np.allclose(have, want, *limits, True):
                    return "fault", f"{names[path]} {_difference(want, have)}"
            return "ok", ""
        expected = leaves.leaves(outputs)
        excess = {
            path: _relative_error(*pair) - self._rounding(call, expected[path])
            for path, pair in pairs.items()
        }
        lost = [p for p, (want, _) in pairs.items() if want.any() and not np.nan_to_num(want).any()]
        doubt = f"{names[lost[0]]} is all NaN in PyTorch itself" if lost else ""
        if not (suspects := [path for path in pairs if excess[path] > 0]):
            return "unchecked" if doubt else "ok", doubt
        once = self.reference.attempt(call)
        chance = self._spread(call, outputs, once, self.reference.attempt(call))
        noises = self._noise(call, outputs, once)
        for path in suspects:
            noise = noises.get(path, 0.0)
            if chance.get(path):
                doubt = f"{names[path]} is random in PyTorch: is the model in training mode?"
            elif excess[path] > _NOISE_FACTOR * noise or math.isinf(excess[path]):
                return "fault", f"{names[path]} {_difference(*pairs[path])}"
            elif noise > _MOST_NOISE:
                doubt = f"{names[path]} is mostly rounding error in PyTorch itself"
        return "unchecked" if doubt else "ok", doubt


def judge(rows: Sequence[Mapping[str, Any]], file: FilePath | None) -> None:
    name = os.fspath(file) if file else "the exported model"
    if faults := [row for row in rows if row["verdict"] == "fault"]:
        # Every layer of a cache has the same shape.
        shapes = list(faults[0]["shapes"].items())
        shown = ", ".join(f"{n} {list(shape)}" for n, shape in shapes[:4]) + ", ..." * bool(
            shapes[4:]
        )
        raise MismatchError(
            f"{name} is wrong on {len(faults)} of {len(rows)} inputs tried: {faults[0]['error']}\n"
            f"  with {shown}\n"
            + (
                "  it is right on the first, so export may have fixed a branch or a size"
                if rows[0]["SUCCESS"]
                else "  onnxray.sbs finds the operator"
            )
        )
    if unchecked := [row for row in rows if row["verdict"] == "unchecked"]:
        warnings.warn(f"{name} is unchecked: {unchecked[0]['error']}", stacklevel=3)
    elif rows and (empty := set.intersection(*(set(row["outputs_empty"]) for row in rows))):
        reason = f"{min(empty)} is empty on every input tried; give an example that fills it"
        warnings.warn(f"{name} is unchecked: {reason}", stacklevel=3)
