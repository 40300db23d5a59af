"""``onnxray sbs -e``: a PyTorch program as the reference."""

import argparse
import sys
from pathlib import Path
from typing import Any

from .._compare import max_diff
from .._extras import import_with_extra
from .._files import spare
from .._jobs import run
from .._model import Model, load
from .._native import Error
from .._options import options_of
from .._report import RunError
from . import comparison_flags
from .parser import check_report, listed_names, parse_natively
from .work import working


def _run_whole(outline: Any, inputs: dict[str, Any], model: Model, options: dict[str, Any]) -> str:
    named = set(model.inputs) == set(inputs)
    try:
        got = run(model, inputs if named else list(inputs.values()), **options)
    except RunError as error:
        nodes = [name for each in error.report.findings for name in each.nodes]
        return "as a whole, the model fails" + (f" at node {nodes[0]!r}" if nodes else "")
    difference = max_diff(list(run(outline.model(), inputs).values()), list(got.values()))
    return "as a whole: " + ", ".join(f"{key}={value:.3g}" for key, value in difference.items())


def _is_replayed(row: dict[str, Any], given: argparse.Namespace) -> bool:
    threshold = given.replay_threshold
    return bool(
        {row["tensor"], row["reference"], row["node"]} & {*listed_names(given.replay_names)}
        or row["op_type"] in listed_names(given.replay_op_types)
        or (threshold is not None and (row["max_abs"] or 0) > float(threshold))
    )


def _replay(
    outline: Any,
    inputs: dict[str, Any],
    model: Model,
    rows: list[dict[str, Any]],
    given: argparse.Namespace,
) -> list[Path]:
    try:
        written: list[Path] = import_with_extra("_program.replay", "replay").write_replays(
            outline,
            inputs,
            model,
            rows,
            [row for row in rows if _is_replayed(row, given)],
            Path(given.replay_folder),
            bool(given.replay_prefix_model),
            comparison_flags.keywords_for("run", given),
            [given.ep, given.onnx, given.inputs],
        )
    except OSError as error:
        raise Error(f"{given.replay_folder}: cannot write: {error.strerror}") from error
    return written


def _require_one_call(reference: Any) -> None:
    if reference.is_data_set:
        raise Error(
            f"{reference.origin}: --first and replays need one file from torch.save or numpy.savez"
        )
    if reference.is_torchscript:
        raise Error(f"{reference.label}: --first and replays need a file from torch.export.save")


def main(arguments: list[str]) -> int:
    given = parse_natively("sbs", arguments)
    given.inputs = given.inputs[0] if given.inputs else None
    # onnx-diagnostic's way of asking for no file is an empty name.
    reports = list(filter(None, given.output))
    for path in reports:
        check_report(path, options_of("sbs")["output"].endings)
    spare([given.ep, given.onnx, given.inputs], reports)
    candidate = load(given.onnx)
    with working("loading the program", given.verbose):
        loading = import_with_extra("_program.loading", "sbs -e")
        reference = loading.load_reference(given.ep, given.inputs)
        replays = given.replay_names or given.replay_op_types or given.replay_threshold is not None
        if given.first or replays:
            _require_one_call(reference)
            outline, inputs = loading.outline_of(reference)
    if given.first:
        with working("running both models", given.verbose):
            whole = _run_whole(
                outline, inputs, candidate, comparison_flags.keywords_for("run", given)
            )
        print(whole, file=sys.stderr if given.json else sys.stdout)
    if not given.sbs:
        print("onnxray: with --no-sbs there is no verdict", file=sys.stderr)
        return 2
    with working("comparing", given.verbose):
        options = comparison_flags.keywords_for("sbs", given)
        report = import_with_extra("_program.comparison", "sbs -e").compare(
            reference, candidate, options
        )
        for path in reports:
            report.save(path)
    print(comparison_flags.rendered(report, given), end="")
    if replays:
        with working("writing replays", given.verbose):
            written = _replay(outline, inputs, candidate, report.rows, given)
        print(f"replays written under {given.replay_folder}: {len(written)}", file=sys.stderr)
    return comparison_flags.status(report)
