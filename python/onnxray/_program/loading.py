"""Loads a PyTorch module or program and its inputs, as a graph and flat tensors."""

import contextlib
import dataclasses
import importlib
import logging
import operator
import os
import pickle
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.nn.utils.rnn import PackedSequence
from torch.utils import _pytree

from .._export.caches import register_flattening_functions
from .._export.failures import explained
from .._native import Error
from .._tensors import is_tensor
from .._text import first_line
from .graph import ProgramGraph, to_torch
from .guarding import guard_of
from .randomness import refuse_random

_WRAPPERS = ("wrap_with_set_grad_enabled", "wrap_with_autocast")


def _register_output_classes(path: str) -> None:
    """Imports the modules of the transformers output classes that a saved program names."""
    with zipfile.ZipFile(path) as archive:
        texts = [
            archive.read(name)
            for name in archive.namelist()
            if "/models/" in name and name.endswith(".json")
        ]
    for module in set(
        re.findall(rb'\\"type\\": \\"(transformers(?:\.\w+)+)\.\w+\\"', b"".join(texts))
    ):
        importlib.import_module(module.decode())


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    previous = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous)


def _is_torchscript(path: str) -> bool:
    with zipfile.ZipFile(path) as archive:
        return any(name.partition("/")[2] == "constants.pkl" for name in archive.namelist())


def _load_program(path: str) -> Any:
    if not os.path.isfile(path):
        raise Error(f"{path}: no such file; check the path")
    try:
        with _without_warnings():
            if _is_torchscript(path):
                return torch.jit.load(path, map_location="cpu")
            _register_output_classes(path)
            return torch.export.load(path)
    except Exception as error:
        # Deserialization raises whatever the damage happens to cause.
        raise Error(
            f"{path}: it does not load as an exported or scripted program ({first_line(error)}); "
            "save one with torch.export.save or torch.jit.save"
        ) from error


def _load_arrays(path: str) -> Any:
    try:
        with np.load(path) as arrays:
            named = dict(arrays)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise Error(f"{path}: it is not a whole .npz file of arrays") from error
    return list(named.values()) if all(re.fullmatch(r"arr_\d+", name) for name in named) else named


def _holds_arguments(path: str) -> bool:
    """Whether it is a file from torch.save or numpy.savez, and no other data for ``--inputs``."""
    if not os.path.isfile(path):
        return path.endswith((".pt", ".pth")) or not (os.path.isdir(path) or {*"*?[="} & {*path})
    with open(path, "rb") as file:
        return path.endswith((".pt", ".pth")) or file.read(2).startswith((b"PK", b"\x80"))


def _load_inputs(path: str) -> Any:
    if not os.path.isfile(path):
        raise Error(f"{path}: no such file; check the path")
    if path.lower().endswith(".npz"):
        return _load_arrays(path)
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, EOFError, IndexError, KeyError, RuntimeError) as error:
        raise Error(
            f"{path}: it does not load with weights_only; "
            "save tensors, containers and caches with torch.save, and a tokenizer's as a dict"
        ) from error


