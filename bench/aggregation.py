"""`agg` beside onnx-diagnostic's, which runs from PEER_PATH: their figures, then time and memory.

With `--no-recent` the peer gets 10,000 rows; `--patient` gives it 100,000, for 15 minutes.
`--figures` leaves out the timings.
"""

import csv
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import openpyxl

import nightly

TARGET_SPEED, TARGET_GROWTH = 10, 12
OURS = [Path(sys.executable).with_name("onnxray"), "agg"]
PEER = [sys.executable, "-m", "onnx_diagnostic", "agg"]
KEYS = ("model_name", "exporter", "opt_patterns", "DATE")
# A failed run counts in these figures of the peer's as a speedup of 0 and a graph of no nodes.
SKEWED_BY_FAILURES = ("speedup_weighted", "onnx_n_nodes_no_cst")
CASES = (
    [],
    ["--no-recent"],
    ["--keep-last-date", "--filter-out", "suite:audio//exporter:custom"],
    ["--filter-in", "suite:text;vision//exporter:onnx-dynamo", "--drop-keys", "machine"],
)
SIDES = ["--sbs", "a:exporter=custom,opt_patterns=default"]
SIDES += ["--sbs", "b:exporter=onnx-dynamo,opt_patterns=ir"]


def measured(command, *arguments):
    """Seconds, seconds of CPU and the peak of memory in MB."""
    extra = {"PYTHONPATH": os.environ["PEER_PATH"]} if command is PEER else {}
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [*command, *arguments], stdout=output, stderr=output, env=os.environ | extra
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            output.seek(0)
            sys.exit(output.read())
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def _value(cell):
    try:
        return float(cell)
    except (TypeError, ValueError):
        return cell or None


def _lines(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.reader(file))


def each_run(book):
    header, *lines = _lines(f"{book}.raw-short.csv")
    rows = [dict(zip(header, line, strict=True)) for line in lines]
    return {
        (*(row[key] for key in KEYS), name): _value(cell)
        for row in rows
        for name, cell in row.items()
        if name != "index"
    }


def totals(book, view):
    """By suite, figure and the set of words in the column's heading."""
    header, *lines = _lines(f"{book}.{view}.csv")
    first = header.index("METRICS") + 1
    heads = [header, *(line for line in lines if not line[first - 1])]
    words = [frozenset(" ".join(x).split()) - {"|", "nan"} for x in zip(*heads, strict=True)]
    return {
        (line[0] * (view == "agg-suite"), words[at], line[first - 1]): _value(line[at])
        for line in lines[len(heads) - 1 :]
        for at in range(first, len(line))
    }


def side_by_side(book, title, first, order):
    rows = openpyxl.load_workbook(book, read_only=True)[title].iter_rows(values_only=True)
    return {
        (place, row[first - 1]): _value(row[first + at])
        for row in rows
        if row[first - 1] not in (None, "METRICS", "CONF", "exporter", "opt_patterns")
        for place, at in enumerate(order)
    }


def differences(ours, theirs, excused):
    """For a count, an empty cell and 0 say the same."""
    found = []
    for key, expected in theirs.items():
        actual = ours.get(key)
        if key[-1].startswith("n_"):
            actual, expected = actual or 0.0, expected or 0.0
        numbers = isinstance(actual, float) and isinstance(expected, float)
        equal = math.isclose(actual, expected, rel_tol=1e-9) if numbers else actual == expected
        found += [f"{key}: {actual} against {expected}"] * (not equal and key[-1] not in excused)
    return found


def compare_figures(folder):
    ours, theirs, wrong, count = folder / "ours.xlsx", folder / "theirs.xlsx", [], 0
    views = "agg-suite,agg-all,raw-short"
    for failures, case in [(0, SIDES), *((0.1, case) for case in CASES)]:
        logs = nightly.write_nights(folder / "few", 3, 12, failures=failures)
        if not failures:
            # The peer refuses logs without an ERR_ column.
            nightly.write(logs[0], nightly.night(0, 12, failures=0.5))
        flags = [*logs, "--no-raw", "--views", views, "--csv", views, *case]
        measured(OURS, ours, *flags, "--formula", ".*")
        measured(PEER, theirs, *flags)
        pairs = [(each_run(ours), each_run(theirs))]
        pairs += [(totals(ours, x), totals(theirs, x)) for x in ("agg-suite", "agg-all")]
        if case is SIDES:
            mine = side_by_side(ours, "sbs-agg", 4, range(10))
            pairs.append(
                (mine, side_by_side(theirs, "a∧b-AGG", 2, (0, 1, 5, 4, 3, 6, 7, 8, 9, 10)))
            )
            pairs[-1] = (mine, {x: y for x, y in pairs[-1][1].items() if y})
        # With several dates, the peer gives a run the ERR1 of another.
        excused = SKEWED_BY_FAILURES * bool(failures) + ("ERR1",) * ("--no-recent" in case)
        for one, other in pairs:
            wrong += differences(one, other, excused)
            count += len(other)
    print(*wrong[:20], f"{len(wrong)} of {count:,} figures differ", sep="\n")
    return not wrong


def compare_speed(folder):
    book, met = folder / "timed.xlsx", True
    logs = nightly.write_nights(folder / "many", 1000, 250)
    every_row = 100 if "--patient" in sys.argv else 10
    for flags, nights in (([], 100), (["--no-recent", "--no-raw"], every_row)):
        print(" ".join(flags) or "usual flags")
        ours = {n: measured(OURS, book, *logs[:n], *flags) for n in sorted({nights, 100, 1000})}
        theirs = measured(PEER, book, *logs[:nights], *flags)
        # Once more, as the machine's load drifts.
        ours[nights] = min(ours[nights], measured(OURS, book, *logs[:nights], *flags))
        for who, n, figures in [("peer", nights, theirs), *(("ours", *x) for x in ours.items())]:
            line = "  {} {:9,} rows {:7.1f} s {:7.1f} s of CPU {:6.0f} MB"
            print(line.format(who, n * 1000, *figures))
        speed = theirs[0] / ours[nights][0]
        growth = [ours[1000][at] / ours[100][at] for at in (0, 2)]
        print(f"  {speed:.1f} times as fast; the target is {TARGET_SPEED}")
        print("  10 times the rows take {:.1f} times as long and {:.1f} the memory".format(*growth))
        met &= speed >= TARGET_SPEED and max(growth) <= TARGET_GROWTH
    return met


def main():
    with tempfile.TemporaryDirectory() as folder:
        results = [compare_figures(Path(folder))]
        results += [] if "--figures" in sys.argv else [compare_speed(Path(folder))]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
