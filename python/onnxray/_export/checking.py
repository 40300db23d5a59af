"""Comparing an exported file with PyTorch on one call.

The C library judges each output. This module gathers the evidence that only PyTorch can give.
"""

import dataclasses
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

from .. import _native
from .._compare import count_beyond, max_diff
from .._describe import string_type
from .._machine import raise_if_short
from .._native import Error, UnavailableError
from .._tensors import to_native, to_numpy
from . import leaves, leftovers
from .eager import Call, Reference
from .leaves import Path
from .observation import Observation
from .runners import Runner, UnsupportedError

# For each output, what PyTorch gave and what it is compared with.
Pairs: TypeAlias = dict[Path, tuple[Any, Any]]

_NARROW = (torch.float16, torch.bfloat16)
_FLOATS = (torch.float64, torch.float32, *_NARROW, torch.complex64)
# A search of every node takes minutes. Once one has shown that rounding moves an output, later
# calls take half of that distance as their noise, up to this. The library allows 8 times the noise.
_MOST_INHERITED_NOISE = 1.25e-4


class MismatchError(Error):
    """An exported file does not compute what the PyTorch model does."""


@dataclasses.dataclass
class Case:
    """One call, and PyTorch's ``outputs`` for it. ``fed`` is the call as the file takes it.

    ``probe`` says which values were changed, if they were. Those need not suit the model, so only a
    fault with a cause counts on them.
    """

    call: Call
    outputs: Any
    fed: Call
    probe: str = ""


class _Ruling(NamedTuple):
    """``reason`` is a reason code, and ``error`` says the same in words."""

    verdict: str
    reason: str = ""
    error: str = ""


def _real_copy(value: Any) -> Any:
    """An exported file gives a complex number as a pair of real ones."""
    array = to_numpy(value)
    return np.stack([array.real, array.imag], axis=-1) if array.dtype.kind == "c" else array.copy()


def _difference(want: Any, have: Any) -> str:
    if want.shape != have.shape:
        return f"has shape {list(have.shape)}, and {list(want.shape)} in PyTorch"
    difference = max_diff(want, have)
    if difference["dnan"]:
        return "is NaN on one side only"
    if not difference["abs"] and want.dtype != have.dtype:
        return f"has type {have.dtype}, and {want.dtype} in PyTorch"
    return f"differs by {difference['abs']:.3g}"


def _count_beyond(pairs: Pairs, limit: float) -> int:
    return sum(
        count_beyond(want, have, [limit])[0]
        for want, have in pairs.values()
        if want.shape == have.shape
    )


def _named(reference: Reference, call: Call) -> Call:
    names = reference.argument_names(call)
    return {names[key]: call[key] for key in call}


def _pair_up(
    reference: Reference,
    case: Case,
    one: Mapping[Path, Any],
    other: Mapping[Path, Any],
    without_padding: bool,
) -> Pairs:
    """Copies the outputs that both sides have, and zeroes the positions that nothing reads."""
    both = [path for path in other if one.get(path) is not None and other[path] is not None]
    pairs = {path: (_real_copy(one[path]), _real_copy(other[path])) for path in both}
    alike = {path: pair for path, pair in pairs.items() if pair[0].shape == pair[1].shape}
    leftovers.blank_dropped(case.outputs, alike)
    if without_padding:
        leftovers.blank_padding(_named(reference, case.call), case.outputs, alike)
    return pairs


def _distances(reference: Reference, case: Case, one: Any, other: Any) -> dict[Path, float]:
    """How far apart two of PyTorch's own results are, in each output."""
    pairs = _pair_up(reference, case, leaves.tensors(one), leaves.tensors(other), True)
    return {
        path: _native.output_distance(to_native(want), to_native(have))
        for path, (want, have) in pairs.items()
    }


def _noise(reference: Reference, case: Case, result: Any) -> dict[Path, float]:
    """What PyTorch loses to rounding in each output, measured against a run in float64."""
    precise = reference.in_float64(case.call)
    narrow, wide = leaves.tensors(result), leaves.tensors(precise)
    # A mask's lowest float64 overflows in a softmax that computes in float32, which gives NaN.
    return {
        path: distance
        for path, distance in _distances(reference, case, precise, result).items()
        if wide[path].isnan().sum() <= narrow[path].isnan().sum()
    }


def _roundoff(reference: Reference, call: Call, inner_types: Collection[Any]) -> float:
    """The roundoff of the narrowest float in use, since a result may be widened only at the end."""
    model = reference.model
    used = {
        x.dtype for x in (*model.parameters(), *model.buffers(), *leaves.tensors(call).values())
    }.union(inner_types)
    return float(max((torch.finfo(each).eps / 2 for each in _FLOATS if each in used), default=0))


