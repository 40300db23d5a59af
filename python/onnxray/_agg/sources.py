"""From the inputs on the command line to the bytes of each log."""

import glob
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from .._native import Error

# A log is decoded in one piece. This is some 8 million rows.
LARGEST_LOG = 2 << 30
USUAL_MEMBERS = "rawdata_.*.csv"
_SAVED_VIEW = re.compile(r"\.xlsx\.[\w-]+\.csv$", re.IGNORECASE)
_SUFFIXES = (".csv", ".tsv", ".parquet")


def _paths(given: str) -> list[str]:
    if os.path.isdir(given):
        inside = glob.glob(os.path.join(glob.escape(given), "**", "*"), recursive=True)
        found = [each for each in inside if each.lower().endswith((*_SUFFIXES, ".zip"))]
    else:
        found = [given] if os.path.exists(given) else glob.glob(given, recursive=True)
    if not (found := sorted(each for each in found if not os.path.isdir(each))):
        raise Error(f"{given}: {'no log in it' if os.path.isdir(given) else 'no such file'}")
    return found


def _read(label: str, file: IO[bytes], size: int) -> tuple[str, bytes]:
    if size > LARGEST_LOG:
        raise Error(f"{label}: larger than {LARGEST_LOG >> 30} GB; split it")
    return label, file.read()


def _members(path: str, pattern: str | None, notes: list[str]) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(path) as archive:
        logs = [
            each
            for each in archive.infolist()
            if each.filename.lower().endswith(_SUFFIXES) and "__MACOSX/" not in each.filename
        ]
        chosen = [each for each in logs if re.search(pattern or USUAL_MEMBERS, each.filename)]
        if not (chosen := chosen or ([] if pattern else logs)):
            reason = f"no log in it matches --filter {pattern!r}" if logs else "no log in it"
            raise Error(f"{path}: {reason}")
        if others := [each.filename for each in logs if each not in chosen]:
            more = f" and {len(others) - 1} more" if len(others) > 1 else ""
            notes.append(
                f"{path}: left out {others[0]}{more}, as --filter is {pattern or USUAL_MEMBERS!r}"
            )
        for member in chosen:
            with archive.open(member) as file:
                yield _read(f"{path}/{member.filename}", file, member.file_size)


def read(inputs: list[str], members: str | None, notes: list[str]) -> Iterator[tuple[str, bytes]]:
    """Each log's name and content. A file that is named twice is read once."""
    paths = {os.path.realpath(path): path for given in inputs for path in _paths(given)}
    # A saved view would count as each experiment's previous run, and hide regressions.
    copies = [path for path in paths.values() if _SAVED_VIEW.search(path) and len(paths) > 1]
    notes += [f"left out {path}, which agg wrote" for path in copies]
    if not (wanted := [path for path in paths.values() if path not in copies]):
        raise Error(f"{copies[0]}: agg wrote it and the other inputs; name the logs")
    for path in wanted:
        try:
            if path.lower().endswith(".zip"):
                yield from _members(path, members, notes)
                continue
            with open(path, "rb") as file:
                yield _read(path, file, os.path.getsize(path))
        except OSError as error:
            raise Error(f"{path}: cannot read: {error.strerror or error}") from error
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise Error(f"{path}: cannot unzip: {error}") from error
