"""How many planted edits `compare` isolates, under scrambled names and node order."""

import argparse
import collections
import sys

import onnx

from planted_edits import MODELS, trial

TARGET = 0.98


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="files to edit instead of the generated models")
    parser.add_argument(
        "--trials", type=int, default=150, help="for each model and number of edits"
    )
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print the reports that miss")
    arguments = parser.parse_args()
    models = {path: onnx.load(path) for path in arguments.models} or {
        name: make() for name, make in MODELS.items()
    }
    totals = collections.Counter()
    for name, model in models.items():
        own = collections.Counter()
        for count in (1, 3) if len(model.graph.node) > 30 else (1,):
            for seed in range(arguments.first_seed, arguments.first_seed + arguments.trials):
                results, spurious, report = trial(model, count, seed)
                # A finding too many counts against an edit.
                isolated = max(sum(hit for _, hit in results) - spurious, 0)
                own.update(edits=count, isolated=isolated, spurious=spurious)
                if arguments.show and isolated < count:
                    print(
                        name, seed, results, *(each.message for each in report.findings), sep="\n  "
                    )
        print(f"{name[-20:]:20} {own['isolated']} of {own['edits']}, {own['spurious']} spurious")
        totals += own
    share = totals["isolated"] / totals["edits"]
    print(f"{share:.2%} of {totals['edits']} edits isolated")
    return share < TARGET


if __name__ == "__main__":
    sys.exit(main())
