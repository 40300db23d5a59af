"""Findings on an export's inputs: a dimension that froze, or an input that nothing reads."""

import os
from collections.abc import Collection

import torch

from .._export import leaves
from .._export.frozen import Freeze
from .._export.leaves import Path
from .._report import Finding
from .._report_builder import fault, note
from .calls import Caller
from .exporters import Exported
from .sets import InputSet


def frozen(exported: Exported) -> list[Finding]:
    """One finding for each line of the model that froze something."""
    names = {path: name for name, path in exported.inputs.items()}
    groups: dict[tuple[str | None, int], list[tuple[str, Freeze]]] = {}
    for (path, _), freeze in exported.frozen.items():
        frame = freeze.frame
        source = f"{os.path.basename(frame.filename)}:{frame.lineno}" if frame else None
        groups.setdefault((source, freeze.size), []).append((names[path], freeze))
    found = []
    for (source, _), group in groups.items():
        name, freeze = group[0]
        message = f"dimension {freeze.axis} of {name} froze at {freeze.size}"
        message += ", but PyTorch takes other sizes"
        if freeze.frame and freeze.frame.line:
            message += f"\n{freeze.frame.line}"
            if "len(" in freeze.frame.line:
                message += "\nlen(x) is a plain number: write x.shape[0]"
        tensors = list(dict.fromkeys(name for name, _ in group))
        found.append(fault("export_froze_dimension", message, tensors=tensors, source=source))
    return found


def is_excluded(exported: Exported, inputs: InputSet) -> bool:
    """Whether a frozen dimension is why the export cannot take these inputs."""
    given = leaves.tensors(inputs.calls.fed)
    return any(
        path in given and given[path].shape[axis] != freeze.size
        for (path, axis), freeze in exported.frozen.items()
    )


def _matters(caller: Caller, inputs: InputSet, path: Path) -> bool:
    tensor = leaves.tensors(inputs.calls.native).get(path)
    if tensor is None:
        return False
    other = tensor.flip(-1) + 1 if tensor.is_floating_point() else torch.zeros_like(tensor)
    changed = caller.reference.attempt(leaves.replaced(inputs.calls.native, {path: other}))
    before, after = leaves.tensors(caller.reference(inputs.calls.native)), leaves.tensors(changed)
    return any(path in after and not torch.equal(before[path], after[path]) for path in before)


def unused(
    caller: Caller, exported: Exported, example: InputSet, names: Collection[str]
) -> list[Finding]:
    """One finding for each unread input. It is a fault if PyTorch's result depends on it."""
    found = []
    for name in names:
        if _matters(caller, example, exported.inputs[name]):
            message = f"the file never reads its input {name}, but PyTorch's result depends on it"
            found.append(fault("input_ignored", message, tensors=[name]))
        else:
            message = f"the input {name} is unused, in the file and in PyTorch"
            found.append(note("unused_input", message, tensors=[name]))
    return found
