"""Trying a file that agrees with PyTorch on the given inputs on others, as to_onnx does."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from .._export import conversion, leaves
from .._export.checking import Case
from .._export.eager import Call, Reference, split
from .._export.guards import Guards, traced_inputs
from .._export.leaves import Axes, Path
from .._export.locating import UNTESTED_DECISION, describe_guard
from .._export.observation import Observation
from .._export.proof import describe_memory
from .._export.runners import FileRunner
from .._export.state import find_memory
from .._export.trials import Trials
from .._inspect import info
from .._machine import raise_if_short
from .._model import Model
from .._native import Error
from .._report import Report
from .._report_builder import ReportBuilder, fault
from .._text import counted
from .eager_call import EagerCall, agree, defaults_of, plain_run
from .loading import LoadedReference, as_exported

# So many probes whose outputs differ are compared node by node.
_MOST_EXAMINED = 3


class _Plain(Reference):
    """Also takes a ScriptModule."""

    def __call__(self, call: Call) -> Any:
        args, kwargs = split(leaves.cloned(call))
        with plain_run(self.model):
            return self.model(*args, **kwargs)

    def argument_names(self, call: Call) -> dict[int | str, str]:
        names = [*defaults_of(self.model), *(f"args_{at}" for at in range(len(call)))]
        return {key: names[key] if isinstance(key, int) else key for key in call}


class _Prober:
    def __init__(self, loaded: LoadedReference, file: Model, options: Mapping[str, Any]) -> None:
        self.loaded, self.file = loaded, file
        self.is_program = isinstance(loaded.program, torch.export.ExportedProgram)
        self.reference = _Plain(loaded.program.module() if self.is_program else loaded.program)
        self.example: Call = dict([*enumerate(loaded.arguments), *loaded.keywords.items()])
        keys = ("provider_options", "provider_lib", "runtime_options", "ort_lib")
        settings: dict[str, Any] = {key: options.get(key) for key in keys}
        self._runner = FileRunner(file, options.get("provider") or "cpu", **settings)
        given = self._eager(self.example).inputs()
        self._pairs = self._eager(self.example).pair_inputs({k for k in given if given[k].ndim})
        paths = {id(tensor): path for path, tensor in leaves.tensors(self.example).items()}
        self.paths = {
            k: paths[id(given[v])] for k, v in self._pairs.items() if id(given[v]) in paths
        }
        self.axes = self._free_axes()

    def _eager(self, call: Call) -> EagerCall:
        return EagerCall(self.reference.model, *split(call), self.file)

    def _free_axes(self) -> dict[Path, Axes]:
        """Those that the file declares without a size."""
        found, tensors = {}, leaves.tensors(self.example)
        for row in (
            row for row in info(self.file).to_dict()["inputs"] if row["name"] in self.paths
        ):
            path, dims = (
                self.paths[row["name"]],
                row["type"].rstrip("]").partition("[")[2].split(","),
            )
            free = {
                at: None if dim == "?" else dim for at, dim in enumerate(dims) if not dim.isdigit()
            }
            if free and len(dims) == tensors[path].ndim:
                found[path] = {at: dim or torch.export.Dim.AUTO for at, dim in free.items()}
        return found

    @property
    def is_module(self) -> bool:
        return not self.is_program and not self.loaded.is_torchscript

    def guards(self, call: Call) -> Guards | None:
        """A module is traced with the file's dimensions free."""
        if not self.is_module or not self.axes:
            return None
        return conversion.guards_at(
            Reference(self.reference.model), call, self.axes, {"patch": False}
        )

    def is_only_for_the_file(self, call: Call) -> bool:
        """Whether the file takes a call that the program has refused."""
        given = self._eager(call).inputs()
        try:
            self._runner({name: given[source] for name, source in self._pairs.items()})
        except Error as error:
            raise_if_short(error)
            return False
        return True

    def fixed_in_program(self) -> str | None:
        """Names an axis that the file leaves free and the program does not."""
        if not self.is_program:
            return None
        traced = traced_inputs(self.loaded.program, self.example)
        for name, path in self.paths.items():
            for axis in self.axes.get(path, ()):
                if torch.is_tensor(traced[path]) and isinstance(traced[path].shape[axis], int):
                    return f"axis {axis} of {name}"
        return None

    def agrees(self, case: Case) -> bool:
        eager = self._eager(case.call)
        given = eager.inputs()
        try:
            got = self._runner({name: given[source] for name, source in self._pairs.items()})
        except Error as error:
            raise_if_short(error)
            return False

        def gives(result: Any) -> bool:
            return agree(eager.outputs(result), list(got.values()))

        if gives(case.outputs):
            return True
        with Observation() as seen:
            result = self.reference.attempt(case.call)
        return seen.ranks and gives(result)

    def describe(self, call: Call) -> str:
        before, after = leaves.tensors(self.example), leaves.tensors(call)
        resized = {
            k: after[p].shape for k, p in self.paths.items() if after[p].shape != before[p].shape
        }
        return ", ".join(f"{name} {list(shape)}" for name, shape in resized.items())

    def examine(self, case: Case, compare: Callable[[LoadedReference], Report]) -> Report | None:
        """The report on this case, if it has a fault."""
        arguments, keywords = split(case.call)
        try:
            report = compare(
                dataclasses.replace(self.loaded, arguments=arguments, keywords=keywords)
            )
        except Error as error:
            raise_if_short(error)
            return None
        return report if report.faults else None


