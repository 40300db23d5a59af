"""``onnxray sweep``."""

import argparse
import json
from typing import Any

from .._native import Error
from .._sweep import jobs, plan, run
from .._text import printable
from .parser import Parser


def _parser() -> Parser:
    parser = Parser(
        "sweep",
        "Runs validate or check on each model with each combination of options, in a process of\n"
        "its own, and adds a row to a log as each ends. The same command resumes a stopped sweep.\n"
        "Flags after -- go to every job. `onnxray agg` reads the logs.\n"
        "Exit status: 0 every job is ok, 1 a fault, a crash or a hang, 2 not all could be checked.",
        "onnxray sweep validate --models-from models.txt --dtype float32,float16 -o night.csv\n"
        "  onnxray sweep check models/*.onnx --vary seed=0,1 -o night.csv -- --dim batch=1",
    )
    parser.usage = "%(prog)s {validate,check,FILE.toml} [MODEL...] -o LOG.csv [options] [-- FLAGS]"
    add = parser.add_argument
    add("what", metavar="{validate,check,FILE.toml}", help="the command, or a file of settings")
    add("models", nargs="*", metavar="MODEL", help="hub ids or folders; for check, ONNX files")
    add("--models-from", metavar="FILE", help="a model on each line")
    add("-o", "--output", metavar="LOG.csv", help="the log to write or resume")
    add("-e", "--export", metavar="A,B", help="short for --vary export=A,B")
    add("--dtype", metavar="A,B", help="short for --vary dtype=A,B")
    add(
        "--vary",
        action="append",
        default=[],
        metavar="FLAG=A,B",
        help="a job for each value of the command's flag; repeatable",
    )
    add("--suite", metavar="NAME", help="for the column of that name (default: the command)")
    add(
        "-j",
        "--jobs",
        type=plan.count,
        metavar="N",
        help="at once (default: half the cores, at most 8; on Dask, its threads)",
    )
    add(
        "--timeout", type=plan.duration, metavar="TIME", help="for a job: 90, 20m, 2h (default 30m)"
    )
    add(
        "--memory",
        type=plan.size,
        metavar="SIZE",
        help="for a job: 500M, 8G (default: 80%% of what there is)",
    )
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    parser.add_switch("--dry-run", help="print each job's command line and run none")
    parser.add_shared("json")
    parser.add_shared("all", help="list every job that is not ok, in full")
    parser.add_shared("verbose")
    return parser


def _varied(given: argparse.Namespace) -> dict[str, list[str]]:
    short = [f"{x}={getattr(given, x)}" for x in ("export", "dtype") if getattr(given, x)]
    axes: dict[str, list[str]] = {}
    for text in (*short, *given.vary):
        flag, sign, values = text.partition("=")
        if not flag or not sign:
            raise Error(f"--vary takes FLAG=A,B, not {text!r}")
        axes.setdefault(flag, []).extend(map(str.strip, values.split(",")))
    return axes


def _plan(given: argparse.Namespace, flags: list[str]) -> plan.Plan:
    """The command line wins over the file."""
    fields: dict[str, Any] = {"command": given.what, "models": {}}
    if given.what.lower().endswith(".toml"):
        fields = plan.from_toml(given.what)
    elif given.what not in plan.COMMANDS:
        raise Error(f"sweep takes validate, check or a .toml file first, not {given.what!r}")
    models = plan.located(given.models) | (
        plan.listed(given.models_from) if given.models_from else {}
    )
    axes = [*fields.get("vary", {}).items(), *_varied(given).items()]
    fields |= {
        "models": models or fields["models"],
        "vary": {flag.strip("-").replace("_", "-"): values for flag, values in axes},
        "flags": [*fields.get("flags", []), *flags],
    }
    if not fields["models"]:
        raise Error(f"{given.what}: no models; name some, or a list of them with --models-from")
    plain = ("output", "suite", "jobs", "timeout", "memory", "scheduler")
    return plan.Plan(**fields | {x: getattr(given, x) for x in plain if getattr(given, x)})


def main(arguments: list[str]) -> int:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    given = _parser().parse_intermixed_args(arguments[:end])
    wanted = _plan(given, arguments[end + 1 :])
    crossed = jobs.crossed(wanted)
    if given.dry_run:
        lines = [jobs.with_own_inputs(job, ".").keys["CMD"] for job in crossed]
        listing = json.dumps({"format": 1, "rows": [{"CMD": each} for each in lines]}, indent=2)
        print(listing if given.json else "\n".join(map(printable, lines)))
        return 0
    if not wanted.output:
        raise Error("name the log with -o, as in -o night.csv")
    result = run.sweep(wanted, crossed, wanted.output)
    everything = bool(given.all or given.verbose)
    print(json.dumps(result.to_dict(), indent=2) if given.json else result.text(everything))
    return result.status
