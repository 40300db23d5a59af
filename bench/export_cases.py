"""Writes docs/export-cases.md: small modules under each exporter, and under `to_onnx`.

With names as arguments, it only prints the outcomes of those cases, with their causes.
"""

import argparse
import collections
import importlib.metadata
import tempfile
from pathlib import Path

import export_cases_control_flow
import export_cases_shapes
import export_cases_signatures
import export_cases_writes
from export_trials import EXPORTERS, cases_in, try_export

PAGE = Path(__file__).parents[1] / "docs/export-cases.md"
THEMES = (
    export_cases_control_flow,
    export_cases_writes,
    export_cases_signatures,
    export_cases_shapes,
)
LABELS = ("right", "refused", "**wrong**", "**wrong**, stops")
INTRODUCTION = """\
# Export cases by exporter

You want to know whether a way of writing `forward` survives export. Each row below is a module of a
few lines. It is exported from one example with dynamic shapes, and the result then runs on other
sizes and values, against eager PyTorch. Plain ONNX Runtime runs the files, and NumPy judges them.

| Outcome | Meaning |
| --- | --- |
| right | The result gives PyTorch's outputs on every input, floats within 0.1%. |
| refused | The export raises. For `to_onnx`, that includes a file that its check rejects. |
| **wrong** | It succeeds, and the result gives other outputs on some input. |
| **wrong**, stops | It succeeds, and the result raises on some input, as when a guard fails. |

| Column | Call |
| --- | --- |
| torch.export, strict | `torch.export.export` with `Dim.DYNAMIC`, without and with `strict=True` |
| dynamo | `torch.onnx.export` with `Dim.DYNAMIC` |
| TorchScript | `torch.onnx.export` with `dynamo=False` and `dynamic_axes`, which traces |
| to_onnx | [`onnxray.to_onnx`](export.md) with named dimensions. "Unchecked" is its own warning. |

The first command writes this page. The second prints the causes for the cases that it names.

```sh
PYTHONPATH=tests/support python bench/export_cases.py
PYTHONPATH=tests/support python bench/export_cases.py if_on_size index_add
```

## Results
"""


def label(outcome):
    if outcome.verdict != "wrong":
        return outcome.verdict
    return "**wrong**, stops" if outcome.stops else "**wrong**"


def cell(outcome):
    has_warning = outcome.warning and not outcome.refusal
    return f"{label(outcome)}, unchecked" if has_warning else label(outcome)


def table(heads, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (heads, ["---"] * len(heads), *rows))


def totals(outcomes):
    counts = collections.Counter(
        (way, label(outcome)) for row in outcomes.values() for way, outcome in row.items()
    )
    rows = [[each, *(str(counts[way, each]) for way in EXPORTERS)] for each in LABELS]
    return table([f"Of {len(outcomes)}", *EXPORTERS], rows)


def page(outcomes):
    packages = ("torch", "onnxscript", "onnxruntime")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    parts = [INTRODUCTION, f"Measured with {versions}.\n", totals(outcomes)]
    for theme in THEMES:
        source = f"tests/support/{theme.__name__}.py"
        rows = [
            [f"`{name}`", kind.__doc__, *map(cell, outcomes[name].values())]
            for name, kind in cases_in(theme).items()
        ]
        parts += [f"## {theme.__doc__}\n", f"The modules are in [{source}](../{source}).\n"]
        parts.append(table(["Case", "What it does", *EXPORTERS], rows))
    return "\n".join(parts)


def main():
    cases = {name: kind for theme in THEMES for name, kind in cases_in(theme).items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    names = parser.parse_args().names
    if unknown := [name for name in names if name not in cases]:
        parser.error(f"there is no case {unknown[0]!r}; {PAGE.name} lists them")
    outcomes = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in names or cases:
            outcomes[name] = {way: try_export(cases[name], way, Path(folder)) for way in EXPORTERS}
            print(name)
            for way, outcome in outcomes[name].items():
                cause = outcome.refusal or outcome.difference
                print(f"  {way:13}{outcome.verdict:9}{cause[:160]}".rstrip(), flush=True)
    if not names:
        PAGE.write_text(page(outcomes))


if __name__ == "__main__":
    main()
