"""Comparing an exported program with its module, or with its ONNX file."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import onnx
import torch

from .._compare import max_diff
from .._describe import string_type
from .._export.checking import MismatchError
from .._export.dynamic_shapes import CoupleInputsDynamicShapes
from .._jobs import sbs
from .._native import Error
from .arguments import accepts_legacy_arguments
from .nested import torch_deepcopy
from .results import string_diff

_RUNTIMES = {
    "ExtendedReferenceEvaluator": "ref",
    "ReferenceEvaluator": "ref",
    "OnnxruntimeEvaluator": "onnxruntime",
    "InferenceSession": "onnxruntime",
}


class DiscrepancyError(MismatchError, AssertionError):
    """Two modules differ by more than the tolerance."""


def compare_modules(
    modep: Any,
    mod: Any = None,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    copy: bool = False,
    exc: bool = True,
    verbose: int = 0,
    atol: float = 1e-2,
    rtol: float = 1e-1,
) -> dict[str, Any]:
    """Calls both modules, and returns ``args``, ``kwargs``, ``got``, ``expected`` and ``diff``.

    With ``exc``, raises an AssertionError if :func:`max_diff` has an ``abs`` above ``atol`` or a
    ``rel`` above ``rtol``. ``copy`` gives each call its own inputs, which a cache needs.
    """
    row: dict[str, Any] = {"args": tuple(args or ()), "kwargs": dict(kwargs or {})}

    def call(module: Any) -> Any:
        given = row["args"], row["kwargs"]
        positional, named = torch_deepcopy(given) if copy else given
        return module(*positional, **named)

    row["got"] = call(modep)
    if mod is None:
        return row
    row["expected"] = call(mod)
    difference = row["diff"] = max_diff(row["expected"], row["got"])
    inputs = string_type((row["args"], row["kwargs"]), with_shape=True)
    if verbose:
        print(f"{inputs}: {string_diff(difference)}")
    if exc and (difference["abs"] > atol or difference["rel"] > rtol):
        raise DiscrepancyError(
            f"the modules differ on {inputs} by more than atol={atol} or rtol={rtol}: "
            + string_diff(difference)
        )
    return row


def validate_ep(
    ep: Any,
    mod: Any = None,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    copy: bool = False,
    dynamic_shapes: Any = None,
    values_to_try: Mapping[str, Sequence[int]] | None = None,
    exc: bool = True,
    verbose: int = 0,
    atol: float = 1e-2,
    rtol: float = 1e-1,
) -> list[dict[str, Any]]:
    """:func:`compare_modules` for an exported program: on the inputs, and then at other sizes.

    Those are all combinations of ``values_to_try``, whose keys are names in ``dynamic_shapes``.
    """
    if (dynamic_shapes is None) != (values_to_try is None):
        raise ValueError("give both dynamic_shapes and values_to_try, or neither")
    calls = [(tuple(args or ()), dict(kwargs or {}))]
    if values_to_try:
        shapes = CoupleInputsDynamicShapes(*calls[0], dynamic_shapes, mod)
        names = torch.utils._pytree.tree_leaves(shapes.replace_by_string())
        if unknown := [name for name in values_to_try if name not in names]:
            raise ValueError(f"dynamic_shapes has no dimension named {unknown[0]!r}")
        for sizes in itertools.product(*values_to_try.values()):
            desired = dict(zip(values_to_try, sizes, strict=True))
            changed = shapes.change_dynamic_dimensions(desired, args_kwargs=True, only_desired=True)
            calls.append(torch_deepcopy(changed))
    module = ep.module() if isinstance(ep, torch.export.ExportedProgram) else ep
    return [compare_modules(module, mod, *call, copy, exc, verbose, atol, rtol) for call in calls]


@dataclasses.dataclass(frozen=True)
class RunAlignedRecord:
    """A row of the table of :func:`sbs`. The errors are what the node adds to its inputs' own."""

    ep_id_node: int | None
    onnx_id_node: int | None
    ep_name: str | None
    onnx_name: str
    ep_target: str | None
    onnx_op_type: str | None
    onnx_id_output: int | None
    onnx_shape_type: str | None
    err_abs: float | None
    err_rel: float | None
    status: str
    comment: str | None


def _runtime(run_cls: Any, model: Any) -> str:
    """A function that makes an evaluator is called to see which it makes."""
    kind = run_cls if isinstance(run_cls, type) else type(run_cls(model))
    for base in kind.__mro__:
        if base.__name__ in _RUNTIMES:
            return _RUNTIMES[base.__name__]
    raise TypeError(f"run_cls is one of {', '.join(_RUNTIMES)}, not {kind.__name__}")


@accepts_legacy_arguments
def run_aligned(
    ep: Any,
    onx: Any,
    run_cls: Any,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    verbose: int = 0,
    exc: bool = True,
) -> Iterator[RunAlignedRecord]:
    """Runs :func:`sbs` on an exported program and its model, and yields a record for each row.

    ``run_cls`` chooses the runtime. With ``exc``, a node that fails to run raises Error.
    """
    inputs = (tuple(args or ()), dict(kwargs or {})) if args or kwargs else None
    options: Any = {"runtime": _runtime(run_cls, onx), "atol": atol, "rtol": rtol, "probes": 0}
    report = sbs(ep, onx, inputs, **options)
    if verbose:
        print(report)
    if exc and any(each.kind in ("failure", "crash") for each in report.faults):
        raise Error(str(report))
    model = onnx.load(onx, load_external_data=False) if isinstance(onx, str | os.PathLike) else onx
    places = {
        name: (index, output)
        for index, node in enumerate(model.graph.node)
        for output, name in enumerate(node.output)
    }
    steps = {node.name: (index, str(node.target)) for index, node in enumerate(ep.graph.nodes)}
    messages = {name: each.message for each in report.findings for name in each.tensors}
    for row in report.rows:
        step, target = steps.get(row["reference"], (None, None))
        index, output = places.get(row["tensor"], (None, None))
        yield RunAlignedRecord(
            ep_id_node=step,
            onnx_id_node=index,
            ep_name=row["reference"],
            onnx_name=row["tensor"],
            ep_target=target,
            onnx_op_type=row["op_type"],
            onnx_id_output=output,
            onnx_shape_type=row["type"],
            err_abs=row["max_abs"],
            err_rel=row["error"],
            status=row["status"],
            comment=messages.get(row["tensor"]),
        )
