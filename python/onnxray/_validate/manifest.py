"""The list of the files that an export wrote into a folder. Only those may a later one remove."""

import csv
import hashlib
import json
import pathlib
from collections.abc import Iterable

from .._inspect import info
from .._native import Error

NAME, SUMMARY, _FORMAT = "onnxray_export.json", "summary.csv", 1


def _digest(file: pathlib.Path) -> str:
    """Hashing a model could take minutes, so it is known by its size."""
    if ".onnx" in file.name:
        return str(file.stat().st_size)
    return hashlib.sha256(file.read_bytes()).hexdigest()


def read(folder: pathlib.Path) -> tuple[str | None, list[pathlib.Path]]:
    """What was exported last, and those of its files that nobody has changed since."""
    try:
        listed = json.loads((folder / NAME).read_bytes())
        files = [x for x in folder.iterdir() if x.name in listed["files"] and x.is_file()]
        return str(listed["model"]), [x for x in files if listed["files"][x.name] == _digest(x)]
    except (OSError, ValueError, LookupError, TypeError):
        return None, []


def data_files(folder: pathlib.Path, names: Iterable[str]) -> set[str]:
    models = (info(folder / name).to_dict() for name in names if name.endswith(".onnx"))
    return {each["location"] for model in models for each in model["external_files"]}


def write(folder: pathlib.Path, model: str, names: Iterable[str]) -> None:
    files = {name: _digest(folder / name) for name in sorted(names) if (folder / name).exists()}
    text = json.dumps({"format": _FORMAT, "model": model, "files": files}, indent=2)
    (folder / NAME).write_text(text + "\n", encoding="utf-8")


def spare_other_summary(folder: pathlib.Path) -> None:
    if not (path := folder / SUMMARY).is_file():
        return
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        if "verdict" not in next(csv.reader([file.readline(1 << 16)]), ()):
            raise Error(f"{path}: validate did not write it, and would replace it")
