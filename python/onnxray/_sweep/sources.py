"""Lists the files that a job reads, on the machine that runs it."""

import glob
import itertools
import json
import os
import subprocess
from collections.abc import Iterator

from .._os.exit_status import cause_of_death
from .._os.native_command import native_command
from .jobs import Job

# The files that a job reads when one of these flags names a folder.
_IN_FOLDER = {
    "-i": ("*.pb", "*/*.pb"),
    "--inputs": ("*.pb", "*/*.pb"),
    "--ort-lib": tuple(
        folder + name
        for folder in ("", "*/", "*/capi/")
        for name in ("libonnxruntime*", "onnxruntime*.dll")
    ),
}
# A sweep may write these into a model's folder, and no model is made of them.
_LOGS_AND_BYTECODE = (".csv", ".log", ".out", ".pyc")


def _external_data(model: str, seconds: float) -> Iterator[str]:
    """Lists the model's data files in a child process, so that the job's time limit applies."""
    line = [native_command(), "info", model, "--json"]
    ended = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds)
    if cause_of_death(ended.returncode):
        raise subprocess.CalledProcessError(ended.returncode, line)
    folders = [os.path.dirname(model)]
    if os.path.islink(model):
        folders.append(os.path.dirname(os.path.join(folders[0], os.readlink(model))))
    for file in json.loads(ended.stdout or "{}").get("external_files", ()):
        # Skip a file with a problem, which may be outside the model's folder.
        if not file["problem"]:
            places = (os.path.join(folder, file["location"]) for folder in folders)
            if not (found := next(filter(os.path.exists, places), None)):
                raise FileNotFoundError(file["location"])
            yield found


def _model_folder(model: str) -> Iterator[str]:
    """Lists a model folder's files, except hidden ones. Follows the hub cache's links."""
    seen = set()
    for parent, folders, names in os.walk(model, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if not name.startswith(".") and not name.endswith(_LOGS_AND_BYTECODE):
                yield os.path.join(parent, name)


def _flag_values(flags: list[str]) -> Iterator[tuple[str, str]]:
    """Yields each flag with its value, and for a value ``NAME=FILE`` also with ``FILE``."""
    for before, word in itertools.pairwise(["", *flags]):
        flag, value = before, word
        if word.startswith("--"):
            flag, _, value = word.partition("=")
        elif word.startswith("-") and before not in _IN_FOLDER:
            flag, value = word[:2], word[2:]
        yield from ((flag, each) for each in (value, value.partition("=")[2]) if each)


def _named_by_flags(flags: list[str], folder: str) -> Iterator[str]:
    for flag, value in _flag_values(flags):
        if not os.path.isdir(path := os.path.join(folder, value)):
            yield path
        for pattern in _IN_FOLDER.get(flag, ()):
            yield from sorted(glob.glob(os.path.join(glob.escape(path), pattern)))


def files(job: Job, folder: str, seconds: float) -> list[str]:
    """Lists the existing files that the job reads. Raises OSError or SubprocessError."""
    model = os.path.join(folder, job.model)
    paths = [model]
    if os.path.isdir(model):
        paths = list(_model_folder(model))
    elif job.arguments[0] == "check" and os.path.isfile(model):
        paths += _external_data(model, seconds)
    flags = job.arguments[job.arguments.index(job.model, 1) + 1 :]
    paths += _named_by_flags(flags, folder)
    return [path for path in dict.fromkeys(paths) if os.path.exists(path)]