def _doubts(prober: _Prober, trials: Trials) -> Iterator[str]:
    if axis := prober.fixed_in_program():
        yield (
            f"the file takes any size on {axis}, and the program only one\n"
            "export it with dynamic_shapes, or pass --probes 0"
        )
    # Export assumes that no size is 1.
    refused = [x for x in trials.refused if min(x.values()) > 1] if prober.is_program else []
    for call in filter(prober.is_only_for_the_file, map(trials.call_of, refused)):
        yield (
            f"the file takes {prober.describe(call)}, and the program's guards refuse that\n"
            "give sbs the module, or pass --probes 0"
        )
    yield from (f"{UNTESTED_DECISION}\n{describe_guard(each)}" for each in trials.untested)


def probe(
    loaded: LoadedReference,
    file: Model,
    options: Mapping[str, Any],
    first: Report,
    compare: Callable[[LoadedReference], Report],
) -> Report:
    """Returns the report on a probe that shows a fault, or else the ``first`` one."""
    prober = _Prober(as_exported(loaded), file, options)
    example = Case(prober.example, prober.reference.attempt(prober.example), prober.example)
    trials = Trials(
        prober.reference, example, prober.axes, prober.guards(prober.example), prober.guards
    )
    tried, examined, right = 0, 0, list[Case]()
    for case in trials.cases():
        if prober.agrees(case):
            right.append(dataclasses.replace(case, outputs=None))
            tried += 1
        elif examined < _MOST_EXAMINED:
            examined += 1
            if (found := prober.examine(case, compare)) is not None:
                builder = ReportBuilder(found)
                shown = f"with {case.probe or prober.describe(case.call)}"
                builder.add_remark("probed_input", f"this report is on your inputs, but {shown}")
                if guard := trials.to_blame(case, right):
                    shown += f", past the decision {describe_guard(guard)}"
                return builder.finish(f"{found.summary}\nit shows {shown}")
            tried += 1
        if tried >= (options.get("probes") or tried + 1):
            break
    builder = ReportBuilder(first)
    if tried:
        builder.add_remark("probed_input", f"{counted(tried, 'other input')} showed no fault")
    if (
        prober.is_module
        and (memory := find_memory(Reference(prober.reference.model), prober.example)).matters
    ):
        message = describe_memory(memory)
        builder.add(fault("state_dropped", f"{message}\nso only the first call agrees"))
        return builder.finish("the file lacks the model's state")
    if first.verdict == "ok" and (doubt := next(_doubts(prober, trials), None)):
        builder.leave_unchecked("guard_untested")
        return builder.finish(f"the models agree on the inputs tried, but {doubt}")
    return builder.report
