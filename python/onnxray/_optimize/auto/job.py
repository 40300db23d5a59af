"""Runs the search, and writes its winner."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..._data import Inputs, read_data
from ..._files import scratch_folder, spare
from ..._model import load
from ..._native import Error
from ..._options import keywords_of
from ..._report import Report
from .reporting import report_of
from .search import Search
from .trials import Progress, Trials


def _check(source: Path, target: Path, options: Mapping[str, Any]) -> None:
    usable = keywords_of("optimize").keys() - {"atol", "rtol", "repro"}
    for name, option in keywords_of("sbs").items():
        if options.get(name) is not None and name not in usable:
            raise Error(f"--{option.name} does not apply to optimize auto")
    if options.get("runtime") == "ref":
        raise Error("--runtime ref is not for deployment; name the engine that you serve with")
    if target.is_dir():
        raise Error(f"{target}: cannot write: it is a folder")
    # The winner may lose precision, which nothing could bring back.
    spare([source], [target])


def write_fastest(
    source: Path,
    target: Path,
    inputs: Inputs,
    options: Mapping[str, Any],
    progress: Progress | None,
) -> Report:
    model = load(source)
    _check(source, target, options)
    target.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as scope:
        data = read_data(inputs, len(model.inputs), scope, again=True)
        folder = scope.enter_context(scratch_folder(target.parent))
        trials = Trials(model, source, data, options, folder, progress)
        scope.callback(trials.close)
        outcome = Search(trials).run()
        report = report_of(trials, outcome, target)
        trials.entrant(outcome.winner).model.save(target)
    return report
