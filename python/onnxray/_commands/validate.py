"""``onnxray validate``."""

import json
import pathlib
import sys
from typing import Any

from .._files import spare, write_text
from .._os.console import is_terminal
from .._report import page
from .._validate import manifest, start
from .._validate.outcome import Outcome
from .._validate.request import unknown
from .._validate.tasks import TASKS, Layout
from . import model_flags
from .parser import Parser, check_report
from .work import working


def _parser() -> Parser:
    parser = Parser(
        "validate",
        "Exports a Hugging Face model with dynamic shapes and its cache, compares it with\n"
        "PyTorch at the boundaries in its config, and names the module and line of a mismatch.\n"
        "Without -m it lists the tasks, or with -t that task's inputs.\n"
        "Exit status: 0 they agree, 1 they differ or the export fails, 2 it could not be checked.",
        "onnxray validate -m distilbert/distilgpt2 --trained -o out",
        "-m ID",
    )
    model_flags.add_model_flags(parser, required=False)
    model_flags.add_export_flags(parser)
    parser.add_shared("all", help="show every finding, and on a terminal the summary's keys")
    return parser


def _shapes(layout: Layout) -> dict[str, list[Any]]:
    specs = [spec for spec in layout.specs if not spec.when]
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


def _rendered(outcome: Outcome, ending: str) -> str:
    if ending == ".html":
        return page(outcome.report())
    if ending == ".json":
        return outcome.report()._render(as_json=True, everything=True)
    return outcome.to_csv() if ending == ".csv" else outcome.text(everything=True) + "\n"


def main(arguments: list[str]) -> int:
    given = _parser().parse_args(arguments)
    if given.mid is None:
        tasks = sorted(TASKS, key=str.lower)
        listing = json.dumps({"format": 1, "tasks": tasks}) if given.json else "\n".join(tasks)
        print(_describe_task(given.task, given.json) if given.task else listing)
        return 0
    request, reports = model_flags.read_request(given), model_flags.reports(given)
    for path in reports:
        check_report(path, model_flags.REPORTS, made=request.folder)
    settings = ("*config.json", "*/*config.json", "*index.json")
    spare([path for each in settings for path in pathlib.Path(given.mid).glob(each)], reports)
    spare(given.inputs, reports)
    if request.folder:
        manifest.spare_other_summary(pathlib.Path(request.folder))
    with working("loading PyTorch", given.verbose) as meter:
        outcome, _ = start.validate(request, meter.step)
    for path in [*reports, *([f"{request.folder}/{manifest.SUMMARY}"] if request.folder else [])]:
        target = pathlib.Path(path)
        if target.suffix.lower() == ".xml":
            outcome.report().save(target)
        else:
            write_text(target, _rendered(outcome, target.suffix.lower()))
    if given.json:
        print(_rendered(outcome, ".json"), end="")
    else:
        everything = bool(given.all or given.verbose)
        # The keys are for scripts, and would push the verdict off a screen.
        print(outcome.text(everything, with_keys=everything or not is_terminal(sys.stdout)))
    return outcome.report().status
