"""``onnxray sbs -e``: a PyTorch program as the reference."""

import argparse
import sys
from pathlib import Path
from typing import Any

from .._compare import max_diff
from .._extras import import_with_extra
from .._files import spare
from .._jobs import run, sbs
from .._model import Model, load
from .._native import Error
from .._report import RunError
from . import comparison_flags
from .parser import Parser, check_report, listed_names
from .work import working

_ENDINGS = (".html", ".csv", ".xlsx", ".json", ".txt")


def _parser() -> Parser:
    parser = Parser(
        "sbs -e",
        "Names each node at which an ONNX model departs from a PyTorch program, with the torch\n"
        "operator, the module and the source line. Loading a .pt2 file can run code in it: use\n"
        "only files that you trust. Inputs are loaded with weights_only.\n"
        "Exit status: 0 no fault, 1 a fault, 2 it could not be checked.",
        "onnxray sbs -e model.pt2 -m model.onnx -i inputs.pt",
        "PROGRAM.pt2 -m MODEL.onnx",
    )
    add = parser.add_argument
    add("-e", "--ep", required=True, metavar="FILE", help="the reference, from torch.export.save")
    add("-m", "--onnx", required=True, metavar="FILE", help="the candidate")
    add("-i", "--inputs", metavar="FILE", help="from torch.save (default: the program's own)")
    add(
        "-o",
        "--output",
        action="append",
        default=[],
        metavar="FILE",
        help="the full report: .html, .csv, .xlsx, .json or .txt; repeatable",
    )
    add("--optimize", metavar="LEVEL", help="the candidate's: none (default), basic, extended, all")
    comparison_flags.add(parser)
    parser.add_switch("--first", help="first run both models whole, and print their difference")
    parser.add_switch("--sbs", help="compare node by node (default)")
    add("-s", "--replay-threshold", type=float, metavar="X", help="replay nodes off by more than X")
    add("-n", "--replay-names", metavar="A,B", help="replay these results")
    add("-t", "--replay-op-types", metavar="A,B", help="replay these operators")
    add("-f", "--replay-folder", type=Path, default="replay", metavar="DIR", help="default: replay")
    parser.add_switch("-p", "--replay-prefix-model", help="replay from the model's own inputs")
    parser.add_switch("-2", "--second-run", help="always so: each node gets PyTorch's values")
    add("--reset", metavar="A,B", help="always so, for every result")
    add("-r", "--ratio", type=int, metavar="N", help="no effect: the table is written once, whole")
    return parser


def _run_whole(outline: Any, inputs: dict[str, Any], model: Model, options: dict[str, Any]) -> str:
    named = set(model.inputs) == set(inputs)
    try:
        got = run(model, inputs if named else list(inputs.values()), **options)
    except RunError as error:
        nodes = [name for each in error.report.findings for name in each.nodes]
        return "as a whole, the model fails" + (f" at node {nodes[0]!r}" if nodes else "")
    difference = max_diff(list(run(outline.model(), inputs).values()), list(got.values()))
    return "as a whole: " + ", ".join(f"{key}={value:.3g}" for key, value in difference.items())


def _is_replayed(row: dict[str, Any], given: argparse.Namespace) -> bool:
    threshold = given.replay_threshold
    return bool(
        {row["tensor"], row["reference"], row["node"]} & {*listed_names(given.replay_names)}
        or row["op_type"] in listed_names(given.replay_op_types)
        or (threshold is not None and (row["max_abs"] or 0) > threshold)
    )


def _replay(
    outline: Any,
    inputs: dict[str, Any],
    model: Model,
    rows: list[dict[str, Any]],
    given: argparse.Namespace,
) -> list[Path]:
    try:
        written: list[Path] = import_with_extra("_program.replay", "replay").write_replays(
            outline,
            inputs,
            model,
            rows,
            [row for row in rows if _is_replayed(row, given)],
            given.replay_folder,
            bool(given.replay_prefix_model),
            comparison_flags.for_run(given),
            [given.ep, given.onnx, given.inputs],
        )
    except OSError as error:
        raise Error(f"{given.replay_folder}: cannot write: {error.strerror}") from error
    return written


def main(arguments: list[str]) -> int:
    parser = _parser()
    if {"-h", "--help"}.intersection(arguments):
        parser.print_help()
        return 0
    given = parser.parse_args(arguments)
    # onnx-diagnostic's way of asking for no file is an empty name.
    reports = list(filter(None, given.output))
    for path in reports:
        check_report(path, _ENDINGS)
    spare([given.ep, given.onnx, given.inputs], reports)
    candidate = load(given.onnx)
    with working("loading the program", given.verbose):
        loading = import_with_extra("_program.loading", "sbs -e")
        outline, inputs = loading.open_reference(given.ep, given.inputs)
    if given.first:
        with working("running both models", given.verbose):
            whole = _run_whole(outline, inputs, candidate, comparison_flags.for_run(given))
        print(whole, file=sys.stderr if given.json else sys.stdout)
    if given.sbs is False:
        print("onnxray: with --no-sbs there is no verdict", file=sys.stderr)
        return 2
    with working("comparing", given.verbose):
        options = comparison_flags.for_sbs(given)
        report = sbs(outline.model(), candidate, inputs, optimize=given.optimize, **options)
        for path in reports:
            report.save(path)
    print(comparison_flags.rendered(report, given), end="")
    if given.replay_names or given.replay_op_types or given.replay_threshold is not None:
        with working("writing replays", given.verbose):
            written = _replay(outline, inputs, candidate, report.rows, given)
        print(f"replays written under {given.replay_folder}: {len(written)}", file=sys.stderr)
    return comparison_flags.status(report)