def _split(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    inputs = _pytree.tree_map_only(
        lambda each: is_tensor(each) and not torch.is_tensor(each),
        lambda array: to_torch(array.copy()),
        inputs,
    )
    if isinstance(inputs, Mapping):
        return (), dict(inputs)
    if not isinstance(inputs, (list, tuple)) or isinstance(inputs, PackedSequence):
        return (inputs,), {}
    if len(inputs) == 2 and isinstance(inputs[0], (list, tuple)) and isinstance(inputs[1], Mapping):
        return tuple(inputs[0]), dict(inputs[1])
    return tuple(inputs), {}


def load_arguments(source: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The positional and named arguments in a .pt or .npz file, or in such a file's value."""
    return _split(
        _load_inputs(os.fspath(source)) if isinstance(source, str | os.PathLike) else source
    )


def _flatten(program: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
    """Flattens the inputs in the order of the program's placeholders."""
    signature = program.module_call_graph[0].signature if program.module_call_graph else None
    order = [
        *(getattr(signature, "forward_arg_names", None) or ()),
        *program.call_spec.in_spec.child(1).context,
    ]
    ordered = sorted(keywords, key=lambda name: order.index(name) if name in order else len(order))
    return list(_pytree.tree_leaves((arguments, [keywords[name] for name in ordered])))


def _make_functional(program: Any) -> Any:
    """Removes in-place writes, which would be lost between the segments that nodes run in."""
    targets = [node.target for node in program.graph.nodes if node.op == "call_function"]
    if not any(
        getattr(getattr(each, "_schema", None), "is_mutable", False)
        or getattr(each, "__name__", "") in _WRAPPERS
        for each in targets
    ):
        return program
    with warnings.catch_warnings(action="ignore"):
        return program.run_decompositions({})


def _graph_of(program: Any, label: str) -> ProgramGraph:
    signature, stored = program.graph_signature, {**program.state_dict, **program.constants}
    specs = {spec.arg.name: spec for spec in signature.input_specs}
    placeholders = [node.name for node in program.graph.find_nodes(op="placeholder")]
    inputs = [name for name in placeholders if specs[name].kind == InputKind.USER_INPUT]
    constants = {
        name: stored.get(specs[name].target) for name in placeholders if name not in inputs
    }
    for node in program.graph.find_nodes(op="get_attr"):
        constants[node.name] = operator.attrgetter(node.target)(program.graph_module)
    outputs = [
        each.arg.name for each in signature.output_specs if each.kind == OutputKind.USER_OUTPUT
    ]
    return ProgramGraph(program.graph, constants, inputs, outputs, label)


@dataclasses.dataclass(frozen=True)
class LoadedReference:
    """``program`` is a module or an exported program. ``origin`` names its inputs in messages."""

    program: Any
    label: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    origin: str
    # The origin is other data, for the library to read. The arguments are then the examples.
    is_data_set: bool

    @property
    def is_torchscript(self) -> bool:
        return isinstance(self.program, torch.jit.ScriptModule)


def load_reference(source: Any, inputs: Any) -> LoadedReference:
    """Without ``inputs``, a program has its own examples."""
    register_flattening_functions()
    is_file = isinstance(source, (str, os.PathLike))
    label = os.fspath(source) if is_file else "the PyTorch program"
    where = os.fspath(inputs) if isinstance(inputs, (str, os.PathLike)) else "inputs"
    program = _load_program(label) if is_file else source
    is_data_set = isinstance(inputs, (str, os.PathLike)) and not _holds_arguments(where)
    if is_data_set and isinstance(program, torch.nn.Module):
        raise Error(f"{where}: only an exported program takes such data; give example tensors")
    if is_data_set:
        inputs = None
    elif isinstance(inputs, (str, os.PathLike)):
        inputs = _load_inputs(where)
    if inputs is None and (inputs := getattr(program, "example_inputs", None)) is None:
        raise Error(f"{label}: it has no example inputs; pass the inputs")
    return LoadedReference(program, label, *_split(inputs), where, is_data_set)


def as_exported(reference: LoadedReference) -> LoadedReference:
    """Nests an exported program's inputs as its examples were, and adds the constants it fixed."""
    program = reference.program
    if not isinstance(program, torch.export.ExportedProgram):
        return reference
    given, spec = (
        _flatten(program, reference.arguments, reference.keywords),
        program.call_spec.in_spec,
    )
    if len(given) != spec.num_leaves:
        tensors = filter(torch.is_tensor, given)
        specs = program.graph_signature.input_specs
        taken = [each.arg for each in specs if each.kind == InputKind.USER_INPUT]
        given = [x.value if isinstance(x, ConstantArgument) else next(tensors) for x in taken]
    arguments, keywords = _pytree.tree_unflatten(given, spec)
    return dataclasses.replace(reference, arguments=tuple(arguments), keywords=keywords)


def outline_of(reference: LoadedReference, guarded: bool = True) -> tuple[ProgramGraph, Any]:
    """Returns the program's graph, and its inputs by name or the path of its data set.

    A module is exported first, which may raise ExportError. A ``guarded`` program refuses sizes
    outside its guards.
    """
    program, label, where = reference.program, reference.label, reference.origin
    if isinstance(program, torch.nn.Module):
        with explained(), _without_warnings(), torch.no_grad():
            program = torch.export.export(program, reference.arguments, reference.keywords)
    refuse_random(program.graph, label)
    leaves = _flatten(program, reference.arguments, reference.keywords)
    graph = _graph_of(_make_functional(program), label)
    fed = list(filter(graph.is_fed, graph.inputs))
    if len(leaves) == len(graph.inputs):
        leaves = [leaf for name, leaf in zip(graph.inputs, leaves, strict=True) if name in fed]
    else:
        leaves = list(filter(torch.is_tensor, leaves))
    if len(leaves) != len(fed) or not all(
        torch.is_tensor(each) or isinstance(each, int) for each in leaves
    ):
        raise Error(
            f"{where}: it has {len(leaves)} tensors, "
            f"but {label} takes {len(fed)}: {', '.join(fed[:6])}"
        )
    inputs = dict(zip(fed, leaves, strict=True))
    if guarded and program is reference.program:
        guard = guard_of(program)
        if refusal := guard(inputs):
            raise Error(f"{where}: {refusal}; export it with dynamic_shapes, or for these inputs")
        if reference.is_data_set:
            graph.guard = guard
    return graph, where if reference.is_data_set else inputs
