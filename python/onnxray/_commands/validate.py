"""``onnxray validate``."""

import dataclasses
import json
import os
import pathlib
import sys
from typing import Any

from .._export.files import write_text
from .._native import Error
from .._report import page
from .._validate import start
from .._validate.request import unknown
from .._validate.tasks import TASKS, Layout
from . import model_flags
from .parser import Parser


def _parser() -> Parser:
    parser = Parser(
        "validate",
        "Exports a Hugging Face model with dynamic shapes and its cache, compares it with\n"
        "PyTorch at the boundaries in its config, and names the module and line of a mismatch.\n"
        "Without -m it lists the tasks, or with -t that task's inputs.\n"
        "Exit status: 0 they agree, 1 they differ or the export fails, 2 it could not be checked.",
        "onnxray validate -m distilbert/distilgpt2 --trained -o out",
    )
    model_flags.add_model_flags(parser, required=False)
    model_flags.add_export_flags(parser)
    parser.add_argument("--csv", metavar="FILE", help="write the summary as a row (-o does too)")
    return parser


def _shapes(layout: Layout) -> dict[str, list[Any]]:
    specs = [spec for spec in (*layout.inputs, *layout.images) if not spec.when]
    cache = {"past_key_values": ["batch", "heads", "past", "head_size"]} if layout.cached else {}
    return {spec.name: list(spec.axes) for spec in specs} | cache


def _describe_task(name: str, as_json: bool) -> str:
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    layouts = [_shapes(layout) for layout in TASKS[name].layouts]
    if as_json:
        return json.dumps({"format": 1, "task": name, "layouts": layouts}, indent=2)
    lines = [f"{name}: the inputs and their dynamic shapes. A model takes the first set that it"]
    lines += ["accepts, and an axis is dynamic if the model accepts two sizes of it."]
    for layout in layouts:
        width = max(map(len, layout))
        lines += ["", *(f"  {key:{width}}  [{', '.join(map(str, layout[key]))}]" for key in layout)]
    return "\n".join(lines)


def _show_progress(words: str, seconds: float | None) -> None:
    live = sys.stderr.isatty()
    if seconds is not None:
        print("\r\033[K" * live + f"{words}: {seconds:.1f} s", file=sys.stderr, flush=True)
    elif live:
        print(f"{words} ...", end="\r", file=sys.stderr, flush=True)


def main(arguments: list[str]) -> int:
    given = _parser().parse_args(arguments)
    if given.mid is None:
        tasks = sorted(TASKS, key=str.lower)
        listing = json.dumps({"format": 1, "tasks": tasks}) if given.json else "\n".join(tasks)
        print(_describe_task(given.task, given.json) if given.task else listing)
        return 0
    request, page_path = model_flags.read_request(given), None
    if str(request.folder).lower().endswith(".html"):
        request, page_path = dataclasses.replace(request, folder=None), request.folder
    for path in filter(None, [given.csv, page_path]):
        if not os.access(pathlib.Path(path).parent, os.W_OK):
            raise Error(f"{path}: cannot write: its folder is missing or read-only")
    with model_flags.libraries_hushed(given.verbose):
        outcome, _ = start.validate(request, _show_progress)
    for path in filter(None, [given.csv, request.folder and f"{request.folder}/summary.csv"]):
        write_text(pathlib.Path(path), outcome.to_csv())
    if page_path:
        write_text(pathlib.Path(page_path), page(outcome.to_dict(), outcome.located))
    print(json.dumps(outcome.to_dict(), indent=2, allow_nan=False) if given.json else outcome)
    if sys.stdout.isatty() and not given.json:
        # The summary has pushed the verdict off the screen.
        print(f"\n{outcome.text(with_summary=False)}")
    return outcome.status
