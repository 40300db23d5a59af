"""The flags of the native ``sbs`` that ``sbs -e`` and ``optimize`` pass on to the library."""

import argparse
import os
import sys
from typing import Any

from .._report import Report
from .meter import is_terminal
from .parser import Parser

_JUDGING = {
    "repro": ("DIR", "write the smallest models and inputs that show each fault"),
    "memory": ("SIZE", "the budget for activations (default 1G)"),
    "atol": ("X", "judge by a fixed absolute tolerance instead of by rounding"),
    "rtol": ("X", "the same, relative to each element"),
}
_RUNNING = {
    "runtime": ("NAME", "the candidate's: onnxruntime (default), or ref, in float64"),
    "rounding": ("HOW", "ref rounds results to their declared types (default), or does none"),
    "fallback": ("NAME", "for an operator that ref lacks: onnxruntime (default) or none"),
    "provider": ("NAME", "ONNX Runtime's provider: cpu (default), cuda, ..."),
    "threads": ("N", "ONNX Runtime's threads (default: one for each core)"),
    "timeout": ("SECONDS", "for one run; 0 is none (default: 300 with a Loop, else none)"),
    "ort_lib": ("PATH", "libonnxruntime.so or its folder (default: ONNXRAY_ORT_LIB)"),
    "custom_ops": ("LIB", "a library of custom operators; repeatable"),
}


def add(parser: Parser) -> None:
    """Values stay text, for the library to read and to refuse in its own words."""
    for name, (value, help) in (_JUDGING | _RUNNING).items():
        action = "append" if name == "custom_ops" else "store"
        parser.add_argument(f"--{name.replace('_', '-')}", action=action, metavar=value, help=help)
    parser.add_switch("--all", help="show everything instead of one screen")
    parser.add_verbose("from level 1, the same as --all, with the libraries' warnings")
    parser.add_switch("--json", help="print one JSON object")


def for_run(given: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(given, name) for name in _RUNNING}


def for_sbs(given: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(given, name) for name in _JUDGING | _RUNNING}


def rendered(report: Report, given: argparse.Namespace) -> str:
    return report._render(
        as_json=bool(given.json),
        everything=bool(given.all or given.verbose),
        colour=is_terminal(sys.stdout) and not os.environ.get("NO_COLOR"),
    )


def status(report: Report) -> int:
    return ("ok", "fault", "unchecked").index(report.verdict)
