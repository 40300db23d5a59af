"""Python's forms of data, as the library takes them."""

from __future__ import annotations

import contextlib
import dataclasses
import glob
import itertools
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any, TypeAlias

from . import _native
from ._model import FilePath
from ._tensors import is_tensor, to_native


@dataclasses.dataclass
class Data:
    """Any of: tensors for one sample, what ``--inputs`` takes, and a stream of samples."""

    tensors: _native.InputSet | None = None
    sources: list[bytes] = dataclasses.field(default_factory=list)
    reader: _native.SampleReader | None = None


Inputs: TypeAlias = Mapping[str, Any] | Iterable[Any] | FilePath | Data | None


def _is_array(value: object) -> bool:
    protocols = "__dlpack__", "__array__", "__array_interface__"
    return is_tensor(value) or any(hasattr(value, name) for name in protocols)


def _is_path(value: object) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.exists(value))


def _input_set(sample: Any) -> _native.InputSet:
    if isinstance(sample, (str, os.PathLike)):
        return [("", os.fsencode(sample))]
    if isinstance(sample, Mapping):
        return [(name, to_native(value)) for name, value in sample.items()]
    return [("", to_native(value)) for value in ([sample] if _is_array(sample) else sample)]


class _Reader:
    """Gives an iterable's samples by index. With a ``spool``, they can be read more than once."""

    def __init__(self, samples: Iterator[Any], spool: IO[bytes] | None) -> None:
        self._samples, self._spool = samples, spool
        self._offsets: list[int] = []

    def __call__(self, index: int) -> _native.InputSet | None:
        if self._spool and index < len(self._offsets):
            self._spool.seek(self._offsets[index])
            stored: _native.InputSet = pickle.load(self._spool)
            return stored
        for sample in self._samples:
            tensors = _input_set(sample)
            if self._spool:
                self._offsets.append(self._spool.seek(0, os.SEEK_END))
                pickle.dump(tensors, self._spool)
            return tensors
        return None


def _read_mapping(given: Mapping[str, Any]) -> Data:
    files = {name: value for name, value in given.items() if isinstance(value, os.PathLike)}
    tensors = {name: value for name, value in given.items() if name not in files}
    sources = [os.fsencode(f"{name}={os.fspath(path)}") for name, path in files.items()]
    return Data(_input_set(tensors) if tensors or not files else None, sources)


def _is_one_sample(given: Any, count: int) -> bool:
    """Whether a list holds the ``count`` tensors of one sample, and not samples."""
    if (count and given == []) or any(isinstance(x, Mapping) or _is_path(x) for x in given):
        return False
    holds_tuples = any(isinstance(each, tuple) and any(map(_is_array, each)) for each in given)
    return not holds_tuples and not (count == 1 < len(given) and isinstance(given, list))


def read_data(given: Any, count: int, scope: contextlib.ExitStack, again: bool = False) -> Data:
    """``count`` is the number of tensors in a sample. With ``again``, it is read more than once."""
    if given is None or isinstance(given, Data):
        return given or Data()
    if isinstance(given, (str, os.PathLike)):
        return Data(sources=[os.fsencode(given)])
    if isinstance(given, Mapping):
        return _read_mapping(given)
    if hasattr(given, "columns") and hasattr(given, "to_csv"):
        table = os.path.join(scope.enter_context(tempfile.TemporaryDirectory()), "table.csv")
        given.to_csv(table, index=False, na_rep="NaN" if len(given.columns) == 1 else "")
        return Data(sources=[os.fsencode(table)])
    if _is_array(given) or (isinstance(given, (list, tuple)) and _is_one_sample(given, count)):
        return Data(_input_set(given))
    rest = iter(given)
    first = list(itertools.islice(rest, 1))
    samples: Iterator[Any] = itertools.chain(first, rest)
    if first and isinstance(first[0], (str, os.PathLike)):
        items = list(samples)
        if all(isinstance(each, (str, os.PathLike)) for each in items):
            return Data(sources=list(map(os.fsencode, items)))
        samples = iter(items)
    spool = scope.enter_context(tempfile.TemporaryFile()) if again else None  # noqa: SIM115
    return Data(reader=_Reader(samples, spool))


def read_expected(given: Any, count: int, scope: contextlib.ExitStack) -> Data:
    """The same for recorded outputs, which the library takes only from files or a stream."""
    data = read_data(given, count, scope)
    if data.tensors is None:
        return data
    return Data(None, data.sources, lambda index: None if index else data.tensors)


def files_of(given: Inputs) -> Iterator[str]:
    """The files that ``given`` may name, for a job that must not overwrite one."""
    sources: Iterable[Any] = given if isinstance(given, (list, tuple)) else [given]
    if isinstance(given, (Data, Mapping)):
        sources = given.sources if isinstance(given, Data) else given.values()
    for source in sources:
        if isinstance(source, (str, bytes, os.PathLike)):
            for path in {text := os.fsdecode(source), text.partition("=")[2] or text}:
                inside = glob.iglob(f"{glob.escape(path)}/**", recursive=True)
                yield from (each for each in inside if not each.endswith(".onnx"))
                yield from (path, *glob.iglob(path, recursive=True))
