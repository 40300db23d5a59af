"""``onnxray agg``."""

import argparse
import dataclasses
import json
import math
import re
import sys

from .._agg import columns
from .._agg.request import Request
from .._extras import import_with_extra
from .._native import Error
from .parser import Parser

_CSV = "raw-short"
_VIEWS = (
    "regressions,agg-suite,agg-all,disc,speedup,time,time_export,err,cmd,bucket-speedup,raw-short,"
    "counts,peak-gpu,onnx,history"
)


def percent(text: str) -> float:
    if not 0 <= (number := float(text.removesuffix("%"))) < math.inf:
        raise ValueError(text)
    return number


def expression(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise ValueError(text) from error


def _parser() -> Parser:
    parser = Parser(
        "agg",
        "Gathers logs into a workbook with a tab for each view, and shows what got worse.\n"
        "A row is one run: its keys say which experiment it is, and its values how that went.\n"
        "Exit status: 0 done, 1 a regression with --fail-on-regression, 2 it could not be done.",
        "onnxray agg report.xlsx logs/*.csv --fail-on-regression",
    )
    parser.usage = "%(prog)s [OUTPUT.xlsx] INPUT... [options]"
    add, switch = parser.add_argument, parser.add_switch
    add(
        "files",
        nargs="+",
        metavar="INPUT",
        help="CSV or Parquet, zips or folders of them, patterns",
    )
    add(
        "--between",
        nargs=2,
        metavar=("OLD", "NEW"),
        help="the dates to compare (default: the last run and the one before)",
    )
    add(
        "--noise",
        type=percent,
        default=10,
        metavar="PERCENT",
        help="the least slowdown to count (default 10)",
    )
    switch("--fail-on-regression", help="status 1 if anything got worse, 2 if nothing was compared")
    add("--sql", metavar="QUERY", help="print this SELECT over logs, recent or regressions")
    add("--views", default=_VIEWS, metavar="NAMES", help=f"default: {_VIEWS.replace(',', ', ')}")
    add(
        "--csv",
        default=_CSV,
        metavar="NAMES",
        help="views to save as OUTPUT.xlsx.NAME.csv too (default: raw-short)",
    )
    add(
        "--sbs",
        action="append",
        metavar="NAME:COLUMN=VALUE,...",
        help="twice or more: setups to put side by side",
    )
    switch("--raw", help="add a tab with every column (default)")
    switch("--recent", help="show only the last run of each experiment (default)")
    switch("--keep-last-date", help="show each experiment's last run under the last date")
    add("--filter-in", default="", metavar="FILTER", help="keep rows: 'COLUMN:V1;V2//COLUMN:V3'")
    add("--filter-out", default="", metavar="FILTER", help="leave out rows that match any part")
    add(
        "--filter",
        type=expression,
        metavar="REGEX",
        help="logs in a zip (default: rawdata_.*.csv, or else all)",
    )
    add("-t", "--time", default="DATE", metavar="COLUMN", help="default: DATE")
    for flags, usual in (
        (("-k", "--keys"), columns.KEYS),
        (("-w", "--values"), columns.VALUES),
        (("-i", "--ignored"), columns.IGNORED),
    ):
        add(*flags, default=usual, metavar="COLUMNS", help=f"default: {usual.replace(',', ', ')}")
    add("--drop-keys", default="", metavar="COLUMNS", help="take these out of the keys")
    add(
        "-f",
        "--formula",
        metavar="NAMES",
        help="columns to compute (default: speedup, ERR1, n_models, ...)",
    )
    add("--date-order", choices=("dmy", "mdy"), help="how to read 03/04/2026")
    add("--decimal", choices=("point", "comma"), help="how to read 1,234")
    parser.add_shared("json")
    parser.add_shared("all", help="list every regression, setup and note")
    parser.add_shared("verbose")
    return parser


def _request(given: argparse.Namespace) -> Request:
    """Only a name that ends in .xlsx is written to, so a forgotten one costs no log."""
    wanted = given.files[0].lower().endswith(".xlsx")
    given.output, given.inputs = (
        (given.files[0], given.files[1:]) if wanted else (None, given.files)
    )
    if not given.inputs:
        raise Error(f"no logs to make {given.output} from; see `onnxray agg --help`")
    if not given.output and (given.sbs or given.csv not in ("", _CSV)):
        raise Error("--sbs and --csv need an OUTPUT.xlsx, before the logs")
    return Request(**{x.name: getattr(given, x.name) for x in dataclasses.fields(Request)})


def main(arguments: list[str]) -> int:
    given = _parser().parse_intermixed_args(arguments)
    request, everything = _request(given), bool(given.all or given.verbose)
    with import_with_extra("_agg.command", "agg").summarized(request) as summary:
        for note in summary.notes(everything):
            print(note, file=sys.stderr)
        if given.json:
            print(json.dumps(summary.to_dict(), indent=2, allow_nan=False))
        else:
            print(summary.text(everything))
    return summary.status if given.fail_on_regression else 0
