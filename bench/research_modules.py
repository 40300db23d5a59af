"""Exports research-style modules with `to_onnx`, and counts its false alarms and its misses.

Plain ONNX Runtime and NumPy settle whether a file is right, on the example and on drawn inputs of
other sizes. The exit status is 1 if there is a false alarm, or if a wrong file passes.
"""

import argparse
import collections
import sys
import tempfile
from pathlib import Path

import research_models
from export_trials import cases_in, try_export

# By whether the file is wrong, and what to_onnx said.
RESULTS = {
    (False, "passed"): "right and passed",
    (False, "refused"): "false alarm",
    (False, "unchecked"): "right and unchecked",
    (True, "refused"): "wrong and refused",
    (True, "passed"): "wrong and passed",
    (True, "unchecked"): "wrong and unchecked",
}
NO_FILE = "does not export"


def result_of(outcome):
    said = "refused" if outcome.refusal else "unchecked" if outcome.warning else "passed"
    return RESULTS[bool(outcome.difference), said] if outcome.has_result else NO_FILE


def main():
    models = cases_in(research_models)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    names = parser.parse_args().names or list(models)
    if unknown := [name for name in names if name not in models]:
        parser.error(f"there is no module {unknown[0]!r}, only {', '.join(models)}")
    counts = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            outcome = try_export(models[name], "to_onnx", Path(folder))
            counts[result_of(outcome)] += 1
            said = (outcome.refusal, outcome.warning, outcome.difference)
            causes = "; ".join(filter(None, said))
            print(f"{name:26}{result_of(outcome):21}{causes}".rstrip(), flush=True)
    print(f"\nOf {len(names)}:")
    for result in (*RESULTS.values(), NO_FILE):
        print(f"{counts[result]:4} {result}")
    return int(bool(counts[RESULTS[False, "refused"]] or counts[RESULTS[True, "passed"]]))


if __name__ == "__main__":
    sys.exit(main())
