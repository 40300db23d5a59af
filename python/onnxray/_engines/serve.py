"""Answers the requests of src/engine/black_box/messages.h through an adapter."""

import contextlib
import importlib
import importlib.util
import os
import pathlib
import runpy
import signal
import struct
import sys
import time
import traceback
import zipfile
from collections.abc import Callable, Iterable, Mapping
from typing import IO, Any

import numpy as np

from .._os.signals import exit_with_parent

_CHANNEL = 3
_LENGTH = struct.Struct("=Q")
# The adapters that come with onnxray, and what installs each one's engine.
_PACKAGES = {
    "opencv": "opencv-python-headless",
    "tract": "tract",
    "tensorrt": "tensorrt cuda-bindings",
}

_RUN = """
def run(optimized):
    options = {options!r} | ({{}} if optimized else {exact!r})
    return load(str(here / "model.onnx"), options)(dict(np.load(here / "inputs.npz")))
"""


def _receive(incoming: IO[bytes]) -> list[str]:
    if len(header := incoming.read(_LENGTH.size)) < _LENGTH.size:
        raise ConnectionError
    return [os.fsdecode(x) for x in incoming.read(*_LENGTH.unpack(header)).split(b"\0")[:-1]]


def _send(outgoing: IO[bytes], fields: list[str]) -> None:
    message = b"".join(x.replace("\0", " ").encode(errors="replace") + b"\0" for x in fields)
    outgoing.write(_LENGTH.pack(len(message)) + message)
    outgoing.flush()


def _cause(error: BaseException) -> str:
    text = " ".join(str(error).partition("Stack backtrace")[0].split())
    if isinstance(error, MemoryError):
        return f"out of memory: {text}"
    return f"{type(error).__name__}: {text}" if type(error).__module__ == "builtins" else text


def _save(path: str, arrays: Iterable[Any]) -> None:
    """Before NumPy 2.2, ``savez`` takes ``allow_pickle`` for one more array."""
    with zipfile.ZipFile(path, "w") as archive:
        for number, array in enumerate(arrays):
            with archive.open(f"arr_{number}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)


class _Adapter:
    """``EXACT`` in an adapter has the settings that end a default of lower precision."""

    def __init__(self, name: str, settings: list[str]) -> None:
        if name in _PACKAGES:
            module = importlib.import_module(f"{__package__}.{name}")
            members: Mapping[str, Any] = vars(module)
            source = pathlib.Path(str(module.__file__)).read_text(encoding="utf-8")
        else:
            # The user's source stays out of a bug report, since it may name their machines.
            sys.path.append(os.path.dirname(path := os.path.abspath(name)))
            members = runpy.run_path(path)
            source = f"import runpy\nload = runpy.run_path({path!r})['load']\n"
        if not callable(members.get("load")):
            raise TypeError("an adapter needs a function load(path, options)")
        self._load, self._exact = members["load"], dict(members.get("EXACT", {}))
        self._options = dict(each.split("=", 1) for each in settings)
        self._name = name
        self._held: dict[str, Callable[[dict[str, Any]], Any]] = {}
        self.facts = [
            str(members.get("NAME", os.path.basename(name))),
            " ".join(f"{key}={value}" for key, value in self._exact.items()),
            source + _RUN.format(options=self._options, exact=self._exact),
        ]

    def line_of(self, error: Exception) -> str:
        """Where a slip in the user's own file is."""
        is_slip = isinstance(error, NameError | AttributeError | TypeError | LookupError)
        frames = traceback.extract_tb(error.__traceback__)
        lines = [each.lineno for each in frames if each.filename == os.path.abspath(self._name)]
        return f", at line {lines[-1]}" if is_slip and lines else ""

    def compile(self, folder: str, model: str, precision: str) -> None:
        self._held = {place: run for place, run in self._held.items() if os.path.exists(place)}
        if folder not in self._held:
            exact = self._exact if precision == "exact" else {}
            self._held[folder] = self._load(model, self._options | exact)

    def run(self, folder: str, count: int) -> list[str]:
        """Returns the seconds of each run."""
        seconds = []
        for _ in range(count):
            # An engine may write into its inputs.
            inputs = dict(np.load(os.path.join(folder, "inputs.npz")))
            start = time.perf_counter()
            outputs = self._held[folder](inputs)
            seconds.append(repr(time.perf_counter() - start))
        if count:
            if not isinstance(outputs, list | tuple):
                raise TypeError(
                    f"an adapter returns a list of arrays, not a {type(outputs).__name__}"
                )
            _save(os.path.join(folder, "outputs.npz"), outputs)
        return seconds


def _answer(adapter: _Adapter, folder: str, model: str, precision: str, count: str) -> list[str]:
    outcome = "refused"
    try:
        adapter.compile(folder, model, precision)
        outcome = "failed"
        return ["ran", "", *adapter.run(folder, int(count))]
    except Exception as error:
        return [outcome, _cause(error) + adapter.line_of(error)]


def _start(name: str, settings: list[str]) -> tuple[_Adapter | None, list[str]]:
    try:
        adapter = _Adapter(name, settings)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and name in _PACKAGES:
            return None, ["refused", f"--runtime {name} needs: pip install {_PACKAGES[name]}"]
        cause = error.strerror if isinstance(error, OSError) else None
        return None, ["refused", f"{name}: {cause or _cause(error)}"]
    return adapter, ["ran", *adapter.facts]


def main() -> None:
    # The parent handles Ctrl-C, and then closes the channel.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # An engine that hangs must not outlive the job.
    exit_with_parent(_CHANNEL)
    with (
        contextlib.suppress(ConnectionError),
        open(_CHANNEL, "rb", closefd=False) as incoming,
        open(_CHANNEL, "wb", closefd=False) as outgoing,
    ):
        name, _, *settings = _receive(incoming)
        adapter, answer = _start(name, settings)
        _send(outgoing, answer)
        while adapter:
            _send(outgoing, _answer(adapter, *_receive(incoming)))
