"""``onnxray sbs -e``: a PyTorch program as the reference."""

import argparse
import logging
import sys
import warnings
from pathlib import Path
from typing import Any

from .._compare import max_diff
from .._extras import import_with_extra
from .._jobs import run, sbs
from .._model import load
from .._native import Error
from .._report import RunError
from .parser import Parser

_ENDINGS = ".html .xlsx .csv .json .txt"
_RUNTIME = ("runtime", "rounding", "fallback", "provider", "threads", "ort_lib", "custom_ops")


def _names(text: str) -> set[str]:
    return {name.strip() for name in text.split(",")} - {""}


def _parser() -> Parser:
    parser = Parser(
        "sbs -e",
        "Names each node at which an ONNX model departs from a PyTorch program, with the torch\n"
        "operator, the module and the source line. Loading a .pt2 file can run code in it: use\n"
        "only files that you trust. Inputs are loaded with weights_only.\n"
        "Exit status: 0 no fault, 1 a fault, 2 it could not be checked.",
        "onnxray sbs -e model.pt2 -m model.onnx -i inputs.pt",
    )
    add = parser.add_argument
    add("-e", "--ep", required=True, metavar="PROGRAM.pt2", help="from torch.export.save")
    add("-m", "--onnx", required=True, metavar="MODEL.onnx", help="the candidate")
    add("-i", "--inputs", metavar="INPUTS.pt", help="from torch.save (default: the program's own)")
    add("-o", "--output", type=Path, metavar="FILE", help=f"the full report: {_ENDINGS}")
    add("--repro", metavar="DIR", help="write the smallest model and inputs that show each fault")
    add("--memory", metavar="SIZE", help="the budget for activations (default 1G)")
    add("--atol", type=float, metavar="X", help="judge by a fixed tolerance instead of by rounding")
    add("--rtol", type=float, metavar="X", help="the same, relative to each element")
    parser.add_switch("--all", help="show everything instead of one screen")
    parser.add_switch("--json", help="print one JSON object")
    add("--runtime", metavar="NAME", help="onnxruntime (default), or ref, the float64 evaluator")
    add(
        "--rounding", metavar="HOW", help="ref rounds to the declared types (default), or does none"
    )
    add("--fallback", metavar="NAME", help="for an operator that ref lacks: onnxruntime or none")
    add("--provider", metavar="NAME", help="ONNX Runtime's provider (default cpu)")
    add("--threads", type=int, metavar="N", help="ONNX Runtime's threads")
    add("--ort-lib", metavar="PATH", help="libonnxruntime.so or its folder")
    add("--custom-ops", action="append", metavar="LIB", help="a library of custom operators")
    parser.add_verbose("show the libraries' warnings")
    parser.add_switch("--first", help="first run both models whole, and print their difference")
    parser.add_switch("--sbs", help="compare node by node (default)")
    add("-s", "--replay-threshold", type=float, metavar="X", help="replay nodes off by more than X")
    add(
        "-n",
        "--replay-names",
        type=_names,
        default=set(),
        metavar="A,B",
        help="replay these results",
    )
    add(
        "-t",
        "--replay-op-types",
        type=_names,
        default=set(),
        metavar="A,B",
        help="replay these operators",
    )
    add("-f", "--replay-folder", type=Path, default="replay", metavar="DIR", help="default: replay")
    parser.add_switch("-p", "--replay-prefix-model", help="replay from the model's own inputs")
    parser.add_switch("-2", "--second-run", help="always so: each node gets PyTorch's values")
    add("--reset", metavar="A,B", help="always so, for every result")
    add("-r", "--ratio", type=int, metavar="N", help="no effect: the table is written once, whole")
    return parser


def _run_whole(outline: Any, inputs: dict[str, Any], model: str, options: dict[str, Any]) -> str:
    names = load(model).inputs
    try:
        got = run(model, inputs if set(names) == set(inputs) else list(inputs.values()), **options)
    except RunError as error:
        return f"as a whole, the model fails at node {error.report.findings[0].nodes[0]!r}"
    difference = max_diff(list(run(outline.model(), inputs).values()), list(got.values()))
    return "as a whole: " + ", ".join(f"{key}={value:.3g}" for key, value in difference.items())


def _is_replayed(row: dict[str, Any], given: argparse.Namespace) -> bool:
    threshold = given.replay_threshold
    return bool(
        given.replay_names & {row["tensor"], row["reference"], row["node"]}
        or row["op_type"] in given.replay_op_types
        or (threshold is not None and (row["max_abs"] or 0) > threshold)
    )


def main(arguments: list[str]) -> int:
    parser = _parser()
    if {"-h", "--help"}.intersection(arguments):
        parser.print_help()
        return 0
    given = parser.parse_args(arguments)
    if given.output and given.output.suffix.lower() not in _ENDINGS.split():
        raise Error(f"{given.output}: cannot write this kind of file; use one of {_ENDINGS}")
    if not given.verbose:
        warnings.simplefilter("ignore")
        logging.disable(logging.WARNING)
    candidate = load(given.onnx)
    outline, inputs = import_with_extra("_program.loading", "sbs -e").open_reference(
        given.ep, given.inputs
    )
    runtime = {name: getattr(given, name) for name in _RUNTIME}
    if given.first:
        print(
            _run_whole(outline, inputs, given.onnx, runtime),
            file=sys.stderr if given.json else sys.stdout,
        )
    if given.sbs is False:
        print("onnxray: with --no-sbs there is no verdict", file=sys.stderr)
        return 2

    report = sbs(
        outline.model(),
        candidate,
        inputs,
        atol=given.atol,
        rtol=given.rtol,
        memory=given.memory,
        repro=given.repro,
        **runtime,
    )
    fields = report.to_dict()
    if given.output:
        report.save(given.output)
    print(report._render(as_json=bool(given.json), everything=bool(given.all)), end="")
    if given.replay_names or given.replay_op_types or given.replay_threshold is not None:
        chosen = [row for row in fields["rows"] if _is_replayed(row, given)]
        try:
            written = import_with_extra("_program.replay", "replay").write_replays(
                outline,
                inputs,
                given.onnx,
                fields["rows"],
                chosen,
                given.replay_folder,
                bool(given.replay_prefix_model),
                runtime,
            )
        except OSError as error:
            raise Error(f"{given.replay_folder}: cannot write: {error.strerror}") from error
        print(f"replays written under {given.replay_folder}: {len(written)}", file=sys.stderr)
    return ("ok", "fault", "unchecked").index(report.verdict)
