"""Loads a PyTorch module or program and its inputs, as a graph and flat tensors."""

import importlib
import logging
import os
import pickle
import re
import warnings
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree

from .._export.caches import register_flattening_functions
from .._export.failures import explained
from .._native import Error
from .._tensors import is_tensor
from .._text import first_line
from .graph import ProgramGraph, to_torch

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


def _load_program(path: str) -> Any:
    if not os.path.isfile(path):
        raise Error(f"{path}: no such file; check the path")
    previous = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        _register_output_classes(path)
        return torch.export.load(path)
    except Exception as error:
        # Deserialization raises whatever the damage happens to cause.
        raise Error(
            f"{path}: it does not load as an exported program ({first_line(error)}); "
            "save one with torch.export.save"
        ) from error
    finally:
        logging.disable(previous)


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
            "save tensors, containers and caches with torch.save"
        ) from error


def _split(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    inputs = _pytree.tree_map_only(
        lambda each: is_tensor(each) and not torch.is_tensor(each),
        lambda array: to_torch(array.copy()),
        inputs,
    )
    if isinstance(inputs, Mapping):
        return (), dict(inputs)
    if not isinstance(inputs, (list, tuple)):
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


def _is_random(node: Any) -> bool:
    """Whether a node draws random numbers. One whose dropout is off is tagged, but does not."""
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()) or not node.users:
        return False
    schema = node.target._schema
    given = {each.name: each.default_value for each in schema.arguments}
    given |= dict(zip(given, node.args, strict=False)) | node.kwargs
    switches = ["train", "training", "dropout", "dropout_p"]
    if "dropout" in schema.name:
        switches.append("p")
    return all(given.get(name) != 0 for name in switches)


def open_reference(source: Any, inputs: Any) -> tuple[ProgramGraph, Any]:
    """Returns the program's graph and its inputs by name: its own examples, by default.

    The path of other data is returned as it is, for the library to read.
    """
    register_flattening_functions()
    label = os.fspath(source) if isinstance(source, (str, os.PathLike)) else "the PyTorch program"
    where = os.fspath(inputs) if isinstance(inputs, (str, os.PathLike)) else "inputs"
    program = _load_program(label) if isinstance(source, (str, os.PathLike)) else source
    is_data_set = isinstance(inputs, (str, os.PathLike)) and not _holds_arguments(where)
    if is_data_set and isinstance(program, torch.nn.Module):
        raise Error(f"{where}: a module needs example tensors; export it with torch.export first")
    if is_data_set:
        inputs = None
    elif isinstance(inputs, (str, os.PathLike)):
        inputs = _load_inputs(where)
    if inputs is None and (inputs := getattr(program, "example_inputs", None)) is None:
        raise Error(f"{label}: it has no example inputs; pass the inputs")
    arguments, keywords = _split(inputs)
    if isinstance(program, torch.nn.Module):
        with explained(), torch.no_grad():
            program = torch.export.export(program, arguments, keywords)
    for node in filter(_is_random, program.graph.nodes):
        raise Error(
            f"{label}: {node.target} draws random numbers, which no other runtime would draw; "
            "call model.eval() if that is dropout, or else make the noise an input"
        )
    leaves = _flatten(program, arguments, keywords)
    graph = ProgramGraph(_make_functional(program), label)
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
    return graph, where if is_data_set else dict(zip(fed, leaves, strict=True))
