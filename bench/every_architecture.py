"""Writes docs/architectures.md: `validate` on 300 of transformers' model types, drawn with a seed.

Results are kept under build/architectures, so a run that was stopped goes on. Names given as
arguments are run again. --set-aside runs the 60 types that are set aside, in the place of the rest.
The page gets each of the two parts that is complete.
"""

import argparse
import collections
import concurrent.futures
import json
from pathlib import Path

import audit
import model_types

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "build/architectures"
VERDICTS = ("right", "one size", "wrong", "fails", "unchecked", "not made", audit.MISSED)


def _file(name):
    return RESULTS / name / "onnxray.json"


def _tables(working, set_aside):
    results = {name: json.loads(_file(name).read_text()) for name in (*set_aside, *working)}
    groups = {
        f"{title}, {kind}": [name for name in names if (name in model_types.CAUSAL) == is_causal]
        for title, names in (("Set aside", set_aside), ("Developed on", working))
        for kind, is_causal in (("causal", True), ("others", False))
        if names
    }
    counts = [collections.Counter(results[name][0] for name in names) for names in groups.values()]
    partial = [
        sum(results[n][0] == "right" and bool(results[n][1]) for n in g) for g in groups.values()
    ]
    rows = [["", *groups], ["---"] * (len(groups) + 1), ["drawn", *map(len, groups.values())]]
    rows += [[verdict, *(count[verdict] for count in counts)] for verdict in VERDICTS]
    rows.insert(4, ["of these, with an input left out", *partial])
    others = [["Model type", "Set aside", "Result"], ["---"] * 3]
    others += [
        [name, "yes" if name in set_aside else "", audit.cell(*results[name])]
        for name in sorted(results)
        if results[name][0] != "right"
    ]
    tables = ["\n".join(f"| {' | '.join(map(str, row))} |" for row in t) for t in (rows, others)]
    right = ", ".join(name for name in sorted(results) if results[name][0] == "right")
    return "\n\n".join([f"Measured with {audit.versions()}.", *tables, f"Right: {right}."])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--set-aside", action="store_true")
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    working, set_aside = model_types.draw()
    names = given.names or (set_aside if given.set_aside else working)
    for name in names:
        model_types.write(name, RESULTS)
    audit.preload()
    waiting = [_file(name) for name in names if given.names or not _file(name).exists()]
    with concurrent.futures.ThreadPoolExecutor(given.jobs) as pool:
        list(pool.map(lambda file: audit.run(audit.validate, file), waiting))
    parts = [x if all(_file(name).exists() for name in x) else [] for x in (working, set_aside)]
    if any(parts):
        page, mark = ROOT / "docs/architectures.md", "## Results\n"
        tables = _tables(*parts)
        page.write_text(f"{page.read_text().partition(mark)[0]}{mark}\n{tables}\n")


if __name__ == "__main__":
    main()
