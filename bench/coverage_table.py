"""Writes docs/coverage.md: each architecture under `validate` and under two other exporters.

Results are kept under build/coverage, so a run that was stopped goes on. Names given as arguments
are run again.
"""

import argparse
import collections
import concurrent.futures
import functools
import json
import re
from pathlib import Path

import architectures
import audit
import coverage_peers
from onnxray._validate import model_under_test, sets, start

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "build/coverage"
PRELOADED = (
    "diffusers.models.attention",
    "transformers.exporters.exporter_onnx",
    "transformers.exporters.runners",
)
COLUMNS = {"onnxray": "onnxray", "plain": "torch.onnx.export", "own": "transformers' exporter"}


def _judge(column, request):
    if column == "onnxray":
        return audit.validate(request)
    made = model_under_test.create(start.open_model(request.recipe))
    export = coverage_peers.plain if column == "plain" else coverage_peers.own_exporter
    return export(made, sets.make_sets(made.caller), request, Path(request.folder))


def _folder(name):
    return RESULTS / re.sub(r"\W+", "_", name)


def _run(name, column):
    audit.run(functools.partial(_judge, column), _folder(name) / f"{column}.json")


def _tables():
    results = {
        name: [json.loads((_folder(name) / f"{column}.json").read_text()) for column in COLUMNS]
        for name in architectures.BY_NAME
    }
    counts = [collections.Counter(row[at][0] for row in results.values()) for at in range(3)]
    versions = audit.versions("diffusers")
    seconds = sorted(row[0][2] for row in results.values())
    heading, rule = " | ".join(COLUMNS.values()), "| --- " * 4
    lines = [f"Measured with {versions}.", "", f"| Of {len(results)} | {heading} |", f"{rule}|"]
    for verdict in ("right", "one size", "wrong", "fails", audit.MISSED):
        lines.append(f"| {verdict} | {' | '.join(str(count[verdict]) for count in counts)} |")
    lines += [
        "",
        f"With the libraries loaded, `validate` took {seconds[len(seconds) // 2]:.0f} s at the "
        f"median in processor time, and over a minute on {sum(each > 60 for each in seconds)}.",
        "",
        f"| Architecture | Task | {heading} |",
        f"{rule}| --- |",
    ]
    for name, row in results.items():
        cells = [name, architectures.BY_NAME[name][0], *(audit.cell(*each) for each in row)]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--only", choices=COLUMNS, action="append", help="run this column alone")
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    for name in architectures.BY_NAME:
        architectures.write(name, _folder(name))
    audit.preload(*PRELOADED)
    jobs = [
        (name, column)
        for column in given.only or COLUMNS
        for name in given.names or architectures.BY_NAME
        if given.names or not (_folder(name) / f"{column}.json").exists()
    ]
    with concurrent.futures.ThreadPoolExecutor(given.jobs) as pool:
        list(pool.map(lambda job: _run(*job), jobs))
    if not given.only:
        page, mark = ROOT / "docs/coverage.md", "## Results\n"
        page.write_text(f"{page.read_text().partition(mark)[0]}{mark}\n{_tables()}\n")


if __name__ == "__main__":
    main()
