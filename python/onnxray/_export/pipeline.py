"""The steps of to_onnx: tracing, translating, saving and checking."""

import dataclasses
import pathlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from .._files import replacing, scratch_folder
from .._model import FilePath, load
from .._native import Error
from . import capture, conversion, leaves, naming, probes, proof
from . import state as stateful
from .checking import Case, Checker
from .eager import Call, Reference
from .leaves import Axes, Path
from .runners import FileRunner


def _axes_by_name(
    given: Mapping[str, Any], names: Mapping[str, Path], call: Any
) -> dict[Path, Axes]:
    """Reads the TorchScript exporter's ``dynamic_axes``, which goes by the names in the file."""
    found: dict[Path, Axes] = {}
    for name in filter(names.__contains__, given):
        axes = given[name]
        named = axes if isinstance(axes, Mapping) else {a: f"{name}_{a}" for a in axes}
        found |= leaves.dynamic_axes(leaves.leaves(call)[names[name]], named, names[name])
    return found


@dataclasses.dataclass
class Export:
    """to_onnx's arguments that say how to export, and what to keep."""

    options: dict[str, Any]
    patches: dict[str, Any]
    input_names: Sequence[str] | None
    output_names: Sequence[str] | None
    output_shapes: Any
    filename: FilePath | None
    save_ep: FilePath | None
    fuses: bool
    may_freeze: bool
    check: bool
    verbose: int

    def _named_axes(self, inputs: Mapping[str, Path], given: Case) -> dict[Path, Axes]:
        named = self.options.pop("dynamic_axes", None) or {}
        outputs = naming.name_outputs(given.outputs, self.output_names, inputs) if named else {}
        if unknown := [name for name in named if name not in inputs and name not in outputs]:
            raise ValueError(
                f"dynamic_axes has {unknown[0]!r}, but the names are {[*inputs, *outputs]}"
            )
        shapes = {k: v for k, v in named.items() if k in outputs and isinstance(v, Mapping)}
        self.output_shapes = self.output_shapes or shapes or None
        return _axes_by_name(named, inputs, given.call)

    def run(
        self, reference: Reference, given: Case, axes: dict[Path, Axes]
    ) -> tuple[Any, list[str]]:
        """Returns torch's program with its checks, and what could not be tried."""
        model, verbose = reference.model, self.verbose
        inputs = naming.name_inputs(reference, given.call, self.input_names)
        axes = self._named_axes(inputs, given) | axes
        example = probes.enlarged(given.call, axes, reference)
        external_data = self.options.pop("external_data", None)
        with conversion.exporting(model, self.patches, verbose):
            traced = conversion.trace(reference, example, axes, self.may_freeze)
        capture.report_frozen(reference, example, axes, traced.frozen, not self.may_freeze)
        outputs = naming.name_outputs(given.outputs, self.output_names, inputs, traced.program)
        if self.save_ep:
            conversion.save_program(traced.program, example, self.save_ep)
        with conversion.exporting(model, self.patches | {"verbose": 0}, verbose):
            exported = conversion.translate(traced.program, inputs, outputs, **self.options)
            naming.name_dimensions(
                exported.model, inputs, axes, outputs, given.outputs, self.output_shapes
            )
            if self.fuses:
                conversion.fuse_for_runtime(exported)
        exported.checks, exported.initial_state, doubts = [], {}, list[str]()
        with scratch_folder() as folder:
            target = pathlib.Path(self.filename or folder / "model.onnx")
            if self.filename or self.check:
                with replacing(target) as path:
                    exported.save(path, external_data=external_data)
            if self.check:
                runner = FileRunner(load(target))
                checker = Checker(runner, reference, inputs, outputs)
                exported.checks, doubts = proof.check_file(
                    checker, runner, given, traced, axes, self.patches | {"verbose": 0}
                )
        return exported, doubts


def first_case(reference: Reference, call: Call) -> Case:
    try:
        return Case(call, reference(call), call)
    except Exception as error:
        raise Error(f"the model does not run on the example in PyTorch: {error}") from error


def run_with_state(
    export: Export,
    reference: Reference,
    call: Call,
    axes: dict[Path, Axes],
    memory: stateful.Memory,
    names: Collection[str],
) -> tuple[Any, list[str]]:
    if stateful.ARGUMENT in reference.argument_names(call).values():
        raise ValueError(f"the model already has an argument named {stateful.ARGUMENT!r}")
    if unknown := [name for name in names if name not in memory.exposable]:
        raise ValueError(f"state has {unknown[0]!r}, but the model changes {memory.exposable}")
    with stateful.exposed(reference, call) as stepper:
        whole = call | {stateful.ARGUMENT: {name: memory.later[name] for name in names}}
        axes = axes | stateful.axes_of(memory, names)
        exported, doubts = export.run(stepper, first_case(stepper, whole), axes)
        if export.check:
            proof.report_memory(stateful.find_memory(stepper, whole), export.filename)
    inputs = naming.name_inputs(reference, whole, export.input_names)
    exported.initial_state = {
        name: memory.initial[path[1]]
        for name, path in inputs.items()
        if path[0] == stateful.ARGUMENT and path[1] in memory.initial
    }
    return exported, doubts