@dataclasses.dataclass
class Checker:
    """``inputs`` and ``outputs`` say which tensor of a call each name in the file stands for."""

    run: Runner
    reference: Reference
    inputs: Mapping[str, Path]
    outputs: Mapping[str, Path]
    atol: float | None = None
    rtol: float | None = None
    hist: Sequence[float] = ()
    # Off for a program, which PyTorch runs itself.
    excuses_ties_and_narrow_steps: bool = True
    # How far each output has moved in a call in which every node agreed, and so by rounding alone.
    amplified: dict[Path, float] = dataclasses.field(default_factory=dict)

    @property
    def tolerance(self) -> tuple[float, float] | None:
        """The user's atol and rtol, which replace the library's rule."""
        if self.atol is None and self.rtol is None:
            return None
        return self.atol or 0, self.rtol or 0

    def feeds(self, case: Case) -> dict[str, Any]:
        given = leaves.leaves(case.fed)
        return {name: given[path] for name, path in self.inputs.items()}

    def check(
        self, case: Case, changes: Mapping[str, Any] | None = None, nodes_agree: bool = False
    ) -> dict[str, Any]:
        """Returns a row whose ``verdict`` is ok, fault or unchecked.

        ``changes`` replace some of the file's inputs. An output that is off by more than rounding
        is a fault, unless the locator has found that ``nodes_agree``: see locating.py.
        """
        feeds = self.feeds(case) | dict(changes or {})
        row: dict[str, Any] = {"inputs": string_type(feeds, with_shape=True)}
        row["shapes"] = {name: tuple(tensor.shape) for name, tensor in feeds.items()}
        start = time.perf_counter()
        try:
            results = self.run(feeds)
        except UnavailableError:
            raise
        except UnsupportedError as error:
            ruling = _Ruling("unchecked", "unsupported", " ".join(str(error).split()))
        except Error as error:
            raise_if_short(error)
            ruling = _Ruling("fault", "does_not_run", " ".join(str(error).split()))
        else:
            row["ort_duration"] = time.perf_counter() - start
            ruling = self._compare(case, results, nodes_agree, row)
            if (
                ruling.verdict != "ok"
                and self.tolerance is None
                and self.excuses_ties_and_narrow_steps
            ):
                with Observation() as seen:
                    outputs = self.reference.attempt(case.call)
                if outputs is not None and (seen.ranks or seen.types & set(_NARROW)):
                    again = dataclasses.replace(case, outputs=outputs)
                    ruling = self._compare(again, results, nodes_agree, row, seen.types)
                    row["excused"] = ruling.verdict == "ok"
        row |= {"SUCCESS": ruling.verdict == "ok", "verdict": ruling.verdict}
        return row if row["SUCCESS"] else row | {"reason": ruling.reason, "error": ruling.error}

    def _compare(
        self,
        case: Case,
        results: Mapping[str, Any],
        nodes_agree: bool,
        row: dict[str, Any],
        inner_types: Collection[Any] = (),
    ) -> _Ruling:
        """Judges the results, and adds their measures to the row."""
        expected = leaves.leaves(case.outputs)
        names = {p: name for name, p in self.outputs.items() if expected.get(p) is not None}
        got = {path: results[name] for path, name in names.items()}
        knows_padding = leftovers.pads_with_zeros(self.reference.model)
        pairs = _pair_up(self.reference, case, expected, got, without_padding=knows_padding)
        row |= max_diff(*([pair[side] for pair in pairs.values()] for side in (0, 1)))
        row |= {f">{limit}": _count_beyond(pairs, limit) for limit in self.hist}
        row["outputs_torch"] = string_type([expected[path] for path in names], with_shape=True)
        row["outputs_ort"] = string_type(list(results.values()), with_shape=True)
        row["outputs_empty"] = [names[path] for path, (want, _) in pairs.items() if not want.size]
        roundoff = _roundoff(self.reference, case.call, inner_types)
        ruling = self._judge(case, pairs, names, roundoff, nodes_agree)
        has_mask = "attention_mask" in _named(self.reference, case.call)
        if ruling.verdict == "fault" and has_mask and not knows_padding:
            unpadded = _pair_up(self.reference, case, expected, got, without_padding=True)
            if self._judge(case, unpadded, names, roundoff, nodes_agree).verdict == "ok":
                where = "only where attention_mask starts with zeros, which may be padding"
                return _Ruling("unchecked", "maybe_padding", f"{ruling.error}, but {where}")
        return ruling

    def _judge(
        self,
        case: Case,
        pairs: Pairs,
        names: Mapping[Path, str],
        roundoff: float,
        nodes_agree: bool,
    ) -> _Ruling:
        """The ruling on the first wrong output, or else on the first unchecked one."""
        if not pairs:
            return _Ruling("unchecked", "outputs_not_compared", "there is no output to compare")
        reference = self.reference

        def grade(path: Path, noise: float = 0, agreed: bool = False) -> tuple[str, str]:
            want, have = map(to_native, pairs[path])
            return _native.judge_output(want, have, roundoff, noise, agreed, self.tolerance)

        grades = {
            path: grade(path, min(self.amplified.get(path, 0) / 2, _MOST_INHERITED_NOISE))
            for path in pairs
        }
        differing = [path for path in pairs if grades[path][0] in ("suspect", "wrong")]
        if differing and self.tolerance is None:
            # This evidence takes three more runs of the model, so it is gathered only now.
            again = reference.attempt(case.call)
            randomness = _distances(reference, case, again, reference.attempt(case.call))
            noise = _noise(reference, case, again)
            for path in differing:
                grades[path] = grade(path, noise.get(path, 0))
                if randomness.get(path):
                    grades[path] = "unchecked", "random_model"
                elif grades[path][0] == "suspect" and nodes_agree:
                    grades[path] = grade(path, agreed=True)
        for path, (found, reason) in grades.items():
            if found in ("suspect", "wrong"):
                return _Ruling("fault", reason, f"{names[path]} {_difference(*pairs[path])}")
        for path, (found, reason) in grades.items():
            if found == "unchecked":
                return _Ruling("unchecked", reason, f"{names[path]} {_doubt(reason, *pairs[path])}")
        for path in pairs if nodes_agree else ():
            distance = _native.output_distance(*map(to_native, pairs[path]))
            self.amplified[path] = max(distance, self.amplified.get(path, 0))
        return _Ruling("ok")


def _doubt(reason: str, want: Any, have: Any) -> str:
    if reason == "random_model":
        return "is random in PyTorch: is the model in training mode?"
    if reason == "no_finite_output":
        return "is all NaN in PyTorch itself"
    return f"{_difference(want, have)}, which may be rounding that the model amplifies"
